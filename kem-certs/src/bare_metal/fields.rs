//! The few fields of keys and certificates that webpki does not hand out.

use der::Decode;
use der::asn1::AnyRef;

pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const SEQUENCE: u8 = 0x30;
const BOOLEAN: u8 = 0x01;
const OID: u8 = 0x06;
const VERSION: u8 = 0xA0;
const EXTENSIONS: u8 = 0xA3;
const ID_CE_KEY_USAGE: &[u8] = &[0x55, 0x1D, 0x0F];

/// DER values, one after another.
pub(super) struct Values<'a>(pub(super) &'a [u8]);

impl<'a> Values<'a> {
    /// The contents of the next value, which is passed only if it has this tag.
    pub(super) fn take(&mut self, tag: u8) -> Option<&'a [u8]> {
        (self.0.first() == Some(&tag)).then_some(())?;
        let (value, rest) = AnyRef::from_der_partial(self.0).ok()?;
        self.0 = rest;
        Some(value.value())
    }

    /// The values inside the only one that is left.
    pub(super) fn enter(mut self, tag: u8) -> Option<Self> {
        self.take(tag).filter(|_| self.0.is_empty()).map(Self)
    }
}

/// A certificate's SubjectPublicKeyInfo, and the bits of its keyUsage if it has one.
pub(super) fn key_and_usage(certificate: &[u8]) -> Option<(&[u8], Option<&[u8]>)> {
    let mut tbs = Values(Values(certificate).enter(SEQUENCE)?.take(SEQUENCE)?);
    tbs.take(VERSION);
    // The serial number, the signature's algorithm, the issuer, the validity and the subject.
    for tag in [INTEGER, SEQUENCE, SEQUENCE, SEQUENCE, SEQUENCE] {
        tbs.take(tag)?;
    }
    let start = tbs.0;
    tbs.take(SEQUENCE)?;
    let spki = &start[..start.len() - tbs.0.len()];
    if !tbs.0.is_empty() {
        tbs = tbs.enter(EXTENSIONS)?.enter(SEQUENCE)?;
    }
    while !tbs.0.is_empty() {
        let mut extension = Values(tbs.take(SEQUENCE)?);
        if extension.take(OID)? == ID_CE_KEY_USAGE {
            extension.take(BOOLEAN);
            let bits = extension.enter(OCTET_STRING)?.enter(BIT_STRING)?;
            let (&unused, bits) = bits.0.split_first()?;
            // DER leaves the unused bits clear.
            (bits.last()?.trailing_zeros() >= unused.into()).then_some(())?;
            return Some((spki, Some(bits)));
        }
    }
    Some((spki, None))
}
