//! KEMs from liboqs.
//!
//! Their rows stand in the table in every build, so that a name or a key file can be answered
//! with how to get the algorithm, and so that no registered KEM takes their code points.

#[cfg(not(feature = "oqs"))]
pub(crate) mod absent;
#[cfg(feature = "oqs")]
pub(crate) mod built;

/// The KEM that liboqs calls `$algorithm`.
#[cfg(feature = "oqs")]
macro_rules! liboqs_kem {
    ($name:literal, $algorithm:ident, $security:expr, $sizes:expr) => {
        &$crate::kems::foreign::Foreign(&$crate::kems::liboqs::built::Liboqs {
            name: $name,
            algorithm: oqs::kem::Algorithm::$algorithm,
            security: $security,
            sizes: $sizes,
        })
    };
}

#[cfg(not(feature = "oqs"))]
macro_rules! liboqs_kem {
    ($name:literal, $($unused:tt)+) => {
        &$crate::kems::liboqs::absent::Absent($name)
    };
}

pub(crate) use liboqs_kem;
