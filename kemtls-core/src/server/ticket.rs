//! What a ticket holds, and when it is honoured.

use alloc::vec::Vec;
use core::time::Duration;

use kem_certs::Intermediate;
use kem_certs::pki_types::{CertificateDer, ServerName};
use kem_suite::KeyAlgorithm;

use super::Handshake;
use super::negotiate::Terms;
use crate::context::Context;
use crate::identity::{Method, is_kem, load_algorithm, schemes};
use crate::intermediates::Held;
use crate::msgs::{NewSessionTicket, Put, Reader, TicketOffer};
use crate::platform::clock;
use crate::quic;
use crate::schedule::{EarlySecret, ResumptionSecret, Secret, TranscriptHash};
use crate::{CipherSuite, Error, MessageKind, PeerIdentity, TicketKeys, Violation};

/// How long resumption can stand in for a handshake with certificates.
pub(crate) const AUTHENTICATION_LIFETIME_MILLIS: u64 = 24 * 60 * 60 * 1000;
/// How far the clock of the server that issued a ticket may be ahead of ours.
const CLOCK_SKEW_MILLIS: u64 = 60 * 1000;
/// Each ticket that is tried can cost a chain's validation.
const MOST_TICKETS_TRIED: u16 = 4;

/// The handshake with certificates from which a ticket descends.
pub(super) struct Origin {
    pub(super) server_algorithm: KeyAlgorithm,
    pub(super) client: Option<PeerIdentity>,
    pub(super) authenticated_at_millis: u64,
}

impl Origin {
    fn millis_left(&self, now_millis: u64) -> u64 {
        let ends = self.authenticated_at_millis;
        ends.saturating_add(AUTHENTICATION_LIFETIME_MILLIS)
            .saturating_sub(now_millis)
    }
}

fn name_bytes<'a>(server_name: Option<&'a ServerName<'_>>) -> &'a [u8] {
    match server_name {
        Some(ServerName::DnsName(name)) => name.as_ref().as_bytes(),
        _ => &[],
    }
}

/// Sends one ticket, unless the client's chain is too long for one.
pub(super) fn issue(
    keys: &TicketKeys,
    handshake: &Handshake,
    origin: &Origin,
    secret: &ResumptionSecret,
    cx: &mut Context<'_>,
) -> Result<(), Error> {
    let now = cx.unix_millis();
    let client = match &origin.client {
        Some(client) => match keys.shorten(client.chain()) {
            Some(short) => Some(client.with_chain(short)),
            None => return Ok(()),
        },
        None => None,
    };
    let mut contents = Vec::new();
    contents.put_bytes::<1>(name_bytes(handshake.server_name.as_ref()));
    contents.put_bytes::<1>(origin.server_algorithm.name().as_bytes());
    contents.put_nested::<3>(|out| client.iter().for_each(|client| client.store(out)));
    contents.extend(origin.authenticated_at_millis.to_be_bytes());
    let early_data = EarlyData::allow(handshake, cx)?;
    if let Some(early_data) = &early_data {
        early_data.store(&mut contents);
    }
    // A connection issues one ticket, so an empty nonce is unique.
    let contents = secret.psk(&[]).store_with_suite(secret.suite, &contents);
    let ticket = keys.seal(&contents, now, cx.randomness())?;
    let lifetime_seconds = (origin.millis_left(now) / 1000) as u32;
    if ticket.len() <= NewSessionTicket::MAX_TICKET_LEN && lifetime_seconds > 0 {
        let age_add = match &early_data {
            Some(early_data) => early_data.age_add,
            None => u32::from_be_bytes(cx.randomness().array()?),
        };
        cx.send_untracked(&NewSessionTicket {
            lifetime_seconds,
            age_add,
            nonce: &[],
            ticket: &ticket,
            max_early_data: early_data.map(|_| quic::MAX_EARLY_DATA),
        });
    }
    Ok(())
}

/// A ticket that we honour, from a client that has shown that it holds the secret.
pub(super) struct Redeemed {
    pub(super) index: u16,
    pub(super) early: EarlySecret,
    /// Whether its 0-RTT data is accepted.
    pub(super) early_data: bool,
    pub(super) origin: Origin,
}

/// `covered` is the transcript up to the binders. A ticket that we do not honour is no error.
pub(super) fn redeem(
    terms: &Terms<'_, '_>,
    held: &Held,
    covered: &TranscriptHash,
    cx: &mut Context<'_>,
) -> Result<Option<Redeemed>, Error> {
    let Terms {
        config,
        hello,
        suite,
        ..
    } = *terms;
    let keys = config.ticket_keys.as_ref();
    let Some(keys) = keys.filter(|_| hello.extras.wants_tickets()) else {
        return Ok(None);
    };
    for (index, offer) in (0..MOST_TICKETS_TRIED).zip(hello.extras.tickets()) {
        let Some(contents) = keys.open(offer.ticket) else {
            continue;
        };
        let Ok(ticket) = Reader::whole(MessageKind::NewSessionTicket, &contents, Contents::read)
        else {
            continue;
        };
        if ticket.suite.hash() != suite.hash() || !ticket.fits(terms, cx) {
            continue;
        }
        let early = EarlySecret::new(suite, ticket.psk.as_bytes());
        if !early.binder(covered).matches(offer.binder) {
            return Err(Violation::BadBinder.into());
        }
        let mut origin = ticket.origin;
        if let Some(client) = origin.client.take() {
            let chain = keys.restore(client.chain());
            origin.client = chain.and_then(|chain| check_again(chain, &client, terms, held, cx));
            if origin.client.is_none() {
                continue;
            }
        } else if config.requires_client_certificate() {
            continue;
        }
        // RFC 9846 section 4.3.10.
        let allowed = ticket
            .early_data
            .filter(|_| index == 0 && ticket.suite == suite);
        return Ok(Some(Redeemed {
            early_data: allowed.is_some_and(|allowed| allowed.admits(&offer, terms, cx)),
            index,
            early,
            origin,
        }));
    }
    Ok(None)
}

