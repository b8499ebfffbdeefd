//! The algorithm table. Names, code points, OIDs, sizes and security notions stand here and nowhere
//! else; the order of the rows is the default order of preference.
//!
//! Once released, no code point or OID changes meaning.

use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature as aws;
use rustls_pki_types::SignatureVerificationAlgorithm;
use sntrup_batch::ParameterSet::{Sntrup653, Sntrup761, Sntrup857};
use webpki::aws_lc_rs as verify;

use crate::PrivateKeyFormat::{Bare, OctetString, SeedOrExpanded};
use crate::Security::{EphemeralOnly, IndCca, IndOneCca};
use crate::auth::AuthRow;
use crate::group::Order::{CurveFirst, KemFirst};
use crate::group::{GroupRow, Part};
use crate::hpke::Kdf::{HkdfSha256, HkdfSha384};
use crate::hpke::{Kdf, Suite};
use crate::kems::curve::{Curve, DhKem};
use crate::kems::foreign::KemSizes;
use crate::kems::liboqs::liboqs_kem;
use crate::kems::sntrup::Sntrup;
use crate::kems::xwing::XWing;
use crate::kems::{Ephemeral, LongTerm, Sizes, mlkem};
use crate::key_algorithm::{AlgorithmId, KeyEncoding};
use crate::signatures::curve::{Ecdsa, Ed25519};
use crate::signatures::falcon::Falcon;
use crate::signatures::mldsa::MlDsa;
use crate::signatures::rsa::{self, Rsa};
use crate::signatures::slhdsa::SlhDsa;
use crate::signatures::{Family, Verifier};
use crate::signing::{PublicKeyShape, SignatureRow};
use crate::{AuthKem, Error, Group, KeyUsage, PrivateKeyFormat, Security, SignatureAlgorithm};

