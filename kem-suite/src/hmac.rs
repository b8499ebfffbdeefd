//! The first `len` bytes of the HMAC of a message in pieces.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Sha256, Sha384};
use zeroize::Zeroize;

use crate::SharedSecret;

/// Whether the `sha2` crate's SHA-256 runs on the CPU's own instructions. On short inputs it is then
/// faster than AWS-LC's, whose every call has more to set up. Otherwise AWS-LC's assembly is.
#[cfg(not(target_os = "none"))]
pub fn has_sha_extensions() -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let is_present = std::arch::is_x86_feature_detected!("sha");
    #[cfg(target_arch = "aarch64")]
    let is_present = std::arch::is_aarch64_feature_detected!("sha2");
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    let is_present = false;
    is_present && !cfg!(sha2_backend = "soft")
}

pub(crate) fn sha256(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    #[cfg(not(any(target_os = "none", kemtls_bare_metal)))]
    if !has_sha_extensions() {
        return sha256_by_aws_lc(key, message, len);
    }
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
    let mut secret = SharedSecret::unset(len);
    secret.as_mut_bytes().copy_from_slice(&tag[..len]);
    tag.as_mut_slice().zeroize();
    secret
}

#[cfg(not(target_os = "none"))]
fn sha256_by_aws_lc(key: &[u8], message: &[&[u8]], len: usize) -> SharedSecret {
    use aws_lc_rs::hmac::{Context, HMAC_SHA256, Key};

    let mut context = Context::with_key(&Key::new(HMAC_SHA256, key));
    message.iter().for_each(|piece| context.update(piece));
    let mut secret = SharedSecret::unset(len);
    secret
        .as_mut_bytes()
        .copy_from_slice(&context.sign().as_ref()[..len]);
    secret
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_libraries_agree_whichever_this_cpu_gets() {
        for len in [0, 32, 64, 65, 200] {
            let (key, data) = (vec![1; len], vec![2; len]);
            let message = [&b"label"[..], &data];
            assert!(
                sha256_by_aws_lc(&key, &message, 20) == mac::<Hmac<Sha256>>(&key, &message, 20)
            );
        }
    }
}
