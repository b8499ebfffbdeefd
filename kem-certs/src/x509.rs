//! Borrowed ASN.1 structures of RFC 5280.
//!
//! `x509_cert::Certificate` copies and decodes every field, which a handshake cannot afford, and it
//! re-encodes names, which must stay byte for byte as their issuer wrote them.

use std::time::{Duration, SystemTime};

use der::asn1::{AnyRef, BitStringRef, IntRef, OctetStringRef};
use der::oid::db::rfc5280::{ID_KP_CLIENT_AUTH, ID_KP_SERVER_AUTH};
use der::oid::{AssociatedOid, ObjectIdentifier};
use der::{DateTime, Decode, Encode, Length, Reader, Sequence, Tag, Tagged, Writer};
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::UnixTime;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
    SubjectAltName, SubjectKeyIdentifier,
};
use x509_cert::time::Time;

use crate::error::DerContext;
use crate::text::Escaped;
use crate::{Error, Name, Purpose, Serial};

/// How many seconds one machine's clock may be behind another's.
pub(crate) const CLOCK_SKEW: u64 = 5 * 60;

/// A parsed certificate. Names and extension values are decoded only on demand.
#[derive(Clone)]
pub(crate) struct Cert<'a> {
    pub(crate) der: &'a [u8],
    pub(crate) signed: Signed<'a>,
    pub(crate) tbs: TbsCertificate<'a>,
}

impl<'a> Cert<'a> {
    pub(crate) fn parse(der: &'a [u8]) -> Result<Self, Error> {
        let signed = Signed::from_der(der).reading("certificate")?;
        let tbs = TbsCertificate::from_der(signed.body.0).reading("certificate")?;
        Ok(Self { der, signed, tbs })
    }

    pub(crate) fn serial(&self) -> Serial {
        Serial::from_bytes(self.tbs.serial.as_bytes())
    }

    pub(crate) fn spki(&self) -> &'a [u8] {
        self.tbs.spki.0
    }

    pub(crate) fn not_before(&self) -> UnixTime {
        unix_time(self.tbs.validity.not_before)
    }

    pub(crate) fn not_after(&self) -> UnixTime {
        unix_time(self.tbs.validity.not_after)
    }

    pub(crate) fn is_valid_at(&self, time: UnixTime) -> bool {
        (self.not_before()..=self.not_after()).contains(&time)
    }

    pub(crate) fn extensions(&self) -> &[Extension<'a>] {
        self.tbs.extensions.as_deref().unwrap_or_default()
    }

    pub(crate) fn extension<T>(&self) -> Result<Option<T>, Error>
    where
        T: AssociatedOid + Decode<'a, Error = der::Error>,
    {
        decode_extension(self.extensions())
    }

    pub(crate) fn has_extension<T: AssociatedOid>(&self) -> bool {
        self.extensions()
            .iter()
            .any(|extension| extension.is(T::OID))
    }

    pub(crate) fn names(&self) -> Result<Vec<Name>, Error> {
        Ok(alt_names(self.extensions())?.unwrap_or_default())
    }

    /// The identifiers in extendedKeyUsage, which may be too long for an `ObjectIdentifier`.
    pub(crate) fn extended_usages(&self) -> Result<Option<Vec<AnyRef<'a>>>, Error> {
        let list: Option<Vec<AnyRef<'a>>> = decode_value(self.extensions(), ExtendedKeyUsage::OID)?;
        for usage in list.iter().flatten() {
            let is_identifier = usage.tag().assert_eq(Tag::ObjectIdentifier);
            is_identifier.reading("extension")?;
        }
        Ok(list)
    }

    pub(crate) fn is_ca(&self) -> Result<bool, Error> {
        Ok(self
            .extension::<BasicConstraints>()?
            .is_some_and(|basic| basic.ca))
    }

    /// Whether keyUsage allows `usage`, as it does when the extension is absent.
    pub(crate) fn allows(&self, usage: KeyUsages) -> Result<bool, Error> {
        Ok(self
            .extension::<KeyUsage>()?
            .is_none_or(|allowed| allowed.0.contains(usage)))
    }

    /// Whether extendedKeyUsage allows `purpose`, as it does when the extension is absent.
    pub(crate) fn serves(&self, purpose: Purpose) -> bool {
        !matches!(self.extended_usages(), Ok(Some(usages)) if !lists_purpose(&usages, purpose))
    }

    pub(crate) fn key_id(&self) -> Option<Vec<u8>> {
        let id = self.extension::<SubjectKeyIdentifier>().ok()??;
        Some(id.0.as_bytes().to_vec())
    }

    pub(crate) fn issuer_key_id(&self) -> Option<Vec<u8>> {
        authority_key_id(self.extensions())
    }

    /// The key identifier that its issuer should have.
    pub(crate) fn wanted_key_id(&self) -> Option<Vec<u8>> {
        // A root may leave its authority key identifier out (RFC 5280 section 4.2.1.1).
        let is_self_issued = self.tbs.issuer == self.tbs.subject;
        self.issuer_key_id()
            .or_else(|| self.key_id().filter(|_| is_self_issued))
    }

    /// Whether names and key identifiers point to `issuer`. No signature is checked.
    pub(crate) fn names_as_issuer(&self, issuer: &Cert<'_>) -> bool {
        self.tbs.issuer == issuer.tbs.subject
            && (self.wanted_key_id().zip(issuer.key_id()))
                .is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.names_as_issuer(self)
    }

    /// Whether both are for one name and key, as after a renewal or a cross-signature.
    pub(crate) fn is_twin_of(&self, other: &Cert<'_>) -> bool {
        self.tbs.subject == other.tbs.subject && self.spki() == other.spki()
    }

    /// What to call this certificate in a message.
    pub(crate) fn label(&self) -> String {
        let mut name = display_name(self.tbs.subject);
        if name.is_empty() {
            let first = self.names().ok().and_then(|names| names.into_iter().next());
            name = first.map(|name| name.to_string()).unwrap_or_default();
        }
        let serial = self.serial().to_string();
        format!("certificate \"{name:.100}\" (serial {serial:.42})")
    }
}

