//! The one reader and writer of PEM and DER.

use std::fmt;

use base64ct::{Base64, Encoding};
use der::asn1::AnyRef;
use der::{Decode, Tag, Tagged};
use zeroize::Zeroizing;

use crate::error::DerContext;
use crate::text::Escaped;
use crate::{Error, ErrorKind};

const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

/// One item of a file: a PEM block or a DER value.
///
/// Its bytes are wiped on drop and left out of `Debug`, since they may be a private key.
#[derive(Clone)]
pub struct Document {
    kind: DocumentKind,
    der: Zeroizing<Vec<u8>>,
}

/// What a [`Document`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DocumentKind {
    /// An X.509 certificate.
    Certificate,
    /// A certificate revocation list.
    Crl,
    /// A SubjectPublicKeyInfo.
    PublicKey,
    /// A private key: PKCS#8, or in input also PKCS#1 or SEC 1.
    PrivateKey,
    /// A PKCS#8 private key under a passphrase.
    EncryptedPrivateKey,
    /// A PKCS#10 certificate request.
    SignedRequest,
    /// A certificate request for a KEM key, which has no signature.
    KemRequest,
    /// A CA's challenge to the holder of a KEM key.
    Challenge,
    /// The answer to a challenge.
    Response,
    /// What a CA keeps of a challenge until it is answered.
    PendingChallenge,
    /// A certificate chain that is encrypted to its leaf's key.
    SealedCertificate,
}

/// Each kind's PEM labels, of which the first is written, and what messages call it.
const KINDS: &[(DocumentKind, &[&str], &str)] = &[
    (
        DocumentKind::Certificate,
        &["CERTIFICATE", "X509 CERTIFICATE"],
        "a certificate",
    ),
    (DocumentKind::Crl, &["X509 CRL"], "a CRL"),
    (DocumentKind::PublicKey, &["PUBLIC KEY"], "a public key"),
    (
        DocumentKind::PrivateKey,
        &["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"],
        "a private key",
    ),
    (
        DocumentKind::EncryptedPrivateKey,
        &["ENCRYPTED PRIVATE KEY"],
        "an encrypted private key",
    ),
    (
        DocumentKind::SignedRequest,
        &["CERTIFICATE REQUEST", "NEW CERTIFICATE REQUEST"],
        "a signed certificate request",
    ),
    (
        DocumentKind::KemRequest,
        &["KEM CERTIFICATE REQUEST"],
        "a certificate request",
    ),
    (DocumentKind::Challenge, &["KEM CHALLENGE"], "a challenge"),
    (
        DocumentKind::Response,
        &["KEM RESPONSE"],
        "a response to a challenge",
    ),
    (
        DocumentKind::PendingChallenge,
        &["KEM PENDING CHALLENGE"],
        "a CA's record of a challenge",
    ),
    (
        DocumentKind::SealedCertificate,
        &["KEM SEALED CERTIFICATE"],
        "a sealed certificate",
    ),
];

impl Document {
    /// Wraps DER bytes, which are not checked.
    pub fn new(kind: DocumentKind, der: impl Into<Vec<u8>>) -> Self {
        Self {
            kind,
            der: Zeroizing::new(der.into()),
        }
    }

    /// Splits a file into its items, of which there is at least one.
    ///
    /// The file is DER, or PEM with any line ends, indentation and byte order mark. Text around
    /// the blocks is skipped, and so are blocks with an unknown label. A damaged block is an error.
    pub fn parse_all(file: &[u8]) -> Result<Vec<Self>, Error> {
        // DER goes first, since a certificate's fields may hold text that looks like PEM.
        let der_error = match split_der(file) {
            Ok(documents) => return Ok(documents),
            Err(error) => error,
        };
        let text = Zeroizing::new(encoding_rs::UTF_8.decode(file).0.into_owned());
        if text.contains(BEGIN) {
            split_pem(&text)
        } else if text.trim().is_empty() {
            Err(Error::malformed("the file is empty"))
        } else {
            Err(der_error)
        }
    }

