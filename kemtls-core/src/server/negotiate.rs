//! The choices that a server makes from a `ClientHello`.

use alloc::borrow::Cow;
use alloc::sync::Arc;
use kem_certs::pki_types::ServerName;

use kem_suite::Group;

use super::config::ServerSettings;
use crate::context::Context;
use crate::identity::{Identity, choose, is_kem};
use crate::msgs::ClientHello;
use crate::seams::OwnKey;
use crate::transport::Intent;
use crate::{CipherSuite, Error, HelloInfo, Incompatibility, Limits, Refusal, Side, Violation};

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
    // A ticket's 0-RTT data is under the suite that we chose before.
    let extras = &hello.extras;
    let resumes_early = extras.quic_parameters.is_some() && extras.stored_key.is_none();
    let for_early_records = ours.clone().find(|&suite| is_first_suite(hello, suite));
    for_early_records
        .filter(|_| extras.announces_early_records() && !resumes_early)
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

pub(super) fn alpn<'a>(
    config: &'a ServerSettings,
    hello: &ClientHello<'_>,
    cx: &Context<'_>,
) -> Result<Option<&'a [u8]>, Error> {
    let ours = &config.settings.alpn;
    let Some(theirs) = hello.extras.alpn.as_ref().filter(|_| !ours.is_empty()) else {
        // RFC 9001 section 8.1.
        return match cx.quic() {
            Some(_) => Err(Incompatibility::Alpn.into()),
            None => Ok(None),
        };
    };
    let common = ours
        .iter()
        .find(|name| theirs.iter().any(|offered| offered == *name));
    Ok(Some(common.ok_or(Incompatibility::Alpn)?))
}

/// A hello is for QUIC or for records, and never moves from one to the other (RFC 9001 section 8.2).
pub(super) fn transport(hello: &ClientHello<'_>, cx: &mut Context<'_>) -> Result<(), Violation> {
    match cx.quic_mut() {
        Some(quic) => quic.on_hello(hello),
        None if hello.extras.quic_parameters.is_some() => Err(Violation::UnsolicitedExtension),
        None => Ok(()),
    }
}

/// Keeps to the client's limit, and returns the one to answer with (RFC 8449 section 4).
pub(super) fn record_size_limit(
    hello: &ClientHello<'_>,
    cx: &mut Context<'_>,
) -> Result<Option<u16>, Error> {
    let Some(theirs) = hello.extras.record_size_limit.filter(|_| cx.has_records()) else {
        return Ok(None);
    };
    let ours = cx
        .limits()
        .record_size
        .unwrap_or(*Limits::RECORD_SIZES.end());
    cx.announce(Intent::PeerRecordLimit(theirs))?;
    cx.announce(Intent::OwnRecordLimit(ours))?;
    Ok(Some(ours))
}

/// The credentials that may serve this client, with the KEM keys first.
pub(super) fn identities<'a>(
    config: &'a ServerSettings,
    hello: &ClientHello<'_>,
    server_name: Option<&ServerName<'static>>,
    alpn: Option<&[u8]>,
) -> Result<Cow<'a, [Identity]>, Error> {
    let Some(chooser) = &config.chooser else {
        return Ok(Cow::Borrowed(&config.settings.identities));
    };
    let offered_alpn = hello
        .extras
        .alpn
        .iter()
        .flat_map(|list| list.iter())
        .collect();
    let chosen = chooser.choose(&HelloInfo {
        server_name,
        offered_alpn,
        alpn,
    });
    let mut chosen = chosen.map_err(Error::HelloRefused)?;
    if config.client_auth.is_some() {
        // Otherwise `CertificateRequest` could list no scheme.
        let paired = config.settings.check_credentials_pair_up(&chosen);
        paired.map_err(|error| Error::HelloRefused(Refusal::new(error)))?;
    }
    chosen.sort_by_key(|own| !is_kem(own.key.algorithm()));
    Ok(Cow::Owned(chosen))
}

/// The `ClientHello` that is answered, and what has been settled before the mode is.
pub(super) struct Terms<'a, 'hello> {
    pub(super) config: &'a ServerSettings,
    pub(super) hello: &'a ClientHello<'hello>,
    pub(super) suite: CipherSuite,
    pub(super) server_name: Option<&'a ServerName<'static>>,
    pub(super) alpn: Option<&'a [u8]>,
    pub(super) identities: &'a [Identity],
}

impl Terms<'_, '_> {
    fn covers(&self, own: &Identity) -> bool {
        self.server_name
            .is_none_or(|name| own.certified.covers(name))
    }

    /// The credentials for the server name, with their indices. If none covers it, all are tried,
    /// so that the client can tell its user which names there are, or match its pin.
    pub(super) fn credentials(&self) -> impl Iterator<Item = (usize, &Identity)> {
        let is_served =
            self.identities.len() > 1 && self.identities.iter().any(|own| self.covers(own));
        let identities = self.identities.iter().enumerate();
        identities.filter(move |(_, own)| !is_served || self.covers(own))
    }

    /// The credential to send, and the scheme under which the client accepts it.
    pub(super) fn credential(&self, cx: &Context<'_>) -> Result<(&Identity, u16), Error> {
        let wishes = &self.hello.extras.wishes;
        wishes.schemes.ok_or(Violation::MissingExtension)?;
        let chosen = choose(self.credentials(), wishes, Side::Server, cx.unix_time());
        let (index, scheme) = chosen.ok_or(Incompatibility::Authentication)?;
        Ok((&self.identities[index], scheme))
    }

    /// The private key for a client's `stored_auth_key`, if we hold it for this server name.
    pub(super) fn stored_key(
        &self,
        fingerprint: &[u8],
        cx: &Context<'_>,
    ) -> Option<Arc<dyn OwnKey>> {
        let fingerprint: &[u8; 32] = fingerprint.try_into().ok()?;
        let mut identities = self.identities.iter();
        let key = match identities.find(|own| own.fingerprint == *fingerprint && self.covers(own)) {
            Some(own) => own.key.clone(),
            None => Arc::new(self.config.pdk_keys.as_ref()?.find(
                fingerprint,
                self.server_name,
                cx.now(),
            )?),
        };
        is_kem(key.algorithm()).then_some(key)
    }
}
