//! Other implementations of ML-KEM, each through the fastest route that its API has.
//!
//! Operations from key bytes include FIPS 203's input checks, as ours do.

use std::hint::black_box;

use anyhow::{Result, anyhow, ensure};

use super::inputs::Inputs;
use super::{Case, Entrant, tail};

/// `inputs` is for ML-KEM-512, -768 and -1024.
pub(super) fn add<'a>(cases: &mut Vec<Case<'a>>, inputs: &'a [Inputs; 3]) -> Result<()> {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    add_graviola(&mut entrant(cases, "graviola", &inputs[1]))?;
    add_ml_kem(cases, inputs)?;
    add_libcrux(cases, inputs)?;
    super::aws_lc::add(cases, inputs)?;
    #[cfg(feature = "oqs")]
    add_oqs(cases, inputs)?;
    Ok(())
}

pub(super) fn entrant<'a, 'c>(
    cases: &'c mut Vec<Case<'a>>,
    name: &str,
    inputs: &'a Inputs,
) -> Entrant<'a, 'c> {
    Entrant {
        cases,
        algorithm: inputs.algorithm.to_owned(),
        implementation: name.to_owned(),
        inputs,
    }
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
}

/// It has ML-KEM-768 only, and cannot load a private key from bytes.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn add_graviola(entrant: &mut Entrant<'_, '_>) -> Result<()> {
    use graviola::key_agreement::mlkem768::{Ciphertext, DecapKey, EncapKey, Message};

    #[cfg(target_arch = "x86_64")]
    if !(has_avx2() && is_x86_feature_detected!("adx")) {
        eprintln!("skipped: graviola needs AVX2 and ADX");
        return Ok(());
    }
    entrant.checked("keygen", |input| {
        tail(black_box(
            &black_box(&DecapKey::keygen_internal(&input.seed))
                .encapsulation_key()
                .as_bytes(),
        ))
    })?;
    entrant.checked("encaps", |input| {
        let key =
            EncapKey::from_bytes(input.public[..].try_into()?).map_err(|e| anyhow!("{e:?}"))?;
        tail(
            black_box(&key.encaps_internal(Message(input.coins)))
                .0
                .as_ref(),
        )
    })?;
    let private = DecapKey::keygen_internal(&entrant.inputs.fixed().seed);
    let public = private.encapsulation_key();
    entrant.checked("encaps-prepared", move |input| {
        tail(
            black_box(&public.clone().encaps_internal(Message(input.coins)))
                .0
                .as_ref(),
        )
    })?;
    entrant.checked("decaps-prepared", move |input| {
        let ciphertext = Ciphertext::from(<[u8; 1088]>::try_from(&input.ciphertext[..])?);
        tail(private.decaps_internal(&ciphertext).as_ref())
    })
}

fn add_ml_kem<'a>(cases: &mut Vec<Case<'a>>, inputs: &'a [Inputs; 3]) -> Result<()> {
    use ml_kem::{Decapsulate, KeyExport};

    macro_rules! add {
        ($set:ident, $inputs:expr) => {{
            use ml_kem::$set::{DecapsulationKey, EncapsulationKey};
            let mut entrant = entrant(cases, "ml-kem", $inputs);
            entrant.checked("keygen", |input| {
                let key = DecapsulationKey::from_seed(input.seed.into());
                tail(black_box(&black_box(&key).encapsulation_key().to_bytes()))
            })?;
            entrant.checked("encaps", |input| {
                let key = EncapsulationKey::new(input.public[..].try_into()?)?;
                tail(&black_box(&key.encapsulate_deterministic(&input.coins.into())).1)
            })?;
            entrant.checked("decaps", |input| {
                #[expect(deprecated, reason = "its only way to load an expanded key")]
                let key = DecapsulationKey::from_expanded(input.private[..].try_into()?)?;
                tail(&key.decapsulate(input.ciphertext[..].try_into()?))
            })?;
            let private = DecapsulationKey::from_seed($inputs.fixed().seed.into());
            let public = private.encapsulation_key().clone();
            entrant.checked("encaps-prepared", move |input| {
                tail(&black_box(&public.encapsulate_deterministic(&input.coins.into())).1)
            })?;
            entrant.checked("decaps-prepared", move |input| {
                tail(&private.decapsulate(input.ciphertext[..].try_into()?))
            })?;
        }};
    }
    add!(ml_kem_512, &inputs[0]);
    add!(ml_kem_768, &inputs[1]);
    add!(ml_kem_1024, &inputs[2]);
    Ok(())
}

