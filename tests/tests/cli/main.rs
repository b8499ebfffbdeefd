//! The `kemtls` command as users run it, and outside programs as its peers.

mod addresses;
mod algorithms;
mod connections;
mod errors;
mod fleet;
mod go;
mod manual;
mod openssl;
mod quic;
mod shortcuts;
mod stale;
mod ticket_keys;

use kemtls_tests::process::{Running, Scratch};

const SERVER: &str = "--cert server.pem --key server.key";
const CLIENT: &str = "--cert client.pem --key client.key";
const ROOTS: &str = "--cacert ca/root.pem";

/// Starts `kemtls server` on a free port, reporting to `server.json`. Returns `localhost:PORT`.
fn serve(scratch: &Scratch, flags: &str) -> (Running, String) {
    let (server, address) = scratch.listen(&format!(
        "kemtls server --listen 127.0.0.1:0 --report server.json {flags}"
    ));
    (server, address.replace("127.0.0.1", "localhost"))
}

/// Echoes a line through `kemtls client`, and returns its report and what it said.
#[track_caller]
fn echo(scratch: &Scratch, address: &str, flags: &str) -> (serde_json::Value, String) {
    scratch.write("client.json", "");
    let finished = scratch.run(
        &format!("kemtls client {address} --report client.json {flags}"),
        "hello\n",
    );
    let said = finished.stderr.clone();
    assert_eq!(finished.succeeded(), "hello\n");
    (scratch.report("client.json", 0), said)
}

/// A CA in `NAME/`, with `NAME-server.*` and `NAME-client.*`, all with keys of one algorithm.
fn signing_pki(scratch: &Scratch, algorithm: &str) {
    scratch.ok(&format!(
        "ca-tool init --dir {algorithm} --alg {algorithm} --no-intermediate"
    ));
    for profile in ["server", "client"] {
        scratch.ok(&format!("ca-tool issue --dir {algorithm} --out {algorithm}-{profile} --alg {algorithm} --profile {profile} localhost"));
    }
}
