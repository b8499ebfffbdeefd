//! Finding rows: all of a kind, or one by its name, code point or identifier.

use alloc::borrow::ToOwned;
use alloc::vec::Vec;
use core::str::FromStr;

#[cfg(target_os = "none")]
use crate::installed as registry;
#[cfg(not(target_os = "none"))]
use crate::registry;
use crate::{AuthKem, Error, Group, KeyAlgorithm, SignatureAlgorithm};

impl Group {
    /// Every group of this build, in the default order of preference.
    pub fn all() -> Vec<Self> {
        Self::built().collect()
    }

    /// The group with this `NamedGroup` code point.
    pub fn from_code(code: u16) -> Option<Self> {
        Self::rows().find(|group| group.code() == code && group.is_built())
    }
}

impl AuthKem {
    /// Every authentication KEM of this build, in the default order of preference.
    pub fn all() -> Vec<Self> {
        Self::built().collect()
    }

    /// The KEM with this `SignatureScheme` code point.
    pub fn from_scheme(scheme: u16) -> Option<Self> {
        Self::rows().find(|kem| kem.scheme() == scheme && kem.is_built())
    }
}

impl SignatureAlgorithm {
    /// Every signature algorithm of this build, in the default order of preference.
    pub fn all() -> Vec<Self> {
        Self::built().collect()
    }
}

impl KeyAlgorithm {
    /// Every algorithm of this build, the KEMs first.
    pub fn all() -> Vec<Self> {
        Self::built().collect()
    }

    /// The algorithm whose [`algorithm_id`](Self::algorithm_id) is `id`.
    ///
    /// RSA keys of all sizes share one identifier, which gives [`SignatureAlgorithm::RSA_2048`].
    /// A key that is then loaded reports its own size.
    pub fn from_algorithm_id(id: &[u8]) -> Result<Self, Error> {
        Self::rows()
            .find(|algorithm| algorithm.algorithm_id() == id)
            .ok_or(Error::UnknownKeyAlgorithm)?
            .if_built()
    }
}

#[cfg(not(target_os = "none"))]
macro_rules! from_names {
    ($($handle:ty),+) => {$(
        /// Ignores case, hyphens and underscores.
        impl FromStr for $handle {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                Self::named(name)
            }
        }
    )+};
}

#[cfg(not(target_os = "none"))]
from_names!(Group, AuthKem, SignatureAlgorithm, KeyAlgorithm);

/// A handle on a row of the table.
pub(crate) trait Row: Copy {
    /// What an error message calls this kind of row.
    const KIND: &'static str;

    /// Every row, also those that this build cannot run.
    fn rows() -> impl Iterator<Item = Self>;

    fn row_name(self) -> &'static str;

    fn is_built(self) -> bool;

    fn built() -> impl Iterator<Item = Self> {
        Self::rows().filter(|row| row.is_built())
    }

    fn if_built(self) -> Result<Self, Error> {
        #[cfg(not(target_os = "none"))]
        if !self.is_built() {
            return Err(Error::NeedsOqs(self.row_name()));
        }
        Ok(self)
    }

    #[cfg(not(target_os = "none"))]
    fn named(name: &str) -> Result<Self, Error> {
        Self::rows()
            .find(|row| same_name(row.row_name(), name))
            .ok_or_else(|| Error::UnknownName {
                kind: Self::KIND,
                name: name.to_owned(),
                known: Self::built().map(Self::row_name).collect(),
            })?
            .if_built()
    }
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|c| !matches!(c, b'-' | b'_'))
            .map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

impl Row for Group {
    const KIND: &'static str = "group";

    fn rows() -> impl Iterator<Item = Self> {
        registry::groups()
    }

    fn row_name(self) -> &'static str {
        self.name()
    }

    fn is_built(self) -> bool {
        self.0.main.kem.is_built()
    }
}

impl Row for AuthKem {
    const KIND: &'static str = "authentication KEM";

    fn rows() -> impl Iterator<Item = Self> {
        registry::auth_kems()
    }

    fn row_name(self) -> &'static str {
        self.name()
    }

    fn is_built(self) -> bool {
        self.0.kem.is_built()
    }
}

impl Row for SignatureAlgorithm {
    const KIND: &'static str = "signature algorithm";

    fn rows() -> impl Iterator<Item = Self> {
        registry::signatures()
    }

    fn row_name(self) -> &'static str {
        self.name()
    }

    fn is_built(self) -> bool {
        self.0.family.is_built()
    }
}

impl Row for KeyAlgorithm {
    const KIND: &'static str = "key algorithm";

    fn rows() -> impl Iterator<Item = Self> {
        AuthKem::rows()
            .map(Self::Kem)
            .chain(SignatureAlgorithm::rows().map(Self::Signature))
    }

    fn row_name(self) -> &'static str {
        self.name()
    }

    fn is_built(self) -> bool {
        match self {
            Self::Kem(kem) => kem.is_built(),
            Self::Signature(algorithm) => algorithm.is_built(),
        }
    }
}
