//! When the certificates and CRLs in our files expire.

use std::fmt;
use std::path::{Path, PathBuf};

use kem_certs::pki_types::UnixTime;

use crate::clock;
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expiring {
    Certificate,
    Crl,
}

/// The earliest expiry in one file. It displays as what to say once that has passed.
#[derive(PartialEq)]
pub(crate) struct Expiry {
    pub(crate) what: Expiring,
    pub(crate) file: PathBuf,
    pub(crate) at: UnixTime,
}

impl Expiry {
    /// Warns if the time has passed.
    pub(super) fn note(what: Expiring, file: &Path, at: UnixTime) -> Self {
        let file = file.to_owned();
        let expiry = Self { what, file, at };
        if at < clock::now() {
            tracing::warn!("{expiry}");
        }
        expiry
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.what {
            Expiring::Certificate => "certificate",
            Expiring::Crl => "CRL",
        };
        let time = kem_certs::format_time(self.at);
        write!(f, "{}: the {what} expired at {time}", self.file.display())
    }
}

/// What is known of a set of files.
pub(crate) struct FileSet {
    pub(crate) expiries: Vec<Expiry>,
}

impl FileSet {
    pub(crate) fn check(&self, old: Option<&Self>) -> Result<(), Failure> {
        let Some(old) = old else { return Ok(()) };
        // One that was in force already must not hold up a new CRL, say.
        let now = clock::now();
        let newly_expired = |expiry: &&Expiry| expiry.at < now && !old.expiries.contains(expiry);
        let expired = self.expiries.iter().find(newly_expired);
        expired.map_or(Ok(()), |expiry| Err(Failure::new(expiry)))
    }
}
