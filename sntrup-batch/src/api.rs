//! The public types.

use std::fmt;

use crate::backend::with_simd;
use crate::hash::Hash;
use crate::kem::{self, Private, Public};
use crate::keygen::{self, MAX_BATCH};
use crate::ring::Ring;
use crate::sample::{Purpose, Stream};
use crate::secret::{declassify, difference_mask, wipe};
use crate::{Backend, COINS_LEN, Error, ParameterSet, SEED_LEN, SHARED_SECRET_LEN};

/// A parameter set on a back end: the source of keys.
#[derive(Clone, Copy, Debug)]
pub struct Sntrup {
    set: ParameterSet,
    backend: Backend,
}

impl Sntrup {
    /// `set` on the fastest back end that this CPU has.
    pub fn new(set: ParameterSet) -> Self {
        Self::with_backend(set, Backend::detect())
    }

    /// `set` on the given back end.
    pub const fn with_backend(set: ParameterSet, backend: Backend) -> Self {
        Self { set, backend }
    }

    /// The parameter set.
    pub const fn parameter_set(self) -> ParameterSet {
        self.set
    }

    /// The back end, which keys made from this value keep using.
    pub const fn backend(self) -> Backend {
        self.backend
    }

    /// The key pair of a secret, uniformly random seed.
    ///
    /// A seed gives the same key on every back end and in every release, so it can be stored in
    /// place of the key. The expansion is this crate's own: to move a key to another
    /// implementation, use [`PrivateKey::as_bytes`].
    pub fn key_from_seed(self, seed: &[u8; SEED_LEN]) -> PrivateKey {
        self.keys_from_seeds(std::slice::from_ref(seed))
            .swap_remove(0)
    }

    /// The keys that [`key_from_seed`](Self::key_from_seed) gives for these seeds, in their order,
    /// at a fraction of the cost. Thirty-two seeds get most of the gain.
    pub fn keys_from_seeds(self, seeds: &[[u8; SEED_LEN]]) -> Vec<PrivateKey> {
        let params = self.set.params();
        let mut keys = Vec::with_capacity(seeds.len());
        let mut rest = seeds;
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(rest.len().min(MAX_BATCH));
            let streams = batch
                .iter()
                .map(|seed| Stream::new(params, Purpose::Key, seed));
            let made = with_simd!(self.backend, |s| keygen::generate(
                &mut Ring::new(s, params),
                streams
            ));
            keys.extend(made.into_iter().map(|pair| self.private_key(pair)));
        }
        keys
    }

    /// The most heap memory, in bytes, that [`keys_from_seeds`](Self::keys_from_seeds) holds at once
    /// for `count` seeds, the keys included. Use it to size a pool.
    pub fn batch_memory(self, count: usize) -> usize {
        let key = size_of::<PrivateKey>() + keygen::held_bytes(self.set.params());
        let working = count.min(MAX_BATCH) * keygen::WORKING_BYTES;
        count.saturating_mul(key).saturating_add(working)
    }

    /// Reads a public key in the standard encoding.
    ///
    /// # Errors
    ///
    /// [`Error::PublicKeyLength`], or [`Error::InvalidPublicKey`] if no key encodes to these bytes.
    pub fn public_key_from_bytes(self, bytes: &[u8]) -> Result<PublicKey, Error> {
        let inner = with_simd!(self.backend, |s| Public::decode(
            s,
            self.set.params(),
            bytes
        ))?;
        Ok(PublicKey { kem: self, inner })
    }

    /// Reads a private key in the standard encoding, and checks each part by itself. For a key that
    /// has been in a file, follow this with [`PrivateKey::check`], which compares the parts.
    ///
    /// # Errors
    ///
    /// [`Error::PrivateKeyLength`], or [`Error::InvalidPrivateKey`] if a polynomial is malformed or
    /// f has the wrong weight.
    pub fn private_key_from_bytes(self, bytes: &[u8]) -> Result<PrivateKey, Error> {
        let pair = with_simd!(self.backend, |s| Private::decode(
            s,
            self.set.params(),
            bytes
        ))?;
        Ok(self.private_key(pair))
    }

    fn private_key(self, (private, inner): (Private, Public)) -> PrivateKey {
        let public = PublicKey { kem: self, inner };
        PrivateKey { private, public }
    }
}

