//! The bytes of long-term private keys, as they are imported, kept and exported.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::Error;

/// How the `privateKey` field of PKCS#8 wraps an algorithm's [`PrivateKeyParts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PrivateKeyFormat {
    /// The `CHOICE` of seed, expanded key or both (RFC 9935 and RFC 9881): ML-KEM and ML-DSA.
    SeedOrExpanded,
    /// [`PrivateKeyParts::Whole`] in a further `OCTET STRING`: X25519, Ed25519, Falcon, UOV and MAYO.
    OctetString,
    /// [`PrivateKeyParts::Whole`] as it is. For ECDSA that is a DER `ECPrivateKey`, and for RSA a
    /// DER `RSAPrivateKey`.
    Bare,
}

/// A private key's secret bytes, free of PKCS#8 framing.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum PrivateKeyParts<'a> {
    /// An ML-KEM or ML-DSA seed.
    Seed(&'a [u8]),
    /// An expanded ML-KEM or ML-DSA key.
    Expanded(&'a [u8]),
    /// A seed, and the key that it must expand to.
    Both {
        /// The seed.
        seed: &'a [u8],
        /// The expanded key.
        expanded: &'a [u8],
    },
    /// A key of any other algorithm; each of those has one form.
    Whole(&'a [u8]),
}

impl<'a> PrivateKeyParts<'a> {
    pub(crate) fn whole(self) -> Result<&'a [u8], Error> {
        match self {
            Self::Whole(bytes) => Ok(bytes),
            _ => Err(Error::private_key(
                "this algorithm has no seed or expanded form",
            )),
        }
    }

    pub(crate) fn not_seed_or_expanded() -> Error {
        Error::private_key("expected a seed, an expanded key or both")
    }
}

impl fmt::Debug for PrivateKeyParts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Seed(_) => "Seed(..)",
            Self::Expanded(_) => "Expanded(..)",
            Self::Both { .. } => "Both { .. }",
            Self::Whole(_) => "Whole(..)",
        })
    }
}

pub(crate) type SecretBytes = Zeroizing<Vec<u8>>;

/// The bytes that a loaded private key keeps for export.
pub(crate) enum StoredKey {
    Expandable {
        seed: Option<SecretBytes>,
        expanded: SecretBytes,
    },
    /// A device has no room for a second copy of the expanded key.
    #[cfg(target_os = "none")]
    Seed(SecretBytes),
    Whole(SecretBytes),
}

impl StoredKey {
    pub(crate) fn whole(bytes: &[u8]) -> Self {
        Self::Whole(bytes.to_vec().into())
    }

    /// Keeps the seed of `parts`, if any, beside the key that loading them gave. Fails if `parts`
    /// also hold an expanded key, and it is another.
    pub(crate) fn expandable(
        parts: PrivateKeyParts<'_>,
        expanded: SecretBytes,
    ) -> Result<Self, Error> {
        let seed = match parts {
            PrivateKeyParts::Both {
                expanded: given, ..
            } if !bool::from(given.ct_eq(&expanded)) => {
                return Err(Error::private_key("the seed and the expanded key disagree"));
            }
            PrivateKeyParts::Seed(seed) | PrivateKeyParts::Both { seed, .. } => {
                Some(seed.to_vec().into())
            }
            PrivateKeyParts::Expanded(_) | PrivateKeyParts::Whole(_) => None,
        };
        #[cfg(target_os = "none")]
        if let Some(seed) = seed {
            return Ok(Self::Seed(seed));
        }
        Ok(Self::Expandable { seed, expanded })
    }

    pub(crate) fn shortest(&self) -> PrivateKeyParts<'_> {
        match self {
            Self::Expandable {
                seed: Some(seed), ..
            } => PrivateKeyParts::Seed(seed),
            Self::Expandable {
                seed: None,
                expanded,
            } => PrivateKeyParts::Expanded(expanded),
            #[cfg(target_os = "none")]
            Self::Seed(seed) => PrivateKeyParts::Seed(seed),
            Self::Whole(bytes) => PrivateKeyParts::Whole(bytes),
        }
    }

    pub(crate) fn expanded(&self) -> Option<&[u8]> {
        match self {
            Self::Expandable { expanded, .. } => Some(expanded),
            _ => None,
        }
    }
}

/// A private key that passed its checks. `K` is the trait through which it is used.
pub(crate) struct Loaded<K: ?Sized> {
    pub(crate) key: Box<K>,
    pub(crate) public: Vec<u8>,
    pub(crate) stored: StoredKey,
}

pub(crate) fn check_private_len(object: &str, expected: usize, bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() == expected {
        return Ok(());
    }
    Err(Error::private_key(format_args!(
        "the {object} has {} bytes, expected {expected}",
        bytes.len()
    )))
}
