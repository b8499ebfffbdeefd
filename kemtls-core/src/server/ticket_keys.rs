//! The keys that seal tickets.
//!
//! A ticket is a version byte, a key's ID, a random salt, and its contents under AES-256-GCM. The
//! AEAD's key is derived from the salt, so no number of tickets or servers can repeat a nonce.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use kem_certs::pki_types::CertificateDer;
use kem_suite::Entropy;
use zeroize::Zeroizing;

use super::AUTHENTICATION_LIFETIME_MILLIS;
use super::ticket_chains::{self, TicketChains};
use crate::identity::Chain;
use crate::platform::crypto::AeadKey;
use crate::platform::sync::Lock;
use crate::random::Randomness;
use crate::schedule::{HashFunction, Hmac, PreparedKey};
use crate::{CipherSuite, Error};

const FORMAT_VERSION: u8 = 1;
const ID_LEN: usize = 7;
const SALT_LEN: usize = 24;
const HEADER_LEN: usize = 1 + ID_LEN + SALT_LEN;
const NONCE: [u8; 12] = [0; 12];
const ROTATION_MILLIS: u64 = 6 * 60 * 60 * 1000;

/// The keys under which a server seals its tickets. Clones share them.
///
/// Whoever has a key can pose as any client to the server, and as the server to any client that
/// resumes. Past connections stay secret, as each has its own ephemeral exchange.
#[derive(Clone)]
pub struct TicketKeys {
    keys: Arc<Lock<Vec<Arc<Key>>>>,
    /// `None` for shared keys, whose tickets other servers must be able to read.
    chains: Option<Arc<Lock<TicketChains>>>,
}

struct Key {
    id: [u8; ID_LEN],
    prk: PreparedKey,
    /// When a key of our own making stops sealing. A given key never does.
    seals_until_millis: Option<u64>,
}

impl TicketKeys {
    /// The longest that a ticket is honoured, and so how long a key must open after it last sealed.
    pub const TICKET_LIFETIME: Duration = Duration::from_millis(AUTHENTICATION_LIFETIME_MILLIS);

    /// Random keys that never leave this process. Each seals for 6 hours, and is erased by the
    /// first rotation after its last ticket has expired.
    ///
    /// Clients' certificates stay here, in at most 64 MiB, so a ticket has under 1,000 bytes.
    pub fn rotating() -> Self {
        Self {
            keys: Arc::default(),
            chains: Some(Arc::default()),
        }
    }

    /// Keys that several servers share. `sealing` seals and opens; the `others` only open.
    ///
    /// To rotate, add the new key to every server's `others`, then make it `sealing`, and drop the
    /// old one 24 hours later.
    ///
    /// A ticket carries the client's leaf. A server honours it only if it holds that leaf's
    /// [intermediates](crate::ServerConfigBuilder::intermediates), or has them in a chain of its own.
    pub fn shared<'a>(
        sealing: &'a [u8; 32],
        others: impl IntoIterator<Item = &'a [u8; 32]>,
    ) -> Self {
        let secrets = core::iter::once(sealing).chain(others);
        let keys = secrets.map(|secret| Key::new(secret, None)).collect();
        Self {
            keys: Arc::new(Lock::new(keys)),
            chains: None,
        }
    }

    /// What stands for a client's chain in a ticket, or `None` if that is too long to get one.
    pub(super) fn shorten(&self, chain: &[CertificateDer<'static>]) -> Option<Chain> {
        let Some(chains) = &self.chains else {
            return Some(chain.iter().take(1).cloned().collect());
        };
        let (hashes, mut chains) = (ticket_chains::hashes(chain)?, chains.lock());
        hashes
            .iter()
            .zip(chain)
            .for_each(|(hash, der)| chains.keep(*hash, der));
        Some(hashes.iter().map(|hash| hash.to_vec().into()).collect())
    }

    /// Undoes [`shorten`](Self::shorten), as far as these keys can. Older tickets have the whole chain.
    pub(super) fn restore(
        &self,
        short: &[CertificateDer<'static>],
    ) -> Option<Vec<CertificateDer<'static>>> {
        let Some(chains) = &self.chains else {
            return Some(short.to_vec());
        };
        let mut chains = chains.lock();
        short.iter().map(|hash| chains.find(hash)).collect()
    }

    pub(crate) fn seal(
        &self,
        contents: &[u8],
        now_millis: u64,
        randomness: &mut Randomness,
    ) -> Result<Vec<u8>, Error> {
        let key = self.sealing_key(now_millis, randomness)?;
        let salt: [u8; SALT_LEN] = randomness.array()?;
        let header = [&[FORMAT_VERSION][..], &key.id, &salt].concat();
        let (mut ticket, aead) = (header.clone(), key.cipher(&salt));
        aead.and_then(|aead| aead.seal(NONCE, &header, (contents, &[]), &mut ticket))
            .ok_or(Error::Encryption)?;
        Ok(ticket)
    }

    pub(crate) fn open(&self, ticket: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (header, sealed) = ticket.split_at_checked(HEADER_LEN)?;
        let (id, salt) = header.strip_prefix(&[FORMAT_VERSION])?.split_at(ID_LEN);
        let key = self.keys.lock().iter().find(|key| key.id == id)?.clone();
        let mut contents = Zeroizing::new(sealed.to_vec());
        let len = key.cipher(salt)?.open(NONCE, header, &mut contents)?.len();
        contents.truncate(len);
        Some(contents)
    }

    /// Rotates, if that is due.
    fn sealing_key(&self, now_millis: u64, randomness: &mut Randomness) -> Result<Arc<Key>, Error> {
        let mut keys = self.keys.lock();
        if keys.first().is_none_or(|key| key.retired_by(now_millis)) {
            let mut secret = Zeroizing::new([0; 32]);
            randomness.fill(&mut *secret)?;
            let oldest_ticket = now_millis.saturating_sub(AUTHENTICATION_LIFETIME_MILLIS);
            keys.retain(|key| !key.retired_by(oldest_ticket));
            let seals_until = now_millis.saturating_add(ROTATION_MILLIS);
            keys.insert(0, Key::new(&secret, Some(seals_until)));
        }
        Ok(keys[0].clone())
    }
}

impl Key {
    fn new(secret: &[u8; 32], seals_until_millis: Option<u64>) -> Arc<Self> {
        let prk = PreparedKey::new(HashFunction::Sha256, secret);
        let mut id = [0; ID_LEN];
        prk.expand(b"ticket key id", &[], &mut id);
        Arc::new(Self {
            id,
            prk,
            seals_until_millis,
        })
    }

    fn retired_by(&self, millis: u64) -> bool {
        self.seals_until_millis.is_some_and(|until| until <= millis)
    }

    fn cipher(&self, salt: &[u8]) -> Option<AeadKey> {
        let key = self.prk.derive("ticket key", salt);
        AeadKey::new(CipherSuite::Aes256GcmSha384, key.as_bytes())
    }
}

impl fmt::Debug for TicketKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TicketKeys").finish_non_exhaustive()
    }
}
