//! One CRL, ready for use.
//!
//! webpki's parser is not used, because it refuses CRLs that common tools write: those of version 1,
//! and those for only leaves or only CAs.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::OnceLock;

use der::oid::ObjectIdentifier;
use der::oid::db::rfc5280::{
    ID_CE_AUTHORITY_KEY_IDENTIFIER, ID_CE_CERTIFICATE_ISSUER, ID_CE_CRL_NUMBER, ID_CE_CRL_REASONS,
    ID_CE_DELTA_CRL_INDICATOR, ID_CE_INVALIDITY_DATE, ID_CE_ISSUING_DISTRIBUTION_POINT,
};
use der::{Decode, Encode};
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateRevocationListDer, UnixTime};
use x509_cert::ext::pkix::name::DistributionPointName::{FullName, NameRelativeToCRLIssuer};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{CrlDistributionPoints, IssuingDistributionPoint};

use crate::crl::Crl;
use crate::x509::{
    CLOCK_SKEW, Cert, Extension, Signed, authority_key_id, decode_extension, display_name, time_at,
    unix_time, unknown_critical,
};
use crate::{Error, RevocationReason, format_time};

pub(super) struct List {
    pub(super) der: CertificateRevocationListDer<'static>,
    /// The contents of the issuer's name.
    pub(super) issuer: Vec<u8>,
    pub(super) issuer_key_id: Option<Vec<u8>>,
    /// What to call it in a message.
    pub(super) label: String,
    pub(super) scope: Option<IssuingDistributionPoint>,
    number: Option<Vec<u8>>,
    pub(super) this_update: UnixTime,
    next_update: UnixTime,
    /// By the contents of the serial number.
    pub(super) revoked: HashMap<Box<[u8]>, (UnixTime, RevocationReason)>,
    /// The first certificate under whose key the signature held, and the first where it did not.
    signer: OnceLock<Vec<u8>>,
    other_signer: OnceLock<Vec<u8>>,
}

impl List {
    pub(super) fn new(der: CertificateRevocationListDer<'static>) -> Result<Self, Error> {
        let crl = Crl::parse(&der)?;
        let label = format!("the CRL of \"{:.100}\"", display_name(crl.tbs.issuer));
        let unusable = |why: &str| Error::malformed(format!("{label} cannot be used: {why}"));
        let scope = decode_extension(crl.extensions())?;
        if let Some(why) = unsupported(&crl, scope.as_ref()) {
            return Err(unusable(&why));
        }
        let Some(next_update) = crl.tbs.next_update else {
            return Err(unusable("RFC 5280 requires a nextUpdate time"));
        };
        let revoked = crl.entries().iter().map(|entry| {
            let record = (unix_time(entry.time), entry.reason()?);
            Ok((entry.serial.as_bytes().into(), record))
        });
        Ok(Self {
            issuer: crl.tbs.issuer.value().to_vec(),
            issuer_key_id: authority_key_id(crl.extensions()),
            label,
            scope,
            number: crl.number()?,
            this_update: unix_time(crl.tbs.this_update),
            next_update: unix_time(next_update),
            revoked: revoked.collect::<Result<_, Error>>()?,
            signer: OnceLock::new(),
            other_signer: OnceLock::new(),
            der,
        })
    }

    pub(super) fn has_started(&self, now: UnixTime) -> bool {
        self.this_update.as_secs() <= now.as_secs().saturating_add(CLOCK_SKEW)
    }

    pub(super) fn next_update(&self) -> UnixTime {
        self.next_update
    }

    pub(super) fn last_second(&self) -> UnixTime {
        time_at(self.next_update.as_secs().saturating_sub(1))
    }

    /// Why it cannot vouch for anything at this time.
    pub(super) fn staleness(&self, now: UnixTime) -> Option<String> {
        if !self.has_started(now) {
            let (start, now) = (format_time(self.this_update), format_time(now));
            return Some(format!(
                "is not valid before {start}, and the time is {now}; check the clock"
            ));
        }
        let expired = || {
            format!(
                "expired at {}; fetch a new one",
                format_time(self.next_update)
            )
        };
        (now >= self.next_update).then(expired)
    }

    /// Which of an issuer's CRLs is the newer. Numbers count only within one scope (RFC 5280
    /// section 5.2.3).
    pub(super) fn age_order(&self, other: &Self) -> Ordering {
        let by_number = match (&self.number, &other.number) {
            (Some(ours), Some(theirs)) if self.scope == other.scope => {
                (ours.len(), ours).cmp(&(theirs.len(), theirs))
            }
            _ => Ordering::Equal,
        };
        by_number.then(self.this_update.cmp(&other.this_update))
    }

