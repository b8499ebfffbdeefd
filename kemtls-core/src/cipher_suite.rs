//! The three cipher suites.

use alloc::borrow::ToOwned;
use core::fmt;
use core::str::FromStr;

use crate::ConfigError;
use crate::schedule::HashFunction;

/// A TLS 1.3 cipher suite: an AEAD and a hash function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CipherSuite {
    /// `TLS_AES_128_GCM_SHA256`
    Aes128GcmSha256,
    /// `TLS_AES_256_GCM_SHA384`
    Aes256GcmSha384,
    /// `TLS_CHACHA20_POLY1305_SHA256`
    ChaCha20Poly1305Sha256,
}

impl CipherSuite {
    /// Every suite of this build, in the default order of preference. Bare metal has only the first.
    pub const ALL: &'static [Self] = &[
        Self::Aes128GcmSha256,
        #[cfg(not(target_os = "none"))]
        Self::Aes256GcmSha384,
        #[cfg(not(target_os = "none"))]
        Self::ChaCha20Poly1305Sha256,
    ];

    /// The name in RFC 9846.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aes128GcmSha256 => "TLS_AES_128_GCM_SHA256",
            Self::Aes256GcmSha384 => "TLS_AES_256_GCM_SHA384",
            Self::ChaCha20Poly1305Sha256 => "TLS_CHACHA20_POLY1305_SHA256",
        }
    }

    /// The code point.
    pub fn code(self) -> u16 {
        match self {
            Self::Aes128GcmSha256 => 0x1301,
            Self::Aes256GcmSha384 => 0x1302,
            Self::ChaCha20Poly1305Sha256 => 0x1303,
        }
    }

    pub(crate) fn from_code(code: u16) -> Option<Self> {
        Self::ALL.iter().copied().find(|suite| suite.code() == code)
    }

    pub(crate) fn hash(self) -> HashFunction {
        match self {
            Self::Aes256GcmSha384 => HashFunction::Sha384,
            Self::Aes128GcmSha256 | Self::ChaCha20Poly1305Sha256 => HashFunction::Sha256,
        }
    }

    pub(crate) fn key_len(self) -> usize {
        match self {
            Self::Aes128GcmSha256 => 16,
            Self::Aes256GcmSha384 | Self::ChaCha20Poly1305Sha256 => 32,
        }
    }

    /// How many data records one key protects before it is updated (RFC 9846 section 5.5).
    pub(crate) fn records_per_key(self) -> u64 {
        match self {
            Self::Aes128GcmSha256 | Self::Aes256GcmSha384 => 1 << 24,
            Self::ChaCha20Poly1305Sha256 => 1 << 62,
        }
    }
}

impl fmt::Display for CipherSuite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(not(target_os = "none"))]
impl FromStr for CipherSuite {
    type Err = ConfigError;

    /// Ignores case, hyphens and underscores.
    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let plain = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
        let found = Self::ALL
            .iter()
            .find(|suite| plain(suite.name()) == plain(name));
        found
            .copied()
            .ok_or_else(|| ConfigError::UnknownCipherSuite(name.to_owned()))
    }
}
