//! Key, certificate and CRL files, in PEM and DER: reading, inspecting and validating them.

use std::sync::LazyLock;

use der::asn1::{AnyRef, OctetStringRef};
use der::{Decode, Encode};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer};
use kem_certs::{
    Authority, CaParams, CertificateInfo, CertificateSizes, CrlInfo, CrlParams, Document,
    DocumentKind, PrivateKey, PublicKey, Purpose, Revocation, RevocationReason, Verifier, files,
};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::{Kdf, Parameters};
use pkcs8::pkcs5::scrypt;

use crate::pki::{self, ROOT, VERIFIER, in_days};
use crate::{assert_printable, shown};

const PASSPHRASE: &[u8] = b"passphrase";
const ALGORITHMS: [&str; 11] = [
    "ML-KEM-512",
    "X-Wing",
    "sntrup761",
    "Ed25519",
    "ECDSA-P256",
    "RSA-2048",
    "ML-DSA-44",
    "SLH-DSA-SHA2-128f",
    "MLKEM768-ECDH-P256",
    "MLDSA44-Ed25519",
    "MLDSA65-ECDSA-P256",
];

static INTERMEDIATE: LazyLock<Authority> = LazyLock::new(|| {
    let subtrees = |texts: [&str; 2]| texts.map(|text| text.parse().unwrap());
    let params = CaParams::new("Fuzz Intermediate")
        .validity(in_days(-50), in_days(50))
        .permit(subtrees(["localhost", "192.0.2.0/24"]))
        .exclude(subtrees(["bad.localhost", "2001:db8::/32"]));
    pki::kept_authority("intermediate", || {
        let algorithm = "Ed25519".parse().unwrap();
        ROOT.intermediate(algorithm, &params).unwrap()
    })
});

/// A leaf of the root, and one of the intermediate.
static LEAVES: LazyLock<[CertificateDer<'static>; 2]> = LazyLock::new(|| {
    let own = pki::credential(Purpose::Server, "Ed25519");
    let params = pki::leaf_params(Purpose::Server);
    let issue = || INTERMEDIATE.issue(own.key().public_key(), &params).unwrap();
    [own.chain()[0].clone(), pki::kept("deep-leaf", issue).into()]
});

pub fn seeds() -> Vec<Vec<u8>> {
    let mut ders = vec![ROOT.certificate().to_vec()];
    ders.push([&LEAVES[1][..], INTERMEDIATE.certificate()].concat());
    ders.extend([LEAVES[1].to_vec(), INTERMEDIATE.certificate().to_vec()]);
    for algorithm in ALGORITHMS {
        let own = pki::credential(Purpose::Server, algorithm);
        let key = own.key();
        ders.extend([&own.chain()[0], key.pkcs8(), key.public_key().spki()].map(<[u8]>::to_vec));
        ders.extend(other_forms(key));
    }
    let serial = CertificateInfo::of(&LEAVES[0]).unwrap().serial;
    let revoked = Revocation::new(serial, in_days(-1), RevocationReason::Superseded);
    for revocations in [vec![], vec![revoked]] {
        let params = CrlParams::new(1, revocations).validity(in_days(-1), in_days(1));
        ders.push(ROOT.crl(&params).unwrap().to_vec());
    }
    let cheap = scrypt::Params::new(2, 1, 1).unwrap();
    for scheme in [
        Parameters::generate_scrypt_aes256cbc(cheap, &[1; 16], [2; 16]),
        Parameters::generate_pbkdf2_sha256_aes128cbc(2, &[1; 16], [2; 16]),
    ] {
        let scheme = scheme.unwrap();
        let ciphertext = scheme.encrypt(PASSPHRASE, ROOT.key().pkcs8()).unwrap();
        let info = EncryptedPrivateKeyInfoRef {
            encryption_algorithm: scheme.into(),
            encrypted_data: OctetStringRef::new(&ciphertext).unwrap(),
        };
        ders.push(info.to_der().unwrap());
    }
    let short = ders.iter().filter(|der| der.len() < 500);
    let pems: Vec<_> = short.flat_map(|der| Document::parse_all(der)).collect();
    ders.extend(pems.iter().map(|documents| as_saved(documents)));
    ders.push([&b"# a comment\n"[..], ROOT.key().to_pem().as_bytes()].concat());
    ders
}

/// PKCS#1 and SEC 1 files, and ML-KEM keys without their seed.
fn other_forms(key: &PrivateKey) -> Option<Vec<u8>> {
    let info = pkcs8::PrivateKeyInfoRef::from_der(key.pkcs8()).unwrap();
    let field = info.private_key.as_bytes();
    if field[0] == 0x30 {
        return Some(field.to_vec());
    }
    let expanded = OctetStringRef::new(key.as_kem()?.export_expanded()?).ok()?;
    let field = expanded.to_der().ok()?;
    let info = pkcs8::PrivateKeyInfoRef::new(info.algorithm, OctetStringRef::new(&field).ok()?);
    info.to_der().ok()
}

/// PEM, as an editor on Windows would save it.
fn as_saved(documents: &[Document]) -> Vec<u8> {
    let pem: String = documents.iter().map(Document::to_pem).collect();
    format!("\u{feff}{}", pem.replace('\n', "\r\n")).into()
}

