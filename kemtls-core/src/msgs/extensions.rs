//! Extension numbers, and the walk over a message's extensions (RFC 9846 section 4.3).

use alloc::collections::BinaryHeap;

use super::Reader;
use crate::{Error, Limits, Violation};

pub(super) const SERVER_NAME: u16 = 0;
pub(super) const SUPPORTED_GROUPS: u16 = 10;
pub(super) const SIGNATURE_ALGORITHMS: u16 = 13;
pub(super) const ALPN: u16 = 16;
pub(super) const CACHED_INFO: u16 = 25;
pub(super) const RECORD_SIZE_LIMIT: u16 = 28;
pub(super) const PRE_SHARED_KEY: u16 = 41;
pub(super) const EARLY_DATA: u16 = 42;
pub(super) const SUPPORTED_VERSIONS: u16 = 43;
pub(super) const COOKIE: u16 = 44;
pub(super) const PSK_KEY_EXCHANGE_MODES: u16 = 45;
pub(super) const CERTIFICATE_AUTHORITIES: u16 = 47;
pub(super) const SIGNATURE_ALGORITHMS_CERT: u16 = 50;
pub(super) const KEY_SHARE: u16 = 51;
pub(super) const QUIC_TRANSPORT_PARAMETERS: u16 = 57;
pub(super) const STORED_AUTH_KEY: u16 = 0xFF4B;
pub(super) const EARLY_AUTH: u16 = 0xFF4C;
pub(super) const EARLY_DATA_TIME: u16 = 0xFF4D;
pub(super) const KNOWN_INTERMEDIATES: u16 = 0xFF4E;
pub(super) const EARLY_DATA_LIMITS: u16 = 0xFF4F;

const KNOWN: [u16; 18] = [
    SERVER_NAME,
    SUPPORTED_GROUPS,
    SIGNATURE_ALGORITHMS,
    ALPN,
    CACHED_INFO,
    RECORD_SIZE_LIMIT,
    PRE_SHARED_KEY,
    EARLY_DATA,
    SUPPORTED_VERSIONS,
    COOKIE,
    PSK_KEY_EXCHANGE_MODES,
    CERTIFICATE_AUTHORITIES,
    SIGNATURE_ALGORITHMS_CERT,
    KEY_SHARE,
    STORED_AUTH_KEY,
    EARLY_AUTH,
    EARLY_DATA_TIME,
    KNOWN_INTERMEDIATES,
];

/// The `cached_info` type of the server's `Certificate` message (RFC 7924).
pub(super) const CACHED_CERTIFICATE: u8 = 1;

/// Hands each extension to `visit`, which must use up its contents. None may come twice.
pub(super) fn walk<'a>(
    message: &mut Reader<'a>,
    mut visit: impl FnMut(u16, &mut Reader<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    walk_with(message, &mut visit)
}

/// One copy of the code serves every message.
fn walk_with<'a>(
    message: &mut Reader<'a>,
    visit: &mut dyn FnMut(u16, &mut Reader<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    let seen = message.list::<2, _>(|list| {
        let extension = list.u16()?;
        let mut contents = list.nested::<2>()?;
        visit(extension, &mut contents)?;
        contents.finish()?;
        Ok(extension)
    })?;
    // A heap sort is a tenth of the code of the slice's own, which counts on a device.
    let seen = BinaryHeap::from(seen).into_sorted_vec();
    match seen.windows(2).any(|pair| pair[0] == pair[1]) {
        true => Err(Violation::DuplicateExtension.into()),
        false => Ok(()),
    }
}

/// The error for an extension that a reply has no business to hold.
pub(super) fn refuse(extension: u16) -> Error {
    match KNOWN.contains(&extension) {
        true => Violation::MisplacedExtension.into(),
        false => Violation::UnsolicitedExtension.into(),
    }
}

/// Passes over an extension in a request, unless we know that it belongs elsewhere.
pub(super) fn ignore_unknown(extension: u16, contents: &mut Reader<'_>) -> Result<(), Error> {
    contents.skip_rest();
    match KNOWN.contains(&extension) {
        true => Err(Violation::MisplacedExtension.into()),
        false => Ok(()),
    }
}

/// RFC 8449 section 4. More than TLS 1.3 allows counts as all that it allows.
pub(super) fn read_record_size_limit(contents: &mut Reader<'_>) -> Result<u16, Error> {
    let limit = contents.u16()?;
    if limit < *Limits::RECORD_SIZES.start() {
        return Err(Violation::BadRecordSizeLimit.into());
    }
    Ok(limit.min(*Limits::RECORD_SIZES.end()))
}
