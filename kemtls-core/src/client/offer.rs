//! What a client puts in its hellos, and the early records that follow the first.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_suite::{Entropy, KeyShare, SharedSecret};

#[cfg(not(target_os = "none"))]
use super::Session;
use super::setbacks::{Attempt, Tried};
use super::trust::Trust;
use crate::context::{Context, MayWrite};
use crate::msgs::{ClientOffer, HEADER_LEN, Outgoing, QuicOffer, StoredAuthKey, TicketOffer};
use crate::schedule::{EarlySecret, Transcript};
use crate::summary::Fact;
use crate::{CipherSuite, Error, Misuse, PeerIdentity, Standing, Violation, auth};

/// The most that a stored key's ciphertext or a ticket may add to a one-packet hello.
const ONE_PACKET_ALLOWANCE: usize = 1120;

/// Room for all of a usual hello but its keys, so that writing it allocates once.
const USUAL_REST_LEN: usize = 384;

pub(super) struct Offer {
    pub(super) trust: Trust,
    random: [u8; 32],
    pub(super) session_id: Vec<u8>,
    pub(super) key_shares: Vec<KeyShare>,
    pub(super) shortcut: Shortcut,
    /// In the first flight, whatever a retry has changed since.
    pub(super) sent_early_data: bool,
    #[cfg(not(target_os = "none"))]
    known_intermediates: Vec<[u8; 32]>,
}

/// A way for the server to do without sending its chain.
pub(super) enum Shortcut {
    None,
    StoredKey(StoredKeyOffer),
    #[cfg(not(target_os = "none"))]
    Ticket(Session),
}

pub(super) struct StoredKeyOffer {
    pub(super) server: PeerIdentity,
    ciphertext: Vec<u8>,
    pub(super) shared: SharedSecret,
    /// The credential in the early `Certificate`.
    pub(super) early_identity: Option<usize>,
    pub(super) early_data_time: Option<u64>,
}

impl Offer {
    pub(super) fn new(
        trust: Trust,
        has_early_data: bool,
        cx: &mut Context<'_>,
    ) -> Result<Self, Error> {
        let mut session_id = vec![0; if cx.has_records() { 32 } else { 0 }];
        cx.randomness().fill(&mut session_id)?;
        let config = &trust.config.0;
        let key_shares = config
            .first_shares
            .iter()
            .map(|&group| config.key_share(group, cx));
        let key_shares = key_shares.collect::<Result<_, _>>()?;
        let shortcut = Shortcut::choose(&trust, has_early_data, cx)?;
        let random = cx.randomness().array()?;
        cx.report_client_random(&random);
        let stored = shortcut.stored_key();
        let sent_early_data = stored.is_some_and(|stored| stored.early_data_time.is_some());
        #[cfg(not(target_os = "none"))]
        let sent_early_data = sent_early_data || shortcut.early_session().is_some();
        cx.report(Fact::Offered {
            stored_key: stored.is_some(),
            early_data: sent_early_data,
        });
        Ok(Self {
            // A one-packet hello has room for a shortcut or for these.
            #[cfg(not(target_os = "none"))]
            known_intermediates: match shortcut {
                Shortcut::StoredKey(_) | Shortcut::Ticket(_) if config.first_shares.is_empty() => {
                    Vec::new()
                }
                _ => trust.held.hashes(),
            },
            random,
            sent_early_data,
            trust,
            session_id,
            key_shares,
            shortcut,
        })
    }

    /// Anyone on the path can decline a stored key, or spoil the handshake before. A client that
    /// counts on PDK's forward secrecy must not be talked out of it (authkem section 5.1).
    pub(super) fn may_write_in_full_handshake(&self) -> MayWrite {
        // The setback may itself have made the store forget its key.
        let passed_over = self.trust.is_paused && self.trust.config.0.key_store.is_some();
        if passed_over || matches!(self.shortcut, Shortcut::StoredKey(_)) {
            MayWrite::OnceConfirmed
        } else {
            MayWrite::Now
        }
    }

