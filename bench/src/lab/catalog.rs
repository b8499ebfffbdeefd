//! The scenarios of the standard tables.

use kem_suite::KeyAlgorithm;

use super::name::Name;
use super::scenario::Mode::{Kemtls, KemtlsPdk, Resumed, Tls13, Tls13Cached};
use super::scenario::{Mode, Scenario};

/// A group, with the KEM and the signature algorithm that go with it.
#[derive(Clone, Copy)]
pub(crate) struct Family(&'static str, &'static str, &'static str);

pub(crate) const LEVEL_1: Family = Family("MLKEM512", "ML-KEM-512", "ML-DSA-44");
pub(crate) const LEVEL_3: Family = Family("MLKEM768", "ML-KEM-768", "ML-DSA-65");
pub(crate) const LEVEL_5: Family = Family("MLKEM1024", "ML-KEM-1024", "ML-DSA-87");
/// What the commands use by default.
pub(crate) const HYBRID: Family = Family("X25519MLKEM768", "ML-KEM-768", "ML-DSA-65");
pub(crate) const ED25519: Family = Family("X25519", "X25519", "Ed25519");
pub(crate) const RSA: Family = Family("X25519", "X25519", "RSA-2048");
/// Post-quantum secrecy with classical authentication, as browsers have it.
pub(crate) const WEB: Family = Family("X25519MLKEM768", "X25519", "ECDSA-P256");
/// The defaults, but for a classical leaf.
pub(crate) const ECDSA_LEAF: Scenario = Scenario {
    leaf: Name("ECDSA-P256"),
    ..HYBRID.long(Tls13)
};
const X_WING: Family = Family("X25519MLKEM768", "X-Wing", "ML-DSA-65");
const COMPOSITE: Family = Family("X25519MLKEM768", "MLKEM768-X25519", "MLDSA65-Ed25519");
const HQC: Family = Family("HQC-1", "ML-KEM-512", "ML-DSA-44");
const SNTRUP: Family = Family("sntrup761", "sntrup761", "ML-DSA-44");

impl Family {
    /// One-sided, with the intermediate omitted.
    pub(crate) fn short(self, mode: Mode) -> Scenario {
        self.long(mode).omitted()
    }

    /// One-sided, with the intermediate sent.
    pub(crate) const fn long(self, mode: Mode) -> Scenario {
        let Self(group, kem, signature) = self;
        let leaf = if mode.is_signed() { signature } else { kem };
        Scenario::new(mode, Name(group), Name(leaf), Name(signature))
    }

    /// One-sided and mutual, with the intermediate omitted and, where that differs, sent.
    fn variations(self, modes: &[Mode]) -> Vec<Scenario> {
        let one_sided = modes.iter().map(|&mode| self.long(mode));
        let all = one_sided.clone().chain(one_sided.map(Scenario::mutual));
        all.flat_map(|long| {
            [
                Some(long.omitted()),
                long.sends_certificates().then_some(long),
            ]
        })
        .flatten()
        .collect()
    }
}

pub(crate) fn sizes() -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    for family in [RSA, ED25519, WEB] {
        scenarios.extend([family.short(Tls13), family.long(Tls13)]);
    }
    scenarios.extend([ED25519.short(Kemtls), ED25519.short(KemtlsPdk)]);
    for family in [LEVEL_1, LEVEL_3, LEVEL_5, HYBRID] {
        scenarios.extend(family.variations(&[Tls13, Kemtls, Tls13Cached, KemtlsPdk]));
    }
    scenarios.push(HYBRID.short(Resumed));
    for family in [X_WING, SNTRUP] {
        scenarios.extend([family.short(Kemtls), family.short(KemtlsPdk)]);
    }
    scenarios.extend([
        COMPOSITE.short(Kemtls),
        COMPOSITE.long(Kemtls),
        HQC.short(Kemtls),
    ]);
    match "Falcon-512".parse::<KeyAlgorithm>() {
        Ok(_) => scenarios.extend(from_liboqs()),
        Err(why) => eprintln!("skipped the rows that need liboqs: {why}"),
    }
    scenarios
}