/// The client with its whole chain, if a full handshake would accept that today.
fn check_again(
    chain: Vec<CertificateDer<'static>>,
    client: &PeerIdentity,
    terms: &Terms<'_, '_>,
    held: &Held,
    cx: &mut Context<'_>,
) -> Option<PeerIdentity> {
    // Servers and their clients mostly have one CA, so a new server need not see a full handshake first.
    let own = terms.identities.iter().flat_map(|own| &*own.issuers);
    let mut chain: Vec<CertificateDer<'_>> = chain;
    Intermediate::complete(&mut chain, held.iter().chain(own.map(|own| &**own)));
    let method = Method::of(client.algorithm());
    let checked = terms.config.check_client(&chain, method, cx).ok()??;
    Some(client.with_chain(checked.chain))
}

/// What a ticket holds if it allows 0-RTT data, which only one from QUIC does.
struct EarlyData<'a> {
    alpn: &'a [u8],
    limits_hash: [u8; 32],
    issued_at_millis: u64,
    age_add: u32,
}

impl<'a> EarlyData<'a> {
    /// It stands where other tickets have their cipher suite, so an older release passes this one over.
    const MARK: u16 = 0;

    fn allow(handshake: &'a Handshake, cx: &mut Context<'_>) -> Result<Option<Self>, Error> {
        let quic = cx
            .quic()
            .filter(|_| handshake.config.0.replay_guard.is_some());
        let limits_hash = quic.and_then(quic::Negotiation::own_limits_hash);
        let Some((limits_hash, alpn)) = limits_hash.zip(handshake.alpn.as_deref()) else {
            return Ok(None);
        };
        Ok(Some(Self {
            alpn,
            limits_hash,
            issued_at_millis: cx.unix_millis(),
            age_add: u32::from_be_bytes(cx.randomness().array()?),
        }))
    }

    fn store(&self, out: &mut Vec<u8>) {
        out.put_u16(Self::MARK);
        out.put_bytes::<1>(self.alpn);
        out.extend(self.limits_hash);
        out.extend(self.issued_at_millis.to_be_bytes());
        out.extend(self.age_add.to_be_bytes());
    }

    fn load(reader: &mut Reader<'a>) -> Result<Option<Self>, Error> {
        if reader.clone().u16()? != Self::MARK {
            return Ok(None);
        }
        reader.u16()?;
        Ok(Some(Self {
            alpn: reader.bytes::<1>()?,
            limits_hash: *reader.array()?,
            issued_at_millis: reader.u64()?,
            age_add: reader.u32()?,
        }))
    }

    /// The binder covers the whole hello, and so stands for this flight (RFC 9846 section 8.2).
    fn admits(&self, offer: &TicketOffer<'_>, terms: &Terms<'_, '_>, cx: &Context<'_>) -> bool {
        let age = offer.obfuscated_age.wrapping_sub(self.age_add);
        let sent_at_millis = self.issued_at_millis.saturating_add(age.into());
        let sent_at = clock::after_epoch(Duration::from_millis(sent_at_millis));
        terms.hello.extras.early_data
            && terms.alpn == Some(self.alpn)
            && cx
                .quic()
                .is_some_and(|quic| quic.still_has_limits(Some(&self.limits_hash)))
            && (terms.config.replay_guard.as_ref().zip(sent_at))
                .is_some_and(|(guard, sent_at)| guard.admit(offer.binder, sent_at, cx.now()))
    }
}

struct Contents<'a> {
    early_data: Option<EarlyData<'a>>,
    server_name: &'a [u8],
    origin: Origin,
    suite: CipherSuite,
    psk: Secret,
}

impl<'a> Contents<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Error> {
        let server_name = reader.bytes::<1>()?;
        let origin = Origin {
            server_algorithm: load_algorithm(reader)?,
            client: reader.list::<3, _>(PeerIdentity::load)?.pop(),
            authenticated_at_millis: reader.u64()?,
        };
        let early_data = EarlyData::load(reader)?;
        let (suite, psk) = Secret::load_with_suite(reader)?;
        Ok(Self {
            early_data,
            server_name,
            origin,
            suite,
            psk,
        })
    }

    /// The checks of time, name, and how the server authenticated.
    ///
    /// The server's key itself is the client's to check, so that servers with different keys can
    /// honour each other's tickets.
    fn fits(&self, terms: &Terms<'_, '_>, cx: &Context<'_>) -> bool {
        let left = self.origin.millis_left(cx.unix_millis());
        let algorithm = self.origin.server_algorithm;
        let client_accepts = terms.hello.extras.wishes.schemes.is_none_or(|listed| {
            let mut schemes = schemes(algorithm).into_iter();
            schemes.any(|scheme| listed.contains(scheme))
        });
        let we_still_offer = (is_kem(algorithm) && terms.config.pdk_keys.is_some())
            || terms
                .credentials()
                .any(|(_, own)| Method::of(own.key.algorithm()) == Method::of(algorithm));
        (1..=AUTHENTICATION_LIFETIME_MILLIS + CLOCK_SKEW_MILLIS).contains(&left)
            && self.server_name == name_bytes(terms.server_name)
            && client_accepts
            && we_still_offer
    }
}
