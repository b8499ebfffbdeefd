//! Signing certificates and CRLs.

mod params;
pub(crate) mod profile;
mod stateful;

use std::sync::Arc;

use der::asn1::{AnyRef, IntRef, Uint};
use der::{Decode, Encode};
use kem_suite::xmss::StatefulKey;
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};
use rustls_pki_types::{CertificateDer, CertificateRevocationListDer};
use x509_cert::ext::pkix::{BasicConstraints, CrlNumber, KeyUsages};

use self::params::Period;
pub use self::params::{CaParams, CrlParams, LeafParams};
use self::profile::Profile;
pub use self::stateful::IndexFloor;
use crate::crl::{RevokedCertificate, TbsCertList};
use crate::error::DerContext;
use crate::x509::{Cert, NewExtensions, Raw, TbsCertificate, Validity, asn1_time, sign_der};
use crate::{Error, PrivateKey, PublicKey, RevocationReason, Serial, format_time, verify};

/// The most that webpki, and a Certificate message by default, take for one certificate.
const MAX_CERTIFICATE_LEN: usize = 0xffff;

/// A certificate authority in memory. It keeps no record of what it signs.
///
/// What it issues has a random serial number and key identifiers, and ends no later than the
/// authority's own certificate.
#[derive(Clone, Debug)]
pub struct Authority {
    /// Its own certificate, then those above it as far as they are known.
    path: Vec<CertificateDer<'static>>,
    key: CaKey,
}

#[derive(Clone, Debug)]
struct CaKey {
    private: PrivateKey,
    /// What signs in place of a key that cannot do so without its index.
    stateful: Option<Arc<StatefulKey>>,
}

impl Authority {
    /// Makes a key and a self-signed certificate. For XMSS, see [`stateful_root`](Self::stateful_root).
    pub fn root(algorithm: SignatureAlgorithm, params: &CaParams) -> Result<Self, Error> {
        Self::self_signed(CaKey::generate(algorithm)?, params)
    }

    fn self_signed(key: CaKey, params: &CaParams) -> Result<Self, Error> {
        let public = key.private.public_key();
        let profile = profile::authority(public, params)?;
        let certificate = sign(&key, None, public, profile, params.period)?;
        Ok(Self {
            path: vec![certificate],
            key,
        })
    }

    /// Makes a key and a certificate for a CA below this one.
    pub fn intermediate(
        &self,
        algorithm: SignatureAlgorithm,
        params: &CaParams,
    ) -> Result<Self, Error> {
        self.subordinate(|| CaKey::generate(algorithm), params)
    }

    fn subordinate(
        &self,
        generate: impl FnOnce() -> Result<CaKey, Error>,
        params: &CaParams,
    ) -> Result<Self, Error> {
        // A stateful key takes a minute to make.
        self.check_path_len()?;
        let key = generate()?;
        let certificate = self.certify_authority(key.private.public_key(), params)?;
        Ok(Self {
            path: [certificate]
                .into_iter()
                .chain(self.path.iter().cloned())
                .collect(),
            key,
        })
    }

