//! What a certificate says, for display and book-keeping. Nothing here validates it.

use der::Encode;
use kem_suite::SignatureAlgorithm;
use rustls_pki_types::{CertificateDer, UnixTime};
use x509_cert::ext::pkix::constraints::name::GeneralSubtrees;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, KeyUsages, NameConstraints};

use crate::error::DerContext;
use crate::x509::{
    Cert, Signed, display_algorithm, display_id, display_name, lists_purpose, split_spki,
};
use crate::{Error, Name, Purpose, Serial, Subtree};

/// The DNS names, IP addresses, email addresses and URIs of a certificate.
pub fn names(certificate: &CertificateDer<'_>) -> Result<Vec<Name>, Error> {
    Cert::parse(certificate)?.names()
}

/// The fields of a certificate. Text is escaped, and safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CertificateInfo {
    /// The serial number.
    pub serial: Serial,
    /// The subject, as in RFC 4514. It may be empty.
    pub subject: String,
    /// The issuer, as in RFC 4514.
    pub issuer: String,
    /// The subject alternative names.
    pub names: Vec<Name>,
    /// The first second of validity.
    pub not_before: UnixTime,
    /// The last second of validity.
    pub not_after: UnixTime,
    /// The name or OID of the issuer's signature algorithm.
    pub signature_algorithm: String,
    /// Whether this is a CA's certificate.
    pub is_ca: bool,
    /// How many CAs may stand between this one and a leaf, if that is limited.
    pub path_len: Option<u8>,
    /// The names of the keyUsage bits that are set.
    pub key_usage: Vec<&'static str>,
    /// The names or OIDs of the extended key usages.
    pub extended_key_usage: Vec<String>,
    /// The TLS roles that the extended key usages list.
    pub purposes: Vec<Purpose>,
    /// The permitted DNS and IP subtrees.
    pub permitted: Vec<Subtree>,
    /// The excluded DNS and IP subtrees.
    pub excluded: Vec<Subtree>,
    /// The key's [fingerprint](crate::PublicKey::fingerprint), even if its algorithm is unknown.
    pub key_fingerprint: [u8; 32],
    /// The key's [`secret_id`](crate::PublicKey::secret_id).
    pub secret_id: [u8; 32],
    /// The subject key identifier.
    pub key_id: Option<Vec<u8>>,
    /// The authority key identifier.
    pub issuer_key_id: Option<Vec<u8>>,
}

impl CertificateInfo {
    /// Reads the fields of `certificate`, whatever its algorithms.
    pub fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let cert = Cert::parse(certificate)?;
        let usages = cert
            .extension::<KeyUsage>()?
            .map(|usage| usage.0)
            .unwrap_or_default();
        let extended = cert.extended_usages()?.unwrap_or_default();
        let (permitted, excluded) = cert
            .extension::<NameConstraints>()?
            .map(|constraints| {
                (
                    constraints.permitted_subtrees,
                    constraints.excluded_subtrees,
                )
            })
            .unwrap_or_default();
        let subtrees = |list: Option<GeneralSubtrees>| {
            list.iter()
                .flatten()
                .filter_map(|tree| Subtree::from_general(&tree.base))
                .collect()
        };
        Ok(Self {
            serial: cert.serial(),
            subject: display_name(cert.tbs.subject),
            issuer: display_name(cert.tbs.issuer),
            names: cert.names()?,
            not_before: cert.not_before(),
            not_after: cert.not_after(),
            signature_algorithm: signature_name(&cert.signed),
            is_ca: cert.is_ca()?,
            path_len: (cert.extension::<BasicConstraints>()?)
                .and_then(|basic| basic.path_len_constraint),
            key_usage: usages.into_iter().map(usage_name).collect(),
            extended_key_usage: extended
                .iter()
                .map(|oid| display_id(*oid).trim_start_matches("id-kp-").to_owned())
                .collect(),
            purposes: [Purpose::Server, Purpose::Client]
                .into_iter()
                .filter(|purpose| lists_purpose(&extended, *purpose))
                .collect(),
            permitted: subtrees(permitted),
            excluded: subtrees(excluded),
            key_fingerprint: crate::key::sha256(cert.spki()),
            secret_id: crate::key::secret_id(cert.spki()),
            key_id: cert.key_id(),
            issuer_key_id: cert.issuer_key_id(),
        })
    }
}

/// Where the bytes of a certificate go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CertificateSizes {
    public_key: usize,
    signature: usize,
    names: usize,
    extensions: usize,
    total: usize,
}

impl CertificateSizes {
    /// Measures `certificate`, whatever its algorithms.
    pub fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let cert = Cert::parse(certificate)?;
        let len =
            |len: der::Result<der::Length>| len.and_then(usize::try_from).reading("certificate");
        Ok(Self {
            public_key: split_spki(cert.spki()).reading("public key")?.1.len(),
            signature: cert.signed.signature.raw_bytes().len(),
            names: len(cert.tbs.issuer.encoded_len())? + len(cert.tbs.subject.encoded_len())?,
            extensions: len(cert.tbs.extensions.encoded_len())?,
            total: certificate.len(),
        })
    }

    /// The subject's key, without the ASN.1 around it.
    pub fn public_key(&self) -> usize {
        self.public_key
    }

    /// The issuer's signature, without the ASN.1 around it.
    pub fn signature(&self) -> usize {
        self.signature
    }

    /// The issuer's and the subject's distinguished names.
    pub fn names(&self) -> usize {
        self.names
    }

    /// All extensions, the subject alternative names among them.
    pub fn extensions(&self) -> usize {
        self.extensions
    }

    /// The rest: serial number, validity, algorithm identifiers and ASN.1 headers.
    pub fn other(&self) -> usize {
        self.total
            .saturating_sub(self.public_key + self.signature + self.names + self.extensions)
    }

    /// The whole certificate, in DER.
    pub fn total(&self) -> usize {
        self.total
    }
}

/// The table's name for a signature's algorithm. RSA and ECDSA signatures do not tell the key's size,
/// so they go by the name of their OID.
pub(crate) fn signature_name(signed: &Signed<'_>) -> String {
    let id = signed.algorithm.value();
    let mut algorithms = SignatureAlgorithm::all();
    algorithms.retain(|algorithm| {
        algorithm.verification_algorithms().iter().any(|verifier| {
            verifier.signature_alg_id().as_ref() == id
                && verifier.public_key_alg_id().as_ref() == id
        })
    });
    match algorithms[..] {
        [only] => only.name().to_owned(),
        _ => display_algorithm(id),
    }
}

pub(crate) fn usage_name(usage: KeyUsages) -> &'static str {
    match usage {
        KeyUsages::DigitalSignature => "digitalSignature",
        KeyUsages::NonRepudiation => "nonRepudiation",
        KeyUsages::KeyEncipherment => "keyEncipherment",
        KeyUsages::DataEncipherment => "dataEncipherment",
        KeyUsages::KeyAgreement => "keyAgreement",
        KeyUsages::KeyCertSign => "keyCertSign",
        KeyUsages::CRLSign => "cRLSign",
        KeyUsages::EncipherOnly => "encipherOnly",
        KeyUsages::DecipherOnly => "decipherOnly",
    }
}