    /// The items of `file` that are of one of `kinds`, of which there is at least one.
    pub(crate) fn select(file: &[u8], kinds: &[DocumentKind]) -> Result<Vec<Self>, Error> {
        let mut documents = Self::parse_all(file)?;
        let found = documents[0].kind;
        documents.retain(|document| kinds.contains(&document.kind));
        if documents.is_empty() {
            return Err(Error::new(
                ErrorKind::WrongContents,
                format!("expected {}, but found {found}; check the path", kinds[0]),
            ));
        }
        Ok(documents)
    }

    /// The only item of `file` that is of one of `kinds`.
    pub(crate) fn select_one(file: &[u8], kinds: &[DocumentKind]) -> Result<Self, Error> {
        let mut documents = Self::select(file, kinds)?;
        documents.dedup_by(|a, b| subtle::ConstantTimeEq::ct_eq(a.der(), b.der()).into());
        match documents.len() {
            1 => Ok(documents.remove(0)),
            count => Err(Error::malformed(format!(
                "expected {}, but found {count} different ones; keep one to a file",
                kinds[0]
            ))),
        }
    }

    /// What this holds.
    pub fn kind(&self) -> DocumentKind {
        self.kind
    }

    /// The DER encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// The PEM encoding of RFC 7468, with a line feed after each line.
    pub fn to_pem(&self) -> String {
        let label = self.kind.row().1[0];
        let base64 = Zeroizing::new(Base64::encode_string(&self.der));
        // Reserved in full, so that growing leaves no copy of a key behind.
        let mut pem =
            String::with_capacity(base64.len() + base64.len() / 64 + 2 * label.len() + 40);
        pem.extend([BEGIN, label, DASHES, "\n"]);
        for start in (0..base64.len()).step_by(64) {
            pem.extend([&base64[start..base64.len().min(start + 64)], "\n"]);
        }
        pem.extend(["-----END ", label, DASHES, "\n"]);
        pem
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document")
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

impl DocumentKind {
    fn row(self) -> &'static (Self, &'static [&'static str], &'static str) {
        KINDS
            .iter()
            .find(|row| row.0 == self)
            .expect("every kind has a row")
    }

    /// The number that tells our own formats apart in DER, where there is no label.
    pub(crate) fn format_number(self) -> Option<u8> {
        match self {
            Self::KemRequest => Some(1),
            Self::Challenge => Some(2),
            Self::Response => Some(3),
            Self::PendingChallenge => Some(4),
            Self::SealedCertificate => Some(5),
            _ => None,
        }
    }
}

impl fmt::Display for DocumentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.row().2)
    }
}

fn split_pem(text: &str) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let mut unknown_label = "";
    let mut sections = text.split(BEGIN);
    let mut before = sections.next().unwrap_or_default();
    check_no_stray_end(before)?;
    for section in sections {
        let line_start = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        before = section;
        if line_start.trim_start().starts_with('#') {
            continue;
        }
        let truncated = |label: &str| {
            let label = Escaped(label.lines().next().unwrap_or_default()).to_string();
            Error::malformed(format!(
                "the {label:.40} block has no END line, so the file is truncated; copy it again"
            ))
        };
        let (label, rest) = section
            .split_once(DASHES)
            .ok_or_else(|| truncated("last"))?;
        let (body, after) = rest
            .split_once(&format!("-----END {label}{DASHES}"))
            .ok_or_else(|| truncated(label))?;
        check_no_stray_end(after)?;
        match KINDS.iter().find(|row| row.1.contains(&label)) {
            Some(row) => documents.push(Document {
                kind: row.0,
                der: decode_body(label, body)?,
            }),
            None => unknown_label = label,
        }
    }
    if documents.is_empty() {
        return Err(Error::malformed(
            match Escaped(unknown_label).to_string().as_str() {
                "" => "every PEM block is commented out".to_owned(),
                label => format!(
                    "a PEM block of type {label:.40} is not supported; convert it with openssl"
                ),
            },
        ));
    }
    Ok(documents)
}