/// The outer layer of a certificate, CRL or PKCS#10 request.
#[derive(Clone, Sequence)]
pub(crate) struct Signed<'a> {
    pub(crate) body: Raw<'a>,
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) signature: BitStringRef<'a>,
}

/// Signs a certificate, CRL or request, whose `body` is built from the signature's algorithm.
pub(crate) fn sign_der(
    algorithm: SignatureAlgorithm,
    body: impl FnOnce(AnyRef<'_>) -> der::Result<Vec<u8>>,
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, kem_suite::Error>,
) -> Result<Vec<u8>, Error> {
    let algorithm = AnyRef::new(Tag::Sequence, algorithm.signature_algorithm_id()).encoding()?;
    let body = body(algorithm).encoding()?;
    let signature = sign(&body)?;
    Signed {
        body: Raw(&body),
        algorithm,
        signature: BitStringRef::from_bytes(&signature).encoding()?,
    }
    .to_der()
    .encoding()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SignatureFault {
    Unsupported,
    Wrong,
}

impl Signed<'_> {
    /// Checks the signature under the key `spki`, with one of `algorithms`.
    pub(crate) fn verify(
        &self,
        spki: &[u8],
        algorithms: &[SignatureAlgorithm],
    ) -> Result<(), SignatureFault> {
        let (key_algorithm, key) = split_spki(spki).map_err(|_| SignatureFault::Wrong)?;
        let verifier = algorithms
            .iter()
            .flat_map(|algorithm| algorithm.verification_algorithms())
            .find(|verifier| {
                verifier.signature_alg_id().as_ref() == self.algorithm.value()
                    && verifier.public_key_alg_id().as_ref() == key_algorithm
            })
            .ok_or(SignatureFault::Unsupported)?;
        let signature = self.signature.as_bytes().ok_or(SignatureFault::Wrong)?;
        verifier
            .verify_signature(key, self.body.0, signature)
            .map_err(|_| SignatureFault::Wrong)
    }
}

#[derive(Clone, Sequence)]
pub(crate) struct TbsCertificate<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    pub(crate) version: Option<u8>,
    pub(crate) serial: IntRef<'a>,
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) issuer: AnyRef<'a>,
    pub(crate) validity: Validity,
    pub(crate) subject: AnyRef<'a>,
    pub(crate) spki: Raw<'a>,
    #[asn1(context_specific = "1", tag_mode = "IMPLICIT", optional = "true")]
    pub(crate) issuer_unique_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "2", tag_mode = "IMPLICIT", optional = "true")]
    pub(crate) subject_unique_id: Option<BitStringRef<'a>>,
    #[asn1(context_specific = "3", optional = "true")]
    pub(crate) extensions: Option<Vec<Extension<'a>>>,
}

