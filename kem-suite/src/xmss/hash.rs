//! The keyed hash functions and their addresses (RFC 8391, sections 2.5 and 5.1), one call at a time.

use aws_lc_rs::digest;
use mlkem_avx512::Backend;
use shake::{ExtendableOutput, Shake128, Shake256, Update};

use super::params::{Function, MAX_N, Params};

/// The number that each use of the function starts with.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Chain = 0,
    Node = 1,
    Message = 2,
    Prf = 3,
    /// SP 800-208, section 5.
    KeyGen = 4,
}

/// One tree among the layers.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) layer: u32,
    pub(super) tree: u64,
}

/// What the last words of an address mean.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    OneTimeKey = 0,
    LTree = 1,
    Tree = 2,
}

/// ADRS. Its last byte tells a key from its masks.
pub(super) type Address = [u8; 32];

impl Place {
    /// `words` are a leaf, a chain and a step; or a leaf, a height and a node.
    pub(super) fn address(self, kind: Kind, words: [usize; 3]) -> Address {
        let (high, low) = ((self.tree >> 32) as u32, self.tree as u32);
        let [a, b, c] = words.map(|word| word as u32);
        let words = [self.layer, high, low, kind as u32, a, b, c, 0].map(u32::to_be_bytes);
        words.as_flattened().try_into().expect("eight words")
    }
}

/// The functions of one key.
#[derive(Clone, Copy)]
pub(super) struct Hasher<'a> {
    pub(super) params: Params,
    pub(super) backend: Backend,
    pub(super) root: &'a [u8],
    pub(super) seed: &'a [u8],
}

impl<'a> Hasher<'a> {
    /// `key` is the root and the public seed.
    pub(super) fn new(params: Params, backend: Backend, key: &'a [u8]) -> Self {
        let (root, seed) = key.split_at(params.n);
        Self {
            params,
            backend,
            root,
            seed,
        }
    }

    /// Writes n bytes to the start of `out`.
    pub(super) fn hash(&self, domain: Domain, parts: &[&[u8]], out: &mut [u8]) {
        let mut prefix = [0; MAX_N];
        prefix[self.params.prefix_len - 1] = domain as u8;
        let parts = [&prefix[..self.params.prefix_len]]
            .into_iter()
            .chain(parts.iter().copied());
        let out = &mut out[..self.params.n];
        match self.params.function {
            Function::Sha256 => sha2(&digest::SHA256, parts, out),
            Function::Sha512 => sha2(&digest::SHA512, parts, out),
            Function::Shake128 => shake::<Shake128>(parts, out),
            Function::Shake256 => shake::<Shake256>(parts, out),
        }
    }

    /// F on one value, or H on two, under the key and the masks of `address`. The result takes
    /// the first value's place.
    pub(super) fn compress(&self, domain: Domain, mut address: Address, values: &mut [u8]) {
        let n = self.params.n;
        let (mut key, mut masked) = ([0; MAX_N], [0; 2 * MAX_N]);
        let masked = &mut masked[..values.len()];
        self.hash(Domain::Prf, &[self.seed, &address], &mut key);
        for mask in masked.chunks_exact_mut(n) {
            address[31] += 1;
            self.hash(Domain::Prf, &[self.seed, &address], mask);
        }
        masked
            .iter_mut()
            .zip(&*values)
            .for_each(|(mask, value)| *mask ^= value);
        self.hash(domain, &[&key[..n], masked], values);
        zeroize::Zeroize::zeroize(masked);
    }

    /// H_msg.
    pub(super) fn digest(&self, randomness: &[u8], index: u64, message: &[u8]) -> Vec<u8> {
        let mut digest = vec![0; self.params.n];
        let index = to_bytes(index, self.params.n);
        self.hash(
            Domain::Message,
            &[randomness, self.root, &index, message],
            &mut digest,
        );
        digest
    }
}

/// toByte, for a `len` of at most 64.
pub(super) fn to_bytes(number: u64, len: usize) -> Vec<u8> {
    [&[0; MAX_N][..], &number.to_be_bytes()]
        .concat()
        .split_off(MAX_N + 8 - len)
}

fn sha2<'p>(
    function: &'static digest::Algorithm,
    parts: impl Iterator<Item = &'p [u8]>,
    out: &mut [u8],
) {
    let mut context = digest::Context::new(function);
    parts.for_each(|part| context.update(part));
    out.copy_from_slice(&context.finish().as_ref()[..out.len()]);
}

fn shake<'p, X: Default + Update + ExtendableOutput>(
    parts: impl Iterator<Item = &'p [u8]>,
    out: &mut [u8],
) {
    let mut xof = X::default();
    parts.for_each(|part| xof.update(part));
    xof.finalize_xof_into(out);
}
