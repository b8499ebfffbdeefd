//! Keys that never leave their machine: `keygen`, `request`, `challenge`, `respond` and `open`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{Challenge, Request, SealedCertificate};
use kem_certs::pki_types::UnixTime;
use kem_certs::{Name, PrivateKey, Verifier, files, format_time};
use kem_suite::{KeyAlgorithm, SignatureAlgorithm};

use super::{DEFAULT_LEAF_ALGORITHM, Dir};
use crate::console::{joined, note};
use crate::input::InFile;
use crate::output::{self, Batch, Prefix};
use crate::passphrase::{Passphrases, key_file};

#[derive(clap::Args)]
pub(crate) struct Keygen {
    /// Write PREFIX.key and PREFIX.pub
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    /// The key's algorithm
    #[arg(long, default_value = DEFAULT_LEAF_ALGORITHM)]
    alg: KeyAlgorithm,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
}

impl Keygen {
    pub(crate) fn run(self) -> Result<()> {
        let key = PrivateKey::generate(self.alg)?;
        Batch::new(self.force)
            .secret(self.out.with("key"), key.to_pem())
            .public_key(&self.out, key.public_key())
            .hand_out()?;
        note!(
            "{} key with fingerprint {}",
            key.algorithm(),
            hex::encode(key.public_key().fingerprint())
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct NewRequest {
    /// Write PREFIX.req and, for a new key, PREFIX.key
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    /// The algorithm of the new key
    #[arg(long, default_value = DEFAULT_LEAF_ALGORITHM, conflicts_with = "key")]
    alg: KeyAlgorithm,
    /// Use this private key, and make none
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Experimental: prove possession of a new ML-KEM key in the request, so that no challenge is needed
    #[arg(long, conflicts_with_all = ["key", "signer_cert", "signer_key"])]
    prove: bool,
    /// Encrypt the new key, with the passphrase of --passphrase-file or else one that is asked for
    #[arg(long, conflicts_with = "key")]
    encrypt: bool,
    /// State possession (RFC 9883) as the holder of this certificate, which has all the names
    #[arg(long, value_name = "FILE", requires = "signer_key")]
    signer_cert: Option<PathBuf>,
    /// The signing key of --signer-cert
    #[arg(long, value_name = "FILE", requires = "signer_cert")]
    signer_key: Option<PathBuf>,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    passphrases: Passphrases,
    /// DNS names, wildcards, IP addresses, email addresses or URIs
    #[arg(value_name = "NAME", required = true)]
    names: Vec<Name>,
}

impl NewRequest {
    pub(crate) fn run(mut self) -> Result<()> {
        let (key, request) = match self.alg {
            _ if !self.prove => self.without_proof()?,
            KeyAlgorithm::Kem(kem) => Request::with_proof(kem, &self.names)?,
            algorithm => bail!("an {algorithm} key signs its request; leave out --prove"),
        };
        let mut batch = Batch::new(self.force);
        if self.key.is_none() {
            let passphrase = match self.encrypt {
                true => self.passphrases.choose(true)?,
                false => None,
            };
            batch = batch.secret(self.out.with("key"), key_file(&key, passphrase.as_ref())?);
        }
        batch
            .public(self.out.with("req"), request.to_pem())
            .hand_out()?;
        note!("{}", describe(&request));
        if self.prove {
            note!("warning: this proof of possession is experimental, and has had no review");
        }
        Ok(())
    }

    fn without_proof(&mut self) -> Result<(PrivateKey, Request)> {
        let key = match &self.key {
            Some(path) => self.passphrases.unlock(path)?,
            None => PrivateKey::generate(self.alg)?,
        };
        let algorithm = key.algorithm();
        ensure!(
            algorithm.is_certifiable(),
            "{algorithm} keys are too large for a certificate; pin the key instead"
        );
        let request = match self.signer_cert.as_ref().zip(self.signer_key.as_ref()) {
            Some((certificate, signing_key)) => {
                let signer = self
                    .passphrases
                    .credentials(certificate, signing_key)?
                    .remove(0);
                if key.as_kem().is_none() {
                    note!(
                        "warning: a CA takes a statement only for a KEM key; a signing key needs no signer"
                    );
                }
                Request::with_statement(&key, &self.names, &signer).in_file(signing_key)?
            }
            None => Request::new(&key, &self.names)?,
        };
        Ok((key, request))
    }
}

#[derive(clap::Args)]
pub(crate) struct NewChallenge {
    #[command(flatten)]
    dir: Dir,
    /// The file to write, or - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How long a response is taken
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=30 * 24 * 60))]
    minutes: u64,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    /// The request
    request: PathBuf,
}