#[derive(Clone, Sequence)]
pub(crate) struct Validity {
    pub(crate) not_before: Time,
    pub(crate) not_after: Time,
}

#[derive(Clone, Sequence)]
pub(crate) struct Extension<'a> {
    /// Not an `ObjectIdentifier`, which cannot hold every OID that is in use.
    id: AnyRef<'a>,
    #[asn1(default = "Default::default")]
    critical: bool,
    value: &'a OctetStringRef,
}

impl Extension<'_> {
    pub(crate) fn is(&self, oid: ObjectIdentifier) -> bool {
        self.id.value() == oid.as_bytes()
    }
}

pub(crate) fn decode_extension<'a, T>(extensions: &[Extension<'a>]) -> Result<Option<T>, Error>
where
    T: AssociatedOid + Decode<'a, Error = der::Error>,
{
    decode_value(extensions, T::OID)
}

fn decode_value<'a, T: Decode<'a, Error = der::Error>>(
    extensions: &[Extension<'a>],
    oid: ObjectIdentifier,
) -> Result<Option<T>, Error> {
    let extension = extensions.iter().find(|extension| extension.is(oid));
    // Decoded, a list of names can take a hundred times its size.
    if extension.is_some_and(|extension| extension.value.as_bytes().len() > 1 << 18) {
        return Err(Error::malformed("an extension is larger than 256 KiB"));
    }
    extension
        .map(|extension| T::from_der(extension.value.as_bytes()))
        .transpose()
        .reading("extension")
}

/// The subject alternative names of the kinds that we use. Others are not decoded, and so cannot
/// make a certificate unreadable.
pub(crate) fn alt_names(extensions: &[Extension<'_>]) -> Result<Option<Vec<Name>>, Error> {
    let Some(all) = decode_value::<Vec<Raw<'_>>>(extensions, SubjectAltName::OID)? else {
        return Ok(None);
    };
    // The tags of otherName, x400Address, directoryName, ediPartyName and registeredID.
    let used = all
        .iter()
        .filter(|name| !matches!(name.0, [0xa0 | 0xa3..=0xa5 | 0x88, ..]));
    let decode =
        |name: &Raw<'_>| GeneralName::from_der(name.0).map(|name| Name::from_general(&name));
    let names: der::Result<_> = used.map(decode).filter_map(Result::transpose).collect();
    names.reading("extension").map(Some)
}

pub(crate) fn lists_purpose(usages: &[AnyRef<'_>], purpose: Purpose) -> bool {
    let oid = match purpose {
        Purpose::Server => ID_KP_SERVER_AUTH,
        Purpose::Client => ID_KP_CLIENT_AUTH,
    };
    usages.iter().any(|usage| usage.value() == oid.as_bytes())
}

/// The name of the first critical extension that is not among `known`.
pub(crate) fn unknown_critical(
    extensions: &[Extension<'_>],
    known: &[ObjectIdentifier],
) -> Option<String> {
    let is_unknown =
        |each: &&Extension<'_>| each.critical && !known.iter().any(|oid| each.is(*oid));
    let name = display_id(extensions.iter().find(is_unknown)?.id);
    Some(name.trim_start_matches("id-ce-").to_owned())
}

pub(crate) fn authority_key_id(extensions: &[Extension<'_>]) -> Option<Vec<u8>> {
    let id = decode_extension::<AuthorityKeyIdentifier>(extensions).ok()??;
    Some(id.key_identifier?.as_bytes().to_vec())
}

/// Extensions that are being put together for signing.
#[derive(Default)]
pub(crate) struct NewExtensions(Vec<(ObjectIdentifier, bool, Vec<u8>)>);

impl NewExtensions {
    pub(crate) fn add<T: AssociatedOid + Encode>(
        &mut self,
        critical: bool,
        value: T,
    ) -> der::Result<()> {
        self.0.push((T::OID, critical, value.to_der()?));
        Ok(())
    }

    pub(crate) fn borrowed(&self) -> der::Result<Vec<Extension<'_>>> {
        self.0
            .iter()
            .map(|(oid, critical, value)| {
                Ok(Extension {
                    id: oid.into(),
                    critical: *critical,
                    value: OctetStringRef::new(value)?,
                })
            })
            .collect()
    }
}

/// One whole DER value, header included, kept as it is.
#[derive(Clone, Copy)]
pub(crate) struct Raw<'a>(pub(crate) &'a [u8]);

impl<'a> Decode<'a> for Raw<'a> {
    type Error = der::Error;

    fn decode<R: Reader<'a>>(reader: &mut R) -> der::Result<Self> {
        reader.tlv_bytes().map(Self)
    }
}

