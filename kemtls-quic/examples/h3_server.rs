//! Answers each HTTP/3 request with its path, and with the kind of handshake that it came by.
//!
//! ```sh
//! cargo run -p kemtls-quic --example h3_server -- 127.0.0.1:4433 server.pem server.key
//! ```

use std::sync::Arc;

use bytes::Bytes;
use h3::server::RequestResolver;
use kem_certs::files;
use kemtls_core::{Mode, ServerConfig};
use kemtls_quic::quinn::{Endpoint, Incoming};
use kemtls_quic::{Acceptor, Status};
use tokio::sync::Semaphore;

type Error = Box<dyn std::error::Error + Send + Sync>;

const MOST_CONNECTIONS: usize = 1000;
const MAX_HEADERS_LEN: u64 = 16 << 10;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [address, cert, key] = &args[..] else {
        return Err("usage: h3_server ADDRESS CERT KEY".into());
    };
    let config = ServerConfig::builder()
        .credential(files::credential(cert, key)?)
        .alpn(["h3"]);
    let acceptor = Acceptor::new(config.build()?)?;
    let endpoint = Endpoint::server(acceptor.server_config(), address.parse()?)?;
    eprintln!("listening on {}", endpoint.local_addr()?);

    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Some(incoming) = endpoint.accept().await {
        // Forged addresses can take only half of the places.
        if places.available_permits() <= MOST_CONNECTIONS / 2
            && !incoming.remote_address_validated()
        {
            drop(incoming.retry());
            continue;
        }
        let Ok(place) = places.clone().try_acquire_owned() else {
            incoming.refuse();
            continue;
        };
        let (acceptor, peer) = (acceptor.clone(), incoming.remote_address());
        tokio::spawn(async move {
            if let Err(error) = serve(&acceptor, incoming).await {
                eprintln!("{peer}: {}", error.to_string().escape_debug());
            }
            drop(place);
        });
    }
    Ok(())
}

pub(crate) async fn serve(acceptor: &Acceptor, incoming: Incoming) -> Result<(), Error> {
    // h3 gets the connection only after the client's Finished, so it acts on nothing before that.
    let connection = acceptor.accept(incoming).await?;
    let mode = Status::of(&connection).and_then(|status| status.summary().mode());
    let mode = mode.ok_or("the handshake has no mode")?;
    let mut http = h3::server::builder()
        .max_field_section_size(MAX_HEADERS_LEN)
        .build(h3_quinn::Connection::new(connection))
        .await?;
    loop {
        match http.accept().await {
            // A request that fails ends only its own stream.
            Ok(Some(request)) => drop(tokio::spawn(answer(request, mode))),
            Err(error) if !error.is_h3_no_error() => return Err(error.into()),
            _ => return Ok(()),
        }
    }
}

async fn answer(
    request: RequestResolver<h3_quinn::Connection, Bytes>,
    mode: Mode,
) -> Result<(), Error> {
    let (request, mut stream) = request.resolve_request().await?;
    let response = http::Response::builder().header("content-type", "text/plain");
    stream.send_response(response.body(())?).await?;
    if request.method() != http::Method::HEAD {
        let body = format!("you asked for {} by {mode}\n", request.uri().path());
        stream.send_data(body.into()).await?;
    }
    Ok(stream.finish().await?)
}