    /// Makes the certificate of a CA below this one, whose key is held elsewhere.
    ///
    /// Whether the subject has the private key is for the caller to establish.
    pub fn certify_authority(
        &self,
        key: &PublicKey,
        params: &CaParams,
    ) -> Result<CertificateDer<'static>, Error> {
        self.sign_authority(key, profile::authority(key, params)?, params.period)
    }

    /// Certifies the name and key of another CA for `days` days, but no longer than either lasts.
    /// With the result in a chain, peers who trust this CA accept what the other has issued.
    ///
    /// It has the other's key identifier, path length and name constraints, or this CA's
    /// constraints if the other has none. Whether `other` is genuine is for the caller to establish.
    pub fn cross_sign(
        &self,
        other: &CertificateDer<'_>,
        days: u32,
    ) -> Result<CertificateDer<'static>, Error> {
        let (key, other) = (PublicKey::of_certificate(other)?, Cert::parse(other)?);
        if !other.is_ca()? || !other.allows(KeyUsages::KeyCertSign)? {
            return Err(Error::refused(format!("{} is not a CA", other.label())));
        }
        let profile = profile::cross(&other, &Cert::parse(self.certificate())?)?;
        let (start, end) = Period::Days(days).bounds()?;
        let period = Period::Between(start, end.min(other.not_after()));
        self.sign_authority(&key, profile, period)
    }

    fn sign_authority(
        &self,
        key: &PublicKey,
        profile: Profile,
        period: Period,
    ) -> Result<CertificateDer<'static>, Error> {
        self.check_path_len()?;
        if key.as_verifying().is_none() {
            let algorithm = key.algorithm();
            let why = format!("a CA needs a signing key, and {algorithm} cannot sign");
            return Err(Error::refused(why));
        }
        let issuer = Cert::parse(self.certificate())?;
        sign(&self.key, Some(&issuer), key, profile, period)
    }

    fn check_path_len(&self) -> Result<(), Error> {
        for (cas_between, der) in self.path.iter().enumerate() {
            let cert = Cert::parse(der)?;
            let limit = cert
                .extension::<BasicConstraints>()?
                .and_then(|basic| basic.path_len_constraint);
            if limit.is_some_and(|limit| usize::from(limit) <= cas_between) {
                return Err(Error::refused(format!(
                    "the path length of {} allows no further CA",
                    cert.label()
                )));
            }
        }
        Ok(())
    }

    /// Takes up an existing CA. `path` is its certificate, then any above it, whose name
    /// constraints it will then keep to as well. A stateful one cannot sign before
    /// [`with_store`](Self::with_store).
    pub fn from_parts(path: Vec<CertificateDer<'static>>, key: PrivateKey) -> Result<Self, Error> {
        let cert = Cert::parse(path.first().ok_or_else(Error::key_mismatch)?)?;
        if cert.spki() != key.public_key().spki() {
            return Err(Error::key_mismatch());
        }
        if key.as_signing().is_none() || !cert.is_ca()? || !cert.allows(KeyUsages::KeyCertSign)? {
            return Err(Error::refused(format!(
                "{} may not sign certificates",
                cert.label()
            )));
        }
        let key = CaKey::new(key);
        Ok(Self { path, key })
    }

    /// This CA's certificate.
    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.path[0]
    }

    /// This CA's private key.
    pub fn key(&self) -> &PrivateKey {
        &self.key.private
    }

    /// Certifies `key`, and runs the verifier on the result before returning it.
    ///
    /// Whether the subject has the private key is for the caller to establish.
    pub fn issue(
        &self,
        key: &PublicKey,
        params: &LeafParams,
    ) -> Result<CertificateDer<'static>, Error> {
        let issuer = Cert::parse(self.certificate())?;
        let certificate = sign(
            &self.key,
            Some(&issuer),
            key,
            profile::leaf(key, params)?,
            params.period,
        )?;
        for &purpose in &params.purposes {
            verify::check_issued(&certificate, &self.path, purpose)?;
        }
        Ok(certificate)
    }

    /// Signs a CRL for the certificates that this CA has issued.
    pub fn crl(&self, params: &CrlParams) -> Result<CertificateRevocationListDer<'static>, Error> {
        let issuer = Cert::parse(self.certificate())?;
        let (this_update, next_update) = params.period.bounds()?;
        let crl = self.key.sign_der(|algorithm| {
            let mut extensions = NewExtensions::default();
            extensions.add(false, profile::authority_key_id(&issuer)?)?;
            extensions.add(false, CrlNumber(Uint::new(&params.number.to_be_bytes())?))?;

            let mut parts = Vec::with_capacity(params.revocations.len());
            for revocation in &params.revocations {
                let mut reason = NewExtensions::default();
                // RFC 5280 section 5.3.1: no extension rather than `unspecified`.
                if revocation.reason != RevocationReason::Unspecified {
                    reason.add(false, revocation.reason.code())?;
                }
                parts.push((
                    Uint::new(revocation.serial.as_bytes())?.to_der()?,
                    revocation.time,
                    reason,
                ));
            }
            let entries = parts.iter().map(|(serial, time, reason)| {
                Ok(RevokedCertificate {
                    serial: IntRef::from_der(serial)?,
                    time: asn1_time(*time),
                    extensions: non_empty(reason.borrowed()?),
                })
            });
            TbsCertList {
                version: Some(1),
                algorithm,
                issuer: issuer.tbs.subject,
                this_update: asn1_time(this_update),
                next_update: Some(asn1_time(next_update)),
                revoked: non_empty(entries.collect::<der::Result<_>>()?),
                extensions: Some(extensions.borrowed()?),
            }
            .to_der()
        })?;
        Ok(crl.into())
    }
}

impl CaKey {
    fn new(private: PrivateKey) -> Self {
        Self {
            private,
            stateful: None,
        }
    }

    fn generate(algorithm: SignatureAlgorithm) -> Result<Self, Error> {
        PrivateKey::generate(KeyAlgorithm::Signature(algorithm)).map(Self::new)
    }

    fn sign_der(
        &self,
        body: impl FnOnce(AnyRef<'_>) -> der::Result<Vec<u8>>,
    ) -> Result<Vec<u8>, Error> {
        match &self.stateful {
            Some(key) => sign_der(key.public_key().algorithm(), body, |body| {
                key.sign_certificate(body)
            }),
            None => self.private.sign_der(body),
        }
    }
}

/// Signs a certificate for `subject_key`; a self-signed one if there is no `issuer`.
fn sign(
    issuer_key: &CaKey,
    issuer: Option<&Cert<'_>>,
    subject_key: &PublicKey,
    Profile {
        subject,
        mut extensions,
    }: Profile,
    period: Period,
) -> Result<CertificateDer<'static>, Error> {
    let (not_before, mut not_after) = period.bounds()?;
    if let Some(issuer) = issuer {
        not_after = not_after.min(issuer.not_after());
        if not_after < not_before {
            let end = format_time(not_after);
            return Err(Error::refused(format!(
                "the CA's {} ends at {end}; make a new CA",
                issuer.label()
            )));
        }
        extensions
            .add(false, profile::authority_key_id(issuer).encoding()?)
            .encoding()?;
    }
    let serial = Serial::random()?;
    let der = issuer_key.sign_der(|algorithm| {
        let subject = AnyRef::from_der(&subject)?;
        TbsCertificate {
            version: Some(2),
            serial: IntRef::new(serial.as_bytes())?,
            algorithm,
            issuer: issuer.map_or(subject, |issuer| issuer.tbs.subject),
            validity: Validity {
                not_before: asn1_time(not_before),
                not_after: asn1_time(not_after),
            },
            subject,
            spki: Raw(subject_key.spki()),
            issuer_unique_id: None,
            subject_unique_id: None,
            extensions: Some(extensions.borrowed()?),
        }
        .to_der()
    })?;
    if der.len() > MAX_CERTIFICATE_LEN {
        return Err(Error::refused(format!(
            "a certificate for this {} key would take {} bytes, and peers accept 64 KiB; \
             use fewer names, or pin a key that is too large to certify",
            subject_key.algorithm(),
            der.len()
        )));
    }
    Ok(der.into())
}

/// DER leaves an empty list out.
fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}
