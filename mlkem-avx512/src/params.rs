//! The parameter sets of FIPS 203, table 2.
//!
//! Types only size the storage. The algorithms take [`Params`] by value and work on slices, so they
//! are compiled once, in this crate.

use core::fmt::Debug;

use crate::poly::NttPoly;

/// One of [`MlKem512`], [`MlKem768`] and [`MlKem1024`]. No other crate can implement it.
#[expect(
    private_bounds,
    reason = "it seals the trait, and keeps the storage types private"
)]
pub trait ParameterSet: Storage + Copy + Debug + Send + Sync + 'static {
    /// The name in FIPS 203, such as `ML-KEM-768`.
    const NAME: &'static str;
    /// Bytes in an encapsulation key.
    const ENCAPSULATION_KEY_LEN: usize = Self::PARAMS.encapsulation_key_len();
    /// Bytes in an expanded decapsulation key.
    const DECAPSULATION_KEY_LEN: usize = Self::PARAMS.decapsulation_key_len();
    /// Bytes in a ciphertext.
    const CIPHERTEXT_LEN: usize = Self::PARAMS.ciphertext_len();
    /// `[u8; CIPHERTEXT_LEN]`.
    type Ciphertext: AsRef<[u8]> + AsMut<[u8]> + Clone + Debug + Eq + Send + Sync + 'static;
    /// `[u8; CIPHERTEXT_LEN + 32]`, the ciphertext of [`Ch`](crate::ind1cca::Ch).
    type TaggedCiphertext: AsRef<[u8]> + AsMut<[u8]> + Clone + Debug + Eq + Send + Sync + 'static;
}

/// The arrays whose length depends on the parameter set.
pub(crate) trait Storage {
    const PARAMS: Params;
    type EncapsulationKey: Array<u8>;
    type DecapsulationKey: Array<u8>;
    /// `k` polynomials.
    type Vector: Array<NttPoly>;
    /// The `k` rows of Âᵀ, then t̂ as one more row: encryption multiplies them all by ŷ.
    type Rows: Array<NttPoly>;

    fn blank_ciphertext() -> Self::Ciphertext
    where
        Self: ParameterSet;
    fn blank_tagged_ciphertext() -> Self::TaggedCiphertext
    where
        Self: ParameterSet;
}

pub(crate) trait Array<T>: AsRef<[T]> + AsMut<[T]> + Clone + Send + Sync + 'static {
    const ZERO: Self;
}

impl<const N: usize> Array<u8> for [u8; N] {
    const ZERO: Self = [0; N];
}

impl<const N: usize> Array<NttPoly> for [NttPoly; N] {
    const ZERO: Self = [NttPoly::ZERO; N];
}

#[derive(Clone, Copy)]
pub(crate) struct Params {
    pub(crate) k: usize,
    pub(crate) eta1: Eta,
    pub(crate) du: Bits,
    pub(crate) dv: Bits,
}

/// The width η of a centred binomial distribution.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Eta {
    Two,
    Three,
}

/// The bits `d` that compression keeps of a coefficient.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Bits {
    One = 1,
    Four = 4,
    Five = 5,
    Ten = 10,
    Eleven = 11,
}

impl Bits {
    pub(crate) const fn poly_len(self) -> usize {
        32 * self as usize
    }
}

pub(crate) const MAX_K: usize = 4;
pub(crate) const MAX_CIPHERTEXT_LEN: usize = MlKem1024::CIPHERTEXT_LEN;
/// Bytes in a polynomial with 12 bits to a coefficient.
pub(crate) const POLY_LEN: usize = 384;

impl Params {
    pub(crate) const fn vector_len(self) -> usize {
        POLY_LEN * self.k
    }

    pub(crate) const fn encapsulation_key_len(self) -> usize {
        self.vector_len() + 32
    }

    pub(crate) const fn decapsulation_key_len(self) -> usize {
        self.vector_len() + self.encapsulation_key_len() + 64
    }

    pub(crate) const fn ciphertext_len(self) -> usize {
        self.k * self.du.poly_len() + self.dv.poly_len()
    }
}

macro_rules! parameter_set {
    ($type:ident, $name:literal, $category:literal, $k:literal, $eta1:ident, $du:ident, $dv:ident) => {
        #[doc = concat!($name, ", NIST security category ", $category, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {}

        impl ParameterSet for $type {
            const NAME: &'static str = $name;
            type Ciphertext = [u8; Self::CIPHERTEXT_LEN];
            type TaggedCiphertext = [u8; Self::CIPHERTEXT_LEN + 32];
        }

        impl Storage for $type {
            const PARAMS: Params = Params {
                k: $k,
                eta1: Eta::$eta1,
                du: Bits::$du,
                dv: Bits::$dv,
            };
            type EncapsulationKey = [u8; Self::ENCAPSULATION_KEY_LEN];
            type DecapsulationKey = [u8; Self::DECAPSULATION_KEY_LEN];
            type Vector = [NttPoly; $k];
            type Rows = [NttPoly; ($k + 1) * $k];

            #[inline]
            fn blank_ciphertext() -> <Self as ParameterSet>::Ciphertext {
                Array::ZERO
            }

            #[inline]
            fn blank_tagged_ciphertext() -> <Self as ParameterSet>::TaggedCiphertext {
                Array::ZERO
            }
        }
    };
}

parameter_set!(MlKem512, "ML-KEM-512", 1, 2, Three, Ten, Four);
parameter_set!(MlKem768, "ML-KEM-768", 3, 3, Two, Ten, Four);
parameter_set!(MlKem1024, "ML-KEM-1024", 5, 4, Two, Eleven, Five);
