//! Key material, its checks, encapsulation and decapsulation.

use crate::Error;
use crate::encoding;
use crate::hash::{self, HASH_LEN, Hash};
use crate::params::{MAX_SMALL_LEN, Params};
use crate::ring::{Poly, Ring, mod3, triple};
use crate::sample::{self, Source};
use crate::secret::{Wiped, declassify, difference_mask, nonzero_mask, wipe};
use crate::simd::{Simd, kernel};

/// Room for the ciphertext of any set.
const MAX_CIPHERTEXT_LEN: usize = crate::ParameterSet::Sntrup857.ciphertext_len();

/// A public key, both encoded and decoded.
#[derive(Clone)]
pub(crate) struct Public {
    pub(crate) bytes: Box<[u8]>,
    pub(crate) h: Box<Poly>,
    pub(crate) hash: [u8; HASH_LEN],
}

impl Public {
    pub(crate) fn zeroed(params: &Params) -> Self {
        Self {
            bytes: vec![0; params.set.public_key_len()].into(),
            h: Box::new(Poly::zero()),
            hash: [0; HASH_LEN],
        }
    }

    pub(crate) fn decode<S: Simd>(s: S, params: &Params, bytes: &[u8]) -> Result<Self, Error> {
        let (set, expected, found) = (params.set, params.set.public_key_len(), bytes.len());
        if found != expected {
            return Err(Error::PublicKeyLength {
                set,
                expected,
                found,
            });
        }
        Self::with_hash(s, params, bytes, *hash::public_key(bytes)).ok_or(Error::InvalidPublicKey)
    }

    fn with_hash<S: Simd>(
        s: S,
        params: &Params,
        bytes: &[u8],
        hash: [u8; HASH_LEN],
    ) -> Option<Self> {
        let mut h = Box::new(Poly::zero());
        encoding::decode_public(s, params, &mut h, bytes).then(|| Self {
            bytes: bytes.into(),
            h,
            hash,
        })
    }
}

/// A private key in the standard encoding, wiped on drop.
#[derive(Clone)]
pub(crate) struct Private(Box<[u8]>);

/// The fields of a private key, in their order.
pub(crate) struct Parts<T> {
    pub(crate) f: T,
    pub(crate) g_inverse: T,
    pub(crate) public: T,
    /// Stands in for the plaintext of a rejected ciphertext.
    pub(crate) rho: T,
    pub(crate) public_hash: T,
}

impl<T> Parts<T> {
    fn split(params: &Params, bytes: T, split_at: impl Fn(T, usize) -> (T, T)) -> Self {
        let (f, rest) = split_at(bytes, params.small_len());
        let (g_inverse, rest) = split_at(rest, params.small_len());
        let (public, rest) = split_at(rest, params.set.public_key_len());
        let (rho, public_hash) = split_at(rest, params.small_len());
        Self {
            f,
            g_inverse,
            public,
            rho,
            public_hash,
        }
    }
}

impl Private {
    pub(crate) fn zeroed(params: &Params) -> Self {
        Self(vec![0; params.set.private_key_len()].into())
    }

