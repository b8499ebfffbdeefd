//! The choices that a server makes from a `ClientHello`.

use alloc::boxed::Box;
use alloc::vec::Vec;

use kem_certs::pki_types::ServerName;
use kem_certs::{PrivateKey, Purpose};
use kem_suite::Group;

use super::config::ServerSettings;
use crate::channel::Channel;
use crate::identity::{OwnIdentity, choose, is_kem};
use crate::msgs::ClientHello;
use crate::{CipherSuite, Error, Incompatibility, Violation};

pub(super) fn server_name(hello: &ClientHello<'_>) -> Result<Option<ServerName<'static>>, Error> {
    match hello.extras.server_name.map(ServerName::try_from) {
        Some(Ok(ServerName::DnsName(name))) => Ok(Some(name.to_lowercase_owned().into())),
        // RFC 6066 forbids addresses, but some clients send them.
        Some(Ok(_)) | None => Ok(None),
        Some(Err(_)) => Err(Violation::BadServerName.into()),
    }
}

/// Our order decides, except that early records are under the client's first suite.
pub(super) fn cipher_suite(
    config: &ServerSettings,
    hello: &ClientHello<'_>,
) -> Result<CipherSuite, Error> {
    let mut ours = config.settings.cipher_suites.iter().copied();
    let for_early_records = ours.clone().find(|&suite| is_first_suite(hello, suite));
    for_early_records
        .filter(|_| hello.extras.announces_early_records())
        .or_else(|| ours.find(|suite| hello.cipher_suites.contains(suite.code())))
        .ok_or(Incompatibility::CipherSuite.into())
}

pub(super) fn is_first_suite(hello: &ClientHello<'_>, suite: CipherSuite) -> bool {
    hello.cipher_suites.iter().next() == Some(suite.code())
}

/// Any share for one of our groups saves a round trip, and is taken, unless it is classical and
/// we would rather have a post-quantum group that the client supports.
pub(super) fn group(config: &ServerSettings, hello: &ClientHello<'_>) -> Result<Group, Error> {
    let ours = config.settings.groups.iter().copied();
    let mut common = ours.filter(|group| hello.groups.contains(group.code()));
    let best = common.clone().next().ok_or(Incompatibility::Group)?;
    let good_enough = |group: Group| group.is_post_quantum() || !best.is_post_quantum();
    let at_hand = common.find(|&group| good_enough(group) && hello.share_for(group).is_some());
    Ok(at_hand.unwrap_or(best))
}

pub(super) fn alpn(
    config: &ServerSettings,
    hello: &ClientHello<'_>,
) -> Result<Option<Box<[u8]>>, Error> {
    let ours = &config.settings.alpn;
    let Some(theirs) = hello.extras.alpn.as_ref().filter(|_| !ours.is_empty()) else {
        return Ok(None);
    };
    let common = ours
        .iter()
        .find(|name| theirs.iter().any(|offered| offered == *name));
    Ok(Some(common.ok_or(Incompatibility::Alpn)?.as_slice().into()))
}

/// The credentials for a server name. If none covers it, all are tried, so that the client can
/// tell its user which names there are, or match its pin.
pub(super) fn credentials<'a>(
    config: &'a ServerSettings,
    server_name: Option<&'a ServerName<'_>>,
) -> impl Iterator<Item = &'a OwnIdentity> {
    let identities = &config.settings.identities;
    let served = server_name.filter(|name| {
        identities.len() > 1 && identities.iter().any(|own| own.credential.covers(name))
    });
    let identities = identities.iter();
    identities.filter(move |own| served.is_none_or(|name| own.credential.covers(name)))
}

/// The credential to send, and the scheme under which the client accepts it.
pub(super) fn credential(
    config: &ServerSettings,
    hello: &ClientHello<'_>,
    channel: &Channel,
) -> Result<(OwnIdentity, u16), Error> {
    let wishes = &hello.extras.wishes;
    wishes.schemes.ok_or(Violation::MissingExtension)?;
    let served: Vec<_> = credentials(config, channel.summary.server_name.as_ref()).collect();
    let chosen = choose(
        served.iter().copied().enumerate(),
        wishes,
        Purpose::Server,
        channel.unix_time(),
    );
    let (index, scheme) = chosen.ok_or(Incompatibility::Authentication)?;
    Ok((served[index].clone(), scheme))
}

/// The private key for a client's `stored_auth_key`, if we hold it for this server name.
pub(super) fn stored_key(
    config: &ServerSettings,
    fingerprint: &[u8],
    channel: &Channel,
) -> Option<PrivateKey> {
    let fingerprint: &[u8; 32] = fingerprint.try_into().ok()?;
    let server_name = channel.summary.server_name.as_ref();
    let certified = config.settings.identities.iter().find(|own| {
        own.fingerprint == *fingerprint
            && server_name.is_none_or(|name| own.credential.covers(name))
    });
    let key = match certified {
        Some(own) => own.key.clone(),
        None => config
            .pdk_keys
            .as_ref()?
            .find(fingerprint, server_name, channel.now)?,
    };
    is_kem(key.algorithm()).then_some(key)
}
