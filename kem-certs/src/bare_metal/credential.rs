//! A device's own certificate and key.

use alloc::sync::Arc;
use alloc::vec::Vec;

use rustls_pki_types::CertificateDer;

use super::{Error, PrivateKey, PublicKey};

/// The chain of a key whose private half may be elsewhere, such as in a secure element.
#[derive(Clone, Debug)]
pub struct Certified(Arc<[CertificateDer<'static>]>);

impl Certified {
    /// `chain` is sent as it is, and begins with the certificate of `key`. Nothing is validated.
    pub fn new(chain: Vec<CertificateDer<'static>>, key: &PublicKey) -> Result<Self, Error> {
        match chain.first().map(PublicKey::of_certificate).transpose()? {
            Some(certified) if certified == *key => Ok(Self(chain.into())),
            _ => Err(Error("the chain does not begin with the key's certificate")),
        }
    }

    /// The certificates to send, leaf first. There is at least one.
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0
    }
}

/// A certificate chain and the private key of its leaf. Clones share both.
#[derive(Clone, Debug)]
pub struct Credential {
    certified: Certified,
    key: PrivateKey,
}

impl Credential {
    /// Pairs `key` with its chain, as [`Certified::new`] does.
    pub fn new(chain: Vec<CertificateDer<'static>>, key: PrivateKey) -> Result<Self, Error> {
        let certified = Certified::new(chain, key.public_key())?;
        Ok(Self { certified, key })
    }

    /// Everything but the private key.
    pub fn certified(&self) -> &Certified {
        &self.certified
    }

    /// The leaf's private key.
    pub fn key(&self) -> &PrivateKey {
        &self.key
    }
}
