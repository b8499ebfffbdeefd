//! Choosing and applying CRLs.
//!
//! webpki parses them and looks up serials. Its own check is not used, because it takes the first
//! CRL with the issuer's name, and verifies that CRL's signature again for every chain.

use std::cmp::Reverse;
use std::sync::OnceLock;

use der::Decode;
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateRevocationListDer, UnixTime};
use webpki::{CertRevocationList, OwnedCertRevocationList};
use x509_cert::ext::pkix::name::DistributionPointName::FullName;
use x509_cert::ext::pkix::{CrlDistributionPoints, IssuingDistributionPoint, KeyUsages};

use super::{VerifyError, VerifyErrorKind as Kind, checks};
use crate::crl::Crl;
use crate::x509::{
    Cert, Signed, authority_key_id, decode_extension, display_name, time_at, unix_time,
};
use crate::{Error, RevocationReason, format_time};

/// CRLs, highest number first.
pub(super) struct Revocations(Vec<Entry>);

struct Entry {
    der: CertificateRevocationListDer<'static>,
    list: CertRevocationList<'static>,
    number: Vec<u8>,
    this_update: UnixTime,
    next_update: UnixTime,
    issuer_key_id: Option<Vec<u8>>,
    scope: Option<IssuingDistributionPoint>,
    /// The key under which the signature has verified.
    signer: OnceLock<Vec<u8>>,
}

impl Revocations {
    pub(super) fn new(crls: Vec<CertificateRevocationListDer<'static>>) -> Result<Self, Error> {
        let mut entries = crls
            .into_iter()
            .map(Entry::new)
            .collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_cached_key(|crl| {
            Reverse((crl.number.len(), crl.number.clone(), crl.this_update))
        });
        Ok(Self(entries))
    }

    /// Checks that `issuer` has not revoked `cert`, and returns the last second of its CRL.
    pub(super) fn check(
        &self,
        cert: &Cert<'_>,
        issuer: &Cert<'_>,
        algorithms: &[SignatureAlgorithm],
        now: UnixTime,
    ) -> Result<UnixTime, VerifyError> {
        let unknown = |why: &str| {
            let issuer = display_name(cert.tbs.issuer);
            let problem =
                format!("has an unknown revocation status: the CRL of \"{issuer:.100}\" {why}");
            VerifyError::new(Kind::RevocationUnknown, cert, problem)
        };
        let issuer_key_id = issuer.key_id();
        let crl = self
            .0
            .iter()
            .find(|crl| crl.covers(cert, issuer_key_id.as_deref()));
        let crl = crl.ok_or_else(|| unknown("is not among the given CRLs; add it"))?;
        // An older CRL is no fallback for a damaged or expired one: it may lack a revocation.
        if !crl.is_signed_by(issuer, algorithms) {
            return Err(unknown(
                "has a signature that does not verify; fetch it again",
            ));
        }
        checks::key_usage(issuer, KeyUsages::CRLSign)?;
        match crl.list.find_serial(cert.tbs.serial.as_bytes()) {
            Ok(None) if now < crl.next_update => Ok(time_at(crl.next_update.as_secs() - 1)),
            Ok(None) => Err(unknown(&format!(
                "expired at {}; fetch a new one",
                format_time(crl.next_update)
            ))),
            Ok(Some(entry)) => {
                let reason =
                    RevocationReason::from_code(entry.reason_code.map_or(0, |code| code as u8));
                let problem = format!(
                    "was revoked at {} (reason: {reason})",
                    format_time(entry.revocation_date)
                );
                Err(VerifyError::new(Kind::Revoked, cert, problem))
            }
            Err(_) => Err(unknown("is malformed")),
        }
    }
}

/// Fails as building a verifier with this CRL would.
pub(crate) fn check_usable(crl: &CertificateRevocationListDer<'static>) -> Result<(), Error> {
    Entry::new(crl.clone()).map(drop)
}

impl Entry {
    fn new(der: CertificateRevocationListDer<'static>) -> Result<Self, Error> {
        let crl = Crl::parse(&der)?;
        let unusable = |why: &str| {
            Error::malformed(format!(
                "the CRL of \"{:.100}\" cannot be used: {why}",
                display_name(crl.tbs.issuer)
            ))
        };
        let (Some(number), Some(next_update)) = (crl.number()?, crl.tbs.next_update) else {
            return Err(unusable(
                "RFC 5280 requires a CRL number and a nextUpdate time",
            ));
        };
        let list = OwnedCertRevocationList::from_der(&der)
            .map_err(|error| unusable(&error.to_string()))?;
        Ok(Self {
            list: list.into(),
            number,
            this_update: unix_time(crl.tbs.this_update),
            next_update: unix_time(next_update),
            issuer_key_id: authority_key_id(crl.extensions()),
            scope: decode_extension(crl.extensions())?,
            signer: OnceLock::new(),
            der,
        })
    }

    fn covers(&self, cert: &Cert<'_>, issuer_key_id: Option<&[u8]>) -> bool {
        self.list.issuer() == cert.tbs.issuer.value()
            && self
                .issuer_key_id
                .as_deref()
                .zip(issuer_key_id)
                .is_none_or(|(ours, theirs)| ours == theirs)
            && self
                .scope
                .as_ref()
                .is_none_or(|scope| in_scope(cert, scope).unwrap_or(false))
    }

    fn is_signed_by(&self, issuer: &Cert<'_>, algorithms: &[SignatureAlgorithm]) -> bool {
        if self.signer.get().is_some_and(|spki| spki == issuer.spki()) {
            return true;
        }
        let verified = Signed::from_der(&self.der)
            .is_ok_and(|crl| crl.verify(issuer.spki(), algorithms).is_ok());
        if verified {
            self.signer.get_or_init(|| issuer.spki().to_vec());
        }
        verified
    }
}

/// RFC 5280 section 6.3.3 (b) (2). Indirect CRLs and those split by reason were refused on loading.
fn in_scope(cert: &Cert<'_>, scope: &IssuingDistributionPoint) -> Result<bool, Error> {
    let other_role = if cert.is_ca()? {
        scope.only_contains_user_certs
    } else {
        scope.only_contains_ca_certs
    };
    if other_role {
        return Ok(false);
    }
    let Some(points) = cert.extension::<CrlDistributionPoints>()? else {
        return Ok(true);
    };
    Ok(points.0.iter().any(
        |point| match (&point.distribution_point, &scope.distribution_point) {
            (Some(FullName(wanted)), Some(FullName(served))) => {
                point.reasons.is_none()
                    && point.crl_issuer.is_none()
                    && wanted.iter().any(|name| served.contains(name))
            }
            _ => false,
        },
    ))
}
