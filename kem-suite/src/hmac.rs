//! The first `len` bytes of the HMAC of a message in pieces. AWS-LC has assembly for CPUs without
//! SHA extensions too.

use aws_lc_rs::hmac::{Algorithm, Context, HMAC_SHA256, HMAC_SHA384, Key};

use crate::SharedSecret;

pub(crate) fn sha256(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    mac(HMAC_SHA256, key, message, len)
}

pub(crate) fn sha384(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    mac(HMAC_SHA384, key, message, len)
}

fn mac(algorithm: Algorithm, key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    let mut context = Context::with_key(&Key::new(algorithm, key));
    message.iter().for_each(|piece| context.update(piece));
    let mut secret = SharedSecret::zeroed(len);
    secret
        .as_mut_bytes()
        .copy_from_slice(&context.sign().as_ref()[..len]);
    secret
}
