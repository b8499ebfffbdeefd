//! The rules that webpki does not apply.

use kem_suite::KeyAlgorithm;
use rustls_pki_types::UnixTime;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, KeyUsages, NameConstraints};

use super::explain::{LikelyPath, MAX_ISSUERS};
use super::roots::Root;
use super::{Check, Purpose, VerifyError, VerifyErrorKind as Kind};
use crate::info::{signature_name, usage_name};
use crate::key::leaf_usage;
use crate::x509::{Cert, SignatureFault};
use crate::{ErrorKind, PublicKey, format_time};

impl Check<'_> {
    /// Checks a path whose signatures hold, and returns its earliest expiry.
    /// `issuers` runs from the leaf's issuer to the root.
    pub(super) fn path_rules(&self, issuers: &[Cert<'_>]) -> Result<UnixTime, VerifyError> {
        let mut valid_until = self.leaf.not_after();
        if let Some(root) = issuers.last() {
            self.trusted_is_unrevoked(root)?;
        }
        // From the root down, so that a revoked intermediate is named before its missing CRL.
        for (cas_below, issuer) in issuers.iter().enumerate().rev() {
            let subject = cas_below
                .checked_sub(1)
                .map_or(self.leaf, |below| &issuers[below]);
            // A certificate that is trusted itself needs no right to issue, and has no CRL.
            if issuer.der == subject.der {
                continue;
            }
            validity(issuer, self.now)?;
            may_issue(issuer, cas_below)?;
            only_constrainable_names(self.leaf, issuer)?;
            valid_until = valid_until.min(issuer.not_after());
            let revocations = &self.verifier.revocations;
            if !revocations.is_empty() {
                let fresh_until =
                    revocations.check(subject, issuer, &self.verifier.algorithms, self.now)?;
                valid_until = valid_until.min(fresh_until);
            }
        }
        Ok(valid_until)
    }

    /// A file of roots often holds their intermediates too, and a path ends at the first that it
    /// meets. Such a certificate needs no CRL, but one that lists it or a CA above it counts.
    fn trusted_is_unrevoked(&self, trusted: &Cert<'_>) -> Result<(), VerifyError> {
        let mut cert = trusted.clone();
        for _ in 0..MAX_ISSUERS {
            if self.verifier.revocations.is_empty() || cert.is_root() {
                break;
            }
            self.verifier.revocations.check_unlisted(&cert, self.now)?;
            let issuers = self.verifier.roots.issuers_of(&cert).map(Root::cert);
            match issuers.max_by_key(Cert::is_root) {
                Some(issuer) => cert = issuer,
                None => break,
            }
        }
        Ok(())
    }

    /// Validates a CA's own certificate, which webpki takes only as an issuer.
    pub(super) fn authority(&self) -> Result<UnixTime, VerifyError> {
        validity(self.leaf, self.now)?;
        may_issue(self.leaf, 0)?;
        let mut namesakes = self
            .verifier
            .roots
            .named(self.leaf.tbs.subject.value())
            .iter();
        if namesakes.any(|root| *root.der == *self.leaf.der) {
            if self.leaf.is_root() {
                self.signature(self.leaf, self.leaf)?;
            }
            self.trusted_is_unrevoked(self.leaf)?;
            return Ok(self.leaf.not_after());
        }
        let paths = self.likely_paths();
        self.authority_by(&paths[0]).or_else(|error| {
            let mut others = paths[1..].iter();
            others
                .find_map(|path| self.authority_by(path).ok())
                .ok_or(error)
        })
    }

    fn authority_by(&self, path: &LikelyPath<'_>) -> Result<UnixTime, VerifyError> {
        self.reaches_root(path)?;
        self.signatures(path)?;
        let subjects = [self.leaf].into_iter().chain(&path.issuers);
        for (cas_below, (subject, issuer)) in subjects.zip(&path.issuers).enumerate() {
            // webpki's parser refuses old versions and unknown critical extensions.
            webpki::EndEntityCert::try_from(&subject.der.into())
                .map_err(|error| self.explain(&error))?;
            if !subject.is_ca().unwrap_or(false) {
                return Err(not_a_ca(subject));
            }
            may_issue(issuer, cas_below + 1)?;
        }
        self.path_rules(&path.issuers)
    }

    pub(super) fn signature(&self, cert: &Cert<'_>, issuer: &Cert<'_>) -> Result<(), VerifyError> {
        match cert.signed.verify(issuer.spki(), &self.verifier.algorithms) {
            Ok(()) => Ok(()),
            Err(SignatureFault::Wrong) => Err(bad_signature(cert, issuer)),
            Err(SignatureFault::Unsupported) => {
                let row = kem_suite::KeyAlgorithm::from_algorithm_id(cert.signed.algorithm.value());
                if let Err(absent @ kem_suite::Error::NeedsOqs(_)) = row {
                    let problem = format_args!("cannot be checked: {absent}");
                    return Err(VerifyError::new(
                        Kind::UnsupportedSignatureAlgorithm,
                        cert,
                        problem,
                    ));
                }
                let name = signature_name(&cert.signed);
                let advice = match name.ends_with("RSASSA-PSS") {
                    true => "; RSA-PSS needs a plain RSA key, and a salt as long as the digest",
                    false => "",
                };
                let problem = format_args!(
                    "is signed with {name}, which is not among the accepted signature algorithms \
                     for its issuer's key{advice}"
                );
                Err(VerifyError::new(
                    Kind::UnsupportedSignatureAlgorithm,
                    cert,
                    problem,
                ))
            }
        }
    }
}

