//! A server whose private key never leaves another process, which it asks to decapsulate or sign.

mod support;

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex};

use kem_certs::{Certified, PrivateKey, PublicKey};
use kemtls_core::{Authentication, ClientConfig, ExternalKey, Identity, Refusal, ServerConfig};
use support::{Ca, connect};

/// The other process. It prints its public key, and then answers each line of hex with another.
fn hold_key(algorithm: &str) -> support::Result<()> {
    let key = PrivateKey::generate(algorithm.parse()?)?;
    println!("{}", hex::encode(key.public_key().spki()));
    for line in io::stdin().lines() {
        let answer = match (key.as_kem(), key.as_signing(), &hex::decode(line?)?[..]) {
            (Some(key), _, ciphertext) => key.decapsulate_raw(ciphertext)?.as_bytes().to_vec(),
            (_, Some(key), [high, low, message @ ..]) => {
                key.sign(u16::from_be_bytes([*high, *low]), message)?
            }
            _ => return Err("the request is too short".into()),
        };
        println!("{}", hex::encode(answer));
    }
    Ok(())
}

struct KeyProcess(Mutex<(ChildStdin, BufReader<ChildStdout>)>);

impl KeyProcess {
    fn start(algorithm: &str) -> support::Result<(Child, PublicKey, Self)> {
        let mut child = Command::new(std::env::current_exe()?)
            .env("HOLD_KEY", algorithm)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (requests, answers) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or("no pipes")?;
        let mut answers = BufReader::new(answers);
        let public = PublicKey::from_spki(&read_answer(&mut answers)?)?;
        Ok((child, public, Self(Mutex::new((requests, answers)))))
    }

    fn ask(&self, request: &[u8]) -> Result<Vec<u8>, Refusal> {
        let (requests, answers) = &mut *self.0.lock().unwrap();
        writeln!(requests, "{}", hex::encode(request)).map_err(Refusal::new)?;
        read_answer(answers)
    }
}

fn read_answer(answers: &mut impl BufRead) -> Result<Vec<u8>, Refusal> {
    let line = answers
        .lines()
        .next()
        .ok_or(Refusal::new("its process has ended"))?;
    hex::decode(line.map_err(Refusal::new)?).map_err(Refusal::new)
}

impl ExternalKey for KeyProcess {
    fn decapsulate(&self, ciphertext: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.ask(ciphertext)
    }

    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Refusal> {
        self.ask(&[&scheme.to_be_bytes(), message].concat())
    }
}

fn main() -> support::Result<()> {
    if let Ok(algorithm) = std::env::var("HOLD_KEY") {
        return hold_key(&algorithm);
    }
    let ca = Ca::new()?;
    let client = ClientConfig::builder().verifier(ca.verifier()?);
    let client = client.authentication(Authentication::Any).build()?;
    for algorithm in ["ML-KEM-768", "ML-DSA-65"] {
        let (mut child, public, key) = KeyProcess::start(algorithm)?;
        let chain = Certified::new(ca.issue(&public, "db.example")?, &public)?;
        let identity = Identity::with_external_key(chain, Arc::new(key))?;
        let server = ServerConfig::builder().identity(identity).build()?;
        println!("{:?}", connect(&client, "db.example", &server)?.peer());

        child.kill()?;
        child.wait()?;
        let error = connect(&client, "db.example", &server).expect_err("the key is gone");
        println!("without the process: {error}");
    }
    Ok(())
}