/// A file that has lost its start would otherwise read as a chain without its leaf.
fn check_no_stray_end(text: &str) -> Result<(), Error> {
    if text
        .lines()
        .any(|line| line.trim_start().starts_with("-----END "))
    {
        return Err(Error::malformed(
            "a PEM block has no BEGIN line, so the file is truncated; copy it again",
        ));
    }
    Ok(())
}

fn decode_body(label: &str, body: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
    if body.trim_start().starts_with("Proc-Type:") {
        return Err(Error::malformed(
            "the key has OpenSSL's legacy encryption; convert it with `openssl pkcs8 -topk8`",
        ));
    }
    let mut base64 = Zeroizing::new(String::with_capacity(body.len()));
    base64.extend(body.chars().filter(|c| !c.is_whitespace()));
    let mut der = Zeroizing::new(vec![0; base64.len()]);
    let len = Base64::decode(base64.as_bytes(), &mut der)
        .map_err(|_| {
            Error::malformed(format!(
                "the {label} block is not valid base64; copy it again"
            ))
        })?
        .len();
    der.truncate(len);
    Ok(der)
}

fn split_der(mut file: &[u8]) -> Result<Vec<Document>, Error> {
    let unknown = || Error::malformed("neither PEM nor a DER key, certificate, CRL or request");
    if file.first() != Some(&0x30) {
        return Err(unknown());
    }
    let mut documents = Vec::new();
    while !file.trim_ascii_start().is_empty() {
        let (value, rest) = AnyRef::from_der_partial(file).reading("DER data")?;
        let kind = sniff(value).ok_or_else(unknown)?;
        documents.push(Document::new(kind, &file[..file.len() - rest.len()]));
        file = rest;
    }
    Ok(documents)
}

/// Tells the kinds apart by the tags of their first fields.
fn sniff(value: AnyRef<'_>) -> Option<DocumentKind> {
    let (fields, tags) = first_fields(value)?;
    Some(match tags[..] {
        [Tag::Sequence, Tag::BitString] => DocumentKind::PublicKey,
        [Tag::Sequence, Tag::OctetString] => DocumentKind::EncryptedPrivateKey,
        [Tag::Integer, Tag::Sequence, Tag::OctetString, ..]
        | [Tag::Integer, Tag::OctetString, ..]
        | [Tag::Integer, Tag::Integer, Tag::Integer, Tag::Integer] => DocumentKind::PrivateKey,
        [Tag::Integer, Tag::Integer, Tag::Sequence] => {
            let number = fields[1].decode_as::<u8>().ok()?;
            KINDS
                .iter()
                .find(|row| row.0.format_number() == Some(number))?
                .0
        }
        [Tag::Sequence, Tag::Sequence, Tag::BitString] => match first_fields(fields[0])?.1[..] {
            [.., Tag::UtcTime | Tag::GeneralizedTime]
            | [_, _, Tag::UtcTime | Tag::GeneralizedTime, _] => DocumentKind::Crl,
            [Tag::Integer, .., Tag::ContextSpecific { .. }] => DocumentKind::SignedRequest,
            _ => DocumentKind::Certificate,
        },
        _ => return None,
    })
}

fn first_fields(sequence: AnyRef<'_>) -> Option<(Vec<AnyRef<'_>>, Vec<Tag>)> {
    let mut rest = sequence.value();
    let mut fields = Vec::new();
    while !rest.is_empty() && fields.len() < 4 {
        let field;
        (field, rest) = AnyRef::from_der_partial(rest).ok()?;
        fields.push(field);
    }
    let tags = fields.iter().map(Tagged::tag).collect();
    Some((fields, tags))
}
