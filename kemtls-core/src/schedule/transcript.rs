//! The running hash of the handshake (RFC 9846 section 4.1).

use aws_lc_rs::digest;

use super::HashFunction;

const MESSAGE_HASH: u8 = 254;

pub(crate) type TranscriptHash = digest::Digest;

#[derive(Clone)]
pub(crate) struct Transcript(digest::Context);

impl Transcript {
    pub(crate) fn new(hash: HashFunction) -> Self {
        Self(digest::Context::new(hash.algorithm()))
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
            return self.0.update(&message);
        }
        self.0.update(message);
    }

    pub(crate) fn hash(&self) -> TranscriptHash {
        self.0.clone().finish()
    }

    /// The hash that the transcript would have after `more`.
    pub(crate) fn hash_with(&self, more: &[u8]) -> TranscriptHash {
        let mut longer = self.0.clone();
        longer.update(more);
        longer.finish()
    }

    /// Replaces the first `ClientHello` by its stand-in, ahead of a `HelloRetryRequest`.
    pub(crate) fn restart_for_retry(self) -> Self {
        let mut restarted = Self(digest::Context::new(self.0.algorithm()));
        let hash = self.0.finish();
        restarted.add(&[MESSAGE_HASH, 0, 0, hash.as_ref().len() as u8]);
        restarted.add(hash.as_ref());
        restarted
    }
}
