//! Encrypted keys as other tools write them.

use der::Encode;
use der::asn1::OctetStringRef;
use kem_certs::{Document, DocumentKind, files};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::pkcs5::pbes2::{Kdf, Parameters, Pbkdf2Params, Pbkdf2Prf, ScryptParams};

use super::files::with_file;
use super::*;

const PASSPHRASE: &[u8] = b"passphrase";

fn pbkdf2(iteration_count: u32, prf: Pbkdf2Prf) -> Kdf {
    Kdf::Pbkdf2(Pbkdf2Params {
        iteration_count,
        prf,
        ..Pbkdf2Params::hmac_sha256(1000, &[7; 16]).unwrap()
    })
}

fn scrypt(n: u64, r: u16, p: u16) -> Kdf {
    Kdf::Scrypt(ScryptParams {
        salt: (&[7; 16][..]).try_into().unwrap(),
        cost_parameter: n,
        block_size: r,
        parallelization: p,
        key_length: None,
    })
}

fn scheme(kdf: Kdf) -> Parameters {
    let cbc = Parameters::generate_pbkdf2_sha256_aes256cbc(1000, &[7; 16], [7; 16]).unwrap();
    Parameters { kdf, ..cbc }
}

fn open(scheme: Parameters, ciphertext: &[u8]) -> Result<PrivateKey, kem_certs::Error> {
    let info = EncryptedPrivateKeyInfoRef {
        encryption_algorithm: scheme.into(),
        encrypted_data: OctetStringRef::new(ciphertext).unwrap(),
    };
    PrivateKey::parse_encrypted(&info.to_der().unwrap(), PASSPHRASE)
}

#[test]
fn either_kdf_opens_a_key_and_valid_padding_alone_does_not() {
    let key = kem_key();
    for kdf in [pbkdf2(10, Pbkdf2Prf::HmacWithSha256), scrypt(2, 1, 1)] {
        let scheme = scheme(kdf);
        let round_trip = |der| open(scheme.clone(), &scheme.encrypt(PASSPHRASE, der).unwrap());
        assert_eq!(round_trip(key.pkcs8()).unwrap().pkcs8(), key.pkcs8());
        assert_says(round_trip(b"no key"), &["passphrase is wrong"]);
    }
    let plain = PrivateKey::parse_encrypted(key.to_pem().as_bytes(), PASSPHRASE);
    assert_eq!(plain.unwrap().pkcs8(), key.pkcs8());
}

#[test]
fn a_costly_or_unknown_kdf_is_refused_before_it_runs() {
    for kdf in [
        pbkdf2(10_000_001, Pbkdf2Prf::HmacWithSha256),
        pbkdf2(10, Pbkdf2Prf::HmacWithSha1),
        scrypt(1, 1, 1),
        // Each is within the limit on work, and over that on memory.
        scrypt(1 << 20, 3, 1),
        scrypt(2, 33, u16::MAX),
    ] {
        assert_says(open(scheme(kdf), &[0; 32]), &["unsupported or too costly"]);
    }
    let damaged = Document::new(DocumentKind::EncryptedPrivateKey, [0x30, 0]).to_pem();
    let result = PrivateKey::parse_encrypted(damaged.as_bytes(), PASSPHRASE);
    assert_says(result, &["encryption is damaged"]);
}

#[test]
fn a_credential_opens_with_the_first_line_of_a_passphrase_file() {
    let pki = Pki::new();
    let scheme = Parameters {
        encryption: pkcs8::pkcs5::pbes2::EncryptionScheme::DesEde3Cbc { iv: [7; 8] },
        ..scheme(pbkdf2(10, Pbkdf2Prf::HmacWithSha256))
    };
    let ciphertext = scheme.encrypt(PASSPHRASE, pki.key.pkcs8()).unwrap();
    let info = EncryptedPrivateKeyInfoRef {
        encryption_algorithm: scheme.into(),
        encrypted_data: OctetStringRef::new(&ciphertext).unwrap(),
    };
    with_file(
        &[pki.leaf.to_vec(), info.to_der().unwrap()].concat(),
        |path| {
            let open = |text: &str| {
                let passphrase = with_file(text.as_bytes(), |path| files::passphrase(path))?;
                files::unlocked_key(path, Some(&passphrase))?;
                files::credentials(path, path, Some(&passphrase))
            };
            assert_eq!(
                open("\u{feff}passphrase\r\nmore").unwrap()[0].key().pkcs8(),
                pki.key.pkcs8()
            );
            assert_says(open("passphrase \n"), &["ends with a space"]);
            assert_says(open("\npassphrase"), &["input: ", "first line"]);
            assert_says(
                files::credentials(path, path, None),
                &["give its passphrase"],
            );
        },
    );
}
