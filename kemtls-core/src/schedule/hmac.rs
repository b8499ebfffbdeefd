//! HMAC with the key set up once.
//!
//! A handshake makes some 15 keys and 30 tags, all of a block or two. aws-lc copies and wipes a
//! context of over 1 KiB for each, which costs nearly as much as the hashing. This keeps only the
//! two hash states, and they are wiped on drop.

use hmac::KeyInit;
use hmac::block_api::HmacCore;
use hmac::digest::Output;
use hmac::digest::block_api::{Buffer, EagerHash, FixedOutputCore, UpdateCore};
use sha2::{Sha256, Sha384};

use super::HashFunction;

pub(super) enum HmacKey {
    Sha256(HmacCore<Sha256>),
    Sha384(HmacCore<Sha384>),
}

impl HmacKey {
    pub(super) fn new(hash: HashFunction, secret: &[u8]) -> Self {
        let key = match hash {
            HashFunction::Sha256 => HmacCore::new_from_slice(secret).map(Self::Sha256),
            HashFunction::Sha384 => HmacCore::new_from_slice(secret).map(Self::Sha384),
        };
        key.expect("HMAC takes a key of any length")
    }

    pub(super) fn hash(&self) -> HashFunction {
        match self {
            Self::Sha256(_) => HashFunction::Sha256,
            Self::Sha384(_) => HashFunction::Sha384,
        }
    }

    /// `tag` has the hash's length.
    pub(super) fn sign(&self, input: &[u8], tag: &mut [u8]) {
        match self {
            Self::Sha256(key) => sign(key.clone(), input, tag),
            Self::Sha384(key) => sign(key.clone(), input, tag),
        }
    }
}

fn sign<D: EagerHash>(mut state: HmacCore<D>, input: &[u8], tag: &mut [u8]) {
    let tag: &mut Output<HmacCore<D>> = tag.try_into().expect("the tag has the hash's length");
    let mut buffer = Buffer::<HmacCore<D>>::default();
    buffer.digest_blocks(input, |blocks| state.update_blocks(blocks));
    state.finalize_fixed_core(&mut buffer, tag);
}