fn add_libcrux<'a>(cases: &mut Vec<Case<'a>>, inputs: &'a [Inputs; 3]) -> Result<()> {
    macro_rules! add {
        ($set:ident, $arch:ident, $inputs:expr) => {{
            use libcrux_ml_kem::$set::$arch::{self as kem, unpacked};
            let mut entrant = entrant(cases, "libcrux-ml-kem", $inputs);
            entrant.checked("keygen", |input| {
                tail(black_box(&kem::generate_key_pair(input.seed)).pk())
            })?;
            entrant.checked("encaps", |input| {
                let key = input.public[..].try_into()?;
                ensure!(kem::validate_public_key(&key), "libcrux refuses the key");
                tail(&black_box(&kem::encapsulate(&key, input.coins)).1)
            })?;
            entrant.checked("decaps", |input| {
                let key = input.private[..].try_into()?;
                let ciphertext = input.ciphertext[..].try_into()?;
                ensure!(
                    kem::validate_private_key(&key, &ciphertext),
                    "libcrux refuses the key"
                );
                tail(&kem::decapsulate(&key, &ciphertext))
            })?;
            let private = unpacked::generate_key_pair($inputs.fixed().seed);
            let public = private.public_key().clone();
            entrant.checked("encaps-prepared", move |input| {
                tail(&black_box(&unpacked::encapsulate(&public, input.coins)).1)
            })?;
            entrant.checked("decaps-prepared", move |input| {
                tail(&unpacked::decapsulate(
                    &private,
                    &input.ciphertext[..].try_into()?,
                ))
            })?;
        }};
        ($arch:ident) => {{
            add!(mlkem512, $arch, &inputs[0]);
            add!(mlkem768, $arch, &inputs[1]);
            add!(mlkem1024, $arch, &inputs[2]);
        }};
    }
    // Its prepared keys exist only in the modules of each architecture.
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        add!(avx2);
        return Ok(());
    }
    #[cfg(target_arch = "aarch64")]
    add!(neon);
    #[cfg(not(target_arch = "aarch64"))]
    add!(portable);
    Ok(())
}

/// It has no prepared keys, and draws its own coins.
#[cfg(feature = "oqs")]
fn add_oqs<'a>(cases: &mut Vec<Case<'a>>, inputs: &'a [Inputs; 3]) -> Result<()> {
    use anyhow::Context;
    use oqs::kem::{Algorithm, Kem};

    const LENGTH: &str = "liboqs expects another length";
    oqs::init();
    let algorithms = [
        Algorithm::MlKem512,
        Algorithm::MlKem768,
        Algorithm::MlKem1024,
    ];
    for (algorithm, inputs) in algorithms.into_iter().zip(inputs) {
        let mut entrant = entrant(cases, "oqs", inputs);
        let kem = Kem::new(algorithm)?;
        entrant.checked("keygen", move |input| {
            let seed = kem.keypair_seed_from_bytes(&input.seed).context(LENGTH)?;
            tail(kem.keypair_derand(seed)?.0.as_ref())
        })?;
        let kem = Kem::new(algorithm)?;
        entrant.checked("encaps", move |input| {
            black_box(kem.encapsulate(kem.public_key_from_bytes(&input.public).context(LENGTH)?)?);
            Ok(None)
        })?;
        let kem = Kem::new(algorithm)?;
        entrant.checked("decaps", move |input| {
            let key = kem.secret_key_from_bytes(&input.private).context(LENGTH)?;
            let ciphertext = kem
                .ciphertext_from_bytes(&input.ciphertext)
                .context(LENGTH)?;
            tail(kem.decapsulate(key, ciphertext)?.as_ref())
        })?;
    }
    Ok(())
}