impl Encode for Raw<'_> {
    fn encoded_len(&self) -> der::Result<Length> {
        self.0.len().try_into()
    }

    fn encode(&self, writer: &mut impl Writer) -> der::Result<()> {
        writer.write(self.0)
    }
}

#[derive(Sequence)]
pub(crate) struct Spki<'a> {
    pub(crate) algorithm: AnyRef<'a>,
    pub(crate) key: BitStringRef<'a>,
}

/// The contents of a SubjectPublicKeyInfo's AlgorithmIdentifier, and the key's bytes.
pub(crate) fn split_spki(spki: &[u8]) -> der::Result<(&[u8], &[u8])> {
    let Spki { algorithm, key } = Spki::from_der(spki)?;
    algorithm.tag().assert_eq(Tag::Sequence)?;
    Ok((
        algorithm.value(),
        key.as_bytes().ok_or(Tag::BitString.value_error())?,
    ))
}

/// An OID with its name, if it has a known one, from the contents of an AlgorithmIdentifier.
pub(crate) fn display_algorithm(contents: &[u8]) -> String {
    match ObjectIdentifier::from_der_partial(contents) {
        Ok((oid, _)) => display_oid(oid),
        Err(_) => "(malformed)".to_owned(),
    }
}

pub(crate) fn display_id(oid: AnyRef<'_>) -> String {
    oid.decode_as()
        .map_or_else(|_| "(a long identifier)".to_owned(), display_oid)
}

fn display_oid(oid: ObjectIdentifier) -> String {
    der::oid::db::DB
        .by_oid(&oid)
        .map_or_else(|| oid.to_string(), str::to_owned)
}

/// A distinguished name as in RFC 4514, safe to print.
pub(crate) fn display_name(name: AnyRef<'_>) -> String {
    match name.decode_as::<x509_cert::name::Name>() {
        Ok(name) => {
            let mut text = String::new();
            // `to_string` would panic on an attribute that cannot be formatted.
            match std::fmt::Write::write_fmt(&mut text, format_args!("{name}")) {
                Ok(()) => Escaped(&text).to_string(),
                Err(_) => "(unprintable name)".to_owned(),
            }
        }
        Err(_) => "(malformed name)".to_owned(),
    }
}

pub(crate) fn unix_time(time: Time) -> UnixTime {
    UnixTime::since_unix_epoch(time.to_unix_duration())
}

/// UTCTime through 2049 and GeneralizedTime after it (RFC 5280 section 4.1.2.5), up to the year 9999.
pub(crate) fn asn1_time(time: UnixTime) -> Time {
    let date = DateTime::from_unix_duration(Duration::from_secs(time.as_secs()));
    date.unwrap_or(DateTime::INFINITY).into()
}

/// The system's time, or 1970 if it is before that, where `UnixTime::now` would panic.
pub(crate) fn now() -> UnixTime {
    UnixTime::since_unix_epoch(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

pub(crate) fn time_at(seconds: u64) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(seconds))
}
