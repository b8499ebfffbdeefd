//! The algorithm table. Names, code points, OIDs, sizes and security notions stand here and nowhere
//! else; the order of the rows is the default order of preference.
//!
//! Once released, no code point or OID changes meaning.

#[cfg(not(target_os = "none"))]
#[macro_use]
mod hosted;

use rustls_pki_types::SignatureVerificationAlgorithm;

#[cfg(not(target_os = "none"))]
use self::hosted::*;
use crate::PrivateKeyFormat::SeedOrExpanded;
use crate::Security::{EphemeralOnly, IndCca};
use crate::auth::AuthRow;
// What every target has, in its own way.
#[cfg(any(target_os = "none", kemtls_bare_metal))]
use crate::bare_metal as common;
use crate::group::Order::KemFirst;
use crate::group::{GroupRow, Part};
use crate::hpke::{Kdf, Suite};
use crate::kems::{Ephemeral, LongTerm, Sizes};
use crate::key_algorithm::{AlgorithmId, KeyEncoding};
use crate::signatures::Family;
use crate::signing::{PublicKeyShape, SignatureRow};
use crate::{AuthKem, Group, PrivateKeyFormat, Security, SignatureAlgorithm};

/// Lists the rows of one kind. Those that every build has also become constants of `$handle`.
/// Only those with `also "none"` exist without an operating system.
macro_rules! rows {
    (
        $list:ident: $handle:ident {
            $($(#[$doc:meta])+ $constant:ident $(also $os:literal)? = $row:expr;)+
        } with_oqs {
            $($oqs_row:expr;)+
        }
    ) => {
        impl $handle {
            $(
                $(#[$doc])+
                #[cfg(any(not(target_os = "none") $(, target_os = $os)?))]
                pub const $constant: Self = Self(&$row);
            )+
        }

        #[cfg(not(target_os = "none"))]
        pub(crate) static $list: &[$handle] = &[$($handle::$constant,)+ $($handle(&$oqs_row),)+];
    };
}

// The parts of groups. Sizes are those of the public key, the ciphertext and the secret.

pub(crate) const X25519: &Part = &curve("X25519", sizes(32, 32, 32), &common::X25519);

const MLKEM512: &Part = &kem("MLKEM512", IndCca, sizes(800, 768, 32), &common::ML_KEM_512);
const MLKEM768: &Part = &kem(
    "MLKEM768",
    IndCca,
    sizes(1184, 1088, 32),
    &common::ML_KEM_768,
);
const MLKEM1024: &Part = &kem(
    "MLKEM1024",
    IndCca,
    sizes(1568, 1568, 32),
    &common::ML_KEM_1024,
);

rows! {
    GROUPS: Group {
        /// X25519 and ML-KEM-768: the default.
        X25519MLKEM768 also "none" = GroupRow::hybrid("X25519MLKEM768", 0x11EC, X25519, MLKEM768, KemFirst);
        /// P-256 and ML-KEM-768.
        SECP256R1MLKEM768 = GroupRow::hybrid("SecP256r1MLKEM768", 0x11EB, P256, MLKEM768, CurveFirst);
        /// P-384 and ML-KEM-1024.
        SECP384R1MLKEM1024 = GroupRow::hybrid("SecP384r1MLKEM1024", 0x11ED, P384, MLKEM1024, CurveFirst);
        /// ML-KEM-768 alone.
        MLKEM768 also "none" = GroupRow::single(0x0201, MLKEM768);
        /// ML-KEM-1024 alone.
        MLKEM1024 also "none" = GroupRow::single(0x0202, MLKEM1024);
        /// ML-KEM-512 alone.
        MLKEM512 also "none" = GroupRow::single(0x0200, MLKEM512);

        /// X25519 and ML-KEM-512.
        X25519MLKEM512 also "none" = GroupRow::hybrid("X25519MLKEM512", 0xFEA0, X25519, MLKEM512, KemFirst);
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
        /// X25519 and T_RH of ML-KEM-512's encryption.
        X25519MLKEM512_RH = GroupRow::hybrid("X25519MLKEM512-RH", 0xFE85, X25519, RH512, KemFirst);
        /// P-256 and T_RH of ML-KEM-512's encryption.
        SECP256R1MLKEM512_RH = GroupRow::hybrid("SecP256r1MLKEM512-RH", 0xFE86, P256, RH512, CurveFirst);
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

        /// HQC at security level 1.
        HQC_1 = GroupRow::single(0xFE98, HQC1);
        /// HQC at level 3.
        HQC_3 = GroupRow::single(0xFE99, HQC3);
        /// HQC at level 5.
        HQC_5 = GroupRow::single(0xFE9A, HQC5);

        /// X25519 alone: not post-quantum.
        X25519 also "none" = GroupRow::single(0x001D, X25519);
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

rows! {
    AUTH_KEMS: AuthKem {
        /// ML-KEM-768 (FIPS 203): the default.
        ML_KEM_768 also "none" = standard_auth("ML-KEM-768", 0xFE41, (0x0041, Kdf::SHA256),
            ("2.16.840.1.101.3.4.4.2", SeedOrExpanded), MLKEM768.sizes, &common::ML_KEM_768);
        /// ML-KEM-1024.
        ML_KEM_1024 also "none" = standard_auth("ML-KEM-1024", 0xFE42, (0x0042, Kdf::SHA384),
            ("2.16.840.1.101.3.4.4.3", SeedOrExpanded), MLKEM1024.sizes, &common::ML_KEM_1024);
        /// ML-KEM-512.
        ML_KEM_512 also "none" = standard_auth("ML-KEM-512", 0xFE40, (0x0040, Kdf::SHA256),
            ("2.16.840.1.101.3.4.4.1", SeedOrExpanded), MLKEM512.sizes, &common::ML_KEM_512);
        /// X-Wing, the hybrid of ML-KEM-768 and X25519.
        X_WING = standard_auth("X-Wing", 0xFE7A, (0x647A, Kdf::SHA256),
            ("1.3.6.1.4.1.62253.25722", Bare), sizes(1216, 1120, 32), &composite::X_WING);

        /// Composite ML-KEM-768 and X25519: X-Wing under another OID and key file.
        MLKEM768_X25519 = composite_kem("MLKEM768-X25519", 0xFE7B, (0x647A, Kdf::SHA256),
            "1.3.6.1.5.5.7.6.58", sizes(1216, 1120, 32), &composite::MLKEM768_X25519);
        /// Composite ML-KEM-768 and P-256.
        MLKEM768_ECDH_P256 = composite_kem("MLKEM768-ECDH-P256", 0xFE50, (0x0050, Kdf::SHA256),
            "1.3.6.1.5.5.7.6.59", sizes(1249, 1153, 32), &composite::MLKEM768_P256);
        /// Composite ML-KEM-1024 and P-384.
        MLKEM1024_ECDH_P384 = composite_kem("MLKEM1024-ECDH-P384", 0xFE51, (0x0051, Kdf::SHA384),
            "1.3.6.1.5.5.7.6.63", sizes(1665, 1665, 32), &composite::MLKEM1024_P384);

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
            ..standard_auth("X25519", 0xFE01, (DhKem::ID, Kdf::SHA256),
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

/// A bare-metal program only verifies.
#[cfg(target_os = "none")]
macro_rules! ml_dsa_signer {
    ($($ignored:tt)*) => {
        &()
    };
}

rows! {
    SIGNATURES: SignatureAlgorithm {
        /// ML-DSA-65 (FIPS 204): the default for CAs.
        ML_DSA_65 also "none" = signature("ML-DSA-65", &[0x0905], ("2.16.840.1.101.3.4.3.18", SeedOrExpanded), 1952,
            const { &[common::ML_DSA_65] }, ml_dsa_signer!(ML_DSA_65_SIGNING, 4032));
        /// ML-DSA-87.
        ML_DSA_87 also "none" = signature("ML-DSA-87", &[0x0906], ("2.16.840.1.101.3.4.3.19", SeedOrExpanded), 2592,
            const { &[common::ML_DSA_87] }, ml_dsa_signer!(ML_DSA_87_SIGNING, 4896));
        /// ML-DSA-44.
        ML_DSA_44 also "none" = signature("ML-DSA-44", &[0x0904], ("2.16.840.1.101.3.4.3.17", SeedOrExpanded), 1312,
            const { &[common::ML_DSA_44] }, ml_dsa_signer!(ML_DSA_44_SIGNING, 2560));

        /// SLH-DSA-SHA2-128s (FIPS 205).
        SLH_DSA_SHA2_128S = slh_dsa!("SLH-DSA-SHA2-128s", 0x0911, "2.16.840.1.101.3.4.3.20", Sha2_128s, 16);
        /// SLH-DSA-SHA2-128f.
        SLH_DSA_SHA2_128F = slh_dsa!("SLH-DSA-SHA2-128f", 0x0912, "2.16.840.1.101.3.4.3.21", Sha2_128f, 16);
        /// SLH-DSA-SHA2-192s.
        SLH_DSA_SHA2_192S = slh_dsa!("SLH-DSA-SHA2-192s", 0x0913, "2.16.840.1.101.3.4.3.22", Sha2_192s, 24);
        /// SLH-DSA-SHA2-256s.
        SLH_DSA_SHA2_256S = slh_dsa!("SLH-DSA-SHA2-256s", 0x0915, "2.16.840.1.101.3.4.3.24", Sha2_256s, 32);
        /// SLH-DSA-SHAKE-128s.
        SLH_DSA_SHAKE_128S = slh_dsa!("SLH-DSA-SHAKE-128s", 0x0917, "2.16.840.1.101.3.4.3.26", Shake128s, 16);

        /// Composite ML-DSA-44 and Ed25519, for CAs only.
        MLDSA44_ED25519 = composite_signature!("MLDSA44-Ed25519", 0xFE27, "1.3.6.1.5.5.7.6.39",
            1344, MlDsa44, ED25519, X25519);
        /// Composite ML-DSA-65 and Ed25519, for CAs only.
        MLDSA65_ED25519 = composite_signature!("MLDSA65-Ed25519", 0xFE30, "1.3.6.1.5.5.7.6.48",
            1984, MlDsa65, ED25519, X25519);
        /// Composite ML-DSA-65 and ECDSA over P-256, for CAs only.
        MLDSA65_ECDSA_P256 = composite_signature!("MLDSA65-ECDSA-P256", 0xFE2D, "1.3.6.1.5.5.7.6.45",
            2017, MlDsa65, ECDSA_P256, P256);
        /// Composite ML-DSA-87 and ECDSA over P-384, for CAs only.
        MLDSA87_ECDSA_P384 = composite_signature!("MLDSA87-ECDSA-P384", 0xFE31, "1.3.6.1.5.5.7.6.49",
            2689, MlDsa87, ECDSA_P384, P384);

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

        /// The KEMTLS paper's XMSS^MT at level 1, for CAs only. It is [stateful](crate::xmss).
        XMSSMT_S1 = xmss!("XMSSMT-S1", 0xFE22, project_oid!(34), S1);
        /// The same at level 3.
        XMSSMT_S3 = xmss!("XMSSMT-S3", 0xFE23, project_oid!(35), S3);
        /// XMSS (RFC 9802), with any standard parameter set. It is only verified.
        XMSS = xmss!("XMSS", 0xFE24, "1.3.6.1.5.5.7.6.34", SingleTree);
        /// XMSS^MT (RFC 9802), with any standard parameter set. It is only verified.
        XMSS_MT = xmss!("XMSSMT", 0xFE25, "1.3.6.1.5.5.7.6.35", MultiTree);
    } with_oqs {
        oqs_signature!("Falcon-512", 0xFED7, "1.3.9999.3.11", Falcon512, 897);
        oqs_signature!("Falcon-1024", 0xFEDA, "1.3.9999.3.14", Falcon1024, 1793);
        oqs_signature!("UOV-Ip-pkc", 0xFF0F, "1.3.9999.9.6.1", UovOvIpPkc, 43576);
        oqs_signature!("MAYO-1", 0xFF32, "1.3.9999.8.1.3", Mayo1, 1420);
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

const fn curve(name: &'static str, sizes: Sizes, curve: &'static dyn Ephemeral) -> Part {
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
pub(crate) const fn signature(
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
        #[cfg(not(target_os = "none"))]
        signs_slowly: false,
        family,
    }
}
