//! From chains to leaves to roots, and with that, verification (RFC 8391, sections 4.1 and 4.2).
//!
//! A row of nodes is their bytes one after another.

use super::chains::{self, Chain};
use super::hash::{Domain, Hasher, Kind, Place};
use super::params::MAX_N;

impl Hasher<'_> {
    /// Algorithms 14 and 17.
    pub(super) fn verify(&self, message: &[u8], signature: &[u8]) -> bool {
        let params = self.params;
        let Some(mut index) = params.index(signature) else {
            return false;
        };
        let (randomness, layers) = signature[params.index_len..].split_at(params.n);
        let mut node = self.digest(randomness, index, message);
        for (layer, signed) in (0..).zip(layers.chunks_exact(params.layer_len())) {
            let leaf = (index % (1 << params.height)) as usize;
            index >>= params.height;
            node = self.root_from(Place { layer, tree: index }, leaf, &node, signed);
        }
        node == self.root
    }

    /// The root that one layer of a signature on `digest` leads to (Algorithm 13).
    pub(super) fn root_from(
        &self,
        place: Place,
        leaf: usize,
        digest: &[u8],
        signed: &[u8],
    ) -> Vec<u8> {
        let n = self.params.n;
        let mut values = signed.chunks_exact(n);
        let digits = self.params.digits(digest).into_iter().enumerate();
        let mut chains: Vec<_> = (digits.zip(values.by_ref()))
            .map(|((number, digit), given)| {
                let mut value = [0; MAX_N];
                value[..n].copy_from_slice(given);
                Chain {
                    address: place.address(Kind::OneTimeKey, [leaf, number, digit.into()]),
                    end: self.params.last_step(),
                    value,
                }
            })
            .collect();
        chains::run(self, &mut chains);
        let mut node = self.leaf(place, leaf, &chains);
        for (height, sibling) in values.enumerate() {
            let pair = match (leaf >> height) & 1 {
                0 => [&node, sibling],
                _ => [sibling, &node],
            };
            node = self.parents(pair.concat(), |_| {
                place.address(Kind::Tree, [0, height, leaf >> (height + 1)])
            });
        }
        node
    }

    /// Compresses the ends of a one-time key's chains (Algorithm 8).
    pub(super) fn leaf(&self, place: Place, leaf: usize, chains: &[Chain]) -> Vec<u8> {
        let mut row = self.values(chains);
        let mut height = 0;
        while row.len() > self.params.n {
            row = self.parents(row, |node| place.address(Kind::LTree, [leaf, height, node]));
            height += 1;
        }
        row
    }

    /// The node above all of `row`, which lies at `height` and above `leaf`. Appends what is on
    /// that leaf's path on the way.
    pub(super) fn climb(
        &self,
        place: Place,
        mut row: Vec<u8>,
        mut height: usize,
        leaf: usize,
        path: &mut Vec<u8>,
    ) -> Vec<u8> {
        let n = self.params.n;
        while row.len() > n {
            let own = (leaf >> height) % (row.len() / n);
            let first = (leaf >> height) - own;
            path.extend(&row[(own ^ 1) * n..][..n]);
            row = self.parents(row, |node| {
                place.address(Kind::Tree, [0, height, first / 2 + node])
            });
            height += 1;
        }
        row
    }

    pub(super) fn values(&self, chains: &[Chain]) -> Vec<u8> {
        let values = chains.iter().map(|chain| &chain.value[..self.params.n]);
        values.collect::<Vec<_>>().concat()
    }

    /// The row above. A node without a sibling moves up as it is.
    fn parents(&self, mut row: Vec<u8>, address: impl Fn(usize) -> [u8; 32]) -> Vec<u8> {
        let n = self.params.n;
        let mut parents = Vec::with_capacity(row.len() / 2 + n);
        for (node, children) in row.chunks_mut(2 * n).enumerate() {
            if children.len() > n {
                self.compress(Domain::Node, address(node), children);
            }
            parents.extend(&children[..n]);
        }
        parents
    }
}
