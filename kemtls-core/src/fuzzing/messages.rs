//! Each message's parser against its writer.

use kem_suite::Group;

use crate::msgs::{
    self, CachedCertificate, Certificate, CertificateRequest, CertificateVerify, ClientHello,
    ClientOffer, EncryptedExtensions, EndOfEarlyData, HelloReply, KemEncapsulation, KeyUpdate,
    NewSessionTicket, Outgoing, QuicOffer,
};
use crate::{CipherSuite, Dialect, Error, Limits, MessageKind};

/// Parses `body` as a message of type `code`. If it parses, so must what we write of it, to the
/// same fields, and it must not parse with a byte more or less.
pub fn check_message(code: u8, body: &[u8]) -> Result<(), Error> {
    let kind = MessageKind::from_code(code, Dialect::Draft);
    let (_, fields) = msgs::describe(kind, body, &Limits::default());
    assert!(fields.iter().map(|field| field.len).sum::<usize>() <= body.len());
    if kind == MessageKind::Certificate
        && let Ok(cached) = CachedCertificate::parse(body)
    {
        assert_eq!(write(&cached), body);
    }
    let written = rewrite(kind, body)?;
    assert_eq!(rewrite(kind, &written).as_ref(), Ok(&written));
    assert!(rewrite(kind, &[body, &[0]].concat()).is_err());
    assert!(body.is_empty() || rewrite(kind, &body[..body.len() - 1]).is_err());
    Ok(())
}

fn write(message: &impl Outgoing) -> Vec<u8> {
    let mut body = Vec::new();
    message.write_body(&mut body);
    body
}

fn rewrite(kind: MessageKind, body: &[u8]) -> Result<Vec<u8>, Error> {
    let written = match kind {
        // These may have extensions that we pass over, and in any order.
        MessageKind::ClientHello => return Ok(write_client_hello(&ClientHello::parse(body)?)),
        MessageKind::ServerHello => {
            return Ok(match HelloReply::parse(body)? {
                HelloReply::Hello(hello) => write(&hello),
                HelloReply::Retry(retry) => write(&retry),
            });
        }
        MessageKind::EncryptedExtensions => return Ok(write(&EncryptedExtensions::parse(body)?)),
        MessageKind::NewSessionTicket => return Ok(write(&NewSessionTicket::parse(body)?)),
        MessageKind::CertificateRequest => {
            let wishes = CertificateRequest::parse(body)?;
            return Ok(write(&CertificateRequest {
                known_intermediates: wishes.known_intermediates,
                schemes: &wishes.schemes.unwrap().iter().collect::<Vec<_>>(),
                certificate_schemes: &[0],
            }));
        }
        // These have one encoding.
        MessageKind::Certificate => {
            write(&Certificate(&Certificate::parse(body, &Limits::default())?))
        }
        MessageKind::CertificateVerify => write(&CertificateVerify::parse(body)?),
        MessageKind::KemEncapsulation => write(&KemEncapsulation::parse(body)?),
        MessageKind::EndOfEarlyData => write(&EndOfEarlyData::parse(body)?),
        MessageKind::KeyUpdate => write(&KeyUpdate::parse(body)?),
        _ => return Err(Error::Malformed(kind)),
    };
    assert_eq!(written, body);
    Ok(written)
}

/// Keeps what our own client could have said.
fn write_client_hello(hello: &ClientHello<'_>) -> Vec<u8> {
    let extras = &hello.extras;
    let binders = extras.tickets().map(|offer| 1 + offer.binder.len());
    let ticket = extras.tickets().next();
    assert!(ticket.is_none() || extras.binders_len == 2 + binders.sum::<usize>());
    let schemes = extras
        .wishes
        .schemes
        .map(|schemes| schemes.iter().collect());
    let alpn = extras.alpn.iter().flat_map(|list| list.iter());
    let alpn: Vec<_> = alpn.map(<[u8]>::to_vec).collect();
    let cached = extras.cached_certificates().next();
    write(&ClientOffer {
        random: hello.random,
        session_id: hello.session_id,
        cipher_suites: CipherSuite::ALL,
        server_name: (extras.server_name).and_then(|name| str::from_utf8(name).ok()),
        groups: &[Group::from_code(0x001d).unwrap()],
        schemes: &schemes.unwrap_or(vec![0]),
        certificate_schemes: &[0],
        key_shares: &[],
        alpn: &alpn,
        record_size_limit: extras.record_size_limit,
        cookie: None,
        known_intermediates: extras.wishes.known_intermediates,
        cached_certificate: cached.and_then(|hash| hash.first_chunk()),
        stored_key: extras.stored_key,
        early_auth: extras.early_auth,
        early_data_time: extras.early_data_time,
        wants_tickets: extras.wants_tickets() || ticket.is_some(),
        quic: extras.quic_parameters.map(|parameters| QuicOffer {
            parameters,
            early_data_limits: extras
                .early_data_limits
                .and_then(|hash| hash.try_into().ok()),
            resumes_early: extras.early_data && extras.early_data_time.is_none(),
        }),
        ticket,
    })
}
