//! Validating chains: webpki builds the path, and `checks` adds what it leaves out.

mod cache;
mod checks;
mod error;
mod explain;
mod list;
mod own;
mod revocation;
mod roots;
mod service;

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
    UnixTime,
};
use webpki::Error::UnknownIssuer;
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, VerifiedPath};

use self::cache::{Cache, Remembering};
pub use self::error::VerifyError;
pub(crate) use self::own::check_issued;
use self::revocation::Revocations;
pub(crate) use self::revocation::check_usable as check_crl;
use self::roots::{Root, Roots};
use crate::x509::Cert;
use crate::{Error, PublicKey, VerifyErrorKind};

const DEFAULT_CACHE_SIZE: usize = 16 << 20;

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
///
/// It remembers the chains that it has accepted, and checks no signature twice while they are in
/// its [cache](VerifierBuilder::cache_size).
#[derive(Clone)]
pub struct Verifier(Arc<Inner>);

struct Inner {
    roots: Roots,
    revocations: Revocations,
    cache: Option<Cache>,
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
            cache_size: DEFAULT_CACHE_SIZE,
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

    /// Whether [`verify_server`](Self::verify_server) would succeed from the cache alone.
    #[doc(hidden)]
    pub fn remembers_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> bool {
        let found = self.0.cache.as_ref().zip(chain.split_first());
        found.is_some_and(|(cache, (leaf, intermediates))| {
            let verified = cache.leaf(leaf, intermediates, Some(Purpose::Server), now);
            verified.is_some() && is_for(leaf, name)
        })
    }

    /// Whether the cache has this certificate as an intermediate of a valid path.
    #[doc(hidden)]
    pub fn remembers_intermediate(&self, der: &CertificateDer<'_>) -> bool {
        let cache = self.0.cache.as_ref();
        cache.is_some_and(|cache| cache.has_intermediate(der))
    }

    /// The trusted certificates.
    pub fn roots(&self) -> impl Iterator<Item = &CertificateDer<'static>> {
        self.0.roots.all().iter().map(|root| &root.der)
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
        let cache = self.0.cache.as_ref();
        if let Some(verified) =
            cache.and_then(|cache| cache.leaf(leaf_der, intermediates, purpose, now))
            && name.is_none_or(|name| is_for(leaf_der, name))
        {
            return Ok(verified);
        }
        let leaf = Cert::parse(leaf_der).map_err(VerifyError::malformed)?;
        let check = Check {
            verifier: &self.0,
            leaf: &leaf,
            intermediates,
            purpose,
            now,
        };
        if purpose.is_none()
            && name.is_none()
            && leaf.is_ca().unwrap_or(false)
            && let Ok(public_key) = PublicKey::from_spki(leaf.spki())
            && public_key.as_verifying().is_some()
        {
            return Ok(VerifiedLeaf {
                public_key,
                valid_until: check.authority()?,
            });
        }

        let (issuers, valid_until) = check.end_entity(leaf_der)?;
        if let Some(name) = name.filter(|name| !is_for(leaf_der, name)) {
            return Err(check.wrong_name(name));
        }
        let verified = VerifiedLeaf {
            public_key: checks::leaf_key(&leaf)?,
            valid_until,
        };
        if let Some(cache) = cache {
            cache.remember(leaf_der, &issuers, purpose, &verified, now);
        }
        Ok(verified)
    }

    /// The algorithms that certificates and CRLs may be signed with.
    pub fn signature_algorithms(&self) -> &[SignatureAlgorithm] {
        &self.0.algorithms
    }

    /// Whether it was given CRLs, and so refuses a certificate that none covers.
    pub fn has_crls(&self) -> bool {
        !self.0.revocations.is_empty()
    }
}

fn is_for(leaf: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    EndEntityCert::try_from(leaf)
        .is_ok_and(|leaf| leaf.verify_is_valid_for_subject_name(name).is_ok())
}

impl PublicKey {
    /// The key of a leaf that is trusted by a pin: only the key itself and keyUsage are checked.
    pub fn of_pinned_leaf(leaf: &CertificateDer<'_>) -> Result<Self, VerifyError> {
        checks::leaf_key(&Cert::parse(leaf).map_err(VerifyError::malformed)?)
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier")
            .field("roots", &self.0.roots.all().len())
            .field("checks_revocation", &self.has_crls())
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
    cache_size: usize,
}

impl VerifierBuilder {
    /// Adds trusted certificates. An intermediate can be one.
    pub fn roots<'a>(mut self, roots: impl IntoIterator<Item = CertificateDer<'a>>) -> Self {
        self.roots
            .extend(roots.into_iter().map(CertificateDer::into_owned));
        self
    }

