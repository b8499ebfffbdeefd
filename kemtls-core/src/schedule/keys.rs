//! The secrets that leave the key schedule, each with the one thing that it is good for.

use subtle::ConstantTimeEq;

use super::hmac::MAX_LABEL_LEN;
use super::{Hmac, Secret, Transcript, TranscriptHash};
use crate::{CipherSuite, Error, KeyStage, Misuse};

/// The secret behind one direction's records.
pub(crate) struct TrafficSecret {
    pub(crate) suite: CipherSuite,
    pub(crate) stage: KeyStage,
    secret: Secret,
}

pub(crate) struct TrafficSecrets {
    pub(crate) client: TrafficSecret,
    pub(crate) server: TrafficSecret,
}

impl TrafficSecret {
    pub(crate) fn new(suite: CipherSuite, stage: KeyStage, secret: Secret) -> Self {
        Self {
            suite,
            stage,
            secret,
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.secret.as_bytes()
    }

    /// RFC 9846 section 7.3.
    pub(crate) fn expand_key_and_iv(&self, key: &mut [u8], iv: &mut [u8]) {
        let prk = self.secret.key();
        prk.expand(b"key", &[], key);
        prk.expand(b"iv", &[], iv);
    }

    /// The Finished key of a signed or resumed handshake (RFC 9846 section 4.5.3).
    pub(crate) fn finished_key(&self) -> FinishedKey {
        FinishedKey::new(&self.secret.key(), "finished")
    }

    /// The secret after a `KeyUpdate` (RFC 9846 section 7.2).
    pub(crate) fn updated(&self) -> Self {
        let secret = self.secret.key().derive("traffic upd", &[]);
        Self::new(self.suite, self.stage, secret)
    }
}

/// Makes or checks one `Finished`, or one binder.
pub(crate) struct FinishedKey(Secret);

/// Evidence that the peer's `Finished` was right. Only [`FinishedKey::verify`] makes it.
pub(crate) struct FinishedMatched(());

impl FinishedKey {
    pub(super) fn new(base: &impl Hmac, label: &str) -> Self {
        Self(base.derive(label, &[]))
    }

    pub(crate) fn sign(self, transcript: &TranscriptHash) -> Secret {
        self.0.key().mac(transcript.as_ref())
    }

    pub(crate) fn verify(
        self,
        transcript: &TranscriptHash,
        verify_data: &[u8],
    ) -> Option<FinishedMatched> {
        let expected = self.sign(transcript);
        bool::from(expected.as_bytes().ct_eq(verify_data)).then_some(FinishedMatched(()))
    }
}

pub(crate) struct ExporterSecret {
    suite: CipherSuite,
    secret: Secret,
}

impl ExporterSecret {
    pub(super) fn new(suite: CipherSuite, secret: Secret) -> Self {
        Self { suite, secret }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.secret.as_bytes()
    }

    /// RFC 9846 section 7.5.
    pub(crate) fn export(&self, label: &[u8], context: &[u8], out: &mut [u8]) -> Result<(), Error> {
        let hash = self.suite.hash();
        if label.len() > MAX_LABEL_LEN || out.len() > 255 * hash.len() {
            return Err(Misuse::ExporterTooLong.into());
        }
        let key = self.secret.key();
        let labelled = Secret::new(hash, |out| key.expand(label, hash.of_nothing(), out));
        let context = Transcript::new(hash).hash_with(context);
        labelled.key().expand(b"exporter", context.as_ref(), out);
        Ok(())
    }
}

pub(crate) struct ResumptionSecret {
    pub(crate) suite: CipherSuite,
    secret: Secret,
}

impl ResumptionSecret {
    pub(super) fn new(suite: CipherSuite, secret: Secret) -> Self {
        Self { suite, secret }
    }

    /// RFC 9846 section 4.7.1.
    pub(crate) fn psk(&self, ticket_nonce: &[u8]) -> Secret {
        self.secret.key().derive("resumption", ticket_nonce)
    }
}
