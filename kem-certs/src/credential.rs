//! A certificate chain together with its private key.

use std::fmt;

use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

use crate::{Certified, Error, Fit, Name, PrivateKey, Purpose};

/// A certificate chain and the private key of its leaf. Clones share both.
#[derive(Clone)]
pub struct Credential {
    certified: Certified,
    key: PrivateKey,
}

impl Credential {
    /// Pairs `key` with its certificate, which can be anywhere in `chain`.
    ///
    /// The chain is put in order, as by [`Certified::new`]. Nothing is validated: see
    /// [`check`](Self::check).
    pub fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKey) -> Result<Self, Error> {
        let certified = Certified::new(chain, key.public_key())?;
        Ok(Self { certified, key })
    }

    /// One credential for each certificate of `key`, the one that `new` takes first.
    pub(crate) fn all(bundle: &[CertificateDer<'_>], key: &PrivateKey) -> Result<Vec<Self>, Error> {
        let pair = |certified| Self {
            certified,
            key: key.clone(),
        };
        Ok(Certified::all(bundle, key.public_key())?
            .into_iter()
            .map(pair)
            .collect())
    }

    /// Everything but the private key.
    pub fn certified(&self) -> &Certified {
        &self.certified
    }

    /// The certificates to send, leaf first. There is at least one.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        self.certified.chain()
    }

    /// The leaf's private key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }

    /// The leaf's subject alternative names.
    pub fn names(&self) -> &[Name] {
        self.certified.names()
    }

    /// Whether the leaf is for `server`. This neither parses nor allocates.
    pub fn covers(&self, server: &ServerName<'_>) -> bool {
        self.certified.covers(server)
    }

    /// How well the chain suits a peer. See [`Certified::fit`].
    #[doc(hidden)]
    pub fn fit(
        &self,
        purpose: Purpose,
        now: UnixTime,
        accepts_scheme: impl Fn(u16) -> bool,
        names_authority: impl Fn(&[u8]) -> bool,
    ) -> Fit {
        self.certified
            .fit(purpose, now, accepts_scheme, names_authority)
    }

    /// The earliest expiry in the chain. If it has several paths, in the one that lasts longest.
    pub fn not_after(&self) -> UnixTime {
        self.certified.not_after()
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential")
            .field("names", &self.names())
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}
