//! Who judges a peer's chain.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kem_certs::pki_types::{CertificateDer, ServerName, UnixTime};
use kem_certs::{PublicKey, Verifier};
use kem_suite::SignatureAlgorithm;

use super::Refusal;
use crate::{Error, Violation};

/// Judges peers' chains in place of a [`Verifier`].
///
/// It says only whether the leaf is to be trusted. The library takes the key from that leaf, and
/// the peer must still prove by the handshake that it holds it.
///
/// A chain is leaf first, never empty, and otherwise as the peer chose. One that was kept with a
/// hint, a learned key or a ticket is judged again before each use, and if it is refused then, a
/// full handshake brings the peer's present one. A PDK handshake with a pin asks nobody.
///
/// A refusal sends `bad_certificate`. Each method refuses everyone unless it is implemented.
pub trait ChainVerifier: Send + Sync {
    /// Judges a server's chain, which includes checking that it is for `name`.
    fn verify_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let _ = (chain, name, now);
        Err(Refusal::new("this verifier is not for servers"))
    }

    /// Judges a client's chain.
    fn verify_client(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<(), Refusal> {
        let _ = (chain, now);
        Err(Refusal::new("this verifier is not for clients"))
    }

    /// The signatures that it can check on certificates, as the peer is told. The default is the
    /// [standard](SignatureAlgorithm::is_standard) ones.
    fn signature_algorithms(&self) -> Vec<SignatureAlgorithm> {
        crate::config::standard_signatures()
    }
}

pub(crate) trait Judge: Send + Sync {
    /// Returns the leaf's key. A chain without a server name is a client's.
    fn judge(
        &self,
        chain: &[CertificateDer<'_>],
        server_name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<PublicKey, Error>;

    /// Whether it knows a server's chain to be valid without any public-key work.
    fn remembers(&self, _: &[CertificateDer<'_>], _: &ServerName<'_>, _: UnixTime) -> bool {
        false
    }

    /// Whether it remembers this intermediate from a valid path.
    #[cfg(not(target_os = "none"))]
    fn has_validated(&self, _: &CertificateDer<'_>) -> bool {
        false
    }

    #[cfg(not(target_os = "none"))]
    fn roots(&self) -> Vec<&CertificateDer<'static>> {
        Vec::new()
    }

    /// Whether it may refuse a key that was once good, before that expires.
    fn may_revoke(&self) -> bool;

    fn algorithms(&self) -> Vec<SignatureAlgorithm>;
}

/// A device's verifier is only for servers, and has neither a cache nor CRLs.
#[cfg(target_os = "none")]
impl Judge for Verifier {
    fn judge(
        &self,
        chain: &[CertificateDer<'_>],
        server_name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<PublicKey, Error> {
        let name = server_name.ok_or(crate::Misuse::NoTrust)?;
        Ok(self.verify_server(chain, name, now)?.public_key().clone())
    }

    fn may_revoke(&self) -> bool {
        false
    }

    fn algorithms(&self) -> Vec<SignatureAlgorithm> {
        self.signature_algorithms().to_vec()
    }
}

#[cfg(not(target_os = "none"))]
impl Judge for Verifier {
    fn judge(
        &self,
        chain: &[CertificateDer<'_>],
        server_name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<PublicKey, Error> {
        let leaf = match server_name {
            Some(name) => self.verify_server(chain, name, now)?,
            None => self.verify_client(chain, now)?,
        };
        Ok(leaf.public_key().clone())
    }

    fn remembers(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> bool {
        self.remembers_server(chain, name, now)
    }

    fn has_validated(&self, intermediate: &CertificateDer<'_>) -> bool {
        self.remembers_intermediate(intermediate)
    }

    fn roots(&self) -> Vec<&CertificateDer<'static>> {
        self.roots().collect()
    }

    fn may_revoke(&self) -> bool {
        self.has_crls()
    }

    fn algorithms(&self) -> Vec<SignatureAlgorithm> {
        self.signature_algorithms().to_vec()
    }
}

impl Judge for Arc<dyn ChainVerifier> {
    fn judge(
        &self,
        chain: &[CertificateDer<'_>],
        server_name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<PublicKey, Error> {
        let key = PublicKey::of_pinned_leaf(chain.first().ok_or(Violation::EmptyServerChain)?)?;
        let verdict = match server_name {
            Some(name) => self.verify_server(chain, name, now),
            None => self.verify_client(chain, now),
        };
        verdict.map(|()| key).map_err(Error::ChainRefused)
    }

    fn may_revoke(&self) -> bool {
        true
    }

    fn algorithms(&self) -> Vec<SignatureAlgorithm> {
        self.signature_algorithms()
    }
}
