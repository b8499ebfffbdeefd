//! Validating a server's chain: webpki's path, and the key usages that it leaves out.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};
use webpki::{EndEntityCert, Error as Webpki, KeyUsage, VerifiedPath, anchor_from_trusted_cert};

use super::fields::key_and_usage;
use super::{Error, INVALID_KEY, MALFORMED, PublicKey, UNSUPPORTED_KEY};
use crate::VerifyErrorKind as Kind;

const KEY_ENCIPHERMENT: u8 = 0x80 >> 2;
const KEY_CERT_SIGN: u8 = 0x80 >> 5;

/// Validates servers' chains against built-in roots, with the installed signature algorithms.
///
/// A root is taken as it is, whatever its dates and limits (RFC 5280, section 6.1.1). There are no
/// CRLs, and nothing is remembered.
#[derive(Clone, Debug)]
pub struct Verifier(Arc<(Vec<CertificateDer<'static>>, Vec<SignatureAlgorithm>)>);

/// Configures a [`Verifier`].
#[derive(Clone, Debug)]
#[must_use]
pub struct VerifierBuilder(Vec<CertificateDer<'static>>);

impl VerifierBuilder {
    /// Adds trusted certificates. Ones that borrow their bytes stay in flash.
    pub fn roots(mut self, roots: impl IntoIterator<Item = CertificateDer<'static>>) -> Self {
        self.0.extend(roots);
        self
    }

    /// Fails if there is no root or algorithm, or if a root cannot be read.
    pub fn build(self) -> Result<Verifier, Error> {
        let (roots, algorithms) = (self.0, SignatureAlgorithm::all());
        if roots.is_empty() || algorithms.is_empty() {
            return Err(Error(
                "a verifier needs a root and an installed signature algorithm",
            ));
        }
        if roots
            .iter()
            .any(|root| anchor_from_trusted_cert(root).is_err())
        {
            return Err(MALFORMED);
        }
        Ok(Verifier(Arc::new((roots, algorithms))))
    }
}

impl Verifier {
    /// Starts with no roots.
    pub fn builder() -> VerifierBuilder {
        VerifierBuilder(Vec::new())
    }

    /// Validates a server's chain for `name` at the time `now`.
    pub fn verify_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<VerifiedLeaf, VerifyError> {
        let (roots, algorithms) = &*self.0;
        let (leaf, intermediates) = chain.split_first().ok_or(VerifyError(Kind::Malformed))?;
        let anchors = Vec::from_iter(roots.iter().flat_map(anchor_from_trusted_cert));
        let verifiers = Vec::from_iter(
            algorithms
                .iter()
                .map(|each| each.verification_algorithms()[0]),
        );
        let end_entity = EndEntityCert::try_from(leaf).map_err(refusal)?;
        let usage = KeyUsage::server_auth();
        end_entity
            .verify_for_usage(
                &verifiers,
                &anchors,
                intermediates,
                now,
                usage,
                None,
                Some(&may_issue),
            )
            .map_err(refusal)?;
        (end_entity.verify_is_valid_for_subject_name(name))
            .or(Err(VerifyError(Kind::WrongName)))?;
        PublicKey::of_pinned_leaf(leaf).map(VerifiedLeaf)
    }

    /// The algorithms that certificates may be signed with.
    pub fn signature_algorithms(&self) -> &[SignatureAlgorithm] {
        &self.0.1
    }
}

/// RFC 5280, section 6.1.4 (n). The error is one that webpki itself gives only for CRLs.
fn may_issue(path: &VerifiedPath<'_>) -> Result<(), Webpki> {
    for issuer in path.intermediate_certificates() {
        let der = issuer.der();
        let (_, usage) = key_and_usage(&der).ok_or(Webpki::BadDer)?;
        if usage.is_some_and(|bits| bits[0] & KEY_CERT_SIGN == 0) {
            return Err(Webpki::IssuerNotCrlSigner);
        }
    }
    Ok(())
}

fn refusal(error: Webpki) -> VerifyError {
    VerifyError(match error {
        Webpki::UnknownIssuer => Kind::UnknownIssuer,
        Webpki::InvalidSignatureForPublicKey => Kind::BadSignature,
        Webpki::UnsupportedSignatureAlgorithmContext(_)
        | Webpki::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            Kind::UnsupportedSignatureAlgorithm
        }
        Webpki::CertExpired { .. } | Webpki::InvalidCertValidity => Kind::Expired,
        Webpki::CertNotValidYet { .. } => Kind::NotYetValid,
        Webpki::RequiredEkuNotFoundContext(_) | Webpki::EmptyEkuExtension => Kind::WrongPurpose,
        Webpki::IssuerNotCrlSigner => Kind::WrongKeyUsage,
        Webpki::CaUsedAsEndEntity
        | Webpki::EndEntityUsedAsCa
        | Webpki::PathLenConstraintViolated
        | Webpki::MaximumPathDepthExceeded
        | Webpki::NameConstraintViolation => Kind::ConstraintViolated,
        _ => Kind::Malformed,
    })
}

impl PublicKey {
    /// The key of a leaf that is trusted by a pin: only the key itself and keyUsage are checked.
    pub fn of_pinned_leaf(leaf: &CertificateDer<'_>) -> Result<Self, VerifyError> {
        let (spki, usage) = key_and_usage(leaf).ok_or(VerifyError(Kind::Malformed))?;
        let key = Self::from_spki(spki).map_err(|error| match error {
            UNSUPPORTED_KEY => Kind::UnsupportedKey,
            INVALID_KEY => Kind::InvalidKey,
            _ => Kind::Malformed,
        });
        let key = key.map_err(VerifyError)?;
        // RFC 9935, section 5.
        match usage {
            None | Some([KEY_ENCIPHERMENT] | [KEY_ENCIPHERMENT, 0]) => Ok(key),
            Some(_) => Err(VerifyError(Kind::WrongKeyUsage)),
        }
    }
}

/// Evidence that a chain was valid.
#[derive(Clone, Debug)]
pub struct VerifiedLeaf(PublicKey);

impl VerifiedLeaf {
    /// The certified key.
    pub fn public_key(&self) -> &PublicKey {
        &self.0
    }
}

/// Why a chain was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server's chain {}", problem(*.0))]
pub struct VerifyError(Kind);

impl VerifyError {
    /// The check that failed.
    pub fn kind(&self) -> Kind {
        self.0
    }
}

fn problem(kind: Kind) -> &'static str {
    match kind {
        Kind::Malformed => "is malformed",
        Kind::UnknownIssuer => "has an unknown issuer",
        Kind::BadSignature => "has a signature that does not verify",
        Kind::UnsupportedSignatureAlgorithm => "is signed with an algorithm that is not installed",
        Kind::Expired => "has expired",
        Kind::NotYetValid => "is not valid yet; check the clock",
        Kind::WrongName => "is for another name",
        Kind::WrongPurpose => "is not for a server",
        Kind::WrongKeyUsage => "has a wrong key usage",
        Kind::ConstraintViolated => "violates a CA's constraints",
        Kind::UnsupportedKey => "is for a KEM that is not installed",
        Kind::InvalidKey => "has an invalid key",
        _ => "is refused",
    }
}