    /// Adds CRLs. Once there is one, every certificate below the root needs an unexpired CRL of
    /// its issuer. Of an issuer's CRLs for one scope, only the newest counts: the one with the
    /// highest number or, without numbers, the latest thisUpdate.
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

    /// Sets the most memory that remembered chains may take, in bytes. The default is 16 MiB, and
    /// 0 makes the verifier check every signature of every chain.
    ///
    /// A chain is remembered until the first of its certificates or CRLs expires, for the purpose
    /// that it was checked for. Its name is checked each time. An eighth of the memory is kept for
    /// intermediates, so that a new leaf costs one signature check however many there are.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.cache_size = bytes;
        self
    }

    /// Fails if there is no root or algorithm, or if a root or CRL cannot be used.
    pub fn build(self) -> Result<Verifier, Error> {
        let Self {
            roots,
            crls,
            algorithms,
            cache_size,
        } = self;
        let algorithms = algorithms.unwrap_or_else(|| default_algorithms(&roots));
        if roots.is_empty() || algorithms.is_empty() {
            return Err(Error::refused(
                "a verifier needs a trusted root and a signature algorithm",
            ));
        }
        Ok(Verifier(Arc::new(Inner {
            roots: Roots::new(roots)?,
            revocations: Revocations::new(crls)?,
            cache: (cache_size > 0).then(|| Cache::new(cache_size)),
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

impl<'a> Check<'a> {
    /// Finds a valid path, and returns its issuers, from the leaf's to the root, and its expiry.
    fn end_entity(
        &self,
        der: &CertificateDer<'_>,
    ) -> Result<(Vec<Cert<'a>>, UnixTime), VerifyError> {
        let end_entity = EndEntityCert::try_from(der).map_err(|error| self.explain(&error))?;
        let presented: Vec<_> = self.presented().collect();
        let certs: Vec<_> = [self.leaf].into_iter().chain(&presented).collect();
        let roots = self.verifier.roots.candidates(&certs);
        let anchors: Vec<_> = roots.iter().map(|root| root.anchor()).collect();

        let cache = self.verifier.cache.as_ref();
        let known = cache.map_or_else(Vec::new, |cache| cache.intermediates(self.intermediates));
        let remembering = self
            .verifier
            .verifiers
            .iter()
            .map(|&algorithm| Remembering {
                algorithm,
                known: &known,
            });
        let remembering: Vec<_> = remembering.collect();
        let algorithms: Vec<_> = remembering.iter().map(|each| each as _).collect();

        // The callback can only return webpki's errors, so its real verdict travels beside them.
        // Refusing a path there makes webpki look for another.
        let verdict = Cell::new(None);
        let judge = |path: &VerifiedPath<'_>| {
            let root = anchors
                .iter()
                .position(|anchor| std::ptr::eq(anchor, path.anchor()));
            let result = self.judge(path, &presented, roots[root.ok_or(UnknownIssuer)?]);
            let answer = result.as_ref().map(drop).map_err(|_| UnknownIssuer);
            verdict.set(Some(match (verdict.take(), result) {
                (Some(Err(first)), Err(second)) => Err(VerifyError::graver(first, second)),
                (_, result) => result,
            }));
            answer
        };
        let built = end_entity.verify_for_usage(
            &algorithms,
            &anchors,
            self.intermediates,
            self.now,
            RequiredPurpose(self.purpose),
            None,
            Some(&judge),
        );
        match (built, verdict.take()) {
            (Ok(_), Some(Ok(path))) => Ok(path),
            (_, Some(Err(error))) => Err(error),
            (Err(error), _) => Err(self.explain(&error)),
            (Ok(_), None) => Err(self.explain(&UnknownIssuer)),
        }
    }

    /// Runs our own checks on a path that webpki has accepted.
    fn judge(
        &self,
        path: &VerifiedPath<'_>,
        presented: &[Cert<'a>],
        root: &'a Root,
    ) -> Result<(Vec<Cert<'a>>, UnixTime), VerifyError> {
        let mut issuers = Vec::new();
        for der in path.intermediate_certificates().map(|cert| cert.der()) {
            let issuer = presented.iter().find(|cert| *cert.der == *der);
            issuers.push(
                issuer
                    .cloned()
                    .ok_or_else(|| self.explain(&webpki::Error::BadDer))?,
            );
        }
        issuers.push(root.cert());
        let valid_until = self.path_rules(&issuers)?;
        Ok((issuers, valid_until))
    }

    /// The certificates after the leaf, as far as they can be read.
    fn presented(&self) -> impl Iterator<Item = Cert<'a>> + use<'a> {
        self.intermediates
            .iter()
            .filter_map(|der| Cert::parse(der).ok())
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