/// A public key, decoded and hashed once for any number of encapsulations.
#[derive(Clone)]
pub struct PublicKey {
    kem: Sntrup,
    inner: Public,
}

impl PublicKey {
    /// The parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.kem.set
    }

    /// The standard encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.inner.bytes
    }

    /// Makes a ciphertext and the secret that it carries. `coins` must be secret, uniformly random,
    /// and never used again.
    pub fn encapsulate(&self, coins: &[u8; COINS_LEN]) -> (Vec<u8>, SharedSecret) {
        let params = self.kem.set.params();
        let mut stream = Stream::new(params, Purpose::Encapsulation, coins);
        let (ciphertext, secret) = with_simd!(self.kem.backend, |s| {
            kem::encapsulate(&mut Ring::new(s, params), &self.inner, &mut stream)
        });
        (ciphertext, SharedSecret::new(&secret))
    }
}

impl PartialEq for PublicKey {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for PublicKey {}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey")
            .field("set", &self.kem.set)
            .finish_non_exhaustive()
    }
}

/// A private key, with its public key. Wiped on drop.
#[derive(Clone)]
pub struct PrivateKey {
    private: Private,
    public: PublicKey,
}

impl PrivateKey {
    /// The parameter set.
    pub fn parameter_set(&self) -> ParameterSet {
        self.public.kem.set
    }

    /// The public key.
    pub fn public_key(&self) -> &PublicKey {
        &self.public
    }

    /// The standard encoding, which is secret.
    pub fn as_bytes(&self) -> &[u8] {
        self.private.as_bytes()
    }

    /// Recovers the secret that a ciphertext carries.
    ///
    /// A ciphertext that was altered, or made for another key, is no error: in the same time it
    /// gives an unrelated secret that its sender cannot know (implicit rejection).
    ///
    /// # Errors
    ///
    /// [`Error::CiphertextLength`].
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<SharedSecret, Error> {
        let Sntrup { set, backend } = self.public.kem;
        let (expected, found) = (set.ciphertext_len(), ciphertext.len());
        if found != expected {
            return Err(Error::CiphertextLength {
                set,
                expected,
                found,
            });
        }
        let secret = with_simd!(backend, |s| {
            let ring = &mut Ring::new(s, set.params());
            kem::decapsulate(ring, &self.private, &self.public.inner, ciphertext)
        });
        Ok(SharedSecret::new(&secret))
    }

    /// Proves that the secret polynomials and the stored hash belong to the public key, and so that
    /// every honest ciphertext decapsulates. It costs less than one decapsulation.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidPrivateKey`] if they do not.
    pub fn check(&self) -> Result<(), Error> {
        let Sntrup { set, backend } = self.public.kem;
        let consistent = with_simd!(backend, |s| {
            kem::is_consistent(
                &mut Ring::new(s, set.params()),
                &self.private,
                &self.public.inner,
            )
        });
        consistent.then_some(()).ok_or(Error::InvalidPrivateKey)
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PrivateKey")
            .field("set", &self.parameter_set())
            .finish_non_exhaustive()
    }
}

/// The secret that both sides end up with. Wiped on drop, compared in constant time.
pub struct SharedSecret([u8; SHARED_SECRET_LEN]);

impl SharedSecret {
    fn new(hash: &Hash) -> Self {
        Self(**hash)
    }

    /// The secret.
    pub fn as_bytes(&self) -> &[u8; SHARED_SECRET_LEN] {
        &self.0
    }
}

impl AsRef<[u8]> for SharedSecret {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl PartialEq for SharedSecret {
    fn eq(&self, other: &Self) -> bool {
        !declassify(difference_mask(&self.0, &other.0))
    }
}

impl Eq for SharedSecret {}

impl fmt::Debug for SharedSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedSecret").finish_non_exhaustive()
    }
}

impl Drop for SharedSecret {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}