    /// `None` if nothing in this offer could be left out of the next.
    pub(super) fn attempt(&self, cx: &Context<'_>) -> Option<Box<Attempt>> {
        let trust = &self.trust;
        let tried = match &self.shortcut {
            Shortcut::None => trust.is_paused.then_some(Tried::Without)?,
            #[cfg(not(target_os = "none"))]
            Shortcut::Ticket(_) => Tried::Shortcut {
                key: None,
                early_records: false,
            },
            Shortcut::StoredKey(stored) => Tried::Shortcut {
                key: match trust.stored_key.as_ref()?.standing() {
                    Standing::Pin => return None,
                    standing => Some(standing),
                },
                early_records: stored.early_identity.is_some() || stored.early_data_time.is_some(),
            },
        };
        Some(Attempt::new(
            &trust.config,
            &trust.server_name,
            cx.unix_millis(),
            tried,
        ))
    }

    /// Encodes a hello, and adds it to the transcript.
    pub(super) fn encode(
        &self,
        cookie: Option<&[u8]>,
        transcript: &mut Transcript,
        cx: &Context<'_>,
    ) -> Result<Vec<u8>, Error> {
        let config = &self.trust.config.0;
        let stored = self.shortcut.stored_key();
        let fingerprint = stored.map(|stored| stored.server.fingerprint());
        let offer = ClientOffer {
            random: &self.random,
            session_id: &self.session_id,
            cipher_suites: &config.settings.cipher_suites,
            server_name: match &self.trust.server_name {
                // RFC 6066 section 3: no final dot, and no addresses.
                ServerName::DnsName(name) => Some(name.as_ref().trim_end_matches('.')),
                _ => None,
            },
            groups: &config.settings.groups,
            schemes: &self.trust.schemes(),
            certificate_schemes: &config.settings.certificate_schemes,
            key_shares: &self.key_shares,
            alpn: &config.settings.alpn,
            record_size_limit: cx.record_size_limit(),
            cookie,
            known_intermediates: &[],
            cached_certificate: config.cached_chain.as_ref().map(|cached| &cached.hash),
            stored_key: stored
                .zip(fingerprint.as_ref())
                .map(|(stored, fingerprint)| StoredAuthKey {
                    fingerprint,
                    ciphertext: &stored.ciphertext,
                }),
            early_auth: stored.is_some_and(|stored| stored.early_identity.is_some()),
            early_data_time: stored.and_then(|stored| stored.early_data_time),
            wants_tickets: false,
            #[cfg(not(target_os = "none"))]
            quic: cx.quic().map(|quic| QuicOffer {
                parameters: &quic.own_parameters,
                early_data_limits: stored
                    .and_then(|stored| stored.early_data_time)
                    .and(quic.remembered.as_ref())
                    .map(|remembered| remembered.limits.hash()),
                resumes_early: self.shortcut.early_session().is_some(),
            }),
            ticket: None,
        };
        #[cfg(not(target_os = "none"))]
        let offer = ClientOffer {
            known_intermediates: &self.known_intermediates,
            wants_tickets: config.sessions.is_some(),
            ticket: self.shortcut.session().map(|session| TicketOffer {
                ticket: &session.ticket,
                obfuscated_age: session.obfuscated_age(cx.unix_millis()),
                binder: session.suite.hash().zeros(),
            }),
            ..offer
        };
        let shares = self.key_shares.iter().map(|share| share.as_bytes().len());
        let keys_len = shares.sum::<usize>() + stored.map_or(0, |stored| stored.ciphertext.len());
        let mut hello = Vec::with_capacity(keys_len + USUAL_REST_LEN);
        offer.write(cx.dialect(), &mut hello);
        if hello.len() - HEADER_LEN > usize::from(u16::MAX) {
            return Err(Misuse::HelloTooLong.into());
        }
        match &self.shortcut {
            #[cfg(not(target_os = "none"))]
            Shortcut::Ticket(session) => add_with_binder(&mut hello, session, transcript),
            _ => transcript.add(&hello),
        }
        Ok(hello)
    }

