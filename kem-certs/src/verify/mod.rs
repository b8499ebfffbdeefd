//! Validating chains: webpki builds the path, and `checks` adds what it leaves out.

mod checks;
mod error;
mod explain;
mod revocation;

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
    TrustAnchor, UnixTime,
};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, VerifiedPath};

pub use self::error::{VerifyError, VerifyErrorKind};
use self::revocation::Revocations;
pub(crate) use self::revocation::check_usable as check_crl;
use crate::x509::Cert;
use crate::{Error, PublicKey};

/// The side of a TLS connection that a certificate is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// The extended key usage serverAuth.
    Server,
    /// The extended key usage clientAuth.
    Client,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Server => "server",
            Self::Client => "client",
        })
    }
}

impl FromStr for Purpose {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().as_str() {
            "server" => Ok(Self::Server),
            "client" => Ok(Self::Client),
            _ => Err(Error::invalid_text(text, "use server or client")),
        }
    }
}

/// Validates chains against trusted roots and, if it has any, CRLs. Clones share both.
///
/// A chain is its leaf, then intermediates in any order. Beyond RFC 5280's path validation, a
/// root's own validity, keyUsage and path length count, and a CA with name constraints can vouch
/// for no email address or URI.
#[derive(Clone)]
pub struct Verifier(Arc<Inner>);

struct Inner {
    /// `anchors[i]` is made from `roots[i]`.
    roots: Vec<CertificateDer<'static>>,
    anchors: Vec<TrustAnchor<'static>>,
    revocations: Option<Revocations>,
    algorithms: Vec<SignatureAlgorithm>,
    verifiers: Vec<&'static dyn SignatureVerificationAlgorithm>,
}

impl Verifier {
    /// Starts with no roots, no CRLs and the standard signature algorithms.
    pub fn builder() -> VerifierBuilder {
        VerifierBuilder {
            roots: Vec::new(),
            crls: Vec::new(),
            algorithms: None,
        }
    }

    /// Validates a server's chain for `name` at the time `now`.
    pub fn verify_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<VerifiedLeaf, VerifyError> {
        self.verify(chain, Some(Purpose::Server), Some(name), now)
    }

    /// Validates a client's chain at the time `now`.
    pub fn verify_client(
        &self,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<VerifiedLeaf, VerifyError> {
        self.verify(chain, Some(Purpose::Client), None, now)
    }

    /// Validates a chain, checking a purpose and a name only where one is given.
    ///
    /// This is for tools: a connection needs [`verify_server`](Self::verify_server) or
    /// [`verify_client`](Self::verify_client). With neither purpose nor name, the first certificate
    /// may also be a CA's, and a root is valid against itself.
    pub fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Option<Purpose>,
        name: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<VerifiedLeaf, VerifyError> {
        let Some((leaf_der, intermediates)) = chain.split_first() else {
            return Err(VerifyError::malformed("the chain has no certificate"));
        };
        let leaf = Cert::parse(leaf_der).map_err(VerifyError::malformed)?;
        let check = Check {
            verifier: &self.0,
            leaf: &leaf,
            intermediates,
            purpose,
            now,
        };
        let public_key = PublicKey::from_spki(leaf.spki());

        let signs = public_key
            .as_ref()
            .is_ok_and(|key| key.as_verifying().is_some());
        let is_ca = purpose.is_none() && name.is_none() && signs && leaf.is_ca().unwrap_or(false);
        let valid_until = if is_ca {
            check.authority()?
        } else {
            check.end_entity(leaf_der, name)?
        };

        let public_key = public_key.map_err(|error| VerifyError::unreadable(&leaf, error))?;
        if !is_ca {
            checks::key_usage(&leaf, crate::key::leaf_usage(public_key.algorithm()))?;
        }
        Ok(VerifiedLeaf {
            public_key,
            valid_until,
        })
    }

    /// The algorithms that certificates and CRLs may be signed with.
    pub fn signature_algorithms(&self) -> &[SignatureAlgorithm] {
        &self.0.algorithms
    }

    /// Whether it was given CRLs, and so refuses a certificate that none covers.
    pub fn has_crls(&self) -> bool {
        self.0.revocations.is_some()
    }
}

impl PublicKey {
    /// The key of a leaf that is trusted by a pin: only the key itself and keyUsage are checked.
    pub fn of_pinned_leaf(leaf: &CertificateDer<'_>) -> Result<Self, VerifyError> {
        let leaf = Cert::parse(leaf).map_err(VerifyError::malformed)?;
        let key = Self::from_spki(leaf.spki());
        let key = key.map_err(|error| VerifyError::unreadable(&leaf, error))?;
        checks::key_usage(&leaf, crate::key::leaf_usage(key.algorithm()))?;
        Ok(key)
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("roots", &self.0.roots.len())
            .field("checks_revocation", &self.0.revocations.is_some())
            .field("signature_algorithms", &self.0.algorithms)
            .finish()
    }
}

/// Configures a [`Verifier`].
#[derive(Clone, Debug)]
#[must_use]
pub struct VerifierBuilder {
    roots: Vec<CertificateDer<'static>>,
    crls: Vec<CertificateRevocationListDer<'static>>,
    algorithms: Option<Vec<SignatureAlgorithm>>,
}

impl VerifierBuilder {
    /// Adds trusted certificates. An intermediate can be one.
    pub fn roots<'a>(mut self, roots: impl IntoIterator<Item = CertificateDer<'a>>) -> Self {
        self.roots
            .extend(roots.into_iter().map(CertificateDer::into_owned));
        self
    }