/// Lists the rows of one kind. Those that every build has also become constants of `$handle`.
macro_rules! rows {
    (
        $list:ident: $handle:ident {
            $($(#[$doc:meta])+ $constant:ident = $row:expr;)+
        } with_oqs {
            $($oqs_row:expr;)+
        }
    ) => {
        impl $handle {
            $($(#[$doc])+ pub const $constant: Self = Self(&$row);)+
        }

        pub(crate) static $list: &[$handle] = &[$($handle::$constant,)+ $($handle(&$oqs_row),)+];
    };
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

// The parts of groups. Sizes are those of the public key, the ciphertext and the secret.

pub(crate) const X25519: &Part = &curve("X25519", sizes(32, 32, 32), &Curve::X25519);
const P256: &Part = &curve("secp256r1", sizes(65, 65, 32), &Curve::P256);
const P384: &Part = &curve("secp384r1", sizes(97, 97, 48), &Curve::P384);
const P521: &Part = &curve("secp521r1", sizes(133, 133, 66), &Curve::P521);

const MLKEM512: &Part = &kem("MLKEM512", IndCca, sizes(800, 768, 32), &mlkem::ML_KEM_512);
const MLKEM768: &Part = &kem(
    "MLKEM768",
    IndCca,
    sizes(1184, 1088, 32),
    &mlkem::ML_KEM_768,
);
const MLKEM1024: &Part = &kem(
    "MLKEM1024",
    IndCca,
    sizes(1568, 1568, 32),
    &mlkem::ML_KEM_1024,
);

const RH512: &Part = &kem("MLKEM512-RH", IndOneCca, MLKEM512.sizes, &mlkem::RH_512);
const RH768: &Part = &kem("MLKEM768-RH", IndOneCca, MLKEM768.sizes, &mlkem::RH_768);
const RH1024: &Part = &kem("MLKEM1024-RH", IndOneCca, MLKEM1024.sizes, &mlkem::RH_1024);

const CH512: &Part = &kem(
    "MLKEM512-CH",
    IndOneCca,
    sizes(800, 800, 32),
    &mlkem::CH_512,
);
const CH768: &Part = &kem(
    "MLKEM768-CH",
    IndOneCca,
    sizes(1184, 1120, 32),
    &mlkem::CH_768,
);
const CH1024: &Part = &kem(
    "MLKEM1024-CH",
    IndOneCca,
    sizes(1568, 1600, 32),
    &mlkem::CH_1024,
);

const SNTRUP653: &Part = &kem("sntrup653", IndCca, sizes(994, 897, 32), &Sntrup(Sntrup653));
const SNTRUP761: &Part = &kem(
    "sntrup761",
    IndCca,
    sizes(1158, 1039, 32),
    &Sntrup(Sntrup761),
);
const SNTRUP857: &Part = &kem(
    "sntrup857",
    IndCca,
    sizes(1322, 1184, 32),
    &Sntrup(Sntrup857),
);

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

rows! {
    GROUPS: Group {
        /// X25519 and ML-KEM-768: the default.
        X25519MLKEM768 = GroupRow::hybrid("X25519MLKEM768", 0x11EC, X25519, MLKEM768, KemFirst);
        /// P-256 and ML-KEM-768.
        SECP256R1MLKEM768 = GroupRow::hybrid("SecP256r1MLKEM768", 0x11EB, P256, MLKEM768, CurveFirst);
        /// P-384 and ML-KEM-1024.
        SECP384R1MLKEM1024 = GroupRow::hybrid("SecP384r1MLKEM1024", 0x11ED, P384, MLKEM1024, CurveFirst);
        /// ML-KEM-768 alone.
        MLKEM768 = GroupRow::single(0x0201, MLKEM768);
        /// ML-KEM-1024 alone.
        MLKEM1024 = GroupRow::single(0x0202, MLKEM1024);
        /// ML-KEM-512 alone.
        MLKEM512 = GroupRow::single(0x0200, MLKEM512);

        /// X25519 and ML-KEM-512.
        X25519MLKEM512 = GroupRow::hybrid("X25519MLKEM512", 0xFEA0, X25519, MLKEM512, KemFirst);
        /// P-256 and ML-KEM-512.
        SECP256R1MLKEM512 = GroupRow::hybrid("SecP256r1MLKEM512", 0xFEA1, P256, MLKEM512, CurveFirst);
        /// P-384 and ML-KEM-768.
        SECP384R1MLKEM768 = GroupRow::hybrid("SecP384r1MLKEM768", 0xFEA2, P384, MLKEM768, CurveFirst);
        /// P-521 and ML-KEM-1024.
        SECP521R1MLKEM1024 = GroupRow::hybrid("SecP521r1MLKEM1024", 0xFEA3, P521, MLKEM1024, CurveFirst);

        /// X25519 and the IND-1-CCA transform T_RH of ML-KEM-768's encryption.
        X25519MLKEM768_RH = GroupRow::hybrid("X25519MLKEM768-RH", 0xFE83, X25519, RH768, KemFirst);
        /// P-256 and T_RH of ML-KEM-768's encryption.
        SECP256R1MLKEM768_RH = GroupRow::hybrid("SecP256r1MLKEM768-RH", 0xFE84, P256, RH768, CurveFirst);
        /// T_RH of ML-KEM-512's encryption.
        MLKEM512_RH = GroupRow::single(0xFE80, RH512);
        /// T_RH of ML-KEM-768's encryption.
        MLKEM768_RH = GroupRow::single(0xFE81, RH768);
        /// T_RH of ML-KEM-1024's encryption.
        MLKEM1024_RH = GroupRow::single(0xFE82, RH1024);
        /// The IND-1-CCA transform T_CH of ML-KEM-512's encryption, whose ciphertext carries a tag.
        MLKEM512_CH = GroupRow::single(0xFE88, CH512);
        /// T_CH of ML-KEM-768's encryption.
        MLKEM768_CH = GroupRow::single(0xFE89, CH768);
        /// T_CH of ML-KEM-1024's encryption.
        MLKEM1024_CH = GroupRow::single(0xFE8A, CH1024);

        /// X25519 and sntrup761.
        X25519SNTRUP761 = GroupRow::hybrid("X25519sntrup761", 0xFEB0, X25519, SNTRUP761, KemFirst);
        /// Streamlined NTRU Prime with p = 653.
        SNTRUP653 = GroupRow::single(0xFE90, SNTRUP653);
        /// Streamlined NTRU Prime with p = 761.
        SNTRUP761 = GroupRow::single(0xFE91, SNTRUP761);
        /// Streamlined NTRU Prime with p = 857.
        SNTRUP857 = GroupRow::single(0xFE92, SNTRUP857);

        /// X25519 alone: not post-quantum.
        X25519 = GroupRow::single(0x001D, X25519);
        /// P-256 alone: not post-quantum.
        SECP256R1 = GroupRow::single(0x0017, P256);
        /// P-384 alone: not post-quantum.
        SECP384R1 = GroupRow::single(0x0018, P384);
    } with_oqs {
        oqs_group!("FrodoKEM-640-AES", 0xFEB8, FrodoKem640Aes, [9616, 19888, 9720, 16]);
        oqs_group!("FrodoKEM-976-AES", 0xFEB9, FrodoKem976Aes, [15632, 31296, 15744, 24]);
        oqs_group!("FrodoKEM-1344-AES", 0xFEBA, FrodoKem1344Aes, [21520, 43088, 21632, 32]);
        oqs_group!("FrodoKEM-640-SHAKE", 0xFEBB, FrodoKem640Shake, [9616, 19888, 9720, 16]);
        oqs_group!("FrodoKEM-976-SHAKE", 0xFEBC, FrodoKem976Shake, [15632, 31296, 15744, 24]);
        oqs_group!("FrodoKEM-1344-SHAKE", 0xFEBD, FrodoKem1344Shake, [21520, 43088, 21632, 32]);
        oqs_group!("BIKE-L1", 0xFEC0, BikeL1, [1541, 5223, 1573, 32]);
        oqs_group!("BIKE-L3", 0xFEC1, BikeL3, [3083, 10105, 3115, 32]);
        oqs_group!("BIKE-L5", 0xFEC2, BikeL5, [5122, 16494, 5154, 32]);
    }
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

rows! {
    AUTH_KEMS: AuthKem {
        /// ML-KEM-768 (FIPS 203): the default.
        ML_KEM_768 = standard_auth("ML-KEM-768", 0xFE41, (0x0041, HkdfSha256),
            ("2.16.840.1.101.3.4.4.2", SeedOrExpanded), MLKEM768.sizes, &mlkem::ML_KEM_768);
        /// ML-KEM-1024.
        ML_KEM_1024 = standard_auth("ML-KEM-1024", 0xFE42, (0x0042, HkdfSha384),
            ("2.16.840.1.101.3.4.4.3", SeedOrExpanded), MLKEM1024.sizes, &mlkem::ML_KEM_1024);
        /// ML-KEM-512.
        ML_KEM_512 = standard_auth("ML-KEM-512", 0xFE40, (0x0040, HkdfSha256),
            ("2.16.840.1.101.3.4.4.1", SeedOrExpanded), MLKEM512.sizes, &mlkem::ML_KEM_512);
        /// X-Wing, the hybrid of ML-KEM-768 and X25519.
        X_WING = standard_auth("X-Wing", 0xFE7A, (0x647A, HkdfSha256),
            ("1.3.6.1.4.1.62253.25722", Bare), sizes(1216, 1120, 32), &XWing);

        /// Streamlined NTRU Prime with p = 653.
        SNTRUP653 = AuthRow::research("sntrup653", 0xFE80, project_oid!(128), SNTRUP653.sizes, &Sntrup(Sntrup653));
        /// Streamlined NTRU Prime with p = 761.
        SNTRUP761 = AuthRow::research("sntrup761", 0xFE81, project_oid!(129), SNTRUP761.sizes, &Sntrup(Sntrup761));
        /// Streamlined NTRU Prime with p = 857.
        SNTRUP857 = AuthRow::research("sntrup857", 0xFE82, project_oid!(130), SNTRUP857.sizes, &Sntrup(Sntrup857));

        /// HPKE's DHKEM over X25519: not post-quantum.
        X25519 = AuthRow {
            usage: KeyUsage::KeyAgreement,
            standard: false,
            post_quantum: false,
            ..standard_auth("X25519", 0xFE01, (DhKem::ID, HkdfSha256),
                ("1.3.101.110", OctetString), X25519.sizes, &DhKem)
        };
    } with_oqs {
        // The "f" variants only make keys faster; keys and ciphertexts are those of the plain ones.
        oqs_auth!("Classic-McEliece-348864", 0xFE88, 136, ClassicMcEliece348864f, [261120, 6492, 96, 32]);
        oqs_auth!("Classic-McEliece-460896", 0xFE89, 137, ClassicMcEliece460896f, [524160, 13608, 156, 32]);
        oqs_auth!("Classic-McEliece-6688128", 0xFE8A, 138, ClassicMcEliece6688128f, [1044992, 13932, 208, 32]);
        oqs_auth!("Classic-McEliece-6960119", 0xFE8B, 139, ClassicMcEliece6960119f, [1047319, 13948, 194, 32]);
        oqs_auth!("Classic-McEliece-8192128", 0xFE8C, 140, ClassicMcEliece8192128f, [1357824, 14120, 208, 32]);
    }
}

/// Some of webpki's verifiers. They are statics, so a list of them needs a constant of its own.
macro_rules! verifiers {
    ($($name:ident),+) => {
        const { &[$(verify::$name),+] }
    };
}

/// SLH-DSA with a security parameter of `$n` bytes. It signs too slowly for handshakes.
macro_rules! slh_dsa {
    ($name:literal, $scheme:literal, $oid:literal, $parameters:ident, $n:literal) => {
        SignatureRow {
            handshake_schemes: &[],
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

/// Falcon, under the code points and OIDs that oqs-provider gives it.
macro_rules! falcon {
    ($name:literal, $scheme:literal, $oid:literal, $degree:literal, $public_key_len:literal) => {
        signature(
            $name,
            &[$scheme],
            ($oid, OctetString),
            $public_key_len,
            &[&Verifier {
                name: $name,
                id: &AlgorithmId::new($oid),
                verify: Falcon::<$degree>::verify,
            }],
            &Falcon::<$degree>,
        )
    };
}

rows! {
    SIGNATURES: SignatureAlgorithm {
        /// ML-DSA-65 (FIPS 204): the default for CAs.
        ML_DSA_65 = signature("ML-DSA-65", &[0x0905], ("2.16.840.1.101.3.4.3.18", SeedOrExpanded), 1952,
            verifiers![ML_DSA_65], &MlDsa { algorithm: &aws::ML_DSA_65_SIGNING, expanded_len: 4032 });
        /// ML-DSA-87.
        ML_DSA_87 = signature("ML-DSA-87", &[0x0906], ("2.16.840.1.101.3.4.3.19", SeedOrExpanded), 2592,
            verifiers![ML_DSA_87], &MlDsa { algorithm: &aws::ML_DSA_87_SIGNING, expanded_len: 4896 });
        /// ML-DSA-44.
        ML_DSA_44 = signature("ML-DSA-44", &[0x0904], ("2.16.840.1.101.3.4.3.17", SeedOrExpanded), 1312,
            verifiers![ML_DSA_44], &MlDsa { algorithm: &aws::ML_DSA_44_SIGNING, expanded_len: 2560 });

        /// SLH-DSA-SHA2-128s (FIPS 205), for CAs only.
        SLH_DSA_SHA2_128S = slh_dsa!("SLH-DSA-SHA2-128s", 0x0911, "2.16.840.1.101.3.4.3.20", Sha2_128s, 16);
        /// SLH-DSA-SHA2-128f, for CAs only.
        SLH_DSA_SHA2_128F = slh_dsa!("SLH-DSA-SHA2-128f", 0x0912, "2.16.840.1.101.3.4.3.21", Sha2_128f, 16);
        /// SLH-DSA-SHA2-192s, for CAs only.
        SLH_DSA_SHA2_192S = slh_dsa!("SLH-DSA-SHA2-192s", 0x0913, "2.16.840.1.101.3.4.3.22", Sha2_192s, 24);
        /// SLH-DSA-SHA2-256s, for CAs only.
        SLH_DSA_SHA2_256S = slh_dsa!("SLH-DSA-SHA2-256s", 0x0915, "2.16.840.1.101.3.4.3.24", Sha2_256s, 32);
        /// SLH-DSA-SHAKE-128s, for CAs only.
        SLH_DSA_SHAKE_128S = slh_dsa!("SLH-DSA-SHAKE-128s", 0x0917, "2.16.840.1.101.3.4.3.26", Shake128s, 16);

        /// Ed25519.
        ED25519 = SignatureRow {
            post_quantum: false,
            ..signature("Ed25519", &[0x0807], ("1.3.101.112", OctetString), 32, verifiers![ED25519], &Ed25519)
        };
        /// ECDSA over P-256 with SHA-256.
        ECDSA_P256 = ecdsa("ECDSA-P256", &[0x0403], "1.2.840.10045.3.1.7", "1.2.840.10045.4.3.2", 32,
            verifiers![ECDSA_P256_SHA256, ECDSA_P256_SHA384, ECDSA_P256_SHA512],
            &Ecdsa(&aws::ECDSA_P256_SHA256_ASN1_SIGNING));
        /// ECDSA over P-384 with SHA-384.
        ECDSA_P384 = ecdsa("ECDSA-P384", &[0x0503], "1.3.132.0.34", "1.2.840.10045.4.3.3", 48,
            verifiers![ECDSA_P384_SHA384, ECDSA_P384_SHA256, ECDSA_P384_SHA512],
            &Ecdsa(&aws::ECDSA_P384_SHA384_ASN1_SIGNING));
        /// ECDSA over P-521 with SHA-512.
        ECDSA_P521 = ecdsa("ECDSA-P521", &[0x0603], "1.3.132.0.35", "1.2.840.10045.4.3.4", 66,
            verifiers![ECDSA_P521_SHA512, ECDSA_P521_SHA256, ECDSA_P521_SHA384],
            &Ecdsa(&aws::ECDSA_P521_SHA512_ASN1_SIGNING));

        /// RSA with 2048 to 3071 bits.
        RSA_2048 = rsa("RSA-2048", &Rsa(KeySize::Rsa2048));
        /// RSA with 3072 to 4095 bits.
        RSA_3072 = rsa("RSA-3072", &Rsa(KeySize::Rsa3072));
        /// RSA with 4096 to 8192 bits.
        RSA_4096 = rsa("RSA-4096", &Rsa(KeySize::Rsa4096));
    } with_oqs {
        falcon!("Falcon-512", 0xFED7, "1.3.9999.3.11", 512, 897);
        falcon!("Falcon-1024", 0xFEDA, "1.3.9999.3.14", 1024, 1793);
    }
}

// What rows of one family have in common.

type Verifiers = &'static [&'static dyn SignatureVerificationAlgorithm];

const fn sizes(public_key: usize, ciphertext: usize, secret: usize) -> Sizes {
    Sizes {
        public_key,
        ciphertext,
        secret,
    }
}

const fn key_sizes([public_key, private_key, ciphertext, secret]: [usize; 4]) -> KemSizes {
    KemSizes {
        public_key,
        private_key,
        ciphertext,
        secret,
    }
}

const fn curve(name: &'static str, sizes: Sizes, curve: &'static Curve) -> Part {
    Part {
        name,
        sizes,
        security: EphemeralOnly,
        post_quantum: false,
        kem: curve,
    }
}

const fn kem(
    name: &'static str,
    security: Security,
    sizes: Sizes,
    kem: &'static dyn Ephemeral,
) -> Part {
    Part {
        name,
        sizes,
        security,
        post_quantum: true,
        kem,
    }
}

const fn standard_auth(
    name: &'static str,
    scheme: u16,
    (hpke_kem, hpke_kdf): (u16, Kdf),
    (oid, format): (&'static str, PrivateKeyFormat),
    sizes: Sizes,
    kem: &'static dyn LongTerm,
) -> AuthRow {
    AuthRow {
        hpke: Suite::export_only(hpke_kem, hpke_kdf),
        encoding: KeyEncoding::new(oid, format),
        standard: true,
        ..AuthRow::research(name, scheme, oid, sizes, kem)
    }
}

/// A post-quantum algorithm with one scheme, and one OID for both keys and signatures.
const fn signature(
    name: &'static str,
    scheme: &'static [u16; 1],
    (oid, format): (&'static str, PrivateKeyFormat),
    public_key_len: usize,
    verifiers: Verifiers,
    family: &'static dyn Family,
) -> SignatureRow {
    SignatureRow {
        name,
        encoding: KeyEncoding::new(oid, format),
        public_key: PublicKeyShape::Bytes(public_key_len),
        handshake_schemes: scheme,
        certificate_schemes: scheme,
        signature_id: AlgorithmId::new(oid),
        verifiers,
        post_quantum: true,
        family,
    }
}

const fn ecdsa(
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
        family,
    }
}

const fn rsa(name: &'static str, family: &'static Rsa) -> SignatureRow {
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
