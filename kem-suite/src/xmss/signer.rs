//! Key generation and signing, for the sets with two layers. The index is the caller's concern.

use std::{io, panic, thread};

use super::Store;
use super::chains::{self, Chain};
use super::hash::{Domain, Hasher, Kind, Place, to_bytes};
use super::params::{MAX_N, Params};

/// The height of the row that is kept of each tree. A signature recomputes the 8 leaves below one
/// of its nodes.
const KEPT_HEIGHT: usize = 3;
const TREES_VERSION: u8 = 1;
const TOP: Place = Place { layer: 1, tree: 0 };

/// What spares a signer from recomputing whole trees. None of it is secret, and none is trusted.
///
/// The top tree's signature is kept, and is made only on a tree that was just computed. Signing
/// the root of a stored tree would let a damaged file make a one-time key sign twice.
pub(super) struct Trees {
    top: Vec<u8>,
    bottom: Vec<u8>,
    /// The last layer of every signature under `bottom`.
    link: Vec<u8>,
}

impl Trees {
    pub(super) fn parse(params: Params, bytes: &[u8]) -> Option<Self> {
        let row_len = params.n << (params.height - KEPT_HEIGHT);
        let (top, rest) = bytes
            .strip_prefix(&[TREES_VERSION])?
            .split_at_checked(row_len)?;
        let (bottom, link) = rest.split_at_checked(row_len)?;
        (link.len() == params.layer_len()).then(|| Self {
            top: top.to_vec(),
            bottom: bottom.to_vec(),
            link: link.to_vec(),
        })
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        [&[TREES_VERSION][..], &self.top, &self.bottom, &self.link].concat()
    }
}

pub(super) struct Signer<'a> {
    pub(super) hasher: Hasher<'a>,
    pub(super) secret_seed: &'a [u8],
    pub(super) prf_key: &'a [u8],
}

impl Signer<'_> {
    /// Computes the trees that sign with `index`, but takes the top one from `old` if it is intact.
    pub(super) fn grow(
        &self,
        index: u64,
        old: Option<Trees>,
        store: &mut dyn Store,
    ) -> io::Result<Trees> {
        let top = old
            .map(|old| old.top)
            .filter(|top| self.root(TOP, top) == self.hasher.root);
        let (mut done, total) = (
            0,
            (1 + usize::from(top.is_none())) << self.hasher.params.height,
        );
        let firsts = Vec::from_iter((0..1 << self.hasher.params.height).step_by(1 << KEPT_HEIGHT));
        let mut row = |place| {
            let mut row = Vec::new();
            for batch in firsts.chunks(store.threads().get()) {
                store.progress(done, total)?;
                row.extend(self.subtrees(place, batch));
                done += batch.len() << KEPT_HEIGHT;
            }
            io::Result::Ok(row)
        };
        let (place, _) = self.locate(index);
        let (top, bottom) = (top.map_or_else(|| row(TOP), Ok)?, row(place)?);
        store.progress(total, total)?;
        let link = self.sign_layer(TOP, place.tree as usize, &self.root(place, &bottom), &top);
        Ok(Trees { top, bottom, link })
    }

    /// The root of the public key.
    pub(super) fn public_root(&self, trees: &Trees) -> Vec<u8> {
        self.root(TOP, &trees.top)
    }

    /// Algorithm 16. `None` if the result does not verify, as with damaged trees or another index's.
    pub(super) fn sign(&self, index: u64, message: &[u8], trees: &Trees) -> Option<Vec<u8>> {
        let hasher = &self.hasher;
        let mut randomness = vec![0; hasher.params.n];
        hasher.hash(
            Domain::Prf,
            &[self.prf_key, &to_bytes(index, 32)],
            &mut randomness,
        );
        let (place, leaf) = self.locate(index);
        let digest = hasher.digest(&randomness, index, message);
        let signature = [
            &to_bytes(index, hasher.params.index_len)[..],
            &randomness,
            &self.sign_layer(place, leaf, &digest, &trees.bottom),
            &trees.link,
        ]
        .concat();
        hasher.verify(message, &signature).then_some(signature)
    }

    fn locate(&self, index: u64) -> (Place, usize) {
        let height = self.hasher.params.height;
        let tree = index >> height;
        (
            Place { layer: 0, tree },
            (index - (tree << height)) as usize,
        )
    }

    fn root(&self, place: Place, row: &[u8]) -> Vec<u8> {
        self.hasher
            .climb(place, row.to_vec(), KEPT_HEIGHT, 0, &mut Vec::new())
    }

    /// A one-time signature, and the path from its leaf (Algorithm 11).
    fn sign_layer(&self, place: Place, leaf: usize, digest: &[u8], row: &[u8]) -> Vec<u8> {
        let mut chains = self.one_time_keys(place, leaf, 1);
        for (chain, digit) in chains.iter_mut().zip(self.hasher.params.digits(digest)) {
            chain.end = digit;
        }
        chains::run(&self.hasher, &mut chains);
        let mut signed = self.hasher.values(&chains);
        self.subtree(place, leaf, &mut signed);
        self.hasher
            .climb(place, row.to_vec(), KEPT_HEIGHT, leaf, &mut signed);
        signed
    }

    /// The kept nodes above `leaves`. Each but the first gets a thread, if the system gives one.
    fn subtrees(&self, place: Place, leaves: &[usize]) -> Vec<u8> {
        let node = |leaf| self.subtree(place, leaf, &mut Vec::new());
        thread::scope(|scope| {
            let spawn = |&leaf| {
                (
                    leaf,
                    thread::Builder::new().spawn_scoped(scope, move || node(leaf)),
                )
            };
            let others: Vec<_> = leaves[1..].iter().map(spawn).collect();
            let mut nodes = node(leaves[0]);
            for (leaf, thread) in others {
                nodes.extend(match thread {
                    Ok(thread) => thread
                        .join()
                        .unwrap_or_else(|cause| panic::resume_unwind(cause)),
                    Err(_) => node(leaf),
                });
            }
            nodes
        })
    }

    /// The kept node above `leaf`. Appends that leaf's path up to it.
    fn subtree(&self, place: Place, leaf: usize, path: &mut Vec<u8>) -> Vec<u8> {
        let first = (leaf >> KEPT_HEIGHT) << KEPT_HEIGHT;
        let mut chains = self.one_time_keys(place, first, 1 << KEPT_HEIGHT);
        chains::run(&self.hasher, &mut chains);
        let keys = (first..).zip(chains.chunks_exact(self.hasher.params.chains()));
        let leaves = keys.flat_map(|(leaf, ends)| self.hasher.leaf(place, leaf, ends));
        self.hasher.climb(place, leaves.collect(), 0, leaf, path)
    }

    /// The chains of `count` leaves, each at its secret start (SP 800-208, section 7.2.1).
    fn one_time_keys(&self, place: Place, first: usize, count: usize) -> Vec<Chain> {
        let (hasher, per_leaf) = (&self.hasher, self.hasher.params.chains());
        let blank = |at: usize| Chain {
            address: place.address(Kind::OneTimeKey, [first + at / per_leaf, at % per_leaf, 0]),
            end: hasher.params.last_step(),
            value: [0; MAX_N],
        };
        let mut chains: Vec<_> = (0..count * per_leaf).map(blank).collect();
        for Chain { address, value, .. } in &mut chains {
            hasher.hash(
                Domain::KeyGen,
                &[self.secret_seed, hasher.seed, &address[..]],
                value,
            );
        }
        chains
    }
}
