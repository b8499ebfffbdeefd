//! What the service and its hosts say to each other: EST (RFC 7030), and three paths of our own.

use anyhow::{Context, Result, ensure};
use base64ct::{Base64, Encoding};
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Encode, Sequence, Tag};
use kem_certs::enroll::{Request, Response};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer};
use kem_certs::{CertificateInfo, Document, DocumentKind, Name};

pub(crate) const BASE: &str = "/.well-known/est";
pub(crate) const CACERTS: &str = "/.well-known/est/cacerts";
pub(crate) const CSRATTRS: &str = "/.well-known/est/csrattrs";
pub(crate) const ENROLL: &str = "/.well-known/est/simpleenroll";
pub(crate) const REENROLL: &str = "/.well-known/est/simplereenroll";
pub(crate) const CHALLENGE: &str = "/challenge";
pub(crate) const CRL: &str = "/crl";
pub(crate) const NAMES: &str = "/names";

/// RFC 8555 section 9.1. A client that accepts this gets it in place of PKCS#7.
pub(crate) const PEM_CHAIN: &str = "application/pem-certificate-chain";
pub(crate) const CERTS_ONLY: &str = "application/pkcs7-mime; smime-type=certs-only";

const ID_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const ID_SIGNED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.2");

/// The body of a POST. Parsing one proves nothing about it.
pub(crate) struct Submission {
    pub(crate) request: Request,
    /// The answer to a challenge for the request's key.
    pub(crate) response: Option<Response>,
}

impl Submission {
    /// Takes base64 with any white space (RFC 8951 section 3), and also PEM or DER.
    pub(crate) fn parse(body: &[u8]) -> Result<Self> {
        let decode = |text: &str| Base64::decode_vec(&text.split_whitespace().collect::<String>());
        let decoded = str::from_utf8(body).ok().and_then(|text| decode(text).ok());
        let file = decoded.as_deref().unwrap_or(body);
        let documents = Document::parse_all(file)?;
        let has_response = (documents.iter()).any(|each| each.kind() == DocumentKind::Response);
        Ok(Self {
            request: Request::parse(file)?,
            response: has_response.then(|| Response::parse(file)).transpose()?,
        })
    }

    pub(crate) fn to_body(&self) -> String {
        let response = self.response.as_ref().map(Response::to_pem);
        self.request.to_pem() + &response.unwrap_or_default()
    }
}

/// A name with its kind, so that it parses to the same name.
pub(crate) fn tagged(name: &Name) -> String {
    let kind = match name {
        Name::Dns(_) => "dns:",
        Name::Ip(_) => "ip:",
        Name::Email(_) => "email:",
        Name::Uri(_) => "uri:",
        _ => "",
    };
    format!("{kind}{name}")
}

pub(crate) fn names_text(names: &[Name]) -> String {
    names.iter().map(|name| tagged(name) + "\n").collect()
}

pub(crate) fn parse_names(body: &[u8]) -> Result<Vec<Name>> {
    ensure!(body.len() <= 1 << 18, "the list of names is too long");
    let text = str::from_utf8(body).context("the names are not text")?;
    Ok(text.lines().map(str::parse).collect::<Result<_, _>>()?)
}

pub(crate) fn certificates_pem(certificates: &[CertificateDer<'_>]) -> String {
    let pem = |der: &[u8]| Document::new(DocumentKind::Certificate, der).to_pem();
    certificates.iter().map(|der| pem(der)).collect()
}

pub(crate) fn crls_pem(crls: &[CertificateRevocationListDer<'_>]) -> String {
    let pem = |der: &[u8]| Document::new(DocumentKind::Crl, der).to_pem();
    crls.iter().map(|der| pem(der)).collect()
}

/// There is at least one, and each can be read.
pub(crate) fn parse_certificates(body: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = parse_only(body, DocumentKind::Certificate)?;
    for certificate in &certificates {
        CertificateInfo::of(certificate)?;
    }
    Ok(certificates)
}

pub(crate) fn parse_crls(body: &[u8]) -> Result<Vec<CertificateRevocationListDer<'static>>> {
    parse_only(body, DocumentKind::Crl)
}

fn parse_only<T: From<Vec<u8>>>(body: &[u8], kind: DocumentKind) -> Result<Vec<T>> {
    let documents = Document::parse_all(body)?;
    // They are compared in pairs.
    ensure!(documents.len() <= 1024, "there are more than 1,024 items");
    let convert = |document: &Document| {
        let found = document.kind();
        ensure!(found == kind, "expected {kind}, but found {found}");
        Ok(document.der().to_vec().into())
    };
    documents.iter().map(convert).collect()
}

/// A SignedData with nothing but certificates (RFC 5272 section 4.1), in lines of base64.
pub(crate) fn certs_only(certificates: &[CertificateDer<'_>]) -> Result<String> {
    // DER sorts a SET OF.
    let mut sorted: Vec<&[u8]> = certificates.iter().map(|der| &der[..]).collect();
    sorted.sort_unstable();
    let (all, empty) = (sorted.concat(), AnyRef::new(Tag::Set, &[])?);
    let implicit = Tag::ContextSpecific {
        constructed: true,
        number: der::TagNumber(0),
    };
    let der = ContentInfo {
        content_type: ID_SIGNED_DATA,
        content: SignedData {
            version: 1,
            digest_algorithms: empty,
            content: NoContent {
                content_type: ID_DATA,
            },
            certificates: AnyRef::new(implicit, &all)?,
            signer_infos: empty,
        },
    }
    .to_der()?;
    let line = |bytes: &[u8]| Base64::encode_string(bytes) + "\n";
    Ok(der.chunks(48).map(line).collect())
}

/// RFC 5652 section 3. The `cms` crate would decode each certificate and encode it again.
#[derive(Sequence)]
struct ContentInfo<'a> {
    content_type: ObjectIdentifier,
    #[asn1(context_specific = "0")]
    content: SignedData<'a>,
}

#[derive(Sequence)]
struct SignedData<'a> {
    version: u8,
    digest_algorithms: AnyRef<'a>,
    content: NoContent,
    certificates: AnyRef<'a>,
    signer_infos: AnyRef<'a>,
}

#[derive(Sequence)]
struct NoContent {
    content_type: ObjectIdentifier,
}
