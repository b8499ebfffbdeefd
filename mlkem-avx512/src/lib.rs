#![doc = include_str!("../README.md")]
//!
//! ## Which key type
//!
//! | The key is | Use |
//! |---|---|
//! | in bytes, and used once | [`encapsulate`], [`decapsulate`] |
//! | stored or passed around | [`EncapsulationKey`], [`DecapsulationKey`] |
//! | used many times | [`PreparedEncapsulationKey`], [`PreparedDecapsulationKey`] |
//! | made for one exchange | [`EphemeralKey`], or the cheaper KEMs of [`ind1cca`] |
//! | on a device with little stack | [`small_stack`] |

#![cfg_attr(not(test), no_std)]

mod backend;
mod ephemeral;
mod error;
mod field;
pub mod ind1cca;
mod kem;
mod keys;
mod lanes;
mod params;
mod pke;
mod poly;
mod secret;
pub mod small_stack;
#[cfg(not(target_os = "none"))]
#[doc(hidden)]
pub mod unstable;

pub use backend::Backend;
pub use ephemeral::EphemeralKey;
pub use error::Error;
pub use keys::{
    DecapsulationKey, EncapsulationKey, PreparedDecapsulationKey, PreparedEncapsulationKey,
    decapsulate, encapsulate,
};
pub use params::{MlKem512, MlKem768, MlKem1024, ParameterSet};
pub use secret::SharedSecret;

/// How many keys the `from_seeds` constructors make at once. It is part of their types, and so
/// will not change.
pub const BATCH: usize = 8;
