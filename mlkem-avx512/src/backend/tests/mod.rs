mod kernels;
mod schedule;

use std::io::Write;

use super::Backend;

/// The SIMD back ends that can run here. The others are reported, past the harness's capture.
fn simd_backends() -> Vec<Backend> {
    static REPORT: std::sync::Once = std::sync::Once::new();
    REPORT.call_once(|| {
        for name in ["avx512-vbmi", "avx512-base", "avx2"] {
            if let Err(missing) = super::simd_kernels(name) {
                let mut stderr = std::io::stderr().lock();
                writeln!(stderr, "SKIPPED: the {name} kernels need {missing}").unwrap();
            }
        }
    });
    Backend::available()
        .filter(|backend| *backend != Backend::portable())
        .collect()
}

#[cfg(target_arch = "x86_64")]
#[test]
fn masking_any_one_feature_selects_a_lower_back_end_with_identical_output() {
    use super::x86::{Feature, Features, select};
    use crate::{DecapsulationKey, MlKem768};

    let output = |backend| {
        let key = DecapsulationKey::<MlKem768>::from_seed(backend, &[7; 64]);
        let (ciphertext, sent) = key.encapsulation_key().encapsulate(&[9; 32]);
        (
            key.decapsulate(&ciphertext),
            key.as_expanded().to_vec(),
            ciphertext,
            sent,
        )
    };
    let expected = output(Backend::detect());
    for feature in Feature::VBMI {
        let cpu = Features::detect().without(feature);
        let mut simd = ["avx512", "avx2"].into_iter();
        let best = simd.find_map(|name| {
            Some(Backend {
                name,
                kernels: select(name, cpu).ok()?,
            })
        });
        let best = best.unwrap_or(Backend::portable());
        let keeps = |name, needed: &[Feature]| {
            Backend::from_name(name).is_ok() && !needed.contains(feature)
        };
        let next = if keeps("avx512", Feature::AVX512) {
            "avx512"
        } else if keeps("avx2", Feature::AVX2) {
            "avx2"
        } else {
            "portable"
        };
        assert_eq!(best.name(), next, "without {}", feature.name);
        assert_eq!(output(best), expected);
    }
}
