//! The parts, constructors and libraries of the rows that need an operating system.

pub(super) use aws_lc_rs::rsa::KeySize;
pub(super) use aws_lc_rs::signature as aws;
pub(super) use sntrup_batch::ParameterSet::{Sntrup653, Sntrup761, Sntrup857};
pub(super) use webpki::aws_lc_rs as verify;

use super::*;
use crate::Error;
pub(super) use crate::KeyUsage;
pub(super) use crate::PrivateKeyFormat::{Bare, OctetString};
use crate::Security::IndOneCca;
pub(super) use crate::group::Order::CurveFirst;
pub(super) use crate::kems::composite;
pub(super) use crate::kems::curve::{Curve, DhKem};
use crate::kems::foreign::KemSizes;
pub(super) use crate::kems::liboqs::liboqs_kem;
pub(super) use crate::kems::sntrup::Sntrup;
use crate::kems::{hqc, mlkem};
pub(super) use crate::signatures::Verifier;
pub(super) use crate::signatures::composite::Composite;
pub(super) use crate::signatures::curve::{Ecdsa, Ed25519};
pub(super) use crate::signatures::liboqs::Liboqs;
pub(super) use crate::signatures::mldsa::MlDsa;
use crate::signatures::rsa;
pub(super) use crate::signatures::rsa::Rsa;
pub(super) use crate::signatures::slhdsa::SlhDsa;

#[cfg(not(kemtls_bare_metal))]
pub(super) mod common {
    pub(crate) use webpki::aws_lc_rs::{ML_DSA_44, ML_DSA_65, ML_DSA_87};

    pub(crate) use crate::kems::curve::Curve::X25519;
    pub(crate) use crate::kems::mlkem::{ML_KEM_512, ML_KEM_768, ML_KEM_1024};
}

/// An OID of this project. The arc is the one that Microsoft leaves to the holder of a GUID, here
/// 1f89019e-8768-4488-8957-86fd78301346; the last number is the low byte of the KEM's scheme.
macro_rules! project_oid {
    ($last:literal) => {
        concat!(
            "1.2.840.113556.1.8000.2554.8073.414.34664.17544.35159.8846712.3150662.",
            $last
        )
    };
}

pub(super) const P256: &Part = &curve("secp256r1", sizes(65, 65, 32), &Curve::P256);
pub(super) const P384: &Part = &curve("secp384r1", sizes(97, 97, 48), &Curve::P384);
pub(super) const P521: &Part = &curve("secp521r1", sizes(133, 133, 66), &Curve::P521);

pub(super) const RH512: &Part = &kem("MLKEM512-RH", IndOneCca, MLKEM512.sizes, &mlkem::RH_512);
pub(super) const RH768: &Part = &kem("MLKEM768-RH", IndOneCca, MLKEM768.sizes, &mlkem::RH_768);
pub(super) const RH1024: &Part = &kem("MLKEM1024-RH", IndOneCca, MLKEM1024.sizes, &mlkem::RH_1024);

pub(super) const CH512: &Part = &kem(
    "MLKEM512-CH",
    IndOneCca,
    sizes(800, 800, 32),
    &mlkem::CH_512,
);
pub(super) const CH768: &Part = &kem(
    "MLKEM768-CH",
    IndOneCca,
    sizes(1184, 1120, 32),
    &mlkem::CH_768,
);
pub(super) const CH1024: &Part = &kem(
    "MLKEM1024-CH",
    IndOneCca,
    sizes(1568, 1600, 32),
    &mlkem::CH_1024,
);

pub(super) const SNTRUP653: &Part =
    &kem("sntrup653", IndCca, sizes(994, 897, 32), &Sntrup(Sntrup653));
pub(super) const SNTRUP761: &Part = &kem(
    "sntrup761",
    IndCca,
    sizes(1158, 1039, 32),
    &Sntrup(Sntrup761),
);
pub(super) const SNTRUP857: &Part = &kem(
    "sntrup857",
    IndCca,
    sizes(1322, 1184, 32),
    &Sntrup(Sntrup857),
);

