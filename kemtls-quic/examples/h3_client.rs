//! Fetches a URL over HTTP/3, in two round trips.
//!
//! ```sh
//! cargo run -p kemtls-quic --example h3_client -- https://localhost:4433/ ca/root.pem
//! ```

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use bytes::Buf;
use http::{Request, Uri};
use kem_certs::pki_types::ServerName;
use kem_certs::{Verifier, files};
use kemtls_core::{Authentication, ClientConfig, ConnectionOptions};
use kemtls_quic::quinn::Endpoint;
use kemtls_quic::{Connector, Handshake};

type Error = Box<dyn std::error::Error + Send + Sync>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [url, roots] = &args[..] else {
        return Err("usage: h3_client URL ROOTS".into());
    };
    let servers = Verifier::builder().roots(files::certificates(roots)?);
    let config = ClientConfig::builder()
        .verifier(servers.build()?)
        .authentication(Authentication::Any)
        .alpn(["h3"]);
    let connector = Connector::new(config.build()?)?;

    let url: Uri = url.parse()?;
    let host = url
        .host()
        .ok_or("the URL has no host")?
        .trim_matches(['[', ']']);
    let addresses = (host, url.port_u16().unwrap_or(443)).to_socket_addrs()?;
    let address = addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("the host has no address")?;
    let endpoint = Endpoint::client(match address {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    })?;
    let name = ServerName::try_from(host.to_owned())?;
    let handshake = connector.start(&endpoint, address, name, ConnectionOptions::new())?;
    fetch(handshake, url, &mut std::io::stdout()).await?;
    endpoint.wait_idle().await;
    Ok(())
}

pub(crate) async fn fetch(
    handshake: Handshake,
    url: Uri,
    body: &mut impl Write,
) -> Result<(), Error> {
    // Only the holder of the server's key can read this request. For one that holds a secret, take
    // the connection from `confirmed`, a round trip later.
    let connection = h3_quinn::Connection::new(handshake.unconfirmed().await?);
    let (mut driver, mut requests) = h3::client::new(connection).await?;
    let mut stream = requests.send_request(Request::get(url).body(())?).await?;
    stream.finish().await?;

    // So far h3 has only written. Its driver is what reads SETTINGS, so that waits for the proof.
    handshake.confirmed().await?;
    let download = async {
        let response = stream.recv_response().await?;
        eprintln!("{:?} {}", response.version(), response.status());
        while let Some(mut data) = stream.recv_data().await? {
            body.write_all(&data.copy_to_bytes(data.remaining()))?;
        }
        Ok(())
    };
    let result = tokio::select! {
        biased;
        result = download => result,
        error = driver.wait_idle() => Err(error.into()),
    };
    // Without any more requests to come, the driver closes the connection.
    drop(requests);
    driver.wait_idle().await;
    result
}
