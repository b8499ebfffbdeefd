//! Finds the public-key objects in a message, for an observer.

use alloc::vec::Vec;

use super::{
    Certificate, CertificateVerify, ClientHello, HelloReply, KemEncapsulation, MessageKind,
};
use crate::{Field, FieldKind, Limits};

/// The exact kind of a message, and its fields. One that does not parse has none.
#[cfg_attr(target_os = "none", expect(unused_variables))]
pub(crate) fn describe(
    kind: MessageKind,
    body: &[u8],
    limits: &Limits,
) -> (MessageKind, Vec<Field>) {
    let mut fields = Vec::new();
    let mut add = |kind, len| fields.push(Field { kind, len });
    match kind {
        #[cfg(not(target_os = "none"))]
        MessageKind::ClientHello => {
            if let Ok(hello) = ClientHello::parse(body) {
                for (_, share) in hello.key_shares.iter() {
                    add(FieldKind::EphemeralKey, share.len());
                }
                if let Some(stored) = hello.extras.stored_key {
                    add(FieldKind::AuthenticationCiphertext, stored.ciphertext.len());
                }
            }
        }
        MessageKind::ServerHello => match HelloReply::parse(body) {
            Ok(HelloReply::Hello(hello)) => {
                add(FieldKind::EphemeralCiphertext, hello.key_share.len());
            }
            Ok(HelloReply::Retry(_)) => return (MessageKind::HelloRetryRequest, fields),
            Err(_) => {}
        },
        #[cfg(not(target_os = "none"))]
        MessageKind::Certificate => {
            let chain = Certificate::parse(body, limits).unwrap_or_default();
            for sizes in chain.iter().flat_map(kem_certs::CertificateSizes::of) {
                add(FieldKind::CertificateKey, sizes.public_key());
                add(FieldKind::CertificateSignature, sizes.signature());
            }
        }
        #[cfg(not(target_os = "none"))]
        MessageKind::CertificateVerify => {
            if let Ok(verify) = CertificateVerify::parse(body) {
                add(FieldKind::HandshakeSignature, verify.signature.len());
            }
        }
        MessageKind::KemEncapsulation => {
            if let Ok(KemEncapsulation(ciphertext)) = KemEncapsulation::parse(body) {
                add(FieldKind::AuthenticationCiphertext, ciphertext.len());
            }
        }
        _ => {}
    }
    (kind, fields)
}