pub(super) const HQC1: &Part = &kem("HQC-1", IndCca, sizes(2241, 4433, 32), &hqc::HQC_1);
pub(super) const HQC3: &Part = &kem("HQC-3", IndCca, sizes(4514, 8978, 32), &hqc::HQC_3);
pub(super) const HQC5: &Part = &kem("HQC-5", IndCca, sizes(7237, 14421, 32), &hqc::HQC_5);

/// A group from liboqs. Its sizes have the private key's in second place.
macro_rules! oqs_group {
    ($name:literal, $code:literal, $algorithm:ident, $sizes:expr) => {
        GroupRow::single(
            $code,
            &kem(
                $name,
                EphemeralOnly,
                key_sizes($sizes).public(),
                liboqs_kem!($name, $algorithm, EphemeralOnly, key_sizes($sizes)),
            ),
        )
    };
}

/// An authentication KEM from liboqs, with sizes as in `oqs_group`.
macro_rules! oqs_auth {
    ($name:literal, $scheme:literal, $oid:literal, $algorithm:ident, $sizes:expr) => {
        AuthRow::research(
            $name,
            $scheme,
            project_oid!($oid),
            key_sizes($sizes).public(),
            liboqs_kem!($name, $algorithm, IndCca, key_sizes($sizes)),
        )
    };
}

/// Some of webpki's verifiers. They are statics, so a list of them needs a constant of its own.
macro_rules! verifiers {
    ($($name:ident),+) => {
        const { &[$(verify::$name),+] }
    };
}

/// SLH-DSA with a security parameter of `$n` bytes.
macro_rules! slh_dsa {
    ($name:literal, $scheme:literal, $oid:literal, $parameters:ident, $n:literal) => {
        SignatureRow {
            signs_slowly: true,
            ..signature(
                $name,
                &[$scheme],
                ($oid, Bare),
                2 * $n,
                &[&Verifier {
                    name: $name,
                    id: &AlgorithmId::new($oid),
                    verify: SlhDsa::<slh_dsa::$parameters>::verify,
                }],
                &SlhDsa::<slh_dsa::$parameters>::new($n),
            )
        }
    };
}

/// The row of a `$family` that has a method `verify`.
macro_rules! self_verifying {
    ($name:literal, $scheme:literal, $oid:literal, $format:ident, $key_len:literal, $family:ident) => {{
        const VERIFIERS: Verifiers = &[&Verifier {
            name: $name,
            id: &AlgorithmId::new($oid),
            verify: |key, message, signature| $family.verify(key, message, signature),
        }];
        signature(
            $name,
            &[$scheme],
            ($oid, $format),
            $key_len,
            VERIFIERS,
            &$family,
        )
    }};
}

/// Composite ML-DSA. The low byte of its scheme is the last number of its OID.
macro_rules! composite_signature {
    ($name:literal, $scheme:literal, $oid:literal, $key_len:literal,
        $parameters:ident, $traditional:ident, $curve:ident) => {{
        const FAMILY: Composite<ml_dsa::$parameters> = Composite {
            label: concat!("COMPSIG-", $name, "-SHA512"),
            traditional: SignatureAlgorithm::$traditional,
            curve: Curve::$curve,
            parameters: std::marker::PhantomData,
        };
        SignatureRow {
            handshake_schemes: &[],
            ..self_verifying!($name, $scheme, $oid, Bare, $key_len, FAMILY)
        }
    }};
}

/// A signature from liboqs, under the code point and OID that oqs-provider gives it.
macro_rules! oqs_signature {
    ($name:literal, $scheme:literal, $oid:literal, $algorithm:ident, $key_len:literal) => {{
        const FAMILY: Liboqs = Liboqs {
            name: $name,
            #[cfg(feature = "oqs")]
            algorithm: oqs::sig::Algorithm::$algorithm,
        };
        self_verifying!($name, $scheme, $oid, OctetString, $key_len, FAMILY)
    }};
}

