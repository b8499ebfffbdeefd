//! `verify`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_certs::pki_types::{ServerName, UnixTime};
use kem_certs::{
    CertificateInfo, Escaped, Name, Purpose, Verifier, VerifyErrorKind, files, format_time,
};
use kem_suite::SignatureAlgorithm;

use crate::console::{self, joined, note};
use crate::input::InFile;
use crate::passphrase::Passphrases;

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// The trusted roots; repeatable
    #[arg(long, value_name = "FILE", required = true)]
    cacert: Vec<PathBuf>,
    /// Check that the certificate is for this name
    #[arg(long)]
    name: Option<Name>,
    /// Check that it is for this side of a connection: server or client
    #[arg(long)]
    profile: Option<Purpose>,
    /// Check that this private key is sound and belongs to it
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Check that an unexpired CRL covers each certificate, and lists none; repeatable
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// The time to check at, in seconds since 1970 [default: now]
    #[arg(long, value_name = "UNIX_TIME")]
    at: Option<u64>,
    #[command(flatten)]
    passphrases: Passphrases,
    /// The certificate and its intermediates, in any order
    #[arg(value_name = "CERT")]
    certificate: PathBuf,
}

impl Verify {
    pub(crate) fn run(mut self) -> Result<()> {
        let chains = match &self.key {
            Some(key) => {
                let credentials = self.passphrases.credentials(&self.certificate, key)?;
                credentials
                    .iter()
                    .map(|each| each.chain().to_vec())
                    .collect()
            }
            None => files::chains(&self.certificate)?,
        };
        let shown = Escaped(&self.certificate.to_string_lossy()).to_string();
        let now = self.at.map_or_else(UnixTime::now, |at| {
            UnixTime::since_unix_epoch(Duration::from_secs(at))
        });
        let host = match &self.name {
            Some(Name::Dns(name)) => ServerName::try_from(name.as_str()).ok(),
            Some(Name::Ip(address)) => Some(ServerName::from(*address)),
            _ => None,
        };
        let verifier = self.verifier()?;
        let verify = |chain| verifier.verify(chain, self.profile, host.as_ref(), now);
        let mut results: Vec<_> = chains.iter().map(|chain| (chain, verify(chain))).collect();
        // A server goes on to the key's next certificate for any fault but a revocation, which it
        // does not see.
        let chosen = results.iter().position(|(_, result)| {
            result
                .as_ref()
                .err()
                .is_none_or(|error| error.kind() == VerifyErrorKind::Revoked)
        });
        let (chain, leaf) = results.swap_remove(chosen.unwrap_or(0));
        let leaf = leaf.in_file(&self.certificate)?;

        let info = CertificateInfo::of(&chain[0]).in_file(&self.certificate)?;
        let subject = if info.names.is_empty() {
            info.subject
        } else {
            joined(&info.names)
        };
        // An email address, URI or wildcard has no matching rules: it must be there as it is.
        if let (Some(name), None) = (&self.name, host) {
            ensure!(
                info.names.contains(name),
                "{shown}: the certificate is not valid for the name {name}; it is for {subject}"
            );
        }
        let (algorithm, until) = (
            leaf.public_key().algorithm(),
            format_time(leaf.valid_until()),
        );
        if leaf.public_key().as_verifying().is_some()
            && algorithm.is_post_quantum()
            && info.key_usage.contains(&"keyEncipherment")
        {
            note!(
                "warning: an {algorithm} key may not have the key usage keyEncipherment (RFC 9881), and other verifiers may refuse it"
            );
        }
        console::print(&format!(
            "{shown}: OK: {algorithm} key of {subject}, valid until {until}\n"
        ))
    }

    fn verifier(&self) -> Result<Verifier> {
        let mut builder = Verifier::builder().signature_algorithms(SignatureAlgorithm::all());
        for path in &self.cacert {
            builder = builder.roots(files::certificates(path)?);
        }
        for path in &self.crl {
            builder = builder.crls(files::crls(path)?);
        }
        let roots = || joined(self.cacert.iter().map(|path| path.display()));
        builder.build().with_context(roots)
    }
}