    /// Whether a certificate that it does not list is thereby not revoked (RFC 5280 section 6.3.3).
    pub(super) fn covers(&self, cert: &Cert<'_>) -> bool {
        let scope = self.scope.as_ref();
        scope.is_none_or(|scope| in_scope(cert, scope).unwrap_or(false))
    }

    /// Checks the signature once for an issuer, however many chains it has.
    pub(super) fn is_signed_by(
        &self,
        issuer: &Cert<'_>,
        algorithms: &[SignatureAlgorithm],
    ) -> bool {
        let has_key = |memo: &OnceLock<Vec<u8>>| {
            let cert = memo.get().and_then(|der| Cert::parse(der).ok());
            cert.is_some_and(|cert| cert.spki() == issuer.spki())
        };
        if has_key(&self.signer) || has_key(&self.other_signer) {
            return has_key(&self.signer);
        }
        let holds = Signed::from_der(&self.der)
            .is_ok_and(|crl| crl.verify(issuer.spki(), algorithms).is_ok());
        let memo = if holds {
            &self.signer
        } else {
            &self.other_signer
        };
        memo.get_or_init(|| issuer.der.to_vec());
        holds
    }

    /// The issuer's certificate, if one has come along.
    pub(super) fn signer(&self) -> Option<&[u8]> {
        self.signer.get().map(Vec::as_slice)
    }
}

fn unsupported(crl: &Crl<'_>, scope: Option<&IssuingDistributionPoint>) -> Option<String> {
    const KNOWN: &[ObjectIdentifier] = &[
        ID_CE_AUTHORITY_KEY_IDENTIFIER,
        ID_CE_CRL_NUMBER,
        ID_CE_ISSUING_DISTRIBUTION_POINT,
    ];
    const KNOWN_IN_ENTRY: &[ObjectIdentifier] = &[ID_CE_CRL_REASONS, ID_CE_INVALIDITY_DATE];
    let count = |list: &[Extension<'_>], oid| list.iter().filter(|each| each.is(oid)).count();
    let mut entries = crl.entries().iter().map(|entry| entry.extensions());
    let in_scope = |test: fn(&IssuingDistributionPoint) -> bool| scope.is_some_and(test);

    let why = if crl.tbs.version.is_some_and(|version| version > 1) {
        "its version is unknown"
    } else if crl.tbs.algorithm != crl.signed.algorithm {
        "it names two signature algorithms"
    } else if KNOWN.iter().any(|oid| count(crl.extensions(), *oid) > 1) {
        "it has an extension twice"
    } else if count(crl.extensions(), ID_CE_DELTA_CRL_INDICATOR) > 0 {
        "it is a delta CRL; give the complete one"
    } else if in_scope(|scope| scope.indirect_crl)
        || entries
            .clone()
            .any(|list| count(list, ID_CE_CERTIFICATE_ISSUER) > 0)
    {
        "it is an indirect CRL; give one that the certificates' own issuer has signed"
    } else if in_scope(|scope| scope.only_some_reasons.is_some()) {
        "it covers only some reasons; give one for all reasons"
    } else if in_scope(|scope| scope.only_contains_attribute_certs) {
        "it is for attribute certificates"
    } else if in_scope(|scope| matches!(scope.distribution_point, Some(NameRelativeToCRLIssuer(_))))
    {
        "its distribution point has a relative name, which is not supported"
    } else {
        let name = unknown_critical(crl.extensions(), KNOWN)
            .or_else(|| entries.find_map(|list| unknown_critical(list, KNOWN_IN_ENTRY)))?;
        return Some(format!("its critical extension {name} is not supported"));
    };
    Some(why.to_owned())
}

/// RFC 5280 section 6.3.3 (b) (2).
fn in_scope(cert: &Cert<'_>, scope: &IssuingDistributionPoint) -> Result<bool, Error> {
    let other_role = match cert.is_ca()? {
        true => scope.only_contains_user_certs,
        false => scope.only_contains_ca_certs,
    };
    let Some(FullName(served)) = &scope.distribution_point else {
        return Ok(!other_role);
    };
    // Every certificate also has a distribution point that is named like its issuer.
    let is_issuer = |name: &GeneralName| matches!(name, GeneralName::DirectoryName(name) if name.to_der() == cert.tbs.issuer.to_der());
    let points = cert
        .extension::<CrlDistributionPoints>()?
        .unwrap_or_default();
    let is_named = points
        .0
        .iter()
        .any(|point| match &point.distribution_point {
            Some(FullName(wanted)) if point.reasons.is_none() && point.crl_issuer.is_none() => {
                wanted.iter().any(|name| served.contains(name))
            }
            _ => false,
        });
    Ok(!other_role && (is_named || served.iter().any(is_issuer)))
}
