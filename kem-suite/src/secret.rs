//! The result of a key exchange.

use alloc::boxed::Box;
use alloc::vec;
use core::fmt;

use subtle::ConstantTimeEq;
use zeroize::Zeroize;

/// A secret that both peers hold. It compares in constant time, and is wiped on drop.
///
/// The bytes are on the heap, so that moving it leaves no copy on the stack.
pub struct SharedSecret(Box<[u8]>);

impl SharedSecret {
    /// The secret itself.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// To be filled. Zeros would make this a `calloc`, which bypasses glibc's cache of small blocks.
    pub(crate) fn unset(len: usize) -> Self {
        Self(vec![0xFF; len].into())
    }

    pub(crate) fn as_mut_bytes(&mut self) -> &mut [u8] {
        &mut self.0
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
        write!(f, "SharedSecret({} bytes)", self.0.len())
    }
}