impl NewChallenge {
    pub(crate) fn run(self) -> Result<()> {
        let store = self.dir.open()?;
        let request = files::read(&self.request, Request::parse)?;
        let (challenge, pending) = Challenge::new(
            &request,
            UnixTime::now(),
            Duration::from_secs(60 * self.minutes),
        )
        .in_file(&self.request)?;
        store.lock()?.record_challenge(&pending)?;
        output::hand_out_one(&self.out, challenge.to_pem(), self.force)?;
        note!("it challenges the {}", describe(&request));
        note!(
            "it can be answered once, until {}",
            format_time(challenge.expires())
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Respond {
    /// Your own copy of the request, never one that came with the challenge
    #[arg(long, value_name = "FILE")]
    request: PathBuf,
    /// The request's private key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The file to write, or - for standard output
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    passphrases: Passphrases,
    /// The CA's challenge
    challenge: PathBuf,
}

impl Respond {
    pub(crate) fn run(mut self) -> Result<()> {
        let request = files::read(&self.request, Request::parse)?;
        let challenge = files::read(&self.challenge, Challenge::parse)?;
        let response = challenge
            .respond(&request, &self.passphrases.unlock(&self.key)?)
            .with_context(|| {
                let [challenge, key, request] =
                    [&self.challenge, &self.key, &self.request].map(|path| path.display());
                format!("cannot answer {challenge} with {key} for {request}")
            })?;
        output::hand_out_one(&self.out, response.to_pem(), self.force)?;
        note!("it is good only for the {}", describe(&request));
        if challenge.expires() < UnixTime::now() {
            note!(
                "warning: by this clock, the challenge expired at {}",
                format_time(challenge.expires())
            );
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Open {
    /// The private key that the certificate is for
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Write PREFIX.pem (the chain) and PREFIX.pub
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    /// Check the chain against these roots first, since anyone can seal one
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    passphrases: Passphrases,
    /// The file from `ca-tool issue --seal`
    sealed: PathBuf,
}

impl Open {
    pub(crate) fn run(mut self) -> Result<()> {
        let sealed = files::read(&self.sealed, SealedCertificate::parse)?;
        let key = self.passphrases.unlock(&self.key)?;
        let credential = sealed.open(&key).with_context(|| {
            format!(
                "cannot open {} with {}",
                self.sealed.display(),
                self.key.display()
            )
        })?;
        if let Some(roots) = &self.cacert {
            let builder = Verifier::builder().roots(files::certificates(roots)?);
            let verifier = builder
                .signature_algorithms(SignatureAlgorithm::all())
                .build()
                .in_file(roots)?;
            verifier
                .verify(credential.chain(), None, None, UnixTime::now())
                .in_file(&self.sealed)?;
        }
        Batch::new(self.force)
            .chain(&self.out, credential.chain())
            .public_key(&self.out, key.public_key())
            .hand_out()?;
        note!(
            "it is for {}, and valid until {}",
            joined(credential.names()),
            format_time(credential.not_after())
        );
        Ok(())
    }
}

fn describe(request: &Request) -> String {
    let (algorithm, names) = (request.public_key().algorithm(), joined(request.names()));
    format!(
        "{algorithm} request for {names}, with fingerprint {}",
        hex::encode(request.fingerprint())
    )
}
