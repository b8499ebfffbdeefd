//! Offline deniability: a transcript proves nothing, because anyone can make one.
//!
//! A forger who has only the two certificates plays both sides of a mutual KEMTLS handshake. It
//! knows each secret because it made each encapsulation. The real endpoints, which hold the private
//! keys, then find nothing wrong with the forgery.

use std::time::SystemTime;

use kem_certs::PublicKey;
use kem_certs::pki_types::CertificateDer;
use kem_suite::{Entropy, Group, SystemEntropy};

use super::{pki, take_output};
use crate::context::{Context, Endpoint, MayWrite};
use crate::msgs::{Certificate, CertificateRequest, ClientOffer, EncryptedExtensions, ServerHello};
use crate::random::Randomness;
use crate::record::Records;
use crate::schedule::{HandshakeSecret, Transcript};
use crate::transport::Intent;
use crate::{
    CipherSuite, ClientConfig, Connection, ConnectionOptions, Dialect, Error, ServerConfig, Side,
    auth,
};

const SUITE: CipherSuite = CipherSuite::Aes128GcmSha256;
const GROUP: Group = Group::MLKEM768;

/// Returns all that the client sent, all that the server sent, and the exporter secret.
fn forge(
    settings: &crate::config::Settings,
    [server_chain, client_chain]: [&[CertificateDer<'static>]; 2],
    coins: [&[u8]; 2],
) -> Result<([Vec<u8>; 2], Vec<u8>), Error> {
    let mut ends = [Side::Client, Side::Server].map(|side| {
        let script = Randomness::Scripted(coins[side as usize].to_vec().into());
        (
            Endpoint::new(side, settings, None, script),
            Records::new(&settings.limits),
        )
    });
    let mut contexts = ends
        .each_mut()
        .map(|(endpoint, records)| Context::new(endpoint, records));
    let [client, server] = &mut contexts;
    let public_key = |chain: &[CertificateDer<'_>]| PublicKey::of_certificate(&chain[0]).unwrap();
    let schemes = &crate::identity::scheme_list(settings.peer_algorithms.iter().copied());
    let certificate_schemes = &settings.certificate_schemes;
    let transcript = &mut Transcript::new(SUITE.hash());

    let session_id = &client.randomness().array::<32>()?;
    let share = client.randomness().key_share(GROUP)?;
    let offer = ClientOffer {
        quic: None,
        known_intermediates: &[],
        random: &client.randomness().array()?,
        session_id,
        cipher_suites: &[SUITE],
        server_name: Some("localhost"),
        groups: &[GROUP],
        schemes,
        certificate_schemes,
        key_shares: std::slice::from_ref(&share),
        alpn: &[],
        record_size_limit: None,
        cookie: None,
        cached_certificate: None,
        stored_key: None,
        early_auth: false,
        early_data_time: None,
        wants_tickets: false,
        ticket: None,
    };
    client.announce(Intent::FirstHelloFollows)?;
    server.announce(Intent::HelloReceived {
        has_session_id: true,
    })?;
    client.send(&offer, transcript);
    let (key_share, ephemeral) = GROUP.respond(share.as_bytes(), server.randomness())?;
    let hello = ServerHello {
        random: &server.randomness().array()?,
        session_id,
        cipher_suite: SUITE.code(),
        group: GROUP.code(),
        key_share: &key_share,
        stored_key: false,
        early_auth: false,
        selected_ticket: None,
    };
    server.send(&hello, transcript);

    let secret = HandshakeSecret::from_ephemeral(SUITE, ephemeral.as_bytes());
    let keys = secret.traffic(&transcript.hash());
    client.write_with(keys.client)?;
    server.write_with(keys.server)?;
    server.send(&EncryptedExtensions::default(), transcript);
    server.send(
        &CertificateRequest {
            known_intermediates: &[],
            schemes,
            certificate_schemes,
        },
        transcript,
    );
    server.send(&Certificate(server_chain), transcript);
    let secret = secret.mix_server_kem(auth::send_encapsulation(
        &public_key(server_chain),
        transcript,
        client,
    )?);
    let keys = secret.traffic(&transcript.hash());
    client.write_with(keys.client)?;
    server.write_with(keys.server)?;
    client.send(&Certificate(client_chain), transcript);
    let main = secret.mix_client_kem(Some(auth::send_encapsulation(
        &public_key(client_chain),
        transcript,
        server,
    )?));

    drop(contexts);
    let mut sent = [Vec::new(), Vec::new()];
    for ((endpoint, records), words) in ends.iter_mut().zip([b"I confess", b"So do I.\n"]) {
        // Real peers end a record where they have to wait.
        records.outgoing.seal_flight()?;
        let side = endpoint.side;
        let mut cx = Context::new(endpoint, records);
        auth::send_finished(main.finished_key(side, Dialect::Draft), transcript, &mut cx);
        cx.write_data_with(main.traffic(side, &transcript.hash()), MayWrite::Now)?;
        drop(cx);
        records.send_data(words, endpoint)?;
        sent[side as usize] = records.outgoing.pending().to_vec();
    }
    Ok((sent, main.exporter(&transcript.hash()).as_bytes().to_vec()))
}

#[test]
fn a_transcript_made_from_public_keys_alone_equals_a_real_one() {
    let ([own, theirs], verifier) = pki("ML-KEM-768");
    let algorithms = [own.key().algorithm()];
    let public = ClientConfig::builder()
        .verifier(verifier.clone())
        .groups([GROUP])
        .cipher_suites([SUITE])
        .peer_algorithms(algorithms);
    let mut coins = [[0; 256]; 2];
    SystemEntropy.fill(coins.as_flattened_mut()).unwrap();
    let without_keys = public.clone().build().unwrap();
    let (forged, exporter) = forge(
        &without_keys.0.settings,
        [own.chain(), theirs.chain()],
        [&coins[0], &coins[1]],
    )
    .unwrap();

    let script = |side: Side| Randomness::Scripted(coins[side as usize].into());
    let (name, now) = ("localhost".try_into().unwrap(), SystemTime::now());
    let config = public.credential(theirs).build().unwrap();
    let client = Connection::client_drawing(
        script(Side::Client),
        &config,
        name,
        ConnectionOptions::new(),
        now,
    );
    let config = ServerConfig::builder()
        .credential(own)
        .peer_algorithms(algorithms);
    let mut server = Connection::server(
        &config.require_client_certificate(verifier).build().unwrap(),
        ConnectionOptions::new(),
    );
    server.machine.endpoint.randomness = script(Side::Server);

    for (mut real, words) in [(client.unwrap(), b"I confess"), (server, b"So do I.\n")] {
        let side = real.side();
        // Record by record, as the real side seals its flight each time it has to wait.
        let mut rest = &forged[side.peer() as usize][..];
        while let Some(&[.., high, low]) = rest.first_chunk::<5>() {
            let record = rest.split_off(..5 + usize::from(u16::from_be_bytes([high, low])));
            real.receive(record.unwrap(), now).unwrap();
        }
        real.write(words).unwrap();
        assert!(real.peer().is_some() && real.data().len() == words.len());
        assert_eq!(
            real.machine
                .confirmed
                .as_ref()
                .unwrap()
                .exporter
                .as_ref()
                .unwrap()
                .as_bytes(),
            exporter
        );
        assert!(take_output(&mut real) == forged[side as usize]);
    }
}
