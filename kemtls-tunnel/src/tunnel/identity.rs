//! Who the client is, as TLVs of a PROXY v2 header (section 2.2 of its specification).

use kem_certs::CertificateInfo;
use kemtls_core::{Connection, Mode};
use x509_cert::Certificate;
use x509_cert::der::Decode;

const ALPN: u8 = 0x01;
const AUTHORITY: u8 = 0x02;
const SSL: u8 = 0x20;
const SSL_VERSION: u8 = 0x21;
const SSL_COMMON_NAME: u8 = 0x22;
const SSL_CIPHER: u8 = 0x23;
const NAME: u8 = 0xe0;
const SERIAL: u8 = 0xe1;
const KEY_HASH: u8 = 0xe2;

const OVER_TLS: u8 = 0x01;
const CERTIFICATE_ON_CONNECTION: u8 = 0x02;
const CERTIFICATE_IN_SESSION: u8 = 0x04;

pub(super) fn tlvs(connection: &Connection) -> Vec<(u8, Vec<u8>)> {
    let (summary, client) = (connection.summary(), connection.peer());
    let mut tlvs = Vec::new();
    tlvs.extend(summary.alpn().map(|protocol| (ALPN, protocol.to_vec())));
    let server_name = summary.server_name().map(|name| name.to_str());
    tlvs.extend(server_name.map(|name| (AUTHORITY, name.as_bytes().to_vec())));
    tlvs.push((SSL, ssl(connection)));
    if let Some(client) = client {
        let names = client.names().into_iter();
        tlvs.extend(names.map(|name| (NAME, name.to_string().into_bytes())));
        let leaf = client
            .chain()
            .first()
            .and_then(|leaf| CertificateInfo::of(leaf).ok());
        tlvs.extend(leaf.map(|leaf| (SERIAL, leaf.serial.as_bytes().to_vec())));
        tlvs.push((KEY_HASH, client.fingerprint().to_vec()));
    }
    tlvs
}

fn ssl(connection: &Connection) -> Vec<u8> {
    let (summary, client) = (connection.summary(), connection.peer());
    let shown = match (client, summary.mode()) {
        (None, _) => 0,
        (Some(_), Some(Mode::Resumed)) => CERTIFICATE_IN_SESSION,
        (Some(_), _) => CERTIFICATE_IN_SESSION | CERTIFICATE_ON_CONNECTION,
    };
    let mut value = vec![OVER_TLS | shown];
    // Zero says that a certificate was presented and verified.
    value.extend(u32::from(client.is_none()).to_be_bytes());
    let common_name = client.and_then(|client| common_name(client.chain().first()?));
    for (kind, text) in [
        (SSL_VERSION, Some("TLSv1.3")),
        (SSL_COMMON_NAME, common_name.as_deref()),
        (SSL_CIPHER, summary.cipher_suite().map(|suite| suite.name())),
    ] {
        if let Some(text) = text
            && let Ok(len) = u16::try_from(text.len())
        {
            value.push(kind);
            value.extend(len.to_be_bytes());
            value.extend(text.as_bytes());
        }
    }
    value
}

fn common_name(leaf: &[u8]) -> Option<String> {
    let leaf = Certificate::from_der(leaf).ok()?;
    let name = leaf.tbs_certificate().subject().common_name();
    name.ok()?.map(String::from)
}
