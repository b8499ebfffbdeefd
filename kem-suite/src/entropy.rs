//! Where randomness comes from.

use zeroize::Zeroizing;

use crate::Error;

/// A source of secret, uniformly random bytes.
///
/// An operation draws exactly its seed or its coins, a hybrid's post-quantum part first, so
/// replaying recorded bytes reproduces a handshake. The algorithms from liboqs are the exception:
/// they ask the operating system themselves.
pub trait Entropy {
    /// Fills all of `out`, or fails with [`Error::Entropy`].
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error>;
}

/// The operating system's random number generator.
#[cfg(not(target_os = "none"))]
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemEntropy;

#[cfg(not(target_os = "none"))]
impl Entropy for SystemEntropy {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        getrandom::fill(out).map_err(|_| Error::Entropy)
    }
}

pub(crate) fn draw<const N: usize>(entropy: &mut dyn Entropy) -> Result<Zeroizing<[u8; N]>, Error> {
    let mut bytes = Zeroizing::new([0; N]);
    entropy.fill(&mut *bytes)?;
    Ok(bytes)
}

#[cfg(not(target_os = "none"))]
pub(crate) fn draw_vec(entropy: &mut dyn Entropy, len: usize) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut bytes = Zeroizing::new(vec![0; len]);
    entropy.fill(&mut bytes)?;
    Ok(bytes)
}

/// Draws a batch's seeds in one call, and wipes them at the speed of `memset` after use.
#[cfg(not(target_os = "none"))]
pub(crate) fn with_seeds<const LEN: usize, const COUNT: usize>(
    entropy: &mut dyn Entropy,
    make: impl FnOnce(&[[u8; LEN]; COUNT]),
) -> Result<(), Error> {
    let mut seeds = [[0; LEN]; COUNT];
    let made = entropy
        .fill(seeds.as_flattened_mut())
        .map(|()| make(&seeds));
    seeds.as_flattened_mut().fill(0);
    zeroize::optimization_barrier(&seeds);
    made
}
