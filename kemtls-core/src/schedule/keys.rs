//! The secrets that leave the key schedule, each with the one thing that it is good for.

use subtle::ConstantTimeEq;

use super::hmac::MAX_LABEL_LEN;
use super::{Hmac, Secret, TranscriptHash};
use crate::platform::crypto::QuickHmac;
use crate::reassembly::Message;
use crate::{CipherSuite, Error, KeyStage, MessageKind, Misuse};

/// The secret behind one direction's records.
#[derive(Clone)]
pub(crate) struct TrafficSecret {
    pub(crate) suite: CipherSuite,
    pub(crate) stage: KeyStage,
    secret: Secret,
}

/// A traffic secret for application data, which a state cannot install as it does the others.
pub(crate) struct ApplicationSecret(pub(crate) TrafficSecret);

#[derive(Clone)]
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
        let plain = self.secret.key();
        let quick = QuickHmac::new(plain.hash(), self.as_bytes());
        for (label, out) in [(&b"key"[..], key), (b"iv", iv)] {
            match &quick {
                Some(quick) => quick.expand(label, &[], out),
                None => plain.expand(label, &[], out),
            }
        }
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

/// Makes or checks one `Finished`.
pub(crate) struct FinishedKey(Secret);

impl FinishedKey {
    pub(super) fn new(base: &impl Hmac, label: &str) -> Self {
        Self(base.derive(label, &[]))
    }

    pub(crate) fn verify_data(self, transcript: &TranscriptHash) -> VerifyData {
        VerifyData(self.0.key().mac(transcript.as_ref()))
    }
}

/// What a `Finished` must hold.
pub(crate) struct VerifyData(Secret);

/// Evidence that the peer's `Finished` was right. Only [`VerifyData::check`] makes it.
pub(crate) struct FinishedMatched(());

impl VerifyData {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// It takes a message, which only the peer can supply.
    pub(crate) fn check(self, finished: Message<'_>) -> Result<FinishedMatched, Error> {
        if finished.kind != MessageKind::Finished || finished.body().len() != self.as_bytes().len()
        {
            return Err(Error::Malformed(MessageKind::Finished));
        }
        let matches = bool::from(self.as_bytes().ct_eq(finished.body()));
        matches
            .then_some(FinishedMatched(()))
            .ok_or(Error::BadFinished)
    }
}

/// The binder that goes with a ticket (RFC 9846 section 4.3.11.2). It is evidence of nothing.
pub(crate) struct Binder(VerifyData);

impl Binder {
    pub(super) fn new(key: &Secret, covered: &TranscriptHash) -> Self {
        Self(FinishedKey::new(&key.key(), "finished").verify_data(covered))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub(crate) fn matches(&self, offered: &[u8]) -> bool {
        self.as_bytes().ct_eq(offered).into()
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
        let context = TranscriptHash::of(hash, context);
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
