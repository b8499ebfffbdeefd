//! The steps by which either side proves, or checks, possession of a key.

use alloc::vec::Vec;

use kem_certs::PublicKey;
use kem_certs::pki_types::CertificateDer;
use kem_suite::{KemPublicKey, SharedSecret};

use crate::context::Context;
use crate::identity::{Identity, Omitted};
use crate::msgs::{Certificate, CertificateVerify, Finished, KemEncapsulation};
use crate::reassembly::{Aligned, Message};
use crate::schedule::{FinishedKey, FinishedMatched, Transcript, VerifyData};
use crate::seams::OwnKey;
use crate::{Error, Operation, Side, Violation};

/// authkem sections 2.2 and 4.3.2.
const HPKE_INFO: &[u8] = b"tls13 auth-kem";

fn exporter_context(key_holder: Side) -> &'static [u8] {
    match key_holder {
        Side::Client => b"client authentication",
        Side::Server => b"server authentication",
    }
}

#[cfg_attr(target_os = "none", expect(unused_variables))]
pub(crate) fn send_certificate(
    own: &Identity,
    omitted: Omitted,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) {
    #[cfg(not(target_os = "none"))]
    if let Some(chain) = own.chain_without(omitted) {
        return cx.send(&Certificate(&chain), transcript);
    }
    cx.send_encoded(&own.certificate.message);
    transcript.add(&own.certificate.message);
}

pub(crate) fn read_certificate<'a>(
    message: Message<'a>,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<Vec<CertificateDer<'a>>, Error> {
    transcript.add(message.bytes);
    let parsed = Certificate::parse(message.body(), cx.limits());
    #[cfg(not(target_os = "none"))]
    if let Ok(chain) = &parsed {
        cx.report_peer_chain(chain);
    }
    parsed
}

pub(crate) fn encapsulate(
    key: &KemPublicKey,
    cx: &mut Context<'_>,
) -> Result<(Vec<u8>, SharedSecret), Error> {
    let context = exporter_context(cx.side().peer());
    cx.perform(Operation::Encapsulate, |randomness| {
        key.encapsulate(HPKE_INFO, context, randomness)
    })
    .map_err(|error| Error::from_kem(error, Violation::BadCertificateKey))
}

pub(crate) fn decapsulate(
    own_key: &dyn OwnKey,
    ciphertext: &[u8],
    cx: &mut Context<'_>,
) -> Result<SharedSecret, Error> {
    let context = exporter_context(cx.side());
    cx.perform(Operation::Decapsulate, |_| {
        own_key.decapsulate(ciphertext, HPKE_INFO, context)
    })
}

pub(crate) fn send_encapsulation(
    peer_key: &PublicKey,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<SharedSecret, Error> {
    let key = peer_key.as_kem();
    let key = key.ok_or(Error::KeyNotAccepted(peer_key.algorithm()))?;
    let (ciphertext, shared) = encapsulate(key, cx)?;
    cx.send(&KemEncapsulation(&ciphertext), transcript);
    Ok(shared)
}

pub(crate) fn read_encapsulation(
    message: Message<'_>,
    own_key: &dyn OwnKey,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<SharedSecret, Error> {
    let KemEncapsulation(ciphertext) = KemEncapsulation::parse(message.body())?;
    transcript.add(message.bytes);
    decapsulate(own_key, ciphertext, cx)
}

/// RFC 9846 section 4.5.2.
fn signed_content(signer: Side, transcript: &mut Transcript) -> Vec<u8> {
    let context: &[u8] = match signer {
        Side::Client => b"TLS 1.3, client CertificateVerify\0",
        Side::Server => b"TLS 1.3, server CertificateVerify\0",
    };
    [&[b' '; 64], context, transcript.hash().as_ref()].concat()
}

#[cfg(not(target_os = "none"))]
pub(crate) fn send_signature(
    own_key: &dyn OwnKey,
    scheme: u16,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<(), Error> {
    let content = signed_content(cx.side(), transcript);
    let signature = &cx.perform(Operation::Sign, |_| own_key.sign(scheme, &content))?;
    cx.send(&CertificateVerify { scheme, signature }, transcript);
    Ok(())
}

/// We offer every scheme of each kind of key that we accept, so the key's own list is the test.
#[cfg(not(target_os = "none"))]
pub(crate) fn read_signature(
    message: Message<'_>,
    peer_key: &PublicKey,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<(), Error> {
    let CertificateVerify { scheme, signature } = CertificateVerify::parse(message.body())?;
    let key = peer_key
        .as_verifying()
        .filter(|key| key.algorithm().handshake_schemes().contains(&scheme))
        .ok_or(Violation::UnofferedChoice)?;
    let content = signed_content(cx.side().peer(), transcript);
    cx.perform(Operation::Verify, |_| {
        key.verify(scheme, &content, signature)
    })
    .map_err(|_| Error::BadSignature)?;
    transcript.add(message.bytes);
    Ok(())
}

pub(crate) fn send_finished(key: FinishedKey, transcript: &mut Transcript, cx: &mut Context<'_>) {
    let verify_data = key.verify_data(&transcript.hash());
    cx.send(&Finished(verify_data.as_bytes()), transcript);
}

/// Works out the peer's `Finished`, which may be yet to come, and adds it to the transcript.
pub(crate) fn expect_finished(key: FinishedKey, transcript: &mut Transcript) -> VerifyData {
    let expected = key.verify_data(&transcript.hash());
    transcript.add_part(&Finished(expected.as_bytes()).header());
    transcript.add_part(expected.as_bytes());
    expected
}

pub(crate) fn read_finished(
    message: Message<'_>,
    key: FinishedKey,
    transcript: &mut Transcript,
) -> Result<(FinishedMatched, Aligned), Error> {
    let matched = expect_finished(key, transcript).check(message)?;
    Ok((matched, message.aligned()?))
}