    pub(crate) fn decode<S: Simd>(
        s: S,
        params: &Params,
        bytes: &[u8],
    ) -> Result<(Self, Public), Error> {
        let (set, expected, found) = (params.set, params.set.private_key_len(), bytes.len());
        if found != expected {
            return Err(Error::PrivateKeyLength {
                set,
                expected,
                found,
            });
        }
        let private = Self(bytes.into());
        let parts = private.parts(params);
        let mut hash = [0; HASH_LEN];
        hash.copy_from_slice(parts.public_hash);
        let public =
            Public::with_hash(s, params, parts.public, hash).ok_or(Error::InvalidPrivateKey)?;
        let damaged = encoding::malformed_small_mask(params, parts.f)
            | encoding::malformed_small_mask(params, parts.g_inverse)
            | nonzero_mask(encoding::encoded_weight(params, parts.f) - params.w as i32);
        if declassify(damaged) {
            return Err(Error::InvalidPrivateKey);
        }
        Ok((private, public))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn parts(&self, params: &Params) -> Parts<&[u8]> {
        Parts::split(params, &*self.0, <[u8]>::split_at)
    }

    pub(crate) fn parts_mut(&mut self, params: &Params) -> Parts<&mut [u8]> {
        Parts::split(params, &mut *self.0, <[u8]>::split_at_mut)
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// Whether 3fh is a small polynomial whose inverse in R/3 is the stored one, and the stored hash is
/// that of the public key.
pub(crate) fn is_consistent<S: Simd>(
    ring: &mut Ring<S>,
    private: &Private,
    public: &Public,
) -> bool {
    let (s, params) = (ring.simd, ring.params);
    let parts = private.parts(params);
    let (mut secret, mut product, mut g) = (Poly::zero(), Poly::zero(), Poly::zero());
    encoding::decode_small(s, params, &mut secret, parts.f);
    ring.mul_small(&mut product, &public.h, &secret);
    let blocks = product.blocks_mut().iter_mut().zip(g.blocks_mut());
    kernel!(s, {
        for (block, g) in blocks {
            let lifted = params.q.reduce(s, triple(s, s.load(block)));
            // Small whatever the key holds, so that the next product is within its bounds.
            let small = mod3(s, lifted);
            s.store(g, small);
            s.store(block, s.sub(lifted, small));
        }
    });
    let mut wrong = product.iter().fold(0, |any, excess| any | excess);
    encoding::decode_small(s, params, &mut secret, parts.g_inverse);
    ring.mul_3(&mut product, &g, &secret);
    product[0] -= 1;
    wrong = product.iter().fold(wrong, |any, c| any | c);
    let wrong_hash = difference_mask(parts.public_hash, &*hash::public_key(parts.public));
    !declassify(nonzero_mask(wrong.into()) | wrong_hash)
}

/// `Encap`.
pub(crate) fn encapsulate<S: Simd>(
    ring: &mut Ring<S>,
    public: &Public,
    source: &mut dyn Source,
) -> (Vec<u8>, Hash) {
    let mut r = Poly::zero();
    sample::short(ring.simd, ring.params, source, &mut r);
    let mut ciphertext = vec![0; ring.params.set.ciphertext_len()];
    let input = hide(ring, public, &r, &mut ciphertext);
    let secret = hash::session(1, &input, &ciphertext);
    (ciphertext, secret)
}

/// `Decap`, of a ciphertext of the right length.
pub(crate) fn decapsulate<S: Simd>(
    ring: &mut Ring<S>,
    private: &Private,
    public: &Public,
    ciphertext: &[u8],
) -> Hash {
    let parts = private.parts(ring.params);
    let mut r = Poly::zero();
    decrypt(
        ring,
        &parts,
        &ciphertext[..ciphertext.len() - HASH_LEN],
        &mut r,
    );

    let mut expected = Wiped::<u8, MAX_CIPHERTEXT_LEN>::zero();
    let expected = &mut expected[..ciphertext.len()];
    let mut input = hide(ring, public, &r, expected);
    let rejected = difference_mask(ciphertext, expected) as u8;
    for (byte, stand_in) in input.iter_mut().zip(hash::input(parts.rho).iter()) {
        *byte ^= rejected & (*byte ^ stand_in);
    }
    hash::session(!rejected & 1, &input, ciphertext)
}

/// `Hide`: writes the ciphertext of the short `r`, and returns the hash of `r`.
fn hide<S: Simd>(ring: &mut Ring<S>, public: &Public, r: &Poly, ciphertext: &mut [u8]) -> Hash {
    let (s, params) = (ring.simd, ring.params);
    let (rounded, confirmation) = ciphertext.split_at_mut(ciphertext.len() - HASH_LEN);
    let mut c = Poly::zero();
    ring.mul_small(&mut c, &public.h, r);
    encoding::encode_rounded(s, params, rounded, &mut c);

    let mut encoded = Wiped::<u8, MAX_SMALL_LEN>::zero();
    let encoded = &mut encoded[..params.small_len()];
    encoding::encode_small(s, params, encoded, r);
    let input = hash::input(encoded);
    confirmation.copy_from_slice(&*hash::confirmation(&input, &public.hash));
    input
}

/// `Decrypt`: r = (3fc mod 3) / g if that is short, and a fixed short polynomial if not.
fn decrypt<S: Simd>(ring: &mut Ring<S>, key: &Parts<&[u8]>, rounded: &[u8], r: &mut Poly) {
    let (s, params, q) = (ring.simd, ring.params, ring.params.q);
    let (mut secret, mut e) = (Poly::zero(), Poly::zero());
    encoding::decode_rounded(s, params, r, rounded);
    encoding::decode_small(s, params, &mut secret, key.f);
    ring.mul_small(&mut e, r, &secret);
    let blocks = &mut e.blocks_mut()[..params.blocks()];
    kernel!(s, {
        for block in blocks {
            s.store(block, mod3(s, q.reduce(s, triple(s, s.load(block)))));
        }
    });
    encoding::decode_small(s, params, &mut secret, key.g_inverse);
    ring.mul_3(r, &e, &secret);
    kernel!(s, {
        let not_short = nonzero_mask(r.weight() - params.w as i32) as i16;
        let (ones, zeros) = r.split_at_mut(params.w);
        for coefficient in ones {
            *coefficient ^= not_short & (*coefficient ^ 1);
        }
        for coefficient in zeros {
            *coefficient &= !not_short;
        }
    })
}
