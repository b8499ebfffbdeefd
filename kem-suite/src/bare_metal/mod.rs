//! What stands in the table on a target without an operating system: plain Rust, with little stack.
//!
//! `--cfg kemtls_bare_metal` puts the same code into a hosted build, where the tests can reach it.

mod mldsa;
mod mlkem;
mod x25519;

pub(crate) use self::mldsa::{ML_DSA_44, ML_DSA_65, ML_DSA_87};
pub(crate) use self::mlkem::{ML_KEM_512, ML_KEM_768, ML_KEM_1024};
pub(crate) use self::x25519::X25519;
