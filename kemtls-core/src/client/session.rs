//! What a client keeps in order to resume.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use kem_certs::pki_types::ServerName;

use super::Origin;
use super::trust::Trust;
use crate::context::Context;
use crate::msgs::{NewSessionTicket, Put, Reader};
use crate::platform::sync::Lock;
use crate::quic::Remembered;
use crate::schedule::{ResumptionSecret, Secret};
use crate::server::AUTHENTICATION_LIFETIME_MILLIS;
use crate::{CipherSuite, Error, MessageKind, PeerIdentity};

const MAGIC: &[u8; 14] = b"KEMTLS-SESSION";
const FORMAT_VERSION: u8 = 1;
/// Begins with what 0-RTT data in QUIC needs, and goes on as version 1.
const FORMAT_VERSION_WITH_EARLY_DATA: u8 = 2;

/// Where a client keeps its sessions. [`SessionCache`] is one in memory.
pub trait SessionStore: Send + Sync {
    /// Keeps a session for its [server name](Session::server_name).
    fn put(&self, session: Session);

    /// Removes and returns a session for `server_name`. Using one twice would let an observer
    /// link the two connections.
    fn take(&self, server_name: &ServerName<'_>) -> Option<Session>;
}

/// A ticket, its secret, and who each side was when it was first issued.
#[derive(Clone)]
pub struct Session {
    pub(super) origin: Origin,
    pub(super) suite: CipherSuite,
    pub(super) psk: Secret,
    pub(super) ticket: Vec<u8>,
    /// Only a ticket from QUIC can allow 0-RTT data, and only in QUIC.
    pub(super) early_data: Option<Remembered>,
    age_add: u32,
    received_at_millis: u64,
    expires_at_millis: u64,
}

/// Why bytes are not a [`Session`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// They are something else.
    #[error("this is not a saved KEMTLS session")]
    NotASession,
    /// They come from a later release.
    #[error("this session has format version {0}, which is newer than this program")]
    NewerVersion(u8),
    /// They are cut short or changed, or name an algorithm that this build lacks.
    #[error("this saved session is damaged")]
    Damaged,
}

