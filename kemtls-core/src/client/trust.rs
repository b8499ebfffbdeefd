//! Which servers one connection accepts, in every mode.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_certs::{PublicKey, VerifiedLeaf, Verifier};
use kem_suite::KeyAlgorithm;

use super::config::CachedChain;
use crate::channel::Channel;
use crate::identity::{Chain, ClaimedIdentity, scheme_list, schemes};
use crate::{ClientConfig, Error, Misuse, Operation, PeerIdentity, Standing, StoredKey, Violation};

pub(super) struct Trust {
    pub(super) config: ClientConfig,
    pub(super) server_name: ServerName<'static>,
    /// What the key store has for this server, if it may be relied on.
    pub(super) stored_key: Option<StoredKey>,
    /// Whether the last shortcut to this server failed, so that this handshake takes none.
    pub(super) is_paused: bool,
}

impl Trust {
    pub(super) fn new(
        config: &ClientConfig,
        server_name: ServerName<'static>,
        channel: &mut Channel,
    ) -> Result<Self, Error> {
        let found = match &config.0.key_store {
            Some(store) => store.get(&server_name, channel.now)?,
            None => None,
        };
        let mut trust = Self {
            config: config.clone(),
            is_paused: config
                .0
                .setbacks
                .pauses(&server_name, channel.unix_millis()),
            server_name,
            stored_key: None,
        };
        if let Some(key) = found
            && trust.may_rely_on(&key, channel)?
        {
            trust.stored_key = Some(key);
        }
        trust.is_paused &= trust.pin().is_none();
        match config.0.verifier.is_some() || trust.pin().is_some() {
            true => Ok(trust),
            false => Err(Misuse::NoTrust.into()),
        }
    }

    fn may_rely_on(&self, key: &StoredKey, channel: &mut Channel) -> Result<bool, Error> {
        let config = &self.config.0;
        let algorithm = key.public_key().algorithm();
        let listed = config.settings.peer_algorithms.contains(&algorithm);
        let implied = !config.algorithms_are_explicit
            && config.authentication.allows(algorithm)
            && !schemes(algorithm).is_empty();
        let has_crls = config.verifier.as_ref().is_some_and(Verifier::has_crls);
        let expired = key.has_expired(channel.unix_time());
        let mut is_valid = || self.recheck(key.remembered_chain(), channel).is_ok();
        Ok(match key.standing() {
            Standing::Pin if listed || implied => true,
            Standing::Pin => return Err(Misuse::PinNotAccepted(algorithm).into()),
            Standing::Hint => (listed || implied) && !expired && (!has_crls || is_valid()),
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
        channel: &mut Channel,
    ) -> Result<ClaimedIdentity, Error> {
        let leaf = chain.first().ok_or(Violation::EmptyServerChain)?;
        let claimed = match (&self.config.0.verifier, self.pin()) {
            (None, Some(pin)) => ClaimedIdentity {
                key: PublicKey::of_pinned_leaf(leaf)?,
                // Nobody vouches for the names in the server's own chain.
                chain: pin.remembered_chain().chain.clone(),
            },
            _ => ClaimedIdentity::new(self.validate(chain, channel)?.public_key().clone(), chain),
        };
        self.check_public_key(&claimed.key)?;
        Ok(claimed)
    }

    /// The same for a chain that the server named by its hash.
    pub(super) fn check_cached_chain(
        &self,
        cached: &CachedChain,
        channel: &mut Channel,
    ) -> Result<ClaimedIdentity, Error> {
        if self.config.0.verifier.is_none() {
            return self.check_chain(&cached.chain.chain, channel);
        }
        self.recheck(&cached.chain, channel)?;
        self.check_public_key(&cached.key)?;
        Ok(ClaimedIdentity {
            key: cached.key.clone(),
            chain: cached.chain.chain.clone(),
        })
    }

    fn check_public_key(&self, key: &PublicKey) -> Result<(), Error> {
        self.check_key(key.algorithm(), || key.fingerprint())
    }

    /// Whether a full handshake would accept this server today.
    pub(super) fn still_accepts(&self, server: &PeerIdentity, channel: &mut Channel) -> bool {
        let key = self.check_key(server.algorithm(), || server.fingerprint());
        let pin_only = self.config.0.verifier.is_none();
        key.is_ok() && (pin_only || self.validate(server.chain(), channel).is_ok())
    }

    fn validate(
        &self,
        chain: &[CertificateDer<'_>],
        channel: &mut Channel,
    ) -> Result<VerifiedLeaf, Error> {
        let verifier = self.config.0.verifier.as_ref().ok_or(Misuse::NoTrust)?;
        let now = channel.unix_time();
        Ok(channel.perform(Operation::ValidateChain, |_| {
            verifier.verify_server(chain, &self.server_name, now)
        })?)
    }

    /// Validates a chain, unless that was done under the same settings and the result still holds.
    fn recheck(&self, remembered: &RememberedChain, channel: &mut Channel) -> Result<(), Error> {
        let now = channel.unix_time().as_secs();
        let verdict = || {
            remembered
                .verdict
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let holds = |verdict: &Verdict| {
            verdict.config_id == self.config.0.id
                && verdict.server_name == self.server_name
                && verdict.valid.contains(&now)
        };
        if !verdict().as_ref().is_some_and(holds) {
            let leaf = self.validate(&remembered.chain, channel)?;
            *verdict() = Some(Verdict {
                config_id: self.config.0.id,
                server_name: self.server_name.clone(),
                // A CRL has run out at the very second of its nextUpdate.
                valid: now..=leaf.valid_until().as_secs().saturating_sub(1),
            });
        }
        Ok(())
    }
}

/// A chain that the client keeps, with the last finding that it is valid.
pub(super) struct RememberedChain {
    chain: Chain,
    verdict: Mutex<Option<Verdict>>,
}

struct Verdict {
    config_id: u64,
    server_name: ServerName<'static>,
    valid: RangeInclusive<u64>,
}

impl RememberedChain {
    pub(super) fn new(chain: Chain) -> Self {
        Self {
            chain,
            verdict: Mutex::new(None),
        }
    }
}