fn from_liboqs() -> Vec<Scenario> {
    let falcon = Family("MLKEM512", "ML-KEM-512", "Falcon-512");
    let ntru_only = Family("sntrup761", "sntrup761", "Falcon-512");
    let mut scenarios = Vec::new();
    for family in [falcon, ntru_only] {
        scenarios.extend(family.variations(&[Tls13, Kemtls]));
    }
    for group in ["FrodoKEM-640-AES", "BIKE-L1"] {
        scenarios.push(Family(group, "ML-KEM-512", "ML-DSA-44").short(Kemtls));
    }
    scenarios.push(Scenario {
        root: Name("UOV-Ip-pkc"),
        ..Family("MLKEM512", "ML-KEM-512", "MAYO-1").long(Kemtls)
    });
    scenarios.push(Family("MLKEM512", "Classic-McEliece-348864", "ML-DSA-44").short(KemtlsPdk));
    scenarios
}

pub(crate) fn handshake(quick: bool) -> Vec<Scenario> {
    let cache = Scenario {
        key_cache: true,
        ..HYBRID.long(KemtlsPdk)
    };
    let mut scenarios = vec![WEB.long(Tls13), ECDSA_LEAF];
    scenarios.extend([Tls13, Tls13Cached, Kemtls, KemtlsPdk].map(|mode| HYBRID.long(mode)));
    scenarios.extend([cache, HYBRID.long(Resumed)]);
    scenarios.extend([Tls13, Kemtls, KemtlsPdk, Resumed].map(|mode| HYBRID.long(mode).mutual()));
    scenarios.extend([ED25519.short(Tls13), WEB.short(Tls13)]);
    scenarios.extend([Tls13, Tls13Cached, Kemtls, KemtlsPdk].map(|mode| LEVEL_3.short(mode)));
    scenarios.extend([Tls13, Kemtls, KemtlsPdk].map(|mode| LEVEL_1.short(mode)));
    let with_group = |group| Scenario {
        group: Name(group),
        ..HYBRID.long(Kemtls)
    };
    scenarios.extend(
        [
            "MLKEM768",
            "MLKEM768-RH",
            "MLKEM768-CH",
            "sntrup761",
            "X25519",
            "secp256r1",
        ]
        .map(with_group),
    );
    if !quick {
        scenarios.extend(
            [
                "SecP256r1MLKEM768",
                "X25519MLKEM768-RH",
                "sntrup653",
                "sntrup857",
                "X25519sntrup761",
            ]
            .map(with_group),
        );
        scenarios.extend([HYBRID.short(Kemtls), X_WING.short(Kemtls)]);
        scenarios.extend([Tls13, Kemtls, KemtlsPdk].map(|mode| LEVEL_5.short(mode)));
        scenarios.extend([LEVEL_3.long(Tls13), RSA.short(Tls13)]);
    }
    scenarios
}

/// The six with published times, and a pair whose chains straddle TCP's initial window.
pub(crate) fn network() -> Vec<Scenario> {
    vec![
        RSA.short(Tls13),
        LEVEL_1.short(Tls13),
        LEVEL_1.short(Kemtls),
        LEVEL_1.short(Kemtls).mutual(),
        LEVEL_1.short(KemtlsPdk),
        LEVEL_1.short(KemtlsPdk).mutual(),
        LEVEL_3.long(Tls13),
        LEVEL_3.long(Kemtls),
    ]
}

/// The defaults on each side of QUIC's amplification limit, and the signed handshakes that fit it.
pub(crate) fn transports() -> Vec<Scenario> {
    let mut scenarios = vec![WEB.short(Tls13)];
    scenarios.extend([Tls13, Tls13Cached, Kemtls, KemtlsPdk].map(|mode| HYBRID.short(mode)));
    scenarios.extend([Tls13, Kemtls].map(|mode| HYBRID.long(mode)));
    scenarios.extend([Tls13, Kemtls].map(|mode| HYBRID.short(mode).mutual()));
    scenarios
}
