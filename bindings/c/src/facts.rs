//! What a connection tells of itself and its peer.

use std::cell::{OnceCell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;

use kem_certs::Name;
use kemtls_core::{Connection, PeerIdentity, Summary};

use crate::arguments::required;
use crate::connection::Handle;
use crate::status::{Failure, catch, printable};

/// What C has been given pointers into. Nothing leaves it, so they last as long as the handle.
#[derive(Default)]
pub(crate) struct Lent {
    words: RefCell<Vec<CString>>,
    peer: OnceCell<Peer>,
}

struct Peer {
    identity: PeerIdentity,
    fingerprint: CString,
    names: Vec<CString>,
}

/// Whether bytes wait to be sent to the peer.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_has_output(connection: Option<&Handle>) -> bool {
    ask(connection, |connection, _| {
        Some(!connection.output().is_empty())
    })
    .unwrap_or(false)
}

/// Whether this side may write. That can be before the connection is confirmed.
///
/// In a full KEMTLS handshake a client may write a round trip earlier: only the holder of the
/// server's key can read that, but so could an impostor if the key leaks later. In the other modes
/// a server may write before it knows who the client is. To avoid both, wait for confirmation.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_can_write(connection: Option<&Handle>) -> bool {
    ask(connection, |connection, _| Some(connection.can_write())).unwrap_or(false)
}

/// Whether the peer has proved its part of the handshake. Until then there is no peer, and an
/// attacker may have chosen the mode, group, cipher suite, protocol and server name.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_is_confirmed(connection: Option<&Handle>) -> bool {
    ask(connection, |connection, _| Some(connection.is_confirmed())).unwrap_or(false)
}

/// Whether a client's failed handshake may be due to a learned key or a ticket. Once the connection
/// is freed, the next one of that configuration goes without them.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_is_worth_retrying(connection: Option<&Handle>) -> bool {
    ask(connection, |connection, _| {
        Some(connection.is_worth_retrying())
    })
    .unwrap_or(false)
}

/// The number of the TLS alert that was sent or received when the connection failed, or -1.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_alert(connection: Option<&Handle>) -> c_int {
    let alert = ask(connection, |connection, _| connection.error()?.alert());
    alert.map_or(-1, |alert| alert.code().into())
}

/// "kemtls", "kemtls-pdk", "tls13" or "resumed"; NULL until that is settled.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_mode(connection: Option<&Handle>) -> *const c_char {
    word(connection, |summary| Some(summary.mode()?.name().into()))
}

/// The group of the key exchange, such as "X25519MLKEM768"; NULL until that is settled.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_group(connection: Option<&Handle>) -> *const c_char {
    word(connection, |summary| Some(summary.group()?.name().into()))
}

/// The cipher suite, such as "TLS_AES_128_GCM_SHA256"; NULL until that is settled.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_cipher_suite(connection: Option<&Handle>) -> *const c_char {
    word(connection, |summary| {
        Some(summary.cipher_suite()?.name().into())
    })
}

/// The ALPN protocol, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_alpn(connection: Option<&Handle>) -> *const c_char {
    word(connection, |summary| Some(summary.alpn()?.into()))
}

/// The name that the client asked for, or NULL. A server learns only DNS names.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_server_name(connection: Option<&Handle>) -> *const c_char {
    word(connection, |summary| {
        Some(summary.server_name()?.to_str().as_bytes().into())
    })
}

/// The SHA-256 of the peer's SubjectPublicKeyInfo, as 64 hex digits in lower case.
///
/// It is NULL until the connection is confirmed, and for an anonymous client.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_peer_fingerprint(connection: Option<&Handle>) -> *const c_char {
    peer(connection).map_or(ptr::null(), |peer| peer.fingerprint.as_ptr())
}

/// A name in the confirmed peer's certificate, counting from 0, or NULL after the last.
///
/// It begins with "dns:", "ip:", "email:" or "uri:", and is safe to print. A server that is known by
/// a pin alone has the names in the pin's file, if any.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_peer_name(connection: Option<&Handle>, index: usize) -> *const c_char {
    let name = peer(connection).and_then(|peer| peer.names.get(index));
    name.map_or(ptr::null(), |name| name.as_ptr())
}

/// The confirmed peer's own certificate in DER, with its length in `*len`.
///
/// It is NULL for an anonymous client, and for a server that is known by a bare key.
#[unsafe(no_mangle)]
pub extern "C" fn kemtls_peer_certificate(
    connection: Option<&Handle>,
    len: Option<&mut MaybeUninit<usize>>,
) -> *const u8 {
    let leaf = peer(connection).and_then(|peer| peer.identity.chain().first());
    let len = catch(|| Ok(required(len, "len")?.write(leaf.map_or(0, |der| der.len()))));
    len.ok().and(leaf).map_or(ptr::null(), |der| der.as_ptr())
}

fn ask<'a, T>(
    handle: Option<&'a Handle>,
    question: impl FnOnce(&'a Connection, &'a Lent) -> Option<T>,
) -> Option<T> {
    let answer = catch(|| {
        let handle = required(handle, "connection")?;
        let connection = handle.connection.as_ref().ok_or_else(Failure::bug)?;
        Ok(question(connection, &handle.lent))
    });
    answer.ok().flatten()
}

fn word(handle: Option<&Handle>, pick: fn(&Summary) -> Option<Vec<u8>>) -> *const c_char {
    let pointer = ask(handle, |connection, lent| {
        let word = CString::new(pick(connection.summary())?).ok()?;
        let mut words = lent.words.borrow_mut();
        if !words.contains(&word) {
            words.push(word.clone());
        }
        Some(words.iter().find(|kept| **kept == word)?.as_ptr())
    });
    pointer.unwrap_or(ptr::null())
}

fn peer(handle: Option<&Handle>) -> Option<&Peer> {
    ask(handle, |connection, lent| {
        let identity = connection.peer()?;
        Some(lent.peer.get_or_init(|| Peer {
            identity: identity.clone(),
            fingerprint: printable(hex::encode(identity.fingerprint())),
            names: identity.names().iter().filter_map(with_kind).collect(),
        }))
    })
}

/// Without its kind, an email address or a URI could pass for a host's name.
fn with_kind(name: &Name) -> Option<CString> {
    let kind = match name {
        Name::Dns(_) => "dns",
        Name::Ip(_) => "ip",
        Name::Email(_) => "email",
        Name::Uri(_) => "uri",
        _ => return None,
    };
    Some(printable(format_args!("{kind}:{name}")))
}
