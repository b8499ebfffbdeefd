//! HMAC (RFC 2104), and HKDF (RFC 5869) with TLS 1.3's labels (RFC 9846 section 7.1).
//!
//! A handshake makes some 15 keys and 30 tags, all of a block or two. aws-lc's own HMAC copies and
//! wipes a context of over 1 KiB for each, so HMAC is built here on the platform's hash, unless
//! the platform has a quicker one.

use alloc::boxed::Box;

use super::secret::{HashFunction, MAX_HASH_LEN, Secret, wipe};
use crate::platform::crypto::{Hasher, QuickHmac, digest};

const LABEL_PREFIX: &[u8] = b"tls13 ";
pub(super) const MAX_LABEL_LEN: usize = 255 - LABEL_PREFIX.len();
const MAX_BLOCK_LEN: usize = 128;
const INNER_PAD: u8 = 0x36;
const OUTER_PAD: u8 = 0x5C;

/// A key of at most one block.
pub(crate) trait Hmac {
    fn hash(&self) -> HashFunction;

    /// `tag` has the hash's length.
    fn sign(&self, input: &[u8], tag: &mut [u8]);

    /// With a salt as the key, this is `HKDF-Extract`.
    fn mac(&self, input: &[u8]) -> Secret {
        Secret::new(self.hash(), |tag| self.sign(input, tag))
    }

    /// `HKDF-Expand-Label` to one hash length.
    fn derive(&self, label: &str, context: &[u8]) -> Secret {
        Secret::new(self.hash(), |out| {
            self.expand(label.as_bytes(), context, out)
        })
    }

    /// `HKDF-Expand-Label`. The caller keeps the label, context and output within its limits.
    fn expand(&self, label: &[u8], context: &[u8], out: &mut [u8]) {
        let hash_len = self.hash().len();
        debug_assert!(label.len() <= MAX_LABEL_LEN && context.len() <= 255);
        debug_assert!(out.len() <= 255 * hash_len);
        // The HMAC's input: room for the previous block, then HkdfLabel, then a counter.
        let mut input = [0; MAX_HASH_LEN + 2 + 256 + 256 + 1];
        let mut end = hash_len;
        for part in [
            &(out.len() as u16).to_be_bytes()[..],
            &[(LABEL_PREFIX.len() + label.len()) as u8],
            LABEL_PREFIX,
            label,
            &[context.len() as u8],
            context,
        ] {
            input[end..end + part.len()].copy_from_slice(part);
            end += part.len();
        }
        let (mut block, mut start) = ([0; MAX_HASH_LEN], hash_len);
        for (chunk, counter) in out.chunks_mut(hash_len).zip(1..=u8::MAX) {
            input[end] = counter;
            self.sign(&input[start..=end], &mut block[..hash_len]);
            chunk.copy_from_slice(&block[..chunk.len()]);
            input[..hash_len].copy_from_slice(&block[..hash_len]);
            start = 0;
        }
        wipe(&mut block);
        wipe(&mut input[..MAX_HASH_LEN]);
    }
}

impl Hmac for QuickHmac {
    fn hash(&self) -> HashFunction {
        HashFunction::Sha256
    }

    fn sign(&self, input: &[u8], tag: &mut [u8]) {
        self.clone().finish(input, tag);
    }
}

/// A key for a tag or two, each made by two calls of the hash with no state to set up or copy.
pub(super) struct PlainKey<'a>(pub(super) HashFunction, pub(super) &'a [u8]);

impl PlainKey<'_> {
    fn write_block(&self, pad: u8, out: &mut [u8]) {
        out[..MAX_BLOCK_LEN].fill(pad);
        out.iter_mut()
            .zip(self.1)
            .for_each(|(byte, key)| *byte ^= key);
    }
}

impl Hmac for PlainKey<'_> {
    fn hash(&self) -> HashFunction {
        self.0
    }

    fn sign(&self, input: &[u8], tag: &mut [u8]) {
        let (hash, start) = (self.0, self.0.block_len());
        if let Some(key) = QuickHmac::new(hash, self.1) {
            return key.finish(input, tag);
        }
        if input.len() > MAX_BLOCK_LEN {
            return PreparedKey::new(hash, self.1).sign(input, tag);
        }
        let mut buffer = [0; 2 * MAX_BLOCK_LEN];
        self.write_block(INNER_PAD, &mut buffer);
        buffer[start..][..input.len()].copy_from_slice(input);
        digest(hash, &buffer[..start + input.len()], tag);
        self.write_block(OUTER_PAD, &mut buffer);
        buffer[start..][..tag.len()].copy_from_slice(tag);
        digest(hash, &buffer[..start + tag.len()], tag);
        wipe(&mut buffer);
    }
}

/// A key for many tags, whose two padded blocks are hashed once. Like a [`Secret`], it never moves.
pub(crate) struct PreparedKey(HashFunction, Prepared);

enum Prepared {
    Quick(Box<QuickHmac>),
    States(Box<[Hasher; 2]>),
}

impl PreparedKey {
    pub(crate) fn new(hash: HashFunction, key: &[u8]) -> Self {
        if let Some(key) = QuickHmac::new(hash, key) {
            return Self(hash, Prepared::Quick(Box::new(key)));
        }
        let mut states = Box::new([Hasher::new(hash), Hasher::new(hash)]);
        let mut block = [0; MAX_BLOCK_LEN];
        for (state, pad) in states.iter_mut().zip([INNER_PAD, OUTER_PAD]) {
            PlainKey(hash, key).write_block(pad, &mut block);
            state.update(&block[..hash.block_len()]);
        }
        wipe(&mut block);
        Self(hash, Prepared::States(states))
    }
}

impl Hmac for PreparedKey {
    fn hash(&self) -> HashFunction {
        self.0
    }

    fn sign(&self, input: &[u8], tag: &mut [u8]) {
        let [mut inner, mut outer] = match &self.1 {
            Prepared::Quick(key) => return key.sign(input, tag),
            Prepared::States(states) => (**states).clone(),
        };
        inner.update(input);
        inner.finish(tag);
        outer.update(tag);
        outer.finish(tag);
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::hmac;

    use super::*;

    #[test]
    fn both_kinds_of_key_agree_with_aws_lc_at_every_length() {
        let bytes: Vec<u8> = (0..=255).cycle().step_by(7).take(300).collect();
        for (hash, theirs) in [
            (HashFunction::Sha256, hmac::HMAC_SHA256),
            (HashFunction::Sha384, hmac::HMAC_SHA384),
        ] {
            let key = &bytes[100..][..hash.len()];
            for input in (0..bytes.len()).map(|len| &bytes[..len]) {
                let expected = hmac::sign(&hmac::Key::new(theirs, key), input);
                for tag in [
                    PlainKey(hash, key).mac(input),
                    PreparedKey::new(hash, key).mac(input),
                ] {
                    assert_eq!(tag.as_bytes(), expected.as_ref());
                }
            }
        }
    }
}
