//! Checking our own certificates, as far as that can be done without knowing what a peer trusts.

use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateDer, TrustAnchor, UnixTime};
use webpki::EndEntityCert;
use x509_cert::ext::pkix::NameConstraints;

use super::roots::Root;
use super::{Check, Purpose, RequiredPurpose, Verifier, VerifyError, VerifyErrorKind as Kind};
use super::{checks, explain};
use crate::chain::{self, Pool};
use crate::x509::{Cert, SignatureFault, display_name};
use crate::{Credential, Error, ErrorKind};

impl Credential {
    /// Checks that the chain is sound, valid at the time `now` and fit for `purpose`, and returns
    /// the last second for which that holds.
    ///
    /// A path is followed to a root that came with the chain, or that `verifier` trusts. If there
    /// is none, only the leaf and its issuer have to be valid, since what stands above them may be
    /// a cross-certificate of the root that peers trust. No CRL is looked at.
    pub fn check(
        &self,
        purpose: Purpose,
        verifier: Option<&Verifier>,
        now: UnixTime,
    ) -> Result<UnixTime, VerifyError> {
        let certs = chain::parse_all(self.chain()).map_err(VerifyError::malformed)?;
        let own_roots =
            chain::parse_all(self.certified().roots()).map_err(VerifyError::malformed)?;
        let leaf = &certs[0];
        checks::leaf_key(leaf)?;
        let root_of = |cert: &Cert<'_>| {
            let trusted = verifier
                .into_iter()
                .flat_map(|verifier| verifier.0.roots.issuers_of(cert));
            let mut roots = own_roots.iter().cloned().chain(trusted.map(Root::cert));
            // A name alone may be that of another CA.
            roots.find(|root| {
                cert.names_as_issuer(root)
                    && (cert.issuer_key_id().and(root.key_id()).is_some()
                        || signature(cert, root).is_ok())
            })
        };
        let check = |path: Vec<&Cert<'_>>| {
            let rooted = path
                .iter()
                .enumerate()
                .find_map(|(index, cert)| Some((index + 1, root_of(cert)?)));
            let (path, needed) = match &rooted {
                Some((len, root)) => {
                    signature(path[len - 1], root)?;
                    (&path[..*len], *len)
                }
                None => (&path[..], 2),
            };
            let mut valid_until = leaf.not_after();
            for index in 0..path.len() {
                match check_last(&path[..=index], purpose, now) {
                    Ok(()) => valid_until = valid_until.min(path[index].not_after()),
                    Err(error) if index < needed || error.kind() == Kind::BadSignature => {
                        return Err(error);
                    }
                    Err(_) => break,
                }
            }
            Ok(valid_until)
        };
        let pool = Pool::new(certs.iter().cloned(), now);
        let results = pool.paths(leaf).into_iter().map(check);
        let best = results.reduce(|best, next| match (best, next) {
            (Ok(best), Ok(next)) => Ok(best.max(next)),
            (Err(_), Ok(end)) | (Ok(end), Err(_)) => Ok(end),
            (first, _) => first,
        });
        best.expect("a leaf has a path")
    }

    /// Fails if this chain is a bare leaf of an intermediate that `old` sends, and that is valid;
    /// or if `old` sends an intermediate, and this is a bare leaf of a CA that `old` does not name.
    pub fn check_replaces(&self, old: &Credential, now: UnixTime) -> Result<(), VerifyError> {
        let ([leaf], []) = (self.chain(), self.certified().roots()) else {
            return Ok(());
        };
        let leaf = Cert::parse(leaf).map_err(VerifyError::malformed)?;
        let issuers = chain::parse_all(&old.chain()[1..]).map_err(VerifyError::malformed)?;
        if issuers
            .iter()
            .any(|ca| leaf.names_as_issuer(ca) && ca.is_valid_at(now))
        {
            let problem = format!(
                "comes without its intermediate, \"{:.100}\", which the chain in use has; add it",
                display_name(leaf.tbs.issuer)
            );
            return Err(VerifyError::new(Kind::UnknownIssuer, &leaf, problem));
        }
        let is_known = |ca: &Cert<'_>| leaf.names_as_issuer(ca) || ca.tbs.issuer == leaf.tbs.issuer;
        if !issuers.is_empty() && !leaf.is_root() && !issuers.iter().any(is_known) {
            let problem = format!(
                "comes without its issuer, \"{:.100}\", while the chain in use has an intermediate; \
                 add that CA's certificate to the file, even if it is a root",
                display_name(leaf.tbs.issuer)
            );
            return Err(VerifyError::new(Kind::UnknownIssuer, &leaf, problem));
        }
        Ok(())
    }
}

/// Checks what the last certificate adds to a path, which starts at the leaf.
fn check_last(path: &[&Cert<'_>], purpose: Purpose, now: UnixTime) -> Result<(), VerifyError> {
    let cert = path[path.len() - 1];
    checks::validity(cert, now)?;
    checks::purpose(cert, purpose)?;
    let [.., subject, _] = path else {
        return Ok(());
    };
    signature(subject, cert)?;
    checks::may_issue(cert, path.len() - 2)?;
    // Other TLS stacks follow directory-name constraints, and the peer may be one of them.
    if !cert.has_extension::<NameConstraints>() || explain::constrains_directory_names(cert) {
        return Ok(());
    }
    let issuers = [path[1], cert].map(|ca| ca.der.to_vec().into());
    match check_issued(&path[0].der.into(), &issuers, purpose).map_err(|error| error.kind()) {
        Err(ErrorKind::Verify(Kind::ConstraintViolated)) => {
            checks::only_constrainable_names(path[0], cert)?;
            Err(explain::outside_constraints(path[0], &[cert]))
        }
        _ => Ok(()),
    }
}

/// A signature that we cannot check may be one that the peer can.
fn signature(cert: &Cert<'_>, issuer: &Cert<'_>) -> Result<(), VerifyError> {
    match cert
        .signed
        .verify(issuer.spki(), &SignatureAlgorithm::all())
    {
        Err(SignatureFault::Wrong) => Err(checks::bad_signature(cert, issuer)),
        _ => Ok(()),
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
    let now = leaf.not_before();
    let check = Check {
        verifier: &verifier.0,
        leaf: &leaf,
        intermediates: &[],
        purpose: Some(purpose),
        now,
    };
    let end_entity = EndEntityCert::try_from(leaf_der).map_err(|error| check.explain(&error))?;
    let issuers: Vec<_> = issuers
        .iter()
        .cloned()
        .map(Root::new)
        .collect::<Result<_, _>>()?;
    for (depth, issuer) in issuers.iter().enumerate() {
        let (name_constraints, issuer) = (issuer.anchor().name_constraints, issuer.cert());
        if depth > 0 && name_constraints.is_none() {
            continue;
        }
        checks::only_constrainable_names(&leaf, &issuer)?;
        // The signing CA stands in for each one above it, under that one's constraints.
        let anchor = [TrustAnchor {
            name_constraints,
            ..issuers[0].anchor()
        }];
        let (algorithms, purpose) = (&verifier.0.verifiers, RequiredPurpose(Some(purpose)));
        end_entity
            .verify_for_usage(algorithms, &anchor, &[], now, purpose, None, None)
            .map_err(|error| match error {
                webpki::Error::NameConstraintViolation => {
                    explain::outside_constraints(&leaf, &[&issuer])
                }
                error => check.explain(&error),
            })?;
    }
    Ok(())
}