impl Session {
    /// The server that it is for.
    pub fn server_name(&self) -> &ServerName<'static> {
        &self.origin.server_name
    }

    /// The stored form, which later releases will read. It is secret: whoever has it can resume as
    /// this client, and can pose as the server to it.
    pub fn to_bytes(&self) -> impl AsRef<[u8]> + Send + Sync + use<> {
        let origin = &self.origin;
        let mut public = MAGIC.to_vec();
        match &self.early_data {
            None => public.push(FORMAT_VERSION),
            Some(remembered) => {
                public.push(FORMAT_VERSION_WITH_EARLY_DATA);
                remembered.store(&mut public);
            }
        }
        public.put_bytes::<1>(origin.server_name.to_str().as_bytes());
        origin.server.store(&mut public);
        public.put_bytes::<1>(origin.client_fingerprint.as_slice().as_flattened());
        public.push(origin.had_credentials.into());
        public.extend(origin.authenticated_at_millis.to_be_bytes());
        public.extend(self.received_at_millis.to_be_bytes());
        public.extend(self.expires_at_millis.to_be_bytes());
        public.extend(self.age_add.to_be_bytes());
        public.put_bytes::<2>(&self.ticket);
        self.psk.store_with_suite(self.suite, &public)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SessionError> {
        match bytes.strip_prefix(MAGIC) {
            Some(rest @ [FORMAT_VERSION | FORMAT_VERSION_WITH_EARLY_DATA, ..]) => {
                Reader::whole(MessageKind::NewSessionTicket, rest, Self::read)
                    .map_err(|_| SessionError::Damaged)
            }
            Some([] | [0, ..]) => Err(SessionError::Damaged),
            Some(&[version, ..]) => Err(SessionError::NewerVersion(version)),
            None => Err(SessionError::NotASession),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Error> {
        let early_data = match reader.u8()? {
            FORMAT_VERSION => None,
            _ => Some(Remembered::load(reader)?),
        };
        let server_name = ServerName::try_from(reader.bytes::<1>()?);
        let origin = Origin {
            server_name: server_name.map_err(|_| reader.malformed())?.to_owned(),
            server: PeerIdentity::load(reader)?,
            client_fingerprint: match reader.bytes::<1>()? {
                [] => None,
                bytes => Some(bytes.try_into().map_err(|_| reader.malformed())?),
            },
            had_credentials: reader.u8()? != 0,
            authenticated_at_millis: reader.u64()?,
        };
        let (received_at_millis, expires_at_millis) = (reader.u64()?, reader.u64()?);
        let (age_add, ticket) = (reader.u32()?, reader.filled_bytes::<2>()?.to_vec());
        reader.ensure(ticket.len() <= NewSessionTicket::MAX_TICKET_LEN)?;
        let (suite, psk) = Secret::load_with_suite(reader)?;
        Ok(Self {
            origin,
            suite,
            psk,
            ticket,
            early_data,
            age_add,
            received_at_millis,
            expires_at_millis,
        })
    }

    /// Checks the session against today's time, name, credentials, roots, CRLs, pin and algorithms.
    pub(super) fn is_usable(&self, trust: &Trust, cx: &mut Context<'_>) -> bool {
        let settings = &trust.config.0.settings;
        let same_hash = |suite: &CipherSuite| suite.hash() == self.suite.hash();
        let still_ours = |fingerprint| {
            let mut identities = settings.identities.iter();
            identities.any(|own| own.fingerprint == fingerprint)
        };
        cx.unix_millis() < self.expires_at_millis
            && self.origin.server_name == trust.server_name
            && settings.cipher_suites.iter().any(same_hash)
            && self.origin.client_fingerprint.is_none_or(still_ours)
            && (self.origin.had_credentials || settings.identities.is_empty())
            && trust.still_accepts(&self.origin.server, cx)
    }

    /// RFC 9846 section 4.3.11.1.
    pub(super) fn obfuscated_age(&self, now_millis: u64) -> u32 {
        (now_millis.saturating_sub(self.received_at_millis) as u32).wrapping_add(self.age_add)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("server_name", self.server_name())
            .finish_non_exhaustive()
    }
}

/// Turns the tickets of a confirmed connection into sessions.
pub(crate) struct TicketReceiver {
    store: Arc<dyn SessionStore>,
    origin: Origin,
    secret: ResumptionSecret,
    /// How many more tickets are kept, since each may cost the store a write.
    room: u8,
}

impl TicketReceiver {
    const MOST_TICKETS: u8 = 16;

    pub(super) fn new(
        store: Arc<dyn SessionStore>,
        origin: Origin,
        secret: ResumptionSecret,
    ) -> Self {
        Self {
            store,
            origin,
            secret,
            room: Self::MOST_TICKETS,
        }
    }

    pub(crate) fn keep(&mut self, ticket: &NewSessionTicket<'_>, cx: &Context<'_>) {
        let Some(room) = self.room.checked_sub(1) else {
            return;
        };
        self.room = room;
        let now = cx.unix_millis();
        let ticket_ends = now.saturating_add(u64::from(ticket.lifetime_seconds) * 1000);
        let authenticated_at = self.origin.authenticated_at_millis;
        let authentication_ends = authenticated_at.saturating_add(AUTHENTICATION_LIFETIME_MILLIS);
        let expires_at_millis = ticket_ends.min(authentication_ends);
        if now < expires_at_millis && ticket.ticket.len() <= NewSessionTicket::MAX_TICKET_LEN {
            self.store.put(Session {
                origin: self.origin.clone(),
                suite: self.secret.suite,
                psk: self.secret.psk(ticket.nonce),
                ticket: ticket.ticket.to_vec(),
                early_data: ticket.max_early_data.and_then(|_| cx.quic()?.learned()),
                age_add: ticket.age_add,
                received_at_millis: now,
                expires_at_millis,
            });
        }
    }
}

/// The newest sessions, in memory.
#[derive(Debug)]
pub struct SessionCache {
    sessions: Lock<VecDeque<Session>>,
    capacity: usize,
}

impl SessionCache {
    /// How many sessions one server name can take up.
    const PER_SERVER: usize = 32;

    /// Holds at most `capacity` sessions, over all servers.
    pub fn new(capacity: usize) -> Self {
        Self {
            sessions: Lock::default(),
            capacity,
        }
    }
}

impl Default for SessionCache {
    /// Holds 256 sessions.
    fn default() -> Self {
        Self::new(256)
    }
}

impl SessionStore for SessionCache {
    fn put(&self, session: Session) {
        let mut sessions = self.sessions.lock();
        let mut same_server =
            (0..sessions.len()).filter(|&at| sessions[at].server_name() == session.server_name());
        if let Some(oldest) = same_server.nth(Self::PER_SERVER - 1) {
            sessions.remove(oldest);
        }
        sessions.push_front(session);
        sessions.truncate(self.capacity);
    }

    fn take(&self, server_name: &ServerName<'_>) -> Option<Session> {
        let mut sessions = self.sessions.lock();
        let newest = sessions
            .iter()
            .position(|session| session.server_name() == server_name)?;
        sessions.remove(newest)
    }
}
