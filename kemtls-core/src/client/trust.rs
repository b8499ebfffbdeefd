//! Which servers one connection accepts, in every mode.

use alloc::borrow::Cow;

use kem_certs::PublicKey;
use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_suite::KeyAlgorithm;

use crate::context::Context;
use crate::identity::{ClaimedIdentity, scheme_list, schemes};
use crate::{ClientConfig, Error, Misuse, Operation, PeerIdentity, Standing, StoredKey, Violation};

pub(super) struct Trust {
    pub(super) config: ClientConfig,
    pub(super) server_name: ServerName<'static>,
    /// What the key store has for this server, if it may be relied on.
    pub(super) stored_key: Option<StoredKey>,
    /// Whether the last shortcut to this server failed, so that this handshake takes none.
    pub(super) is_paused: bool,
    #[cfg(not(target_os = "none"))]
    pub(super) held: crate::intermediates::Held,
}

impl Trust {
    pub(super) fn new(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        cx: &mut Context<'_>,
    ) -> Result<Self, Error> {
        let found = match &config.0.key_store {
            Some(store) => store.get(&server_name, cx.now())?,
            None => None,
        };
        let mut trust = Self {
            // A stored chain that is no longer valid may still have the intermediate of the next.
            #[cfg(not(target_os = "none"))]
            held: (config.0.settings.intermediates).held_for(
                Some(&server_name),
                found.as_ref().map_or(&[], StoredKey::intermediates),
            ),
            config: config.clone(),
            is_paused: config.0.setbacks.pauses(&server_name, cx.unix_millis()),
            server_name,
            stored_key: None,
        };
        if let Some(key) = found
            && trust.may_rely_on(&key, cx)?
        {
            trust.stored_key = Some(key);
        }
        trust.is_paused &= trust.pin().is_none();
        match config.0.verifier.is_some() || trust.pin().is_some() {
            true => Ok(trust),
            false => Err(Misuse::NoTrust.into()),
        }
    }

    fn may_rely_on(&self, key: &StoredKey, cx: &mut Context<'_>) -> Result<bool, Error> {
        let config = &self.config.0;
        let algorithm = key.public_key().algorithm();
        let listed = config.settings.peer_algorithms.contains(&algorithm);
        let implied = !config.algorithms_are_explicit
            && config.authentication.allows(algorithm)
            && !schemes(algorithm).is_empty();
        let may_revoke = config
            .verifier
            .as_ref()
            .is_some_and(|judge| judge.may_revoke());
        let expired = key.has_expired(cx.unix_time());
        let mut is_valid = || self.is_still_valid(key.chain(), cx);
        Ok(match key.standing() {
            Standing::Pin if listed || implied => true,
            Standing::Pin => return Err(Misuse::PinNotAccepted(algorithm).into()),
            Standing::Hint => (listed || implied) && !expired && (!may_revoke || is_valid()),
            Standing::Learned => listed && is_valid(),
        })
    }

    fn pin(&self) -> Option<&StoredKey> {
        let key = self.stored_key.as_ref();
        key.filter(|key| key.standing() == Standing::Pin)
    }

    fn stored_algorithm(&self) -> Option<KeyAlgorithm> {
        let key = self.stored_key.as_ref()?;
        Some(key.public_key().algorithm())
    }

    /// The contents of `signature_algorithms`. A pin leaves only its own, so that a server with
    /// several certificates picks the one that can match.
    pub(super) fn schemes(&self) -> Cow<'_, [u16]> {
        let config = &self.config.0;
        let listed = &config.settings.peer_algorithms;
        match self.stored_algorithm() {
            Some(pinned) if self.pin().is_some() => schemes(pinned).into(),
            Some(hinted) if !listed.contains(&hinted) => {
                scheme_list(listed.iter().copied().chain([hinted])).into()
            }
            _ => Cow::Borrowed(&config.schemes),
        }
    }

    /// The checks that need no chain.
    fn check_key(
        &self,
        algorithm: KeyAlgorithm,
        fingerprint: impl FnOnce() -> [u8; 32],
    ) -> Result<(), Error> {
        if let Some(pin) = self.pin() {
            return match pin.identity().fingerprint() == fingerprint() {
                true => Ok(()),
                false => Err(Error::PinMismatch),
            };
        }
        let listed = self.config.0.settings.peer_algorithms.contains(&algorithm);
        match listed || self.stored_algorithm() == Some(algorithm) {
            true => Ok(()),
            false => Err(Error::KeyNotAccepted(algorithm)),
        }
    }

    /// Checks the chain of a full handshake.
    pub(super) fn check_chain(
        &self,
        chain: &[CertificateDer<'_>],
        cx: &mut Context<'_>,
    ) -> Result<ClaimedIdentity, Error> {
        let leaf = chain.first().ok_or(Violation::EmptyServerChain)?;
        let claimed = match (&self.config.0.verifier, self.pin()) {
            (None, Some(pin)) => ClaimedIdentity {
                key: PublicKey::of_pinned_leaf(leaf)?,
                // Nobody vouches for the names in the server's own chain.
                chain: pin.identity().shared_chain(),
            },
            _ => ClaimedIdentity::new(self.validate(chain, cx)?, chain),
        };
        self.check_key(claimed.key.algorithm(), || claimed.key.fingerprint())?;
        Ok(claimed)
    }

    /// Whether a full handshake would accept this server today.
    pub(super) fn still_accepts(&self, server: &PeerIdentity, cx: &mut Context<'_>) -> bool {
        let key = self.check_key(server.algorithm(), || server.fingerprint());
        let pin_only = self.config.0.verifier.is_none();
        key.is_ok() && (pin_only || self.is_still_valid(server.chain(), cx))
    }

    /// For a chain that we keep. What the verifier remembers costs no public-key operation.
    fn is_still_valid(&self, chain: &[CertificateDer<'_>], cx: &mut Context<'_>) -> bool {
        let (verifier, now) = (self.config.0.verifier.as_ref(), cx.unix_time());
        verifier.is_some_and(|verifier| verifier.remembers(chain, &self.server_name, now))
            || self.validate(chain, cx).is_ok()
    }

    fn validate(
        &self,
        chain: &[CertificateDer<'_>],
        cx: &mut Context<'_>,
    ) -> Result<PublicKey, Error> {
        let verifier = self.config.0.verifier.as_ref().ok_or(Misuse::NoTrust)?;
        let now = cx.unix_time();
        cx.perform(Operation::ValidateChain, |_| {
            verifier.judge(chain, Some(&self.server_name), now)
        })
    }
}
