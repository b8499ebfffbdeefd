//! The first `len` bytes of the HMAC of a message in pieces.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Sha256, Sha384};
use zeroize::Zeroize;

use crate::SharedSecret;

pub(crate) fn sha256(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    mac::<Hmac<Sha256>>(key, message, len)
}

pub(crate) fn sha384(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    mac::<Hmac<Sha384>>(key, message, len)
}

fn mac<M: Mac + KeyInit>(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    let mut mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
    for piece in message {
        mac.update(piece);
    }
    let mut tag = mac.finalize().into_bytes();
    let mut secret = SharedSecret::zeroed(len);
    secret.as_mut_bytes().copy_from_slice(&tag[..len]);
    tag.as_mut_slice().zeroize();
    secret
}
