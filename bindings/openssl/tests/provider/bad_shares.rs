//! A bad share ends its own handshake with an alert, and the program goes on.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use kem_suite::Group;

use crate::handshakes::nginx_page;
use crate::nginx::Nginx;
use crate::{OpenSsl, Site};

const GROUPS: [Group; 2] = [Group::X25519MLKEM768, Group::SNTRUP761];
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const ILLEGAL_PARAMETER: u8 = 47;

fn prefixed(width: usize, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u64).to_be_bytes()[8 - width..], body].concat()
}

fn extension(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[0, kind], &prefixed(2, body)[..]].concat()
}

fn share_entry(group: Group, share: &[u8]) -> Vec<u8> {
    [&group.code().to_be_bytes(), &prefixed(2, share)[..]].concat()
}

/// The record of a ClientHello or a ServerHello. `middle` lies between the random and the extensions.
fn hello(kind: u8, middle: &[u8], extensions: &[Vec<u8>]) -> Vec<u8> {
    let extensions = prefixed(2, &extensions.concat());
    let body = [&[3, 3][..], &[7; 32], middle, &extensions].concat();
    let message = [&[kind], &prefixed(3, &body)[..]].concat();
    [&[HANDSHAKE, 3, 3], &prefixed(2, &message)[..]].concat()
}

fn read_record(socket: &mut TcpStream) -> (u8, Vec<u8>) {
    let patience = Some(Duration::from_secs(90));
    socket.set_read_timeout(patience).unwrap();
    let mut header = [0; 5];
    socket.read_exact(&mut header).unwrap();
    let mut body = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
    socket.read_exact(&mut body).unwrap();
    (header[0], body)
}

/// The server's first record, for a ClientHello with this share.
fn offer(address: &str, group: Group, share: &[u8]) -> (u8, Vec<u8>) {
    let extensions = [
        extension(43, &[2, 3, 4]),
        extension(13, &[0, 2, 4, 3]),
        extension(10, &prefixed(2, &group.code().to_be_bytes())),
        extension(51, &prefixed(2, &share_entry(group, share))),
    ];
    let mut socket = TcpStream::connect(address).unwrap();
    let record = hello(1, &[0, 0, 2, 0x13, 1, 1, 0], &extensions);
    socket.write_all(&record).unwrap();
    read_record(&mut socket)
}

fn offer_bad_shares(address: &str) {
    for group in GROUPS {
        let good = group.start().unwrap().as_bytes().to_vec();
        let (longer, out_of_range) = ([&good[..], &[0]].concat(), vec![0xFF; good.len()]);
        for bad in [&good[..1], &good[1..], &longer, &[0; 9000], &out_of_range] {
            let alert = (ALERT, vec![2, ILLEGAL_PARAMETER]);
            assert_eq!(offer(address, group, bad), alert, "{group}, {}", bad.len());
            assert_eq!(offer(address, group, &good).0, HANDSHAKE);
        }
    }
}

#[test]
#[ignore = "needs Debian's curl and nginx, and KEMTLS_OPENSSL"]
fn from_a_client() {
    let site = Site::with_pki();
    let nginx = Nginx::start(&site, "ssl_ecdh_curve X25519MLKEM768:sntrup761;");
    offer_bad_shares(&nginx.address.to_string());
    let page = site.curl(&format!("https://{}/", nginx.address));
    assert_eq!(page.succeeded(), nginx_page(Group::X25519MLKEM768));

    let s_server = site.spawn(&format!(
        "{} s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -www -groups X25519MLKEM768:sntrup761",
        OpenSsl::Four.program().display()
    ));
    offer_bad_shares(&s_server.line_after("ACCEPT "));
    s_server.line_after("the sntrup761 key share has 1157 bytes, expected 1158");

    let log = nginx.stop(&site);
    for message in [
        "the X25519MLKEM768 key share has 1215 bytes, expected 1216",
        "the sntrup761 key share has 1159 bytes, expected 1158",
        "an ML-KEM coefficient is 3329 or more",
    ] {
        assert!(log.contains(message), "{log}");
    }
}

/// Answers one ClientHello with a share of `len` bytes, and returns the client's next record.
fn answer(listener: &TcpListener, group: Group, len: usize) -> (u8, Vec<u8>) {
    let mut socket = listener.accept().unwrap().0;
    let (_, client_hello) = read_record(&mut socket);
    let session_id = &client_hello[38..][..1 + usize::from(client_hello[38])];
    let extensions = [
        extension(43, &[3, 4]),
        extension(51, &share_entry(group, &vec![1; len])),
    ];
    let record = hello(2, &[session_id, &[0x13, 1, 0]].concat(), &extensions);
    socket.write_all(&record).unwrap();
    read_record(&mut socket)
}

#[test]
#[ignore = "needs Debian's curl and nginx"]
fn from_a_server() {
    let site = Site::with_pki();
    let nginx = Nginx::start(&site, "ssl_ecdh_curve X25519MLKEM768:sntrup761;");
    for group in GROUPS {
        for len in [1, group.reply_len() - 1, group.reply_len() + 1, 9000] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let (bad, good) = (listener.local_addr().unwrap(), nginx.address);
            let server = thread::spawn(move || answer(&listener, group, len));

            let curl = site.curl(&format!("--curves {group} https://{bad}/ https://{good}/"));
            assert!(curl.stderr.contains("invalid key share"), "{curl:?}");
            assert_eq!(curl.succeeded(), nginx_page(group));
            assert_eq!(server.join().unwrap().0, ALERT);
        }
    }
    nginx.stop(&site);
}
