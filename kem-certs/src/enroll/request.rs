//! Certificate requests: PKCS#10 where something can sign, and our own format where nothing can.

use der::asn1::{Any, AnyRef, Int, IntRef, OctetString, SetOfVec};
use der::oid::ObjectIdentifier;
use der::oid::db::rfc5912::ID_EXTENSION_REQ;
use der::{Decode, Encode, Sequence};
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateDer, UnixTime};
use x509_cert::attr::{Attribute, Attributes};
use x509_cert::ext::pkix::{KeyUsages, SubjectAltName};

use crate::error::DerContext;
use crate::issue::profile;
use crate::key::{random, sha256};
use crate::x509::{Cert, Extension, NewExtensions, Raw, Signed, alt_names, display_name};
use crate::{
    Credential, Document, DocumentKind, Error, Name, PrivateKey, PublicKey, Serial, Verifier,
};

/// RFC 9883's `id-statementOfPossession`.
const STATEMENT_OF_POSSESSION: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.3.6.1.4.1.22112.2.1");

/// A request to certify a key for some names. Parsing one proves nothing about it.
///
/// Only the key and the names can be read from it, so no requested extension can reach a certificate.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) document: Document,
    public_key: PublicKey,
    names: Vec<Name>,
    statement: Option<Statement>,
}

/// Who has signed a request for another key, by the request's own account.
#[derive(Clone, Debug)]
pub struct Statement {
    issuer: Any,
    serial: Int,
}

impl Statement {
    /// The issuer of the signer's certificate, as in RFC 4514.
    pub fn issuer(&self) -> String {
        display_name(self.issuer.to_ref())
    }

    /// The serial number of the signer's certificate.
    pub fn serial(&self) -> Serial {
        Serial::from_bytes(self.serial.as_bytes())
    }
}

impl Request {
    /// A request for `key`: self-signed PKCS#10 for a signing key, and unsigned for a KEM key.
    pub fn new(key: &PrivateKey, names: &[Name]) -> Result<Self, Error> {
        if key.as_signing().is_some() {
            let subject =
                profile::distinguished_name(profile::common_name(names).as_deref()).encoding()?;
            return Self::signed(
                key.public_key(),
                names,
                AnyRef::from_der(&subject).encoding()?,
                None,
                key,
            );
        }
        let body = KemRequest {
            spki: Raw(key.public_key().spki()),
            names: profile::alt_names(names)?,
            nonce: OctetString::new(random::<16>()?).encoding()?,
        };
        Self::from_document(super::wrap(DocumentKind::KemRequest, &body)?)
    }

    /// A PKCS#10 request for `key`, in which `signer` states that it has that key (RFC 9883).
    pub fn with_statement(
        key: &PrivateKey,
        names: &[Name],
        signer: &Credential,
    ) -> Result<Self, Error> {
        let cert = Cert::parse(&signer.chain()[0])?;
        let statement = Any::encode_from(&PossessionStatement {
            signer: IssuerAndSerial {
                issuer: cert.tbs.issuer,
                serial: cert.tbs.serial,
            },
            certificate: Some(AnyRef::from_der(cert.der).encoding()?),
        });
        Self::signed(
            key.public_key(),
            names,
            cert.tbs.subject,
            Some(statement.encoding()?),
            signer.key(),
        )
    }

    fn signed(
        key: &PublicKey,
        names: &[Name],
        subject: AnyRef<'_>,
        statement: Option<Any>,
        signer: &PrivateKey,
    ) -> Result<Self, Error> {
        let names = profile::alt_names(names)?;
        let der =
            signer.sign_der(|_| RequestInfo::encode(subject, key.spki(), names, statement))?;
        Self::from_document(Document::new(DocumentKind::SignedRequest, der))
    }

