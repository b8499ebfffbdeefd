//! The scenarios of the standard tables.

use kem_suite::{AuthKem, Error, Group, KeyAlgorithm, SignatureAlgorithm};

use super::scenario::Mode::{Kemtls, KemtlsPdk, Resumed, Tls13, Tls13Cached};
use super::scenario::{Mode, Scenario};

/// A group, with the KEM and the signature algorithm that go with it.
#[derive(Clone, Copy)]
pub(crate) struct Family(Group, AuthKem, SignatureAlgorithm);

use {AuthKem as Kem, SignatureAlgorithm as Sig};
pub(crate) const LEVEL_1: Family = Family(Group::MLKEM512, Kem::ML_KEM_512, Sig::ML_DSA_44);
pub(crate) const LEVEL_3: Family = Family(Group::MLKEM768, Kem::ML_KEM_768, Sig::ML_DSA_65);
pub(crate) const LEVEL_5: Family = Family(Group::MLKEM1024, Kem::ML_KEM_1024, Sig::ML_DSA_87);
/// What the commands use by default.
pub(crate) const HYBRID: Family = Family(Group::X25519MLKEM768, Kem::ML_KEM_768, Sig::ML_DSA_65);
pub(crate) const ED25519: Family = Family(Group::X25519, Kem::X25519, Sig::ED25519);
pub(crate) const RSA: Family = Family(Group::X25519, Kem::X25519, Sig::RSA_2048);
/// Post-quantum secrecy with classical authentication, as browsers have it.
pub(crate) const WEB: Family = Family(Group::X25519MLKEM768, Kem::X25519, Sig::ECDSA_P256);
/// The defaults, but for a classical leaf.
pub(crate) const ECDSA_LEAF: Scenario = Scenario {
    leaf: KeyAlgorithm::Signature(Sig::ECDSA_P256),
    ..HYBRID.long(Tls13)
};
const X_WING: Family = Family(Group::X25519MLKEM768, Kem::X_WING, Sig::ML_DSA_65);
const COMPOSITE: Family = Family(
    Group::X25519MLKEM768,
    Kem::MLKEM768_X25519,
    Sig::MLDSA65_ED25519,
);
const HQC: Family = Family(Group::HQC_1, Kem::ML_KEM_512, Sig::ML_DSA_44);
const SNTRUP: Family = Family(Group::SNTRUP761, Kem::SNTRUP761, Sig::ML_DSA_44);

impl Family {
    /// One-sided, with the intermediate omitted.
    pub(crate) fn short(self, mode: Mode) -> Scenario {
        self.long(mode).omitted()
    }

    /// One-sided, with the intermediate sent.
    pub(crate) const fn long(self, mode: Mode) -> Scenario {
        let Self(group, kem, signature) = self;
        let leaf = match mode.is_signed() {
            true => KeyAlgorithm::Signature(signature),
            false => KeyAlgorithm::Kem(kem),
        };
        Scenario::new(mode, group, leaf, signature)
    }

    fn named(group: &str, kem: &str, signature: &str) -> Result<Self, Error> {
        Ok(Self(group.parse()?, kem.parse()?, signature.parse()?))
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
    match from_liboqs() {
        Ok(more) => scenarios.extend(more),
        Err(why) => eprintln!("skipped the rows that need liboqs: {why}"),
    }
    scenarios
}

fn from_liboqs() -> Result<Vec<Scenario>, Error> {
    let falcon = Family::named("MLKEM512", "ML-KEM-512", "Falcon-512")?;
    let ntru_only = Family::named("sntrup761", "sntrup761", "Falcon-512")?;
    let mut scenarios = Vec::new();
    for family in [falcon, ntru_only] {
        scenarios.extend(family.variations(&[Tls13, Kemtls]));
    }
    for group in ["FrodoKEM-640-AES", "BIKE-L1"] {
        scenarios.push(Family::named(group, "ML-KEM-512", "ML-DSA-44")?.short(Kemtls));
    }
    let mayo = Family::named("MLKEM512", "ML-KEM-512", "MAYO-1")?;
    scenarios.push(Scenario {
        root: "UOV-Ip-pkc".parse()?,
        ..mayo.long(Kemtls)
    });
    let mceliece = Family::named("MLKEM512", "Classic-McEliece-348864", "ML-DSA-44")?;
    scenarios.push(mceliece.short(KemtlsPdk));
    Ok(scenarios)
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
        group,
        ..HYBRID.long(Kemtls)
    };
    scenarios.extend(
        [
            Group::MLKEM768,
            Group::MLKEM768_RH,
            Group::MLKEM768_CH,
            Group::SNTRUP761,
            Group::X25519,
            Group::SECP256R1,
        ]
        .map(with_group),
    );
    if !quick {
        scenarios.extend(
            [
                Group::SECP256R1MLKEM768,
                Group::X25519MLKEM768_RH,
                Group::SNTRUP653,
                Group::SNTRUP857,
                Group::X25519SNTRUP761,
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
