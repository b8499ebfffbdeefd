//! `sign-ca` and `cross-sign`: the root certifies a CA that has another directory.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kem_certs::enroll::Request;
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{CertificateInfo, PublicKey, Verifier, files, format_time};
use kem_suite::SignatureAlgorithm;

use super::crl::RootCrlDays;
use super::init::{self, Constraints, INTERMEDIATE_DAYS};
use super::issuing::Issuing;
use super::{CaKeys, Dir, days};
use crate::console::note;
use crate::est::{certificates_pem, crls_pem};
use crate::input::InFile;
use crate::layout::Issuer;
use crate::output::Batch;

/// The flags that the two share.
#[derive(clap::Args)]
struct Signer {
    #[command(flatten)]
    dir: Dir,
    /// The file to write, for `ca-tool import`
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How long it is valid, but never longer than the root
    #[arg(long, value_name = "N", default_value_t = INTERMEDIATE_DAYS, value_parser = days())]
    days: u32,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    root_crl: RootCrlDays,
    #[command(flatten)]
    keys: CaKeys,
}

impl Signer {
    fn start(&mut self) -> Result<Issuing> {
        self.batch(String::new()).check()?;
        Issuing::start_as(&self.dir.open()?, Issuer::ROOT, &mut self.keys)
    }

    fn batch(&self, text: String) -> Batch {
        Batch::new(self.force).public(self.out.clone(), text)
    }

    /// Writes the new certificate, the root's, and `more`.
    fn hand_out(&self, certificate: CertificateDer<'static>, more: &str) -> Result<()> {
        let info = CertificateInfo::of(&certificate)?;
        let root = self.dir.open()?.certificate(Issuer::ROOT)?;
        self.batch(certificates_pem(&[certificate, root]) + more)
            .hand_out()?;
        note!(
            "issued CA certificate {} for {}, whose key has the fingerprint {}, valid until {}",
            info.serial,
            info.subject,
            hex::encode(info.key_fingerprint),
            format_time(info.not_after)
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct SignCa {
    #[command(flatten)]
    signer: Signer,
    /// The start of its name [default: that of this directory's CAs]
    #[arg(long, value_parser = init::organisation)]
    name: Option<String>,
    #[command(flatten)]
    constraints: Constraints,
    /// A request that its own key has signed. Only that key is taken from it
    request: PathBuf,
}

impl SignCa {
    pub(crate) fn run(mut self) -> Result<()> {
        let request = files::read(&self.request, Request::parse)?;
        request.verify_signature().in_file(&self.request)?;
        let issuing = self.signer.start()?;
        (self.constraints).default_to(issuing.store.info(Issuer::ROOT)?);
        let name = self.name.as_deref().unwrap_or(issuing.store.name());
        let days = self.signer.days;
        let params = (self.constraints).apply(init::params(name, "CA")?.days(days).path_len(0));
        let (certificate, crl) = issuing.issue_to_ca(
            request.public_key(),
            days,
            &self.signer.root_crl,
            |root, key| root.certify_authority(key, &params),
        )?;
        self.signer.hand_out(certificate, &crls_pem(&[crl]))
    }
}

#[derive(clap::Args)]
pub(crate) struct CrossSign {
    #[command(flatten)]
    signer: Signer,
    /// The other CA's root certificate
    root: PathBuf,
}

impl CrossSign {
    pub(crate) fn run(mut self) -> Result<()> {
        let (other, shown) = (files::certificates(&self.root)?, self.root.display());
        let info = CertificateInfo::of(&other[0]).in_file(&self.root)?;
        ensure!(
            other.len() == 1 && info.is_ca && info.subject == info.issuer,
            "{shown} must hold one root certificate, and nothing else"
        );
        // Its signature on itself is what shows that it has the key.
        let builder = Verifier::builder().signature_algorithms(SignatureAlgorithm::all());
        let verifier = builder.roots(other.clone()).build().in_file(&self.root)?;
        let verified = verifier.verify(&other, None, None, UnixTime::now());
        let key: PublicKey = verified.in_file(&self.root)?.public_key().clone();
        ensure!(
            info.issuer_key_id.is_none() || info.issuer_key_id == info.key_id,
            "{shown} is not signed by its own key"
        );

        let issuing = self.signer.start()?;
        let ours = issuing.store.info(Issuer::ROOT)?;
        ensure!(
            ours.subject != info.subject && ours.secret_id != info.secret_id,
            "{shown} has the name or the key of this CA's own root"
        );
        let days = self.signer.days;
        let (certificate, _) =
            issuing.issue_to_ca(&key, days, &self.signer.root_crl, |root, _| {
                root.cross_sign(&other[0], days)
            })?;
        self.signer.hand_out(certificate, "")
    }
}
