//! The ML-KEM inside AWS-LC, which is mlkem-native, with nothing around it.
//!
//! aws-lc-rs takes no seed, and builds a key object for every call. So this calls the C functions
//! below it, which have no Rust bindings. They make FIPS 203's input checks.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::hint::black_box;

use anyhow::{Result, ensure};
use aws_lc_sys as _;
use mlkem_avx512::{MlKem512, MlKem768, MlKem1024, ParameterSet};

use super::inputs::{Input, Inputs};
use super::peers::entrant;
use super::{Case, tail};

/// `inputs` is for ML-KEM-512, -768 and -1024.
pub(super) fn add<'a>(cases: &mut Vec<Case<'a>>, inputs: &'a [Inputs; 3]) -> Result<()> {
    // It finds the CPU's features, and with them the assembly.
    aws_lc_rs::init();

    macro_rules! add {
        ($set:ident, $bits:literal, $inputs:expr) => {{
            // Each output is followed by its length, which is its capacity on the way in.
            unsafe extern "C" {
                #[link_name = concat!("aws_lc_0_48_0_ml_kem_", $bits, "_keypair_deterministic")]
                fn generate(
                    public: &mut [u8; $set::ENCAPSULATION_KEY_LEN],
                    public_len: &mut usize,
                    private: &mut [u8; $set::DECAPSULATION_KEY_LEN],
                    private_len: &mut usize,
                    seed: &[u8; 64],
                ) -> c_int;
                #[link_name = concat!("aws_lc_0_48_0_ml_kem_", $bits, "_encapsulate_deterministic")]
                fn encapsulate(
                    ciphertext: &mut [u8; $set::CIPHERTEXT_LEN],
                    ciphertext_len: &mut usize,
                    secret: &mut [u8; 32],
                    secret_len: &mut usize,
                    public: &[u8; $set::ENCAPSULATION_KEY_LEN],
                    coins: &[u8; 32],
                ) -> c_int;
                #[link_name = concat!("aws_lc_0_48_0_ml_kem_", $bits, "_decapsulate")]
                fn decapsulate(
                    secret: &mut [u8; 32],
                    secret_len: &mut usize,
                    ciphertext: &[u8; $set::CIPHERTEXT_LEN],
                    private: &[u8; $set::DECAPSULATION_KEY_LEN],
                ) -> c_int;
            }

            let mut entrant = entrant(cases, "aws-lc-rs", $inputs);
            let (mut public, mut private) = ([0; _], [0; _]);
            entrant.checked("keygen", move |input| {
                let lens = &mut ($set::ENCAPSULATION_KEY_LEN, $set::DECAPSULATION_KEY_LEN);
                // SAFETY: the declaration gives each buffer the size that the function needs.
                let status = unsafe {
                    generate(
                        &mut public,
                        &mut lens.0,
                        &mut private,
                        &mut lens.1,
                        &input.seed,
                    )
                };
                outcome(status, &public)
            })?;
            let mut ciphertext = [0; _];
            let encaps = move |input: &Input| {
                let (key, mut secret) = (input.public[..].try_into()?, [0; 32]);
                let len = &mut { $set::CIPHERTEXT_LEN };
                // SAFETY: as above.
                let status = unsafe {
                    encapsulate(
                        &mut ciphertext,
                        len,
                        &mut secret,
                        &mut 32,
                        key,
                        &input.coins,
                    )
                };
                outcome(status, &secret)
            };
            let decaps = |input: &Input| {
                let (key, mut secret) = (input.private[..].try_into()?, [0; 32]);
                let ciphertext = input.ciphertext[..].try_into()?;
                // SAFETY: as above.
                let status = unsafe { decapsulate(&mut secret, &mut 32, ciphertext, key) };
                outcome(status, &secret)
            };
            // Its key objects hold only the bytes, so a key that is kept costs the same.
            entrant.checked("encaps", encaps)?;
            entrant.checked("encaps-prepared", encaps)?;
            entrant.checked("decaps", decaps)?;
            entrant.checked("decaps-prepared", decaps)?;
        }};
    }
    add!(MlKem512, 512, &inputs[0]);
    add!(MlKem768, 768, &inputs[1]);
    add!(MlKem1024, 1024, &inputs[2]);
    Ok(())
}

fn outcome(status: c_int, output: &[u8]) -> Result<Option<[u8; 32]>> {
    ensure!(status == 0, "AWS-LC refuses the input");
    tail(black_box(output))
}
