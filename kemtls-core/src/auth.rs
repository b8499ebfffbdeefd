//! The steps by which either side proves, or checks, possession of a key.

use alloc::vec::Vec;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{PrivateKey, PublicKey};
use kem_suite::{KemPublicKey, SharedSecret};

use crate::channel::Channel;
use crate::identity::OwnIdentity;
use crate::msgs::{Aligned, Certificate, CertificateVerify, Finished, KemEncapsulation, Message};
use crate::schedule::{FinishedKey, FinishedMatched, Transcript};
use crate::{Error, MessageKind, Operation, Side, Violation};

const HPKE_INFO: &[u8] = b"tls13 auth-kem";

fn exporter_context(key_holder: Side) -> &'static [u8] {
    match key_holder {
        Side::Client => b"client authentication",
        Side::Server => b"server authentication",
    }
}

/// Sends our chain, or an empty one.
pub(crate) fn send_certificate(
    own: Option<&OwnIdentity>,
    transcript: &mut Transcript,
    channel: &mut Channel,
) {
    match own {
        Some(own) => {
            channel.send_encoded(&own.certificate.message);
            transcript.add(&own.certificate.message);
        }
        None => channel.send(&Certificate(&[]), transcript),
    }
}

pub(crate) fn read_certificate<'a>(
    message: Message<'a>,
    transcript: &mut Transcript,
    channel: &Channel,
) -> Result<Vec<CertificateDer<'a>>, Error> {
    transcript.add(message.bytes);
    Certificate::parse(message.body(), &channel.limits)
}

pub(crate) fn encapsulate(
    key: &KemPublicKey,
    channel: &mut Channel,
) -> Result<(Vec<u8>, SharedSecret), Error> {
    let context = exporter_context(channel.side.peer());
    channel
        .perform(Operation::Encapsulate, |randomness| {
            key.encapsulate(HPKE_INFO, context, randomness)
        })
        .map_err(|error| Error::from_kem(error, Violation::BadCertificateKey))
}

pub(crate) fn decapsulate(
    own_key: &PrivateKey,
    ciphertext: &[u8],
    channel: &mut Channel,
) -> Result<SharedSecret, Error> {
    let key = own_key.as_kem().ok_or(Violation::BadEncapsulation)?;
    let context = exporter_context(channel.side);
    channel
        .perform(Operation::Decapsulate, |_| {
            key.decapsulate(ciphertext, HPKE_INFO, context)
        })
        .map_err(|error| Error::from_kem(error, Violation::BadEncapsulation))
}

pub(crate) fn send_encapsulation(
    peer_key: &PublicKey,
    transcript: &mut Transcript,
    channel: &mut Channel,
) -> Result<SharedSecret, Error> {
    let key = peer_key.as_kem();
    let key = key.ok_or(Error::KeyNotAccepted(peer_key.algorithm()))?;
    let (ciphertext, shared) = encapsulate(key, channel)?;
    channel.send(&KemEncapsulation(&ciphertext), transcript);
    Ok(shared)
}

pub(crate) fn read_encapsulation(
    message: Message<'_>,
    own_key: &PrivateKey,
    transcript: &mut Transcript,
    channel: &mut Channel,
) -> Result<SharedSecret, Error> {
    let KemEncapsulation(ciphertext) = KemEncapsulation::parse(message.body())?;
    transcript.add(message.bytes);
    decapsulate(own_key, ciphertext, channel)
}

/// RFC 9846 section 4.5.2.
fn signed_content(signer: Side, transcript: &Transcript) -> Vec<u8> {
    let context: &[u8] = match signer {
        Side::Client => b"TLS 1.3, client CertificateVerify\0",
        Side::Server => b"TLS 1.3, server CertificateVerify\0",
    };
    [&[b' '; 64], context, transcript.hash().as_ref()].concat()
}

pub(crate) fn send_signature(
    own_key: &PrivateKey,
    scheme: u16,
    transcript: &mut Transcript,
    channel: &mut Channel,
) -> Result<(), Error> {
    let key = own_key.as_signing();
    let key = key.ok_or(Error::KeyNotAccepted(own_key.algorithm()))?;
    let content = signed_content(channel.side, transcript);
    let signature = &channel.perform(Operation::Sign, |_| key.sign(scheme, &content))?;
    channel.send(&CertificateVerify { scheme, signature }, transcript);
    Ok(())
}

/// We offer every scheme of each kind of key that we accept, so the key's own list is the test.
pub(crate) fn read_signature(
    message: Message<'_>,
    peer_key: &PublicKey,
    transcript: &mut Transcript,
    channel: &mut Channel,
) -> Result<(), Error> {
    let CertificateVerify { scheme, signature } = CertificateVerify::parse(message.body())?;
    let key = peer_key
        .as_verifying()
        .filter(|key| key.algorithm().handshake_schemes().contains(&scheme))
        .ok_or(Violation::UnofferedChoice)?;
    let content = signed_content(channel.side.peer(), transcript);
    channel
        .perform(Operation::Verify, |_| {
            key.verify(scheme, &content, signature)
        })
        .map_err(|_| Error::BadSignature)?;
    transcript.add(message.bytes);
    Ok(())
}

pub(crate) fn send_finished(key: FinishedKey, transcript: &mut Transcript, channel: &mut Channel) {
    let verify_data = key.sign(&transcript.hash());
    channel.send(&Finished(verify_data.as_bytes()), transcript);
}

pub(crate) fn read_finished(
    message: Message<'_>,
    key: FinishedKey,
    transcript: &mut Transcript,
) -> Result<(FinishedMatched, Aligned), Error> {
    let hash = transcript.hash();
    if message.body().len() != hash.as_ref().len() {
        return Err(Error::Malformed(MessageKind::Finished));
    }
    let matched = key.verify(&hash, message.body());
    let matched = matched.ok_or(Error::BadFinished)?;
    transcript.add(message.bytes);
    Ok((matched, message.aligned()?))
}