pub(super) fn bad_signature(cert: &Cert<'_>, issuer: &Cert<'_>) -> VerifyError {
    // Such as an RSA key of 1024 bits, under which nothing verifies.
    if let Err(error) = PublicKey::from_spki(issuer.spki())
        && error.kind() != ErrorKind::Malformed
    {
        let problem = format_args!("cannot be used as an issuer: {error}");
        return VerifyError::new(Kind::BadSignature, issuer, problem);
    }
    let problem = format_args!(
        "has a signature that does not verify under {}",
        issuer.label()
    );
    VerifyError::new(Kind::BadSignature, cert, problem)
}

pub(super) fn purpose(cert: &Cert<'_>, purpose: Purpose) -> Result<(), VerifyError> {
    if cert.serves(purpose) {
        return Ok(());
    }
    let problem = format_args!(
        "has the wrong purpose: its extended key usage lacks {purpose}Auth; issue one with the {purpose} profile"
    );
    Err(VerifyError::new(Kind::WrongPurpose, cert, problem))
}

pub(super) fn validity(cert: &Cert<'_>, now: UnixTime) -> Result<(), VerifyError> {
    let (kind, problem, limit, advice) = if now < cert.not_before() {
        (
            Kind::NotYetValid,
            "is not valid before",
            cert.not_before(),
            "check the clock",
        )
    } else if now > cert.not_after() {
        (Kind::Expired, "expired at", cert.not_after(), "renew it")
    } else {
        return Ok(());
    };
    let (limit, now) = (format_time(limit), format_time(now));
    Err(VerifyError::new(
        kind,
        cert,
        format_args!("{problem} {limit}, and the time is {now}; {advice}"),
    ))
}

/// A leaf's key, if it is sound and its keyUsage suits it.
pub(super) fn leaf_key(leaf: &Cert<'_>) -> Result<PublicKey, VerifyError> {
    use KeyUsages::*;
    let unreadable = |error| VerifyError::unreadable(leaf, error);
    let key = PublicKey::from_spki(leaf.spki()).map_err(unreadable)?;
    let (algorithm, needed) = (key.algorithm(), leaf_usage(key.algorithm()));
    key_usage(leaf, needed)?;
    let forbidden = match algorithm {
        // RFC 9935 section 5.
        KeyAlgorithm::Kem(_) if needed == KeyEncipherment => !needed,
        // RFC 9881 section 5. It bars keyEncipherment too, but Easy-RSA and most recipes for
        // OpenSSL set that for every server, and nothing can be enciphered to such a key.
        KeyAlgorithm::Signature(_) if algorithm.is_post_quantum() => {
            DataEncipherment | KeyAgreement | EncipherOnly | DecipherOnly
        }
        _ => return Ok(key),
    };
    let stated = leaf.extension::<KeyUsage>().map_err(unreadable)?;
    let Some(usage) = stated.and_then(|stated| (stated.0 & forbidden).into_iter().next()) else {
        return Ok(key);
    };
    let problem = format_args!(
        "has the key usage {}, which its {algorithm} key may not have; issue it again with only {}",
        usage_name(usage),
        usage_name(needed)
    );
    Err(VerifyError::new(Kind::WrongKeyUsage, leaf, problem))
}

/// RFC 5280 section 4.2.1.3.
pub(super) fn key_usage(cert: &Cert<'_>, usage: KeyUsages) -> Result<(), VerifyError> {
    if cert
        .allows(usage)
        .map_err(|error| VerifyError::unreadable(cert, error))?
    {
        return Ok(());
    }
    let problem = format!(
        "has a keyUsage without {}; issue it again with that key usage",
        usage_name(usage)
    );
    Err(VerifyError::new(Kind::WrongKeyUsage, cert, problem))
}

/// RFC 5280 section 6.1.4 (k) to (n). Only a root can get here without basicConstraints.
pub(super) fn may_issue(issuer: &Cert<'_>, cas_below: usize) -> Result<(), VerifyError> {
    match issuer
        .extension()
        .map_err(|error| VerifyError::unreadable(issuer, error))?
    {
        Some(BasicConstraints { ca: false, .. }) => Err(not_a_ca(issuer)),
        Some(BasicConstraints {
            path_len_constraint: Some(limit),
            ..
        }) if cas_below > limit.into() => {
            let problem =
                format!("has a path length limit of {limit}, but {cas_below} CAs are below it");
            Err(VerifyError::new(Kind::ConstraintViolated, issuer, problem))
        }
        _ => key_usage(issuer, KeyUsages::KeyCertSign),
    }
}

pub(super) fn not_a_ca(cert: &Cert<'_>) -> VerifyError {
    VerifyError::new(
        Kind::ConstraintViolated,
        cert,
        "is not a CA, so it cannot issue certificates",
    )
}

/// DNS and IP constraints say nothing about other kinds of names, so those would be a way around them.
pub(super) fn only_constrainable_names(
    leaf: &Cert<'_>,
    issuer: &Cert<'_>,
) -> Result<(), VerifyError> {
    if !issuer.has_extension::<NameConstraints>() {
        return Ok(());
    }
    let names = leaf
        .names()
        .map_err(|error| VerifyError::unreadable(leaf, error))?;
    let Some(name) = names.iter().find(|name| !name.is_host()) else {
        return Ok(());
    };
    let problem = format!(
        "names {:.100}, but the name constraints of {} allow no email address or URI",
        name.to_string(),
        issuer.label()
    );
    Err(VerifyError::new(Kind::ConstraintViolated, leaf, problem))
}
