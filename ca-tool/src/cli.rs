//! The subcommands. Each one's flags stand beside its code.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};

use crate::commands::{
    agent, crl, enroll, import, init, inspect, issue, list, renew, revoke, serve, sign_ca, token,
    verify,
};
use crate::console;

/// A certificate authority for KEM keys
#[derive(Parser)]
#[command(
    name = "ca-tool",
    version,
    after_help = "Example:\n  ca-tool init --dir ca\n  ca-tool issue --dir ca --out server localhost\n  \
                  ca-tool verify --cacert ca/root.pem --name localhost server.pem"
)]
pub(crate) enum Command {
    /// Make a new CA: a root and, by default, an intermediate
    #[command(
        after_help = "Example:\n  ca-tool init --dir ca --permit example.org --permit 10.0.0.0/8"
    )]
    Init(init::Init),
    /// Issue a certificate for a new key, a public key or a request
    #[command(
        after_help = "Examples:\n  ca-tool issue --dir ca --out server localhost 127.0.0.1\n  \
                            ca-tool issue --dir ca --out alice --profile client alice@example.org\n  \
                            ca-tool issue --dir ca --out db --request db.req --response db.response"
    )]
    Issue(issue::Issue),
    /// Issue a certificate again, with the same names and a new validity period
    #[command(after_help = "Example:\n  ca-tool renew --dir ca --force server.pem")]
    Renew(renew::Renew),
    /// Check a chain, and say which certificate fails which check
    #[command(
        after_help = "Example:\n  ca-tool verify --cacert ca/root.pem --name localhost --key server.key server.pem"
    )]
    Verify(verify::Verify),
    /// Show what a file holds, but never a secret
    #[command(after_help = "Example:\n  ca-tool inspect server.pem")]
    Inspect(inspect::Inspect),
    /// List the certificates on record
    #[command(after_help = "Example:\n  ca-tool list --dir ca --json")]
    List(list::List),
    /// Revoke a leaf, an intermediate, or all that have a name
    #[command(
        after_help = "Examples:\n  ca-tool revoke --dir ca --reason key-compromise server.pem\n  ca-tool revoke --dir ca db.example.org"
    )]
    Revoke(revoke::Revoke),
    /// Write the CRLs of the intermediates and the root to one file
    #[command(after_help = "Example:\n  ca-tool crl --dir ca --out ca.crl")]
    Crl(crl::Crl),
    /// Make a new intermediate, which issues from now on
    #[command(
        after_help = "Example:\n  ca-tool intermediate --dir ca --root-key /mnt/safe/root.key"
    )]
    Intermediate(init::Intermediate),
    /// As an offline root, certify the request of an intermediate in another directory
    #[command(after_help = "Example:\n  ca-tool sign-ca --dir root --out issuing.pem issuing.req")]
    SignCa(sign_ca::SignCa),
    /// Certify another CA's root, so that peers who trust this one accept that one too
    #[command(after_help = "Example:\n  ca-tool cross-sign --dir old --out cross.pem new/root.pem")]
    CrossSign(sign_ca::CrossSign),
    /// Take in what a root has signed elsewhere: an intermediate, a cross-certificate or its CRL
    #[command(
        after_help = "Examples:\n  ca-tool import --dir ca --key issuing.key issuing.pem\n  \
                      ca-tool import --dir new cross.pem\n  ca-tool import --dir ca root.crl"
    )]
    Import(import::Import),
    /// Enrol and renew hosts over the network (EST), and serve the current CRLs
    #[command(
        after_help = "Example:\n  ca-tool serve --dir ca --listen 0.0.0.0:8443 ca.example.org"
    )]
    Serve(serve::Serve),
    /// Print a one-time token with which a host enrols for these names
    #[command(
        after_help = "Example:\n  ca-tool token --dir ca --profile both --valid-for 24h db.example.org > db.token"
    )]
    Token(token::Token),
    /// As a host, make a key and get its first certificate with a token
    #[command(
        after_help = "Example:\n  ca-tool enroll https://ca.example.org:8443 --cacert root.pem --token-file db.token --out db"
    )]
    Enroll(agent::Enroll),
    /// As a host, keep a certificate renewed and the CRLs fresh
    #[command(
        after_help = "Example:\n  ca-tool agent https://ca.example.org:8443 --cacert root.pem --out db --crl-out ca.crl"
    )]
    Agent(agent::Agent),
    /// Make a key pair without a certificate, to be pinned
    #[command(after_help = "Example:\n  ca-tool keygen --out pinned --alg ML-KEM-768")]
    Keygen(enroll::Keygen),
    /// Make a key and a certificate request, on the machine that will use them
    #[command(
        after_help = "Examples:\n  ca-tool request --out db db.example.org\n  ca-tool request --prove --out db db.example.org"
    )]
    Request(enroll::NewRequest),
    /// As the CA, challenge a requester to prove that it has its KEM key
    #[command(after_help = "Example:\n  ca-tool challenge --dir ca --out db.challenge db.req")]
    Challenge(enroll::NewChallenge),
    /// As the requester, answer a challenge
    #[command(
        after_help = "Example:\n  ca-tool respond --request db.req --key db.key --out db.response db.challenge"
    )]
    Respond(enroll::Respond),
    /// As the requester, decrypt a certificate from `issue --seal`
    #[command(after_help = "Example:\n  ca-tool open --key db.key --out db db.sealed")]
    Open(enroll::Open),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(ca-tool completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages
    #[command(after_help = "Example:\n  ca-tool man /usr/local/share/man/man1")]
    Man {
        /// Their directory, which is made if need be
        dir: PathBuf,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        // A bad MLKEM_BACKEND is reported as that, and not as a fault of some key.
        kem_suite::mlkem_backend()?;
        ensure!(
            SystemTime::now() >= SystemTime::UNIX_EPOCH,
            "the system's clock is before 1970; set it"
        );
        match self {
            Self::Init(command) => command.run(),
            Self::Issue(command) => command.run(),
            Self::Renew(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::List(command) => command.run(),
            Self::Revoke(command) => command.run(),
            Self::Crl(command) => command.run(),
            Self::Intermediate(command) => command.run(),
            Self::SignCa(command) => command.run(),
            Self::CrossSign(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Serve(command) => command.run(),
            Self::Token(command) => command.run(),
            Self::Enroll(command) => command.run(),
            Self::Agent(command) => command.run(),
            Self::Keygen(command) => command.run(),
            Self::Request(command) => command.run(),
            Self::Challenge(command) => command.run(),
            Self::Respond(command) => command.run(),
            Self::Open(command) => command.run(),
            Self::Man { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(Self::command(), &dir))
                .with_context(|| format!("cannot write to {}", dir.display())),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "ca-tool", &mut script);
                console::print(&String::from_utf8(script)?)
            }
        }
    }
}
