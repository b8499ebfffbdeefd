//! `verify`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_certs::pki_types::{ServerName, UnixTime};
use kem_certs::{CertificateInfo, Name, Purpose, Verifier, files, format_time};
use kem_suite::SignatureAlgorithm;

use crate::console::{self, joined};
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
        let chain = match &self.key {
            Some(key) => self
                .passphrases
                .credential(&self.certificate, key)?
                .chain()
                .to_vec(),
            None => files::chain(&self.certificate)?,
        };
        let shown = self.certificate.display();
        let now = self.at.map_or_else(UnixTime::now, |at| {
            UnixTime::since_unix_epoch(Duration::from_secs(at))
        });
        let host = match &self.name {
            Some(Name::Dns(name)) => ServerName::try_from(name.as_str()).ok(),
            Some(Name::Ip(address)) => Some(ServerName::from(*address)),
            _ => None,
        };
        let leaf = self
            .verifier()?
            .verify(&chain, self.profile, host.as_ref(), now)
            .in_file(&self.certificate)?;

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
