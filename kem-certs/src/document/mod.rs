//! The one reader and writer of PEM and DER.

mod foreign;
mod pem;

use std::fmt;

use der::asn1::AnyRef;
use der::{Decode, Tag, Tagged};
use zeroize::Zeroizing;

use crate::error::DerContext;
use crate::{Error, ErrorKind};

/// More than a file of the largest size has room for, if its items are real ones.
const MAX_ITEMS: usize = 1 << 16;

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
    /// the blocks is skipped, and so are blocks with an unknown label, of which
    /// [`files`](crate::files) warns. A damaged block is an error.
    pub fn parse_all(file: &[u8]) -> Result<Vec<Self>, Error> {
        // DER goes first, since a certificate's fields may hold text that looks like PEM.
        let der_error = match split_der(file) {
            Ok(documents) => return Ok(documents),
            Err(error) => error,
        };
        let text = decode_text(file);
        if let Some(message) = foreign::of_file(file) {
            Err(Error::malformed(message))
        } else if text.contains(pem::BEGIN) {
            split_pem(&text)
        } else if text.trim().is_empty() {
            Err(Error::malformed("the file is empty"))
        } else {
            Err(der_error)
        }
    }

    /// The items of `file` that are of one of `kinds`, of which there is at least one.
    pub(crate) fn select(file: &[u8], kinds: &[DocumentKind]) -> Result<Vec<Self>, Error> {
        Self::only(Self::parse_all(file)?, kinds)
    }

    pub(crate) fn only(
        mut documents: Vec<Self>,
        kinds: &[DocumentKind],
    ) -> Result<Vec<Self>, Error> {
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
        der::pem::encode_string(self.kind.row().1[0], der::pem::LineEnding::LF, &self.der)
            .expect("our labels are valid")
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

/// A message for each kind of PEM block that is passed over because its label is unknown.
pub(crate) fn unknown_blocks(file: &[u8]) -> Vec<String> {
    if split_der(file).is_ok() {
        return Vec::new();
    }
    let text = decode_text(file);
    let blocks = pem::blocks(&text).unwrap_or_default();
    let mut labels: Vec<_> = blocks.iter().map(|block| block.label).collect();
    // OpenSSL writes these beside a key, and they hold nothing that the key lacks.
    labels.retain(|label| kind_of(label).is_none() && *label != "EC PARAMETERS");
    labels.sort_unstable();
    labels.dedup();
    labels.into_iter().take(8).map(foreign::of_label).collect()
}

fn check_count(items_so_far: usize) -> Result<(), Error> {
    match items_so_far < MAX_ITEMS {
        true => Ok(()),
        false => Err(Error::malformed(format!(
            "it has more than {MAX_ITEMS} items"
        ))),
    }
}

fn decode_text(file: &[u8]) -> Zeroizing<String> {
    Zeroizing::new(encoding_rs::UTF_8.decode(file).0.into_owned())
}

fn kind_of(label: &str) -> Option<DocumentKind> {
    Some(KINDS.iter().find(|row| row.1.contains(&label))?.0)
}

fn split_pem(text: &str) -> Result<Vec<Document>, Error> {
    let blocks = pem::blocks(text)?;
    let mut documents = Vec::new();
    for block in &blocks {
        if let Some(kind) = kind_of(block.label) {
            let der = block.decode()?;
            documents.push(Document { kind, der });
        }
    }
    match (documents.is_empty(), blocks.last()) {
        (false, _) => Ok(documents),
        (true, Some(block)) => Err(Error::malformed(foreign::of_label(block.label))),
        (true, None) => Err(Error::malformed("every PEM block is commented out")),
    }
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
        check_count(documents.len())?;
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