/// XMSS, whose keys have too few signatures for handshakes.
macro_rules! xmss {
    ($name:literal, $scheme:literal, $oid:expr, $row:ident) => {
        SignatureRow {
            handshake_schemes: &[],
            public_key: PublicKeyShape::Sized {
                row_of: |key| crate::xmss::Xmss::$row.check_key(key),
            },
            ..signature(
                $name,
                &[$scheme],
                ($oid, Bare),
                0,
                &[&Verifier {
                    name: $name,
                    id: &AlgorithmId::new($oid),
                    verify: |key, message, signature| {
                        crate::xmss::Xmss::$row.verify(key, message, signature)
                    },
                }],
                &crate::xmss::Xmss::$row,
            )
        }
    };
}

macro_rules! ml_dsa_signer {
    ($algorithm:ident, $expanded_len:literal) => {
        &MlDsa {
            algorithm: &aws::$algorithm,
            expanded_len: $expanded_len,
        }
    };
}

pub(super) const fn key_sizes(
    [public_key, private_key, ciphertext, secret]: [usize; 4],
) -> KemSizes {
    KemSizes {
        public_key,
        private_key,
        ciphertext,
        secret,
    }
}

pub(super) const fn composite_kem(
    name: &'static str,
    scheme: u16,
    hpke: (u16, Kdf),
    oid: &'static str,
    sizes: Sizes,
    kem: &'static composite::Composite,
) -> AuthRow {
    AuthRow {
        standard: false,
        ..standard_auth(name, scheme, hpke, (oid, Bare), sizes, kem)
    }
}

pub(super) const fn ecdsa(
    name: &'static str,
    scheme: &'static [u16; 1],
    curve_oid: &str,
    signature_oid: &str,
    field_len: usize,
    verifiers: Verifiers,
    family: &'static Ecdsa,
) -> SignatureRow {
    let oid = "1.2.840.10045.2.1";
    SignatureRow {
        name,
        encoding: KeyEncoding {
            oid,
            id: AlgorithmId::new(oid).and_oid(curve_oid),
            format: Bare,
        },
        public_key: PublicKeyShape::Point { field_len },
        handshake_schemes: scheme,
        certificate_schemes: scheme,
        signature_id: AlgorithmId::new(signature_oid),
        verifiers,
        post_quantum: false,
        signs_slowly: false,
        family,
    }
}

pub(super) const fn rsa(name: &'static str, family: &'static Rsa) -> SignatureRow {
    use rsa::{PKCS1_SHA256, PKCS1_SHA384, PKCS1_SHA512, PSS_SHA256, PSS_SHA384, PSS_SHA512};
    const VERIFIERS: Verifiers = &[
        verify::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
        verify::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
        verify::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
        verify::RSA_PKCS1_2048_8192_SHA256,
        verify::RSA_PKCS1_2048_8192_SHA384,
        verify::RSA_PKCS1_2048_8192_SHA512,
        verify::RSA_PKCS1_2048_8192_SHA256_ABSENT_PARAMS,
        verify::RSA_PKCS1_2048_8192_SHA384_ABSENT_PARAMS,
        verify::RSA_PKCS1_2048_8192_SHA512_ABSENT_PARAMS,
    ];
    let oid = "1.2.840.113549.1.1.1";
    SignatureRow {
        name,
        encoding: KeyEncoding {
            oid,
            id: AlgorithmId::new(oid).and_null(),
            format: Bare,
        },
        public_key: PublicKeyShape::Sized { row_of: rsa_row },
        handshake_schemes: &[PSS_SHA256, PSS_SHA384, PSS_SHA512],
        certificate_schemes: &[
            PKCS1_SHA256,
            PKCS1_SHA384,
            PKCS1_SHA512,
            PSS_SHA256,
            PSS_SHA384,
            PSS_SHA512,
        ],
        signature_id: AlgorithmId::new("1.2.840.113549.1.1.11").and_null(),
        verifiers: VERIFIERS,
        post_quantum: false,
        signs_slowly: false,
        family,
    }
}

fn rsa_row(public_key: &[u8]) -> Result<SignatureAlgorithm, Error> {
    match rsa::modulus_bits(public_key)? {
        4096.. => Ok(SignatureAlgorithm::RSA_4096),
        3072.. => Ok(SignatureAlgorithm::RSA_3072),
        2048.. => Ok(SignatureAlgorithm::RSA_2048),
        _ => Err(Error::InvalidPublicKey(
            "an RSA key needs at least 2048 bits",
        )),
    }
}
