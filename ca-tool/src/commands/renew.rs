//! `renew`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::PublicKey;

use super::issuing::{Issuing, Order, Subject};
use super::{CaKeys, Dir, Found, days, find};
use crate::output::Prefix;
use crate::terms::{Lifetime, Profile};

#[derive(clap::Args)]
pub(crate) struct Renew {
    #[command(flatten)]
    dir: Dir,
    /// Where to write, as for `issue` [default: the certificate's path without .pem]
    #[arg(long, value_name = "PREFIX")]
    out: Option<Prefix>,
    /// How long it is valid [default: as long as the old one]
    #[arg(long, value_name = "N", value_parser = days())]
    days: Option<u32>,
    /// The same as a time, such as 90s, 8h or 30d
    #[arg(long, value_name = "T", conflicts_with = "days")]
    valid_for: Option<Lifetime>,
    /// Make a new key of the same algorithm, and write it to PREFIX.key
    #[arg(long)]
    new_key: bool,
    /// Replace output files that exist, keeping their mode
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    keys: CaKeys,
    /// The certificate's file or serial number. It stays valid until it expires or is revoked
    #[arg(value_name = "CERT_OR_SERIAL")]
    certificate: PathBuf,
}

impl Renew {
    pub(crate) fn run(mut self) -> Result<()> {
        let shown = self.certificate.display();
        let issuing = Issuing::start(&self.dir.open()?, &mut self.keys)?;
        let (Found::Leaf(old), info) = find(&issuing.store, &self.certificate)? else {
            bail!("{shown} is a CA; use `ca-tool intermediate` for a new intermediate");
        };
        ensure!(
            !info.is_ca,
            "{shown} is a CA; use `ca-tool sign-ca` or `ca-tool cross-sign` again"
        );
        ensure!(
            issuing.store.revoked(&info.serial)?.is_none(),
            "{shown} has been revoked; use `ca-tool issue` for a new key and certificate"
        );
        let beside = || {
            let is_pem = self.certificate.extension()? == "pem";
            Prefix::parse(self.certificate.with_extension(""))
                .ok()
                .filter(|_| is_pem)
        };
        let out = self
            .out
            .or_else(beside)
            .with_context(|| format!("{shown} is not a .pem file, so --out is needed"))?;

        let key = PublicKey::of_certificate(&old.certificate)?;
        let asked = self.valid_for.or(self.days.map(Lifetime::days));
        let lifetime = asked.unwrap_or(old.lifetime());
        let subject = if self.new_key {
            Subject::generate(key.algorithm())?
        } else {
            Subject::held(key, old.proof).stated_by(old.signer.map(|signer| signer.0))
        };
        let order = Order {
            subject: subject.in_line(old.origin.map(|origin| origin.0)),
            profile: Profile::of(&info.purposes)
                .with_context(|| format!("{shown} has no profile"))?,
            names: info.names,
            lifetime,
        };
        issuing.finish(order, &out, self.force)
    }
}
