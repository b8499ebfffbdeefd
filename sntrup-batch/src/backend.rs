//! The choice of vector unit.

use std::fmt;

#[cfg(target_arch = "x86_64")]
use crate::simd::Avx2;

/// The instructions that the arithmetic runs on. Every back end gives the same bytes.
///
/// A value exists only if this CPU can run it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Backend(pub(crate) Unit);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
}

impl Backend {
    /// The fastest back end that this CPU has.
    pub fn detect() -> Self {
        Self::avx2().unwrap_or(Self::portable())
    }

    /// Plain Rust, for any CPU.
    pub const fn portable() -> Self {
        Self(Unit::Portable)
    }

    /// Every back end that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::avx2().into_iter().chain([Self::portable()])
    }

    /// `avx2` or `portable`.
    pub const fn name(self) -> &'static str {
        match self.0 {
            Unit::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Unit::Avx2(_) => "avx2",
        }
    }

    /// AVX2, or `None` if this CPU lacks it.
    fn avx2() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if let Some(token) = Avx2::detect() {
            return Some(Self(Unit::Avx2(token)));
        }
        None
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates `$body` with `$simd` bound to the back end's token.
macro_rules! with_simd {
    ($backend:expr, |$simd:ident| $body:expr) => {
        match $backend.0 {
            $crate::backend::Unit::Portable => {
                let $simd = $crate::simd::Portable;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::backend::Unit::Avx2($simd) => $body,
        }
    };
}
pub(crate) use with_simd;
