//! Fetches a URL with a client certificate.
//!
//! ```sh
//! cargo run -p kemtls-tokio --features hyper --example hyper_client -- \
//!     https://localhost:4433/ ca/root.pem client.pem client.key
//! ```

use std::io::Write;

use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kem_certs::{Verifier, files};
use kemtls_core::ClientConfig;
use kemtls_tokio::hyper::HttpsConnector;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [url, roots, cert, key] = &args[..] else {
        return Err("usage: hyper_client URL ROOTS CERT KEY".into());
    };
    let servers = Verifier::builder().roots(files::certificates(roots)?);
    let config = ClientConfig::builder()
        .verifier(servers.build()?)
        .credential(files::credential(cert, key)?)
        .alpn(["h2", "http/1.1"])
        .build()?;

    let client: Client<_, String> =
        Client::builder(TokioExecutor::new()).build(HttpsConnector::new(config));
    let mut response = client.get(url.parse()?).await?;
    eprintln!("{:?} {}", response.version(), response.status());
    while let Some(frame) = response.frame().await {
        std::io::stdout().write_all(&frame?.into_data().unwrap_or_default())?;
    }
    Ok(())
}
