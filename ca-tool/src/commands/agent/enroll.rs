//! `enroll`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kem_certs::PrivateKey;
use kem_suite::KeyAlgorithm;
use zeroize::Zeroizing;

use super::pair;
use super::remote::Remote;
use crate::commands::DEFAULT_LEAF_ALGORITHM;
use crate::output::Prefix;
use crate::passphrase::{Passphrases, key_file};
use crate::{est, input, runtime};

#[derive(clap::Args)]
pub(crate) struct Enroll {
    #[command(flatten)]
    remote: Remote,
    /// A file with the token from `ca-tool token`
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// Write PREFIX.key and PREFIX.pem (the chain)
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    /// The algorithm of the new key: a KEM, or a signature algorithm for signed TLS
    #[arg(long, default_value = DEFAULT_LEAF_ALGORITHM)]
    alg: KeyAlgorithm,
    /// Encrypt the key with the first line of this file
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
}

impl Enroll {
    pub(crate) fn run(self) -> Result<()> {
        let algorithm = self.alg;
        let signs_no_handshake = matches!(algorithm, KeyAlgorithm::Signature(each) if each.handshake_schemes().is_empty());
        ensure!(
            algorithm.is_certifiable() && !signs_no_handshake,
            "{algorithm} keys cannot stand in a certificate in a handshake; choose another --alg"
        );
        let token = input::read(&self.token_file, token)?;
        let key = PrivateKey::generate(algorithm)?;
        let passphrases = self.passphrase_file.as_deref().map(Passphrases::from_path);
        let key_file = key_file(&key, passphrases.unwrap_or_default().given()?.as_ref())?;
        let batch = |chain: &[_]| {
            let key_file = Some(key_file.clone());
            pair::batch(&self.out, chain, key.public_key(), key_file, self.force)
        };
        // Before the token is spent.
        batch(&[]).check()?;

        runtime::block_on(async {
            let session = self.remote.session(None, Some(&token), Vec::new())?;
            let enrol = async {
                let names = est::parse_names(&session.get(est::NAMES).await?)?;
                session.certificate(est::ENROLL, &key, &names, true).await
            };
            let chain = enrol.await.context("cannot enrol")?;
            batch(&chain).hand_out()?;
            pair::announce("enrolled", &chain)
        })
    }
}

/// Anything else in the file is not sent, and not shown: it may be some other secret.
fn token(file: &[u8]) -> Result<Zeroizing<String>> {
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(file).0.into_owned());
    let token = text.trim();
    ensure!(
        token.starts_with("kemtls") && token.len() <= 128 && !token.contains(char::is_whitespace),
        "it holds no token from `ca-tool token`, or more than that"
    );
    Ok(token.to_owned().into())
}
