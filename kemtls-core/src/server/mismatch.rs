//! What the client offered and what we enable, for a choice on which the two have nothing in common.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Display;

use kem_suite::{Group, KeyAlgorithm};

use super::config::ServerSettings;
use crate::context::Context;
use crate::identity::{Identity, schemes};
use crate::msgs::ClientHello;
use crate::summary::Fact;
use crate::{CipherSuite, Error, Incompatibility};

/// A hello can list thousands.
const MOST_LISTED: usize = 24;
const LONGEST_PROTOCOL: usize = 32;

/// `credentials` are those that could have served this hello.
pub(super) fn report<'a>(
    error: &Error,
    config: &ServerSettings,
    hello: &ClientHello<'_>,
    credentials: impl IntoIterator<Item = &'a Identity>,
    cx: &mut Context<'_>,
) {
    let ours = &config.settings;
    let (offered, enabled) = match error {
        Error::Incompatible(Incompatibility::CipherSuite) => {
            let known = CipherSuite::ALL.iter().map(|it| (it.code(), it.name()));
            let offered = named(hello.cipher_suites.iter(), known);
            (offered, list(&ours.cipher_suites))
        }
        Error::Incompatible(Incompatibility::Group) => {
            let known = Group::all().into_iter().map(|it| (it.code(), it.name()));
            (named(hello.groups.iter(), known), list(&ours.groups))
        }
        Error::Incompatible(Incompatibility::Alpn) => {
            let offered = hello.extras.alpn.iter().flat_map(|names| names.iter());
            let enabled = ours.alpn.iter().map(|name| protocol(name));
            (list(offered.map(protocol)), list(enabled))
        }
        Error::Incompatible(Incompatibility::Authentication) => {
            let known = KeyAlgorithm::all().into_iter().flat_map(|it| {
                let codes = schemes(it).into_iter();
                codes.map(move |code| (code, it.name()))
            });
            let offered = hello.extras.wishes.schemes.into_iter();
            let offered = named(offered.flat_map(|codes| codes.iter()), known);
            let enabled = credentials.into_iter().map(|own| own.key.algorithm());
            (offered, list(enabled))
        }
        _ => return,
    };
    let text = format!("offered: {offered}; enabled: {enabled}");
    cx.report(Fact::Mismatch(&text));
}

fn named(
    codes: impl Iterator<Item = u16>,
    known: impl Iterator<Item = (u16, &'static str)>,
) -> String {
    let known = Vec::from_iter(known);
    list(codes.map(
        |code| match known.iter().find(|(known, _)| *known == code) {
            Some((_, name)) => name.to_string(),
            None => format!("{code:#06x}"),
        },
    ))
}

fn protocol(name: &[u8]) -> impl Display + '_ {
    name[..name.len().min(LONGEST_PROTOCOL)].escape_ascii()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().map(|item| item.to_string());
    let mut listed = Vec::new();
    for item in items.by_ref().take(MOST_LISTED) {
        if !listed.contains(&item) {
            listed.push(item);
        }
    }
    listed.extend(items.next().map(|_| "...".into()));
    match listed.is_empty() {
        true => "none".into(),
        false => listed.join(", "),
    }
}
