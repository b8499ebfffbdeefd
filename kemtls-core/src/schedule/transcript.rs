//! The running hash of the handshake (RFC 9846 section 4.1).

use super::secret::{HashFunction, MAX_HASH_LEN};
use crate::platform::crypto::{Hasher, digest};

const MESSAGE_HASH: u8 = 254;

/// The hash by which certificates are named, whatever the cipher suite.
pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    digest(HashFunction::Sha256, bytes, &mut hash);
    hash
}

#[derive(Clone, Copy)]
pub(crate) struct TranscriptHash(HashFunction, [u8; MAX_HASH_LEN]);

impl TranscriptHash {
    pub(crate) fn of(function: HashFunction, bytes: &[u8]) -> Self {
        let mut hash = [0; MAX_HASH_LEN];
        digest(function, bytes, &mut hash[..function.len()]);
        Self(function, hash)
    }
}

impl AsRef<[u8]> for TranscriptHash {
    fn as_ref(&self) -> &[u8] {
        &self.1[..self.0.len()]
    }
}

pub(crate) struct Transcript {
    function: HashFunction,
    hasher: Hasher,
    /// The hash so far, if it has been asked for.
    latest: Option<TranscriptHash>,
}

impl Transcript {
    pub(crate) fn new(function: HashFunction) -> Self {
        let hasher = Hasher::new(function);
        Self {
            function,
            hasher,
            latest: None,
        }
    }

    pub(crate) fn starting_with(hash: HashFunction, message: &[u8]) -> Self {
        let mut transcript = Self::new(hash);
        transcript.add(message);
        transcript
    }

    /// Takes a whole message, header included.
    pub(crate) fn add(&mut self, message: &[u8]) {
        #[cfg(fuzzing)]
        if let Some(message) = crate::fuzzing::rewritten(message) {
            return self.add_part(&message);
        }
        self.add_part(message);
    }

    pub(crate) fn add_part(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.latest = None;
    }

    pub(crate) fn function(&self) -> HashFunction {
        self.function
    }

    pub(crate) fn hash(&mut self) -> TranscriptHash {
        *self.latest.get_or_insert_with(|| {
            let mut hash = [0; MAX_HASH_LEN];
            self.hasher.clone().finish(&mut hash[..self.function.len()]);
            TranscriptHash(self.function, hash)
        })
    }

    /// Replaces the first `ClientHello` by its stand-in, ahead of a `HelloRetryRequest`.
    pub(crate) fn restart_for_retry(mut self) -> Self {
        let mut restarted = Self::new(self.function);
        let hash = self.hash();
        restarted.add(&[MESSAGE_HASH, 0, 0, hash.as_ref().len() as u8]);
        restarted.add(hash.as_ref());
        restarted
    }
}
