//! The result of a key exchange.

use core::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroize;

/// A secret that both peers hold. It lives inline, is wiped on drop, and compares in constant time.
pub struct SharedSecret {
    bytes: [u8; Self::MAX_LEN],
    len: usize,
}

impl SharedSecret {
    /// P-521's 66 bytes and ML-KEM's 32.
    pub(crate) const MAX_LEN: usize = 98;

    /// The secret itself.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub(crate) fn zeroed(len: usize) -> Self {
        Self {
            bytes: [0; Self::MAX_LEN],
            len,
        }
    }

    pub(crate) fn as_mut_bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

impl AsRef<[u8]> for SharedSecret {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl PartialEq for SharedSecret {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes().ct_eq(other.as_bytes()).into()
    }
}

impl Eq for SharedSecret {}

impl Drop for SharedSecret {
    fn drop(&mut self) {
        self.as_mut_bytes().zeroize();
    }
}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedSecret({} bytes)", self.len)
    }
}
