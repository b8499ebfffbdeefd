//! `issue`, and the steps that it shares with `renew`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{ChallengeId, Request, Response, SealedCertificate};
use kem_certs::pki_types::UnixTime;
use kem_certs::{
    Authority, CertificateInfo, LeafParams, Name, PrivateKey, PublicKey, Purpose, files,
    format_time,
};
use kem_suite::KeyAlgorithm;

use super::{CaKeys, DAY, DEFAULT_LEAF_ALGORITHM, Dir, days};
use crate::console::{joined, note};
use crate::input::InFile;
use crate::output::{Batch, Prefix};
use crate::store::{Issued, Issuer, Locked, Proof, Store};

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
    /// The side of a connection that the certificate is for: server or client
    #[arg(long, default_value = "server")]
    profile: Purpose,
    /// How long it is valid, but never longer than its issuer
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = days())]
    days: u32,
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
        issuing.finish(Order {
            subject,
            names,
            purpose: self.profile,
            days: self.days,
            out: self.out,
            force: self.force,
        })
    }

    /// Checks the proof that comes with a request.
    fn admit(&self, store: &Locked, request: &Request) -> Result<Subject> {
        let key = request.public_key().clone();
        if let Some(path) = &self.response {
            let challenge = Some(check_response(store, request, path)?);
            return Ok(Subject {
                challenge,
                ..Subject::held(key, Proof::Challenge)
            });
        }
        let proof = if self.seal {
            Proof::Unconfirmed
        } else if let Some(statement) = request.statement() {
            ensure!(
                self.names.is_empty(),
                "a statement holds only for the names of its request; give no NAME"
            );
            check_statement(store, request, &statement.serial())?;
            Proof::Statement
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

/// Goes by the CA's own records, and not by a certificate that the request carries.
fn check_statement(store: &Store, request: &Request, serial: &kem_certs::Serial) -> Result<()> {
    let signer = store
        .issued(serial)?
        .with_context(|| format!("its signer, serial {serial}, is not from this CA"))?;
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

/// The key to be certified, and what is known about who has it.
pub(super) struct Subject {
    key: PublicKey,
    proof: Proof,
    private_key: Option<PrivateKey>,
    challenge: Option<ChallengeId>,
}

impl Subject {
    pub(super) fn held(key: PublicKey, proof: Proof) -> Self {
        Self {
            key,
            proof,
            private_key: None,
            challenge: None,
        }
    }

    pub(super) fn generate(algorithm: KeyAlgorithm) -> Result<Self> {
        ensure!(
            algorithm.is_certifiable(),
            "{algorithm} keys are too large for a certificate; make one with `ca-tool keygen` and pin it"
        );
        let key = PrivateKey::generate(algorithm)?;
        let subject = Self::held(key.public_key().clone(), Proof::Generated);
        Ok(Self {
            private_key: Some(key),
            ..subject
        })
    }
}

pub(super) struct Order {
    pub(super) subject: Subject,
    pub(super) names: Vec<Name>,
    pub(super) purpose: Purpose,
    pub(super) days: u32,
    pub(super) out: Prefix,
    pub(super) force: bool,
}

/// A CA that is ready to sign. Its lock keeps every check true until the certificate is on record.
pub(super) struct Issuing {
    pub(super) store: Locked,
    issuer: Issuer,
    authority: Authority,
}

impl Issuing {
    pub(super) fn start(store: &Store, keys: &mut CaKeys) -> Result<Self> {
        // The key comes before the lock, so that a prompt keeps nobody else waiting.
        let issuer = store.issuing();
        let authority = keys.authority(store, issuer)?;
        let store = store.lock()?;
        ensure!(
            store.issuer_revoked(issuer)?.is_none(),
            "{} has been revoked; make a new one with `ca-tool intermediate`",
            store.certificate_path(issuer).display()
        );
        Ok(Self {
            store,
            issuer,
            authority,
        })
    }

    /// Signs, verifies, records and only then hands out, so that nothing leaves unrecorded.
    pub(super) fn finish(self, order: Order) -> Result<()> {
        let Self {
            store,
            issuer,
            authority,
        } = self;
        let Order {
            subject,
            names,
            purpose,
            days,
            out,
            force,
        } = order;
        let Subject {
            key,
            proof,
            private_key,
            challenge,
        } = subject;

        let started = UnixTime::now();
        let certificate = authority
            .issue(&key, &LeafParams::new(purpose, names).days(days))
            .context("cannot issue")?;
        let info = CertificateInfo::of(&certificate)?;
        let chain = store.chain(certificate.clone(), issuer)?;
        store
            .verifier()?
            .verify(&chain, Some(purpose), None, UnixTime::now())
            .context("cannot issue")?;

        let mut batch = Batch::new(force);
        if let Some(private_key) = private_key {
            batch = batch.secret(out.with("key"), private_key.to_pem());
        }
        batch = match proof {
            Proof::Unconfirmed => batch.public(
                out.with("sealed"),
                SealedCertificate::seal(&chain)?.to_pem(),
            ),
            _ => batch.chain(&out, &chain).public_key(&out, &key),
        };
        batch.check()?;
        if let Some(id) = challenge {
            store.spend_challenge(id)?;
        }
        store.record_issued(
            &info.serial,
            &Issued {
                issuer,
                proof,
                days,
                certificate,
            },
        )?;
        batch.hand_out().with_context(|| {
            format!(
                "certificate {} is on record, but was not handed out",
                info.serial
            )
        })?;

        let (algorithm, until) = (key.algorithm(), format_time(info.not_after));
        note!(
            "issued {purpose} certificate {} for {}: {algorithm}, valid until {until}",
            info.serial,
            joined(&info.names)
        );
        note!("possession of the key: {}", proof.meaning());
        if info.not_after.as_secs() < started.as_secs() + u64::from(days) * DAY {
            note!("warning: it gets less than {days} days, because its issuer expires then");
        }
        if matches!(algorithm, KeyAlgorithm::Signature(algorithm) if algorithm.handshake_schemes().is_empty())
        {
            note!("warning: {algorithm} keys cannot authenticate a TLS handshake");
        }
        Ok(())
    }
}