    /// Sends the early `Certificate` and 0-RTT data that the hello in `transcript` announced, in
    /// that order (authkem-psk section 3.2).
    pub(super) fn send_early_records(
        &self,
        data: &[u8],
        transcript: &mut Transcript,
        cx: &mut Context<'_>,
    ) -> Result<(), Error> {
        #[cfg(not(target_os = "none"))]
        if let Some(session) = self.shortcut.early_session() {
            let early = EarlySecret::new(session.suite, session.psk.as_bytes());
            return cx.write_with(early.early_data_traffic(&transcript.hash()));
        }
        let Shortcut::StoredKey(stored) = &self.shortcut else {
            return Ok(());
        };
        if stored.early_identity.is_none() && stored.early_data_time.is_none() {
            return Ok(());
        }
        let settings = &self.trust.config.0.settings;
        let early = EarlySecret::new(settings.cipher_suites[0], stored.shared.as_bytes());
        let hello_hash = transcript.hash();
        if let Some(index) = stored.early_identity {
            cx.write_with(early.early_handshake_traffic(&hello_hash))?;
            cx.send_alone(&settings.identities[index].certificate.message)?;
        }
        if stored.early_data_time.is_some() {
            cx.write_with(early.early_data_traffic(&hello_hash))?;
            if cx.has_records() {
                cx.send_early_data(data)?;
            }
        }
        Ok(())
    }
}

/// RFC 9846 section 4.3.11.2.
#[cfg(not(target_os = "none"))]
fn add_with_binder(hello: &mut [u8], session: &Session, transcript: &mut Transcript) {
    let binder_len = session.suite.hash().len();
    let (covered, binders) = hello.split_at_mut(hello.len() - ClientOffer::binders_len(binder_len));
    transcript.add_part(covered);
    let binder = EarlySecret::new(session.suite, session.psk.as_bytes()).binder(&transcript.hash());
    let start = binders.len() - binder_len;
    binders[start..].copy_from_slice(binder.as_bytes());
    transcript.add_part(binders);
}

impl Shortcut {
    pub(super) fn stored_key(&self) -> Option<&StoredKeyOffer> {
        match self {
            Self::StoredKey(stored) => Some(stored),
            _ => None,
        }
    }

    #[cfg(not(target_os = "none"))]
    fn session(&self) -> Option<&Session> {
        match self {
            Self::Ticket(session) => Some(session),
            _ => None,
        }
    }

    /// The session, if 0-RTT data goes with it.
    #[cfg(not(target_os = "none"))]
    fn early_session(&self) -> Option<&Session> {
        self.session()
            .filter(|session| session.early_data.is_some())
    }

    pub(super) fn session_suite(&self) -> Option<CipherSuite> {
        match self {
            #[cfg(not(target_os = "none"))]
            Self::Ticket(session) => Some(session.suite),
            _ => None,
        }
    }

    /// A stored key goes before a ticket.
    fn choose(trust: &Trust, has_early_data: bool, cx: &mut Context<'_>) -> Result<Self, Error> {
        if trust.is_paused {
            return Ok(Self::None);
        }
        let config = &trust.config.0;
        let one_packet = config.first_shares.is_empty();
        let fits = |len| !one_packet || len <= ONE_PACKET_ALLOWANCE;
        if let Some(stored) = &trust.stored_key
            && let Some(key) = stored.prepared()
            && fits(key.kem().ciphertext_len())
        {
            let (ciphertext, shared) = match auth::encapsulate(&key, cx) {
                Err(Error::Violation(Violation::BadCertificateKey))
                    if stored.standing() != Standing::Pin =>
                {
                    return Ok(Self::None);
                }
                result => result?,
            };
            let sends_certificate = stored.early_certificate() && !one_packet;
            return Ok(Self::StoredKey(StoredKeyOffer {
                server: stored.identity().clone(),
                ciphertext,
                shared,
                early_identity: config.early_identity(cx).filter(|_| sends_certificate),
                early_data_time: (has_early_data && !one_packet).then(|| cx.unix_millis()),
            }));
        }
        #[cfg(not(target_os = "none"))]
        if let Some(store) = &config.sessions
            && let Some(mut session) = store.take(&trust.server_name)
            && fits(session.ticket.len())
            && session.is_usable(trust, cx)
        {
            let may_send = !one_packet && config.settings.cipher_suites.contains(&session.suite);
            let allowed = session.early_data.take().filter(|_| may_send);
            if let Some(quic) = cx.quic_mut() {
                quic.remember(allowed, &config.settings.alpn);
                session.early_data.clone_from(&quic.remembered);
            }
            return Ok(Self::Ticket(session));
        }
        Ok(Self::None)
    }
}
