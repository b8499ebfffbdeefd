//! Run-time detection of CPU features, without `std`.

use core::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};
use core::sync::atomic::{AtomicU32, Ordering};

/// A feature that a kernel enables, or that the compiler may use because one of those implies it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Feature {
    /// As in `#[target_feature]`.
    pub(crate) name: &'static str,
    register: Register,
    bit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Register {
    Leaf1Ecx,
    Leaf7Ebx,
    Leaf7Ecx,
    /// The registers that the operating system saves on a task switch.
    Xcr0,
}

impl Feature {
    /// What the widest kernels need, beginning with what the narrower ones need.
    pub(crate) const VBMI: &'static [Self] = &[
        Self::new("avx2", Register::Leaf7Ebx, 5),
        Self::new("bmi1", Register::Leaf7Ebx, 3),
        Self::new("bmi2", Register::Leaf7Ebx, 8),
        Self::new("popcnt", Register::Leaf1Ecx, 23),
        Self::new("avx", Register::Leaf1Ecx, 28),
        Self::new("sse4.2", Register::Leaf1Ecx, 20),
        Self::new("sse4.1", Register::Leaf1Ecx, 19),
        Self::new("ssse3", Register::Leaf1Ecx, 9),
        Self::new("sse3", Register::Leaf1Ecx, 0),
        Self::new("system support for XMM registers", Register::Xcr0, 1),
        Self::new("system support for YMM registers", Register::Xcr0, 2),
        Self::new("avx512f", Register::Leaf7Ebx, 16),
        Self::new("avx512bw", Register::Leaf7Ebx, 30),
        Self::new("avx512vl", Register::Leaf7Ebx, 31),
        Self::new("fma", Register::Leaf1Ecx, 12),
        Self::new("f16c", Register::Leaf1Ecx, 29),
        Self::new("system support for mask registers", Register::Xcr0, 5),
        Self::new("system support for ZMM registers", Register::Xcr0, 6),
        Self::new("system support for ZMM16 to ZMM31", Register::Xcr0, 7),
        Self::new("avx512vbmi", Register::Leaf7Ecx, 1),
        Self::new("avx512vbmi2", Register::Leaf7Ecx, 6),
    ];

    pub(crate) const AVX512: &'static [Self] = Self::VBMI.split_at(19).0;
    pub(crate) const AVX2: &'static [Self] = Self::VBMI.split_at(11).0;

    const fn new(name: &'static str, register: Register, bit: u32) -> Self {
        Self {
            name,
            register,
            bit,
        }
    }
}

/// Features that this CPU has: bit `i` stands for `Feature::VBMI[i]`.
#[derive(Clone, Copy)]
pub(crate) struct Features(u32);

impl Features {
    /// CPUID is slow, in a virtual machine very slow, so the answer is kept.
    pub(crate) fn detect() -> Self {
        const KNOWN: u32 = 1 << 31;
        static CACHE: AtomicU32 = AtomicU32::new(0);
        let mut bits = CACHE.load(Ordering::Relaxed);
        if bits == 0 {
            bits = ask_cpu() | KNOWN;
            CACHE.store(bits, Ordering::Relaxed);
        }
        Self(bits)
    }

    /// Names the first of `needed`, a prefix of [`Feature::VBMI`], that is missing.
    pub(super) fn require(self, needed: &[Feature]) -> Result<(), &'static str> {
        match needed.get(self.0.trailing_ones() as usize) {
            Some(missing) => Err(missing.name),
            None => Ok(()),
        }
    }

    #[cfg(test)]
    pub(crate) fn without(self, feature: &Feature) -> Self {
        let index = Feature::VBMI
            .iter()
            .position(|known| known == feature)
            .unwrap();
        Self(self.0 & !(1 << index))
    }
}

#[cold]
fn ask_cpu() -> u32 {
    const OSXSAVE: u32 = 1 << 27;
    // CPUID faults inside an SGX enclave.
    if cfg!(target_env = "sgx") || __cpuid(0).eax < 7 {
        return 0;
    }
    let (leaf1, leaf7) = (__cpuid(1), __cpuid_count(7, 0));
    let xcr0 = if leaf1.ecx & OSXSAVE == 0 {
        0
    } else {
        // SAFETY: OSXSAVE says that the CPU has XGETBV and that the system has enabled it.
        unsafe { _xgetbv(0) as u32 }
    };
    Feature::VBMI
        .iter()
        .enumerate()
        .fold(0, |bits, (index, feature)| {
            let register = match feature.register {
                Register::Leaf1Ecx => leaf1.ecx,
                Register::Leaf7Ebx => leaf7.ebx,
                Register::Leaf7Ecx => leaf7.ecx,
                Register::Xcr0 => xcr0,
            };
            bits | (register >> feature.bit & 1) << index
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detection_agrees_with_the_standard_library() {
        macro_rules! all {
            ($($name:tt),*) => { true $(&& is_x86_feature_detected!($name))* };
        }
        let avx2 = all!("avx2", "bmi1", "bmi2", "popcnt");
        let avx512 = avx2 && all!("avx512f", "avx512bw", "avx512vl");
        let vbmi = avx512 && all!("avx512vbmi", "avx512vbmi2");
        let found = [Feature::AVX2, Feature::AVX512, Feature::VBMI]
            .map(|needed| Features::detect().require(needed).is_ok());
        assert_eq!(found, [avx2, avx512, vbmi]);
    }

    #[test]
    fn any_one_missing_feature_is_refused_by_name() {
        let everything = Features(u32::MAX);
        assert_eq!(everything.require(Feature::VBMI), Ok(()));
        for feature in Feature::VBMI {
            for needed in [Feature::AVX2, Feature::AVX512, Feature::VBMI] {
                assert_eq!(
                    everything.without(feature).require(needed).err(),
                    needed.contains(feature).then_some(feature.name)
                );
            }
        }
    }

    #[test]
    fn avx512_is_chosen_with_or_without_vbmi() {
        let runs = |name, cpu| super::super::select(name, cpu).is_ok();
        for feature in Feature::VBMI {
            let cpu = Features(u32::MAX).without(feature);
            assert!(!runs("avx512-vbmi", cpu));
            assert_eq!(runs("avx512", cpu), feature.name.contains("vbmi"));
        }
    }

    #[test]
    fn every_feature_that_a_kernel_enables_is_detected() {
        macro_rules! sources {
            ($folder:literal $(, $more:literal)*) => {
                sources!($folder: "keccak", "ntt", "pack", "sample", "vector" $(, $more)*)
            };
            ($folder:literal: $($file:literal),*) => {{
                let files = [$(include_str!(concat!($folder, "/", $file, ".rs"))),*];
                let modules = include_str!(concat!($folder, "/mod.rs")).matches("\nmod ");
                assert_eq!(modules.count(), files.len(), "a module is not scanned");
                files.concat()
            }};
        }
        for (source, detected) in [
            (sources!("avx2"), Feature::AVX2),
            (sources!("avx512", "base", "vbmi"), Feature::AVX512),
        ] {
            let lists = source
                .split("enable = \"")
                .skip(1)
                .map(|rest| rest.split('"').next().unwrap());
            let enabled: Vec<&str> = lists.flat_map(|list| list.split(',')).collect();
            assert!(enabled.len() > 20);
            for name in enabled {
                assert!(
                    detected.iter().any(|feature| feature.name == name),
                    "{name} is not detected"
                );
            }
        }
    }
}
