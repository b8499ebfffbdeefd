//! What the CA's records must allow before a certificate is signed, whichever command asks for it.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::{CertificateInfo, PublicKey, Purpose, Serial};

use crate::layout::Issuer;
use crate::store::{Issued, Locked, Proof, Store};

/// What the CA will not do, as opposed to what it cannot. The text may be shown to whoever asked.
#[derive(Debug)]
pub(super) struct Refused(pub(super) String);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// Evidence that a key may be certified, without which [`Issuing`](super::issuing::Issuing) does
/// not sign.
pub(super) struct Admitted<'a>(&'a PublicKey);

impl<'a> Admitted<'a> {
    /// `signer` is the certificate whose statement stands for the key, where that is on record.
    pub(super) fn check(
        store: &Locked,
        issuer: Issuer,
        key: &'a PublicKey,
        proof: Proof,
        signer: Option<&Serial>,
        purposes: &[Purpose],
    ) -> Result<Self> {
        ensure!(
            store.issuer_revoked(issuer)?.is_none(),
            "{} has been revoked; make a new one with `ca-tool intermediate`",
            store.certificate_path(issuer).display()
        );
        check_unleaked(store, &key.secret_id())?;
        // RFC 9883 section 6.
        ensure!(
            proof != Proof::Statement || key.as_kem().is_some(),
            "a statement cannot stand for a signing key; have that key sign its own request"
        );
        if let Some(serial) = signer {
            check_signer(store, serial, purposes)?;
        }
        Ok(Self(key))
    }

    pub(super) fn key(&self) -> &'a PublicKey {
        self.0
    }
}

pub(super) fn check_unleaked(store: &Locked, secret_id: &[u8; 32]) -> Result<()> {
    if let Some(serial) = store.compromised(secret_id)? {
        bail!(Refused(format!(
            "the key was reported as compromised when {serial} was revoked, and is never \
             certified again; use a new key"
        )));
    }
    Ok(())
}

/// Goes by the CA's own records, and not by a certificate that a request carries.
pub(super) fn signer_record(store: &Store, serial: &Serial) -> Result<Issued> {
    let record = store.issued(serial)?;
    record.with_context(|| format!("its signer, serial {serial}, is not from this CA"))
}

/// What must hold for as long as a statement is relied on, and so for each renewal too.
pub(super) fn check_signer(store: &Locked, serial: &Serial, purposes: &[Purpose]) -> Result<()> {
    let signer = signer_record(store, serial)?;
    let info = CertificateInfo::of(&signer.certificate)?;
    let fault = if store.compromised(&info.secret_id)?.is_some() {
        "has a key that was reported as compromised".to_owned()
    } else if signer.proof == Proof::Statement || signer.signer.is_some() {
        "was itself issued on a statement".to_owned()
    } else if let Some(purpose) = purposes.iter().find(|each| !info.purposes.contains(each)) {
        format!("lacks the {purpose} profile, so it cannot vouch for one")
    } else {
        return Ok(());
    };
    bail!(Refused(format!(
        "the statement's signer, serial {serial}, {fault}; prove the key with `ca-tool challenge`"
    )))
}