    /// Reads a request of either format, in PEM or DER.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        Self::from_document(Document::select_one(
            file,
            &[DocumentKind::KemRequest, DocumentKind::SignedRequest],
        )?)
    }

    pub(super) fn from_document(document: Document) -> Result<Self, Error> {
        if document.kind() == DocumentKind::KemRequest {
            let KemRequest { spki, names, .. } = super::unwrap(&document)?;
            let public_key = PublicKey::from_spki(spki.0)?;
            return Ok(Self {
                public_key,
                names: names.0.iter().filter_map(Name::from_general).collect(),
                statement: None,
                document,
            });
        }
        let signed = Signed::from_der(document.der()).reading("request")?;
        let info = RequestInfo::from_der(signed.body.0).reading("request")?;
        let extensions: Vec<Extension<'_>> = info.attribute(ID_EXTENSION_REQ)?.unwrap_or_default();
        let names = match alt_names(&extensions)? {
            Some(names) => names,
            None => info.common_name().into_iter().collect(),
        };
        let statement = info
            .attribute::<PossessionStatement<'_>>(STATEMENT_OF_POSSESSION)?
            .map(|PossessionStatement { signer, .. }| Statement {
                issuer: signer.issuer.into(),
                serial: (&signer.serial).into(),
            });
        Ok(Self {
            public_key: PublicKey::from_spki(info.spki.0)?,
            names,
            statement,
            document,
        })
    }

    /// The request as a file.
    pub fn to_pem(&self) -> String {
        self.document.to_pem()
    }

    /// The key to be certified.
    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// The requested names: the subject alternative names, or else a common name that is a valid name.
    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// The statement of possession, if the request has one.
    pub fn statement(&self) -> Option<&Statement> {
        self.statement.as_ref()
    }

    /// SHA-256 of the whole request in DER. Both ends can compare it over a channel that they trust.
    pub fn fingerprint(&self) -> [u8; 32] {
        sha256(self.document.der())
    }

    /// Checks that the request is signed by the key that it is for.
    pub fn verify_signature(&self) -> Result<(), Error> {
        self.signed_by(self.public_key.spki())
    }

    /// Checks a statement of possession (RFC 9883 section 4).
    ///
    /// `signer` is the chain of the certificate that [`statement`](Self::statement) names. It must
    /// be valid under `verifier`, which needs CRLs to see a revocation, and have every requested name.
    /// The requested key must be a KEM's. Give its certificate no purpose that the signer's lacks.
    pub fn verify_statement(
        &self,
        signer: &[CertificateDer<'_>],
        verifier: &Verifier,
        now: UnixTime,
    ) -> Result<(), Error> {
        let refuse = |why: String| Err(Error::not_proven(why));
        let Some(statement) = &self.statement else {
            return refuse("the request has no statement".into());
        };
        // RFC 9883 section 6. Such a key could go on to vouch for others.
        if self.public_key.as_kem().is_none() {
            return refuse(
                "a statement cannot stand for a signing key, which signs its own request".into(),
            );
        }
        verifier
            .verify(signer, None, None, now)
            .map_err(|error| Error::not_proven(format!("the signer's {error}")))?;
        let cert = Cert::parse(&signer[0])?;
        if cert.tbs.issuer != statement.issuer.to_ref()
            || cert.tbs.serial.as_bytes() != statement.serial.as_bytes()
        {
            return refuse(format!(
                "the statement does not name {} as its signer",
                cert.label()
            ));
        }
        if !cert.allows(KeyUsages::DigitalSignature)? {
            return refuse(format!(
                "the keyUsage of {} does not allow it to sign",
                cert.label()
            ));
        }
        self.signed_by(cert.spki())?;
        let held = cert.names()?;
        match self.names.iter().find(|name| !held.contains(name)) {
            Some(name) => refuse(format!(
                "the signer's {} does not hold the name {name}",
                cert.label()
            )),
            None => Ok(()),
        }
    }

    fn signed_by(&self, spki: &[u8]) -> Result<(), Error> {
        if self.document.kind() != DocumentKind::SignedRequest {
            return Err(Error::not_proven("a KEM key cannot sign its request"));
        }
        let signed = Signed::from_der(self.document.der()).reading("request")?;
        signed
            .verify(spki, &SignatureAlgorithm::all())
            .map_err(|_| Error::not_proven("the request's signature does not verify"))
    }
}

#[derive(Sequence)]
struct KemRequest<'a> {
    spki: Raw<'a>,
    names: SubjectAltName,
    /// Makes each request unique, so that a challenge is for one request and not for its twins.
    nonce: OctetString,
}

/// RFC 2986's CertificationRequestInfo. Some writers leave empty attributes out.
#[derive(Sequence)]
pub(super) struct RequestInfo<'a> {
    version: u8,
    subject: AnyRef<'a>,
    pub(super) spki: Raw<'a>,
    #[asn1(context_specific = "0", tag_mode = "IMPLICIT", optional = "true")]
    attributes: Option<Attributes>,
}

impl RequestInfo<'_> {
    pub(super) fn encode(
        subject: AnyRef<'_>,
        spki: &[u8],
        names: SubjectAltName,
        statement: Option<Any>,
    ) -> der::Result<Vec<u8>> {
        let mut extensions = NewExtensions::default();
        extensions.add(subject.value().is_empty(), names)?;
        let extensions = (ID_EXTENSION_REQ, Any::encode_from(&extensions.borrowed()?)?);
        let mut attributes = Attributes::new();
        for (oid, value) in statement
            .map(|value| (STATEMENT_OF_POSSESSION, value))
            .into_iter()
            .chain([extensions])
        {
            attributes.insert(Attribute {
                oid,
                values: SetOfVec::try_from([value])?,
            })?;
        }
        RequestInfo {
            version: 0,
            subject,
            spki: Raw(spki),
            attributes: Some(attributes),
        }
        .to_der()
    }

    fn attribute<'s, T>(&'s self, oid: ObjectIdentifier) -> Result<Option<T>, Error>
    where
        T: der::Choice<'s> + der::DecodeValue<'s, Error = der::Error>,
    {
        let attributes = self.attributes.iter().flat_map(SetOfVec::iter);
        let mut values = attributes
            .filter(|attribute| attribute.oid == oid)
            .flat_map(|attribute| attribute.values.iter());
        match (values.next(), values.next()) {
            (value, None) => value.map(Any::decode_as).transpose().reading("request"),
            _ => Err(Error::malformed(format!(
                "the request has the attribute {oid} twice"
            ))),
        }
    }

    fn common_name(&self) -> Option<Name> {
        let subject = self.subject.decode_as::<x509_cert::name::Name>().ok()?;
        subject.common_name().ok()??.value().parse().ok()
    }
}

#[derive(Sequence)]
struct PossessionStatement<'a> {
    signer: IssuerAndSerial<'a>,
    certificate: Option<AnyRef<'a>>,
}

#[derive(Sequence)]
struct IssuerAndSerial<'a> {
    issuer: AnyRef<'a>,
    serial: IntRef<'a>,
}
