//! `init` and `intermediate`: making CAs.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kem_certs::pki_types::UnixTime;
use kem_certs::{
    Authority, CaParams, CertificateInfo, DocumentKind, IndexFloor, PublicKey, Subtree, format_time,
};
use kem_suite::{Entropy, SignatureAlgorithm, SystemEntropy};

use super::{CaKeys, Dir, crl, days};
use crate::console::note;
use crate::layout::Issuer;
use crate::output;
use crate::passphrase::Passphrases;
use crate::store::{self, Locked, Store};

pub(super) const INTERMEDIATE_DAYS: u32 = 5 * 365;

#[derive(clap::Args)]
pub(crate) struct Init {
    #[command(flatten)]
    dir: Dir,
    /// The root's signature algorithm
    #[arg(long, default_value = "ML-DSA-65")]
    alg: SignatureAlgorithm,
    /// The intermediate's signature algorithm [default: the root's]
    #[arg(long, value_name = "ALG")]
    intermediate_alg: Option<SignatureAlgorithm>,
    /// Let the root issue leaves itself
    #[arg(long, conflicts_with_all = ["intermediate_alg", "intermediate_days"])]
    no_intermediate: bool,
    /// The start of the CAs' names; short is good, as handshakes carry it
    #[arg(long, default_value = "KEMTLS", value_parser = organisation)]
    name: String,
    /// How long the root is valid
    #[arg(long, value_name = "N", default_value_t = 3650, value_parser = days())]
    days: u32,
    /// How long the intermediate is valid
    #[arg(long, value_name = "N", default_value_t = INTERMEDIATE_DAYS, value_parser = days())]
    intermediate_days: u32,
    #[command(flatten)]
    root_crl: crl::RootCrlDays,
    #[command(flatten)]
    constraints: Constraints,
    /// Ask for a passphrase to encrypt the keys with; --passphrase-file encrypts them too
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrases: Passphrases,
    /// Encrypt the root key with a passphrase of its own, from this file
    #[arg(long, value_name = "FILE")]
    root_passphrase_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Constraints {
    /// Allow only names under this domain or in this network; repeatable
    #[arg(long, value_name = "SUBTREE", value_delimiter = ',')]
    permit: Vec<Subtree>,
    /// Forbid names under this domain or in this network; repeatable
    #[arg(long, value_name = "SUBTREE", value_delimiter = ',')]
    exclude: Vec<Subtree>,
}

impl Constraints {
    /// Takes those of `ca` if none were given.
    pub(super) fn default_to(&mut self, ca: CertificateInfo) {
        if self.permit.is_empty() && self.exclude.is_empty() {
            (self.permit, self.exclude) = (ca.permitted, ca.excluded);
        }
    }

