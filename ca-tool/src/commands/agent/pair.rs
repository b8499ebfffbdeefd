//! Replacing a host's chain and key, which are two files.

use anyhow::Result;
use kem_certs::pki_types::CertificateDer;
use kem_certs::{CertificateInfo, PublicKey, files, format_time};
use zeroize::Zeroizing;

use crate::console::{joined, note};
use crate::output::{Batch, Prefix};

/// The files for a chain, and for its key if that is new.
///
/// While the key is replaced, the chain's file holds both chains. A reader picks the leaf by the
/// key, so the pair is good at every moment, and after a kill at any.
pub(super) fn batch(
    out: &Prefix,
    chain: &[CertificateDer<'static>],
    key: &PublicKey,
    key_file: Option<Zeroizing<String>>,
    replace: bool,
) -> Batch {
    let mut batch = Batch::new(replace);
    if let Some(key_file) = key_file {
        let old = out.with("pem");
        if replace
            && old.is_file()
            && let Ok(mut old) = files::certificates(old)
        {
            old.retain(|certificate| !chain.contains(certificate));
            batch = batch.chain(out, &[chain, &old].concat());
        }
        batch = batch.secret(out.with("key"), key_file);
    }
    batch = batch.chain(out, chain);
    // `issue` has left one, and it must not fall behind.
    match replace && out.with("pub").is_file() {
        true => batch.public_key(out, key),
        false => batch,
    }
}

pub(super) fn announce(verb: &str, chain: &[CertificateDer<'_>]) -> Result<()> {
    let info = CertificateInfo::of(&chain[0])?;
    let (until, names) = (format_time(info.not_after), joined(&info.names));
    note!(
        "{verb}: certificate {}, valid until {until}, for {names}",
        info.serial
    );
    Ok(())
}
