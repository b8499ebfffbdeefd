//! The choice of back end.

mod keccak;
mod kernels;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use core::fmt;
use core::str::FromStr;

pub(crate) use kernels::{Implementation, Kernels, MAX_LANES, SHAKE128_RATE, Sponge, UNIFORM_ROOM};
pub(crate) use portable::Portable;

use crate::Error;

/// A set of kernels that this CPU can run. All back ends give the same results.
///
/// ```
/// use mlkem_avx512::Backend;
///
/// assert_eq!(Backend::from_name("portable")?, Backend::portable());
/// assert_eq!(Backend::available().next(), Some(Backend::detect()));
/// # Ok::<(), mlkem_avx512::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Backend {
    name: &'static str,
    kernels: Kernels,
}

impl Backend {
    /// The name of every back end, fastest first, whether or not this CPU can run it.
    ///
    /// `avx512` runs on every CPU with AVX-512, and uses VBMI and VBMI2 where they exist.
    /// `avx512-base` never uses them.
    pub const NAMES: &'static [&'static str] = &["avx512", "avx512-base", "avx2", "portable"];

    /// The fastest back end that this CPU can run.
    pub fn detect() -> Self {
        Self::available().next().unwrap_or(Self::portable())
    }

    /// The back end that runs everywhere.
    pub const fn portable() -> Self {
        Self {
            name: "portable",
            kernels: Kernels(&Portable),
        }
    }

    /// Every back end that this CPU can run, fastest first. `avx512-base` is among them only where
    /// it differs from `avx512`.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::NAMES
            .iter()
            .filter(|&&name| name != "avx512-base" || simd_kernels("avx512-vbmi").is_ok())
            .filter_map(|name| Self::from_name(name).ok())
    }

    /// The back end with one of the [`Self::NAMES`], ignoring case and hyphens.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownBackend`] or [`Error::UnsupportedBackend`].
    pub fn from_name(name: &str) -> Result<Self, Error> {
        fn letters(name: &str) -> impl Iterator<Item = u8> {
            let letters = name.bytes().filter(|&c| c != b'-');
            letters.map(|c| c.to_ascii_lowercase())
        }
        let mut known = Self::NAMES.iter().copied();
        match known.find(|known| letters(name).eq(letters(known))) {
            None => Err(Error::UnknownBackend),
            Some("portable") => Ok(Self::portable()),
            Some(name) => match simd_kernels(name) {
                Ok(kernels) => Ok(Self { name, kernels }),
                Err(missing) => Err(Error::UnsupportedBackend {
                    backend: name,
                    missing,
                }),
            },
        }
    }

    /// One of the [`Self::NAMES`].
    pub fn name(self) -> &'static str {
        self.name
    }

    #[inline]
    pub(crate) fn kernels(self) -> Kernels {
        self.kernels
    }
}

#[cfg(target_arch = "x86_64")]
fn simd_kernels(name: &str) -> Result<Kernels, &'static str> {
    x86::select(name, x86::Features::detect())
}

#[cfg(not(target_arch = "x86_64"))]
fn simd_kernels(_: &str) -> Result<Kernels, &'static str> {
    Err("x86-64")
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::from_name(name)
    }
}

impl PartialEq for Backend {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Backend {}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
