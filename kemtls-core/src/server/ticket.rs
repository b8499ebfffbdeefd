//! What a ticket holds, and when it is honoured.

use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_suite::KeyAlgorithm;

use super::config::ServerSettings;
use super::negotiate;
use crate::channel::Channel;
use crate::identity::{is_kem, load_algorithm, schemes};
use crate::msgs::{ClientHello, NewSessionTicket, Put, Reader};
use crate::schedule::{EarlySecret, ResumptionSecret, Secret, Transcript};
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

/// Sends one ticket, unless the client's chain is too long to carry in it.
pub(super) fn issue(
    keys: &TicketKeys,
    origin: &Origin,
    secret: &ResumptionSecret,
    channel: &mut Channel,
) -> Result<(), Error> {
    let now = channel.unix_millis();
    let mut contents = Vec::new();
    contents.put_bytes::<1>(name_bytes(channel.summary.server_name.as_ref()));
    contents.put_bytes::<1>(origin.server_algorithm.name().as_bytes());
    contents.put_nested::<3>(|out| origin.client.iter().for_each(|client| client.store(out)));
    contents.extend(origin.authenticated_at_millis.to_be_bytes());
    // A connection issues one ticket, so an empty nonce is unique.
    let contents = secret.psk(&[]).store_with_suite(secret.suite, &contents);
    let ticket = keys.seal(&contents, now, &mut channel.randomness)?;
    let lifetime_seconds = (origin.millis_left(now) / 1000) as u32;
    if ticket.len() <= NewSessionTicket::MAX_TICKET_LEN && lifetime_seconds > 0 {
        let age_add = u32::from_be_bytes(channel.randomness.array()?);
        channel.send_untracked(&NewSessionTicket {
            lifetime_seconds,
            age_add,
            nonce: &[],
            ticket: &ticket,
        });
    }
    Ok(())
}

/// A ticket that we honour, from a client that has shown that it holds the secret.
pub(super) struct Redeemed {
    pub(super) index: u16,
    pub(super) early: EarlySecret,
    pub(super) origin: Origin,
}

/// `before` is the transcript up to this hello. A ticket that we do not honour is no error.
pub(super) fn redeem(
    config: &ServerSettings,
    hello: &ClientHello<'_>,
    hello_bytes: &[u8],
    before: &Transcript,
    suite: CipherSuite,
    channel: &mut Channel,
) -> Result<Option<Redeemed>, Error> {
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
        if ticket.suite.hash() != suite.hash() || !ticket.fits(config, hello, channel) {
            continue;
        }
        let early = EarlySecret::new(suite, ticket.psk.as_bytes());
        let covered =
            before.hash_with(&hello_bytes[..hello_bytes.len() - hello.extras.binders_len]);
        let matched = early.binder_key().verify(&covered, offer.binder);
        matched.ok_or(Violation::BadBinder)?;
        if ticket.client_is_still_accepted(config, channel) {
            return Ok(Some(Redeemed {
                index,
                early,
                origin: ticket.origin,
            }));
        }
    }
    Ok(None)
}

struct Contents<'a> {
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
        let (suite, psk) = Secret::load_with_suite(reader)?;
        Ok(Self {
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
    fn fits(&self, config: &ServerSettings, hello: &ClientHello<'_>, channel: &Channel) -> bool {
        let left = self.origin.millis_left(channel.unix_millis());
        let server_name = channel.summary.server_name.as_ref();
        let algorithm = self.origin.server_algorithm;
        let client_accepts = hello.extras.wishes.schemes.is_none_or(|listed| {
            let mut schemes = schemes(algorithm).into_iter();
            schemes.any(|scheme| listed.contains(scheme))
        });
        let we_still_offer = (is_kem(algorithm) && config.pdk_keys.is_some())
            || negotiate::credentials(config, server_name)
                .any(|own| is_kem(own.key.algorithm()) == is_kem(algorithm));
        (1..=AUTHENTICATION_LIFETIME_MILLIS + CLOCK_SKEW_MILLIS).contains(&left)
            && self.server_name == name_bytes(server_name)
            && client_accepts
            && we_still_offer
    }

    fn client_is_still_accepted(&self, config: &ServerSettings, channel: &mut Channel) -> bool {
        let Some(client) = &self.origin.client else {
            return !config.requires_client_certificate();
        };
        let by_kem = is_kem(client.algorithm());
        matches!(
            config.check_client(client.chain(), by_kem, channel),
            Ok(Some(_))
        )
    }
}