    /// Adds CRLs. Once there is one, every certificate below the root needs an unexpired CRL of
    /// its issuer. Of an issuer's CRLs, only the one with the highest number counts.
    pub fn crls<'a>(
        mut self,
        crls: impl IntoIterator<Item = CertificateRevocationListDer<'a>>,
    ) -> Self {
        self.crls
            .extend(crls.into_iter().map(|crl| crl.to_vec().into()));
        self
    }

    /// Sets the algorithms that certificates and CRLs may be signed with.
    ///
    /// The default is the standard ones, and those of the roots' own keys.
    pub fn signature_algorithms(
        mut self,
        algorithms: impl IntoIterator<Item = SignatureAlgorithm>,
    ) -> Self {
        self.algorithms = Some(algorithms.into_iter().collect());
        self
    }

    /// Fails if there is no root or algorithm, or if a root or CRL cannot be used.
    pub fn build(self) -> Result<Verifier, Error> {
        let Self {
            roots,
            crls,
            algorithms,
        } = self;
        let algorithms = algorithms.unwrap_or_else(|| default_algorithms(&roots));
        if roots.is_empty() || algorithms.is_empty() {
            return Err(Error::refused(
                "a verifier needs a trusted root and a signature algorithm",
            ));
        }
        Ok(Verifier(Arc::new(Inner {
            anchors: roots.iter().map(anchor).collect::<Result<_, _>>()?,
            roots,
            revocations: if crls.is_empty() {
                None
            } else {
                Some(Revocations::new(crls)?)
            },
            verifiers: algorithms
                .iter()
                .flat_map(|alg| alg.verification_algorithms())
                .copied()
                .collect(),
            algorithms,
        })))
    }
}

fn default_algorithms(roots: &[CertificateDer<'_>]) -> Vec<SignatureAlgorithm> {
    let of_roots: Vec<_> = roots
        .iter()
        .filter_map(|root| {
            Some(
                PublicKey::of_certificate(root)
                    .ok()?
                    .as_verifying()?
                    .algorithm(),
            )
        })
        .collect();
    let mut algorithms = SignatureAlgorithm::all();
    algorithms.retain(|algorithm| algorithm.is_standard() || of_roots.contains(algorithm));
    algorithms
}

fn anchor(root: &CertificateDer<'_>) -> Result<TrustAnchor<'static>, Error> {
    let cert = Cert::parse(root)?;
    webpki::anchor_from_trusted_cert(root)
        .map(|anchor| anchor.to_owned())
        .map_err(|error| Error::malformed(format!("{} cannot be a root: {error}", cert.label())))
}

/// Evidence that a chain was valid.
#[derive(Clone, Debug)]
pub struct VerifiedLeaf {
    public_key: PublicKey,
    valid_until: UnixTime,
}

impl VerifiedLeaf {
    /// The certified key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// The last second for which this result holds: the earliest expiry of the path and its CRLs.
    pub fn valid_until(&self) -> UnixTime {
        self.valid_until
    }
}

/// One validation in progress.
struct Check<'a> {
    verifier: &'a Inner,
    leaf: &'a Cert<'a>,
    intermediates: &'a [CertificateDer<'a>],
    purpose: Option<Purpose>,
    now: UnixTime,
}

