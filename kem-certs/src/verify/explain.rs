//! Finding the certificate behind an error, which webpki does not name.
//!
//! For a leaf this runs only once the chain has been refused, and cannot change that.

use der::oid::db::rfc5280::{
    ID_CE_BASIC_CONSTRAINTS, ID_CE_CRL_DISTRIBUTION_POINTS, ID_CE_EXT_KEY_USAGE, ID_CE_KEY_USAGE,
    ID_CE_NAME_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME,
};
use rustls_pki_types::ServerName;
use webpki::Error as Webpki;
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::ext::pkix::name::GeneralName;

use super::{Check, VerifyError, VerifyErrorKind as Kind, checks};
use crate::CertificateInfo;
use crate::chain::Pool;
use crate::x509::{Cert, display_name, unknown_critical};

/// As in webpki: six intermediates and a root.
pub(super) const MAX_ISSUERS: usize = 7;

/// These bound the work that a stranger's chain can cause.
const MAX_PRESENTED: usize = 32;
const MAX_PATHS: usize = 4;

/// The issuers that names and key identifiers lead to, from the leaf's upwards.
pub(super) struct LikelyPath<'a> {
    pub(super) issuers: Vec<Cert<'a>>,
    ends_in_root: bool,
}

impl<'a> Check<'a> {
    pub(super) fn explain(&self, error: &Webpki) -> VerifyError {
        let paths = self.likely_paths();
        let mut fallback = Kind::Malformed;
        for path in &paths {
            match self.diagnose(path, error) {
                Ok(kind) => fallback = kind,
                Err(found) => return found,
            }
        }
        let problem = format_args!("has no valid path to a root: {:.100}", error.to_string());
        VerifyError::new(fallback, self.leaf, problem)
    }

    /// Fails with the fault behind `error` if it is in `path`, and otherwise returns only its kind.
    fn diagnose(&self, path: &LikelyPath<'_>, error: &Webpki) -> Result<Kind, VerifyError> {
        let issuers = &path.issuers;
        let mut certs = [self.leaf].into_iter().chain(issuers);
        let (kind, found) = match error {
            Webpki::CertExpired { .. } | Webpki::InvalidCertValidity => (
                Kind::Expired,
                certs.try_for_each(|cert| checks::validity(cert, self.now)),
            ),
            Webpki::CertNotValidYet { .. } => (
                Kind::NotYetValid,
                certs.try_for_each(|cert| checks::validity(cert, self.now)),
            ),
            // The missing issuer may be a certificate that cannot be read.
            Webpki::UnknownIssuer => (
                Kind::UnknownIssuer,
                self.all_parse().and_then(|()| self.reaches_root(path)),
            ),
            // Another CA of the same name also ends here, and its key identifier gives it away.
            Webpki::InvalidSignatureForPublicKey => (
                Kind::BadSignature,
                self.reaches_root(path).and_then(|()| self.signatures(path)),
            ),
            Webpki::UnsupportedSignatureAlgorithmContext(_)
            | Webpki::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => (
                Kind::UnsupportedSignatureAlgorithm,
                self.reaches_root(path).and_then(|()| self.signatures(path)),
            ),
            Webpki::RequiredEkuNotFoundContext(_) | Webpki::EmptyEkuExtension => (
                Kind::WrongPurpose,
                self.purpose.map_or(Ok(()), |purpose| {
                    certs.try_for_each(|cert| checks::purpose(cert, purpose))
                }),
            ),
            Webpki::CaUsedAsEndEntity => {
                let problem = "is marked as a CA, so it cannot be a leaf; use a certificate that a CA issued with CA:FALSE";
                return Err(VerifyError::new(
                    Kind::ConstraintViolated,
                    self.leaf,
                    problem,
                ));
            }
            Webpki::EndEntityUsedAsCa => {
                let culprit = issuers.iter().find(|cert| !cert.is_ca().unwrap_or(false));
                (
                    Kind::ConstraintViolated,
                    culprit.map_or(Ok(()), |cert| Err(checks::not_a_ca(cert))),
                )
            }
            Webpki::PathLenConstraintViolated | Webpki::MaximumPathDepthExceeded => (
                Kind::ConstraintViolated,
                issuers
                    .iter()
                    .enumerate()
                    .try_for_each(|(below, cert)| checks::may_issue(cert, below)),
            ),
            Webpki::NameConstraintViolation => {
                return Err(outside_constraints(
                    self.leaf,
                    &issuers.iter().collect::<Vec<_>>(),
                ));
            }
            _ => {
                // A root is taken as it is.
                let sent = 1 + issuers.len() - usize::from(path.ends_in_root);
                let found = certs.take(sent).try_for_each(supported);
                (Kind::Malformed, found.and_then(|()| self.all_parse()))
            }
        };
        found.map(|()| kind)
    }

    /// The likeliest first, and only those that end in a root if any does. There is at least one.
    pub(super) fn likely_paths(&self) -> Vec<LikelyPath<'a>> {
        let pool = Pool::new(self.presented().take(MAX_PRESENTED), self.now);
        let mut paths = Vec::new();
        for mut path in pool.paths(self.leaf) {
            path.truncate(MAX_ISSUERS);
            let mut add = |certs: &[&Cert<'a>], root: Option<Cert<'a>>| {
                paths.push(LikelyPath {
                    ends_in_root: root.is_some(),
                    issuers: certs.iter().copied().cloned().chain(root).collect(),
                });
            };
            let roots = path.iter().enumerate().flat_map(|(last, cert)| {
                self.verifier
                    .roots
                    .issuers_of(cert)
                    .map(move |root| (last, root))
            });
            for (last, root) in roots.take(MAX_PATHS) {
                add(&path[1..=last], Some(root.cert()));
            }
            add(&path[1..], None);
        }
        if paths.iter().any(|path| path.ends_in_root) {
            paths.retain(|path| path.ends_in_root);
        }
        paths.sort_by_key(|path| !path.issuers.iter().all(|cert| cert.is_valid_at(self.now)));
        paths.truncate(MAX_PATHS);
        paths
    }

