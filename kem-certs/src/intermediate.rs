//! CA certificates that are held, so that a peer need not send them.

use rustls_pki_types::CertificateDer;

use crate::key::sha256;
use crate::x509::Cert;

/// A chain is completed no further than this.
const LONGEST_CHAIN: usize = 24;

/// A certificate of a CA that is no root. Holding one gives it no trust.
#[derive(Debug)]
pub struct Intermediate {
    der: CertificateDer<'static>,
    hash: [u8; 32],
    subject: Vec<u8>,
    key_id: Option<Vec<u8>>,
}

impl Intermediate {
    /// `None` for a leaf, a root, or what is no certificate.
    pub fn new(der: &CertificateDer<'_>) -> Option<Self> {
        let cert = Cert::parse(der).ok()?;
        (cert.is_ca().ok()? && !cert.is_root()).then(|| Self {
            der: der.clone().into_owned(),
            hash: sha256(der),
            subject: cert.tbs.subject.value().to_vec(),
            key_id: cert.key_id(),
        })
    }

    /// The certificate.
    pub fn der(&self) -> &CertificateDer<'static> {
        &self.der
    }

    /// Its SHA-256.
    pub fn hash(&self) -> &[u8; 32] {
        &self.hash
    }

    /// Appends those of `held` that the chain names as issuers and lacks. No signature is checked.
    pub fn complete<'a>(
        chain: &mut Vec<CertificateDer<'a>>,
        held: impl Iterator<Item = &'a Self> + Clone,
    ) {
        let mut next = 0;
        while let Some(der) = chain.get(next).filter(|_| held.clone().next().is_some()) {
            next += 1;
            let Ok(cert) = Cert::parse(der) else {
                continue;
            };
            let (name, key_id) = (cert.tbs.issuer.value().to_vec(), cert.wanted_key_id());
            for issuer in held.clone().filter(|issuer| issuer.subject == name) {
                let ids = key_id.as_ref().zip(issuer.key_id.as_ref());
                if ids.is_none_or(|(wanted, found)| wanted == found)
                    && chain.len() < LONGEST_CHAIN
                    && !chain.contains(&issuer.der)
                {
                    chain.push(CertificateDer::from(&issuer.der[..]));
                }
            }
        }
    }
}