    pub(super) fn apply(&self, params: CaParams) -> CaParams {
        params
            .permit(self.permit.clone())
            .exclude(self.exclude.clone())
    }
}

impl Init {
    pub(crate) fn run(mut self) -> Result<()> {
        store::check_vacant(&self.dir.dir)?;
        let passphrase = self.passphrases.choose(self.encrypt)?;
        let root_passphrase = match &self.root_passphrase_file {
            Some(file) => Passphrases::from_path(file).given()?,
            None => passphrase.clone(),
        };

        // Both CAs carry the constraints, because some verifiers ignore those of a root.
        let root_params = self
            .constraints
            .apply(params(&self.name, "Root")?.days(self.days));
        let intermediate_alg = self.intermediate_alg.unwrap_or(self.alg);
        // A stateful key needs the directory before it signs. With others, a failure leaves nothing.
        let claimed = (self.alg.is_stateful() || intermediate_alg.is_stateful())
            .then(|| Locked::create(&self.dir.dir))
            .transpose()?;
        let root = match claimed.as_ref().filter(|_| self.alg.is_stateful()) {
            Some(store) => {
                Authority::stateful_root(self.alg, &root_params, store.index_files(Issuer::ROOT))?
            }
            None => Authority::root(self.alg, &root_params)?,
        };
        let intermediate = if self.no_intermediate {
            None
        } else {
            let params = params(&self.name, "CA")?
                .days(self.intermediate_days)
                .path_len(0);
            let params = self.constraints.apply(params);
            Some(match &claimed {
                Some(store) => below(
                    &root,
                    store,
                    Issuer::ROOT.next()?,
                    intermediate_alg,
                    &params,
                )?,
                None => root.intermediate(intermediate_alg, &params)?,
            })
        };

        let mut store = claimed.map_or_else(|| Locked::create(&self.dir.dir), Ok)?;
        store.save_authority(Issuer::ROOT, &self.name, &root, root_passphrase.as_ref())?;
        if let Some(intermediate) = &intermediate {
            store.save_authority(
                Issuer::ROOT.next()?,
                &self.name,
                intermediate,
                passphrase.as_ref(),
            )?;
        }
        self.root_crl.renew(&mut store, &root)?;
        store.finish()?;

        store
            .issuers()
            .try_for_each(|issuer| announce(&store, issuer))?;
        note!(
            "give {} to peers as their --cacert",
            store.certificate_path(Issuer::ROOT).display()
        );
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct Intermediate {
    #[command(flatten)]
    dir: Dir,
    /// Its signature algorithm [default: that of the CA that issues now]
    #[arg(long)]
    alg: Option<SignatureAlgorithm>,
    /// The start of its name [default: that of the CA that issues now]
    #[arg(long, value_parser = organisation)]
    name: Option<String>,
    /// How long it is valid
    #[arg(long, value_name = "N", default_value_t = INTERMEDIATE_DAYS, value_parser = days())]
    days: u32,
    #[command(flatten)]
    constraints: Constraints,
    /// Ask for a passphrase for its key; the default if the key that issues now has one
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    keys: CaKeys,
}

impl Intermediate {
    pub(crate) fn run(mut self) -> Result<()> {
        let mut store = self.dir.open()?.lock()?;
        let root = self.keys.armed(&store, Issuer::ROOT)?;
        let (old, new) = (store.issuing(), store.issuing().next()?);
        let old_certificate = store.certificate(old)?;
        let was_encrypted =
            output::kinds_in(&store.key_path(old)).contains(&DocumentKind::EncryptedPrivateKey);
        let passphrase = self
            .keys
            .passphrases
            .choose(self.encrypt || was_encrypted)?;

        let algorithm = match self.alg {
            Some(algorithm) => algorithm,
            None => PublicKey::of_certificate(&old_certificate)?
                .as_verifying()
                .context("the CA's key cannot sign")?
                .algorithm(),
        };
        (self.constraints).default_to(CertificateInfo::of(&old_certificate)?);
        let name = self.name.unwrap_or_else(|| store.name().to_owned());
        let params = self
            .constraints
            .apply(params(&name, "CA")?.days(self.days).path_len(0));
        let intermediate = below(&root, &store, new, algorithm, &params)?;
        store.verifier()?.verify(
            std::slice::from_ref(intermediate.certificate()),
            None,
            None,
            UnixTime::now(),
        )?;
        store.save_authority(new, &name, &intermediate, passphrase.as_ref())?;
        announce(&store, new)?;
        note!(
            "peers that check CRLs need a new file from `ca-tool crl` before they accept its certificates"
        );
        Ok(())
    }
}

/// Makes the intermediate `issuer`.
fn below(
    root: &Authority,
    store: &Locked,
    issuer: Issuer,
    algorithm: SignatureAlgorithm,
    params: &CaParams,
) -> Result<Authority> {
    Ok(if algorithm.is_stateful() {
        root.stateful_intermediate(algorithm, params, store.index_files(issuer))?
    } else {
        root.intermediate(algorithm, params)?
    })
}

/// The random part keeps two CAs from having one name.
pub(super) fn params(organisation: &str, role: &str) -> Result<CaParams> {
    let mut suffix = [0; 4];
    SystemEntropy.fill(&mut suffix)?;
    Ok(CaParams::new(format!(
        "{organisation} {role} {}",
        hex::encode(suffix)
    )))
}

pub(super) fn organisation(name: &str) -> Result<String, &'static str> {
    let fits = (1..=50).contains(&name.chars().count()) && !name.contains(char::is_control);
    fits.then(|| name.to_owned())
        .ok_or("use 1 to 50 printable characters")
}

pub(super) fn announce(store: &Store, issuer: Issuer) -> Result<()> {
    let certificate = store.certificate(issuer)?;
    let info = CertificateInfo::of(&certificate)?;
    note!(
        "made {}: {}, {}, valid until {}",
        store.certificate_path(issuer).display(),
        info.subject,
        PublicKey::of_certificate(&certificate)?.algorithm(),
        format_time(info.not_after)
    );
    if IndexFloor::new(PublicKey::of_certificate(&certificate)?).is_some() {
        note!(
            "warning: its key is stateful; never sign from a copy of {}, or from a restored backup",
            store.dir().display()
        );
    }
    Ok(())
}