    pub(super) fn reaches_root(&self, path: &LikelyPath<'_>) -> Result<(), VerifyError> {
        if path.ends_in_root {
            return Ok(());
        }
        let last = path.issuers.last().unwrap_or(self.leaf);
        if let Some(root) = last
            .issuer_key_id()
            .and_then(|id| self.verifier.roots.with_key_id(&id))
        {
            let problem = format_args!(
                "has an unknown issuer: it names the key of the trusted {}, but spells or encodes \
                 its name differently, and names must agree byte for byte",
                root.cert().label()
            );
            return Err(VerifyError::new(Kind::UnknownIssuer, last, problem));
        }
        let problem = format!(
            "has an unknown issuer, \"{:.100}\"; trust that CA's root, or add the missing intermediate to the chain",
            display_name(last.tbs.issuer)
        );
        Err(VerifyError::new(Kind::UnknownIssuer, last, problem))
    }

    /// From the root down, so that no key is used before it is vouched for.
    pub(super) fn signatures(&self, path: &LikelyPath<'_>) -> Result<(), VerifyError> {
        let certs: Vec<_> = [self.leaf].into_iter().chain(&path.issuers).collect();
        certs
            .windows(2)
            .rev()
            .try_for_each(|pair| self.signature(pair[0], pair[1]))
    }

    fn all_parse(&self) -> Result<(), VerifyError> {
        self.intermediates
            .iter()
            .enumerate()
            .try_for_each(|(index, der)| {
                let position = index + 2;
                let fault = |error| {
                    VerifyError::malformed(format_args!(
                        "certificate {position} of the chain: {error}"
                    ))
                };
                Cert::parse(der).map(drop).map_err(fault)
            })
    }

    pub(super) fn wrong_name(&self, name: &ServerName<'_>) -> VerifyError {
        let names = self.leaf.names().unwrap_or_default();
        let instead = match names.is_empty() {
            true => "has no subject alternative name, and a common name does not count".to_owned(),
            false => format!("is for {}", short_list(&names)),
        };
        let problem = format_args!("is not valid for the name {}; it {instead}", name.to_str());
        VerifyError::new(Kind::WrongName, self.leaf, problem)
    }
}

/// Names what webpki's parser refuses in a certificate that ours reads.
fn supported(cert: &Cert<'_>) -> Result<(), VerifyError> {
    let known = [
        ID_CE_BASIC_CONSTRAINTS,
        ID_CE_CRL_DISTRIBUTION_POINTS,
        ID_CE_EXT_KEY_USAGE,
        ID_CE_KEY_USAGE,
        ID_CE_NAME_CONSTRAINTS,
        ID_CE_SUBJECT_ALT_NAME,
    ];
    let problem = if cert.tbs.version.is_none() {
        "is of X.509 version 1, which only a root may be; issue it again with extensions".to_owned()
    } else if cert
        .tbs
        .issuer_unique_id
        .or(cert.tbs.subject_unique_id)
        .is_some()
    {
        "has a unique identifier, which RFC 5280 forbids; issue it again without".to_owned()
    } else if let Some(name) = unknown_critical(cert.extensions(), &known) {
        format!(
            "has the critical extension {name}, which is not supported; issue it again with that not critical"
        )
    } else {
        return Ok(());
    };
    Err(VerifyError::new(Kind::Malformed, cert, problem))
}

pub(super) fn constrains_directory_names(ca: &Cert<'_>) -> bool {
    let Ok(Some(constraints)) = ca.extension::<NameConstraints>() else {
        return false;
    };
    let lists = [
        constraints.permitted_subtrees,
        constraints.excluded_subtrees,
    ];
    let mut subtrees = lists.iter().flatten().flatten();
    subtrees.any(|subtree| matches!(subtree.base, GeneralName::DirectoryName(_)))
}

pub(super) fn outside_constraints(leaf: &Cert<'_>, issuers: &[&Cert<'_>]) -> VerifyError {
    if let Some(ca) = issuers.iter().find(|ca| constrains_directory_names(ca)) {
        let problem = "has a constraint on directory names, which is not supported; use a CA that constrains only domain names and IP addresses";
        return VerifyError::new(Kind::ConstraintViolated, ca, problem);
    }
    let describe = |cert: &&Cert<'_>| {
        let info = CertificateInfo::of(&cert.der.into()).ok()?;
        let (permitted, excluded) = (short_list(&info.permitted), short_list(&info.excluded));
        Some(format!(
            "{}, which permits {permitted} and excludes {excluded}",
            cert.label()
        ))
    };
    let constrained = issuers
        .iter()
        .filter(|cert| cert.has_extension::<NameConstraints>());
    let cas: Vec<_> = constrained.filter_map(describe).collect();
    let problem = format!(
        "is for {}, which violates the name constraints of {}",
        short_list(&leaf.names().unwrap_or_default()),
        cas.join(", or of ")
    );
    VerifyError::new(Kind::ConstraintViolated, leaf, problem)
}

/// Keeps a message short, however many names a peer has put in its certificate.
fn short_list(items: &[impl ToString]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items
        .iter()
        .take(SHOWN)
        .map(|item| format!("{:.100}", item.to_string()))
        .collect();
    match items.len() {
        0 => "no name in particular".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