pub fn check(file: &[u8]) {
    let Some(documents) = shown(Document::parse_all(file)) else {
        return;
    };
    let again = Document::parse_all(&as_saved(&documents)).unwrap();
    let contents = |document: &Document| (document.kind(), document.der().to_vec());
    assert!(
        again
            .iter()
            .map(contents)
            .eq(documents.iter().map(contents))
    );

    check_private_key(file, &documents);
    if let Some(key) = shown(PublicKey::parse(file)) {
        assert_eq!(PublicKey::parse(key.to_pem().as_bytes()).unwrap(), key);
    }
    if let Some(chain) = shown(files::parse_chain(file)) {
        let is_in_file = |der: &[u8]| documents.iter().any(|document| document.der() == der);
        assert!(chain.iter().all(|der| is_in_file(der)));
    }
    for document in documents.iter().take(2) {
        match document.kind() {
            DocumentKind::Certificate => check_certificate(&document.der().into()),
            DocumentKind::Crl => check_crl(&document.der().into()),
            _ => {}
        }
    }
}

fn check_private_key(file: &[u8], documents: &[Document]) {
    if !documents.iter().any(is_slow_to_decrypt)
        && let Some(key) = shown(PrivateKey::parse_encrypted(file, PASSPHRASE))
    {
        let again = PrivateKey::parse(key.to_pem().as_bytes()).unwrap();
        assert_eq!(again.pkcs8(), key.pkcs8());
        let public = PublicKey::from_spki(key.public_key().spki()).unwrap();
        assert_eq!(&public, again.public_key());
    }
}

/// A file may ask for some seconds and 256 MiB. One that asks for more must be refused at once.
fn is_slow_to_decrypt(document: &Document) -> bool {
    let Ok(info) = EncryptedPrivateKeyInfoRef::from_der(document.der()) else {
        return false;
    };
    let cost = match info.encryption_algorithm.pbes2().map(|scheme| &scheme.kdf) {
        Some(Kdf::Pbkdf2(params)) => params.iteration_count.into(),
        Some(Kdf::Scrypt(params)) => (params.cost_parameter)
            .saturating_mul(params.block_size.into())
            .saturating_mul(params.parallelization.into()),
        _ => 0,
    };
    (64..=1 << 24).contains(&cost)
}

fn check_certificate(certificate: &CertificateDer<'_>) {
    if let Some(info) = shown(CertificateInfo::of(certificate)) {
        let texts = [info.subject, info.issuer, info.signature_algorithm];
        texts.iter().for_each(assert_printable);
        info.extended_key_usage.iter().for_each(assert_printable);
        info.names.iter().for_each(assert_printable);
        (info.permitted.iter().chain(&info.excluded)).for_each(assert_printable);
        assert_printable(info.serial);
    }
    if let Some(sizes) = shown(CertificateSizes::of(certificate)) {
        let parts = sizes.public_key() + sizes.signature() + sizes.names() + sizes.extensions();
        assert_eq!(parts + sizes.other(), certificate.len());
    }
    let by_root = CertificateDer::from(signed_by(&ROOT, certificate));
    if is_valid(&VERIFIER, std::slice::from_ref(certificate)) {
        assert_eq!(*certificate, by_root, "a forged certificate is valid");
    }
    // Signed anew, it gets past the signature: as a leaf, as an intermediate, and as a root.
    let by_intermediate = signed_by(&INTERMEDIATE, certificate).into();
    is_valid(&VERIFIER, std::slice::from_ref(&by_root));
    is_valid(
        &VERIFIER,
        &[by_intermediate, INTERMEDIATE.certificate().clone()],
    );
    is_valid(&VERIFIER, &[LEAVES[1].clone(), by_root.clone()]);
    if let Some(verifier) = shown(Verifier::builder().roots([by_root]).build()) {
        is_valid(&verifier, &LEAVES[..1]);
    }
}

/// What the verifier accepts must be valid also by the fields that inspection shows.
fn is_valid(verifier: &Verifier, chain: &[CertificateDer<'_>]) -> bool {
    let now = in_days(0);
    let Some(leaf) = shown(verifier.verify_server(chain, &pki::server_name(), now)) else {
        return false;
    };
    assert_eq!(
        leaf.public_key(),
        &PublicKey::of_certificate(&chain[0]).unwrap()
    );
    if let Ok(info) = CertificateInfo::of(&chain[0]) {
        assert!(!info.is_ca && info.not_before <= now && now <= leaf.valid_until());
        assert!(leaf.valid_until() <= info.not_after);
        assert!(info.extended_key_usage.is_empty() || info.purposes.contains(&Purpose::Server));
    }
    true
}

fn check_crl(crl: &CertificateRevocationListDer<'_>) {
    let info = shown(CrlInfo::of(crl));
    if let Some(info) = &info {
        assert_printable(&info.issuer);
        assert_printable(&info.signature_algorithm);
    }
    let roots = Verifier::builder().roots([ROOT.certificate().clone()]);
    if let Some(verifier) = shown(roots.crls([signed_by(&ROOT, crl).into()]).build())
        && is_valid(&verifier, &LEAVES[..1])
        && let Some(info) = info
    {
        let serial = CertificateInfo::of(&LEAVES[0]).unwrap().serial;
        assert!(info.revocations.iter().all(|entry| entry.serial != serial));
        assert!(info.next_update.is_none_or(|next| in_days(0) <= next));
    }
}

/// Overwrites the end of `der` with an Ed25519 signature of its first field.
fn signed_by(authority: &Authority, der: &[u8]) -> Vec<u8> {
    let sign = || {
        let fields = AnyRef::from_der(der).ok()?.value();
        let rest = AnyRef::from_der_partial(fields).ok()?.1;
        let key = authority.key().as_signing()?;
        let signature = key
            .sign_certificate(&fields[..fields.len() - rest.len()])
            .ok()?;
        Some([&der[..der.len().checked_sub(signature.len())?], &signature].concat())
    };
    sign().unwrap_or_else(|| der.to_vec())
}