impl Check<'_> {
    fn end_entity(
        &self,
        der: &CertificateDer<'_>,
        name: Option<&ServerName<'_>>,
    ) -> Result<UnixTime, VerifyError> {
        let end_entity = EndEntityCert::try_from(der).map_err(|error| self.explain(&error))?;
        // The callback can only return webpki's errors, so its real verdict travels beside them.
        // Refusing a path there makes webpki look for another.
        let verdict = Cell::new(None);
        let judge = |path: &VerifiedPath<'_>| {
            let result = self.judge(path);
            let answer = result
                .as_ref()
                .map(drop)
                .map_err(|_| webpki::Error::UnknownIssuer);
            verdict.set(Some(result));
            answer
        };
        let built = end_entity.verify_for_usage(
            &self.verifier.verifiers,
            &self.verifier.anchors,
            self.intermediates,
            self.now,
            RequiredPurpose(self.purpose),
            None,
            Some(&judge),
        );
        let valid_until = match (built, verdict.take()) {
            (Ok(_), Some(Ok(valid_until))) => valid_until,
            (_, Some(Err(error))) => return Err(error),
            (Err(error), _) => return Err(self.explain(&error)),
            (Ok(_), None) => return Err(self.explain(&webpki::Error::UnknownIssuer)),
        };
        if let Some(name) = name {
            end_entity
                .verify_is_valid_for_subject_name(name)
                .map_err(|_| self.wrong_name(name))?;
        }
        Ok(valid_until)
    }

    /// Runs our own checks on a path that webpki has accepted.
    fn judge(&self, path: &VerifiedPath<'_>) -> Result<UnixTime, VerifyError> {
        let Inner { roots, anchors, .. } = self.verifier;
        let root = anchors
            .iter()
            .position(|anchor| std::ptr::eq(anchor, path.anchor()));
        let root = root.ok_or_else(|| self.explain(&webpki::Error::UnknownIssuer))?;
        let intermediates: Vec<_> = path
            .intermediate_certificates()
            .map(|cert| cert.der())
            .collect();
        let issuers = intermediates
            .iter()
            .chain([&roots[root]])
            .map(|der| Cert::parse(der));
        self.path_rules(
            &issuers
                .collect::<Result<Vec<_>, _>>()
                .map_err(VerifyError::malformed)?,
        )
    }
}

struct RequiredPurpose(Option<Purpose>);

impl ExtendedKeyUsageValidator for RequiredPurpose {
    fn validate(&self, usages: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        match self.0 {
            Some(Purpose::Server) => webpki::KeyUsage::server_auth().validate(usages),
            Some(Purpose::Client) => webpki::KeyUsage::client_auth().validate(usages),
            None => Ok(()),
        }
    }
}

/// Validates a leaf that was just signed, given its issuer and the CAs above that, as far as known.
///
/// The time is the leaf's own start, so that a certificate can be issued for any period.
pub(crate) fn check_issued(
    leaf_der: &CertificateDer<'_>,
    issuers: &[CertificateDer<'static>],
    purpose: Purpose,
) -> Result<(), Error> {
    let leaf = Cert::parse(leaf_der)?;
    let verifier = Verifier::builder()
        .roots(issuers.iter().cloned())
        .signature_algorithms(SignatureAlgorithm::all())
        .build()?;
    let Inner {
        anchors, verifiers, ..
    } = &*verifier.0;
    let now = leaf.not_before();
    let check = Check {
        verifier: &verifier.0,
        leaf: &leaf,
        intermediates: &[],
        purpose: Some(purpose),
        now,
    };
    let end_entity = EndEntityCert::try_from(leaf_der).map_err(|error| check.explain(&error))?;
    for (depth, (issuer, anchor)) in issuers.iter().zip(anchors).enumerate() {
        if depth > 0 && anchor.name_constraints.is_none() {
            continue;
        }
        let issuer = Cert::parse(issuer)?;
        checks::only_constrainable_names(&leaf, &issuer)?;
        // The signing CA stands in for each one above it, under that one's constraints.
        let anchor = [TrustAnchor {
            name_constraints: anchor.name_constraints.clone(),
            ..anchors[0].clone()
        }];
        end_entity
            .verify_for_usage(
                verifiers,
                &anchor,
                &[],
                now,
                RequiredPurpose(Some(purpose)),
                None,
                None,
            )
            .map_err(|error| match error {
                webpki::Error::NameConstraintViolation => check.outside_constraints(&[&issuer]),
                error => check.explain(&error),
            })?;
    }
    Ok(())
}
