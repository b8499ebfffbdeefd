//! `issue`, and the proofs that come with a request.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{ChallengeId, Request, Response};
use kem_certs::pki_types::UnixTime;
use kem_certs::{Name, Serial, files};
use kem_suite::KeyAlgorithm;

use super::issuing::{Issuing, Order, Subject};
use super::{CaKeys, DEFAULT_LEAF_ALGORITHM, Dir, days, gate};
use crate::input::InFile;
use crate::output::Prefix;
use crate::store::{Locked, Proof, Store};
use crate::terms::{Lifetime, Profile};

#[derive(clap::Args)]
pub(crate) struct Issue {
    #[command(flatten)]
    dir: Dir,
    /// Write PREFIX.pem (the chain), PREFIX.pub and, for a new key, PREFIX.key
    #[arg(long, value_name = "PREFIX")]
    out: Prefix,
    /// The algorithm of the new key: a KEM, or a signature algorithm for signed TLS
    #[arg(long, default_value = DEFAULT_LEAF_ALGORITHM, conflicts_with_all = ["pubkey", "request"])]
    alg: KeyAlgorithm,
    /// Certify this public key, with no proof that anyone has its private key
    #[arg(long, value_name = "FILE", conflicts_with = "request")]
    pubkey: Option<PathBuf>,
    /// Certify the key and names of a request: one from `ca-tool request`, or any PKCS#10
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// The requester's answer to `ca-tool challenge`
    #[arg(long, value_name = "FILE", requires = "request", conflicts_with_all = ["seal", "names", "alg", "pubkey"])]
    response: Option<PathBuf>,
    /// Write only PREFIX.sealed: the chain, encrypted to the requested KEM key
    #[arg(long, requires = "request", conflicts_with_all = ["alg", "pubkey"])]
    seal: bool,
    /// The side of a connection that the certificate is for: server, client or both
    #[arg(long, default_value = "server")]
    profile: Profile,
    /// How long it is valid, but never longer than its issuer
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = days())]
    days: u32,
    /// The same as a time, such as 90s, 8h or 30d
    #[arg(long, value_name = "T", conflicts_with = "days")]
    valid_for: Option<Lifetime>,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    keys: CaKeys,
    /// DNS names, wildcards, IP addresses, email addresses or URIs; they replace those of a request
    #[arg(value_name = "NAME", required_unless_present = "request")]
    names: Vec<Name>,
}

impl Issue {
    pub(crate) fn run(mut self) -> Result<()> {
        let issuing = Issuing::start(&self.dir.open()?, &mut self.keys)?;
        let mut names = self.names.clone();
        let subject = match (&self.request, &self.pubkey) {
            (Some(path), _) => {
                let request = files::read(path, Request::parse)?;
                if names.is_empty() {
                    names = request.names().to_vec();
                }
                ensure!(
                    !names.is_empty(),
                    "{} asks for no name; give one on the command line",
                    path.display()
                );
                self.admit(&issuing.store, &request).in_file(path)?
            }
            (None, Some(path)) => Subject::held(files::public_key(path)?, Proof::None),
            (None, None) => Subject::generate(self.alg)?,
        };
        let order = Order {
            subject,
            names,
            profile: self.profile,
            lifetime: self.valid_for.unwrap_or(Lifetime::days(self.days)),
        };
        issuing.finish(order, &self.out, self.force)
    }

    /// Checks the proof that comes with a request.
    fn admit(&self, store: &Locked, request: &Request) -> Result<Subject> {
        let key = request.public_key().clone();
        if let Some(path) = &self.response {
            let challenge = check_response(store, request, path)?;
            return Ok(Subject::challenged(key, challenge));
        }
        let proof = if self.seal {
            Proof::Unconfirmed
        } else if request.has_proof() {
            ensure!(
                self.names.is_empty(),
                "a proof holds only for the names of its request; give no NAME"
            );
            request.verify_proof()?;
            Proof::Generation
        } else if let Some(statement) = request.statement() {
            ensure!(
                self.names.is_empty(),
                "a statement holds only for the names of its request; give no NAME"
            );
            check_statement(store, request, &statement.serial())?;
            return Ok(Subject::held(key, Proof::Statement).stated_by(Some(statement.serial())));
        } else if key.as_kem().is_some() {
            bail!(
                "a KEM key cannot sign its request; use `ca-tool challenge` and --response, or else --seal"
            );
        } else {
            request.verify_signature()?;
            Proof::Signature
        };
        Ok(Subject::held(key, proof))
    }
}

fn check_response(store: &Locked, request: &Request, path: &Path) -> Result<ChallengeId> {
    let response = files::read(path, Response::parse)?;
    let pending = store.challenge(response.id())?.with_context(|| {
        format!(
            "{} answers no open challenge: that one was used, has expired or is another CA's; make a new one",
            path.display()
        )
    })?;
    pending
        .verify(request, &response, UnixTime::now())
        .in_file(path)?;
    Ok(response.id())
}

/// What must hold when a statement is first taken. The gate has the rest.
fn check_statement(store: &Store, request: &Request, serial: &Serial) -> Result<()> {
    let signer = gate::signer_record(store, serial)?;
    ensure!(
        store.revoked(serial)?.is_none(),
        "its signer, serial {serial}, has been revoked"
    );
    ensure!(
        store.issuer_revoked(signer.issuer)?.is_none(),
        "the intermediate that certified its signer has been revoked"
    );
    let chain = store.chain(signer.certificate, signer.issuer)?;
    Ok(request.verify_statement(&chain, &store.verifier()?, UnixTime::now())?)
}
