//! `list`.

use std::collections::HashMap;

use anyhow::Result;
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{CertificateInfo, PublicKey, Serial, format_time};
use serde::Serialize;

use super::Dir;
use crate::console::{self, joined, strings};
use crate::layout::Issuer;
use crate::store::{Proof, Revoked};
use crate::terms::Profile;

#[derive(clap::Args)]
pub(crate) struct List {
    #[command(flatten)]
    dir: Dir,
    /// Include the root and the intermediates
    #[arg(long)]
    all: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    serial: String,
    names: Vec<String>,
    subject: String,
    issuer: String,
    profile: String,
    algorithm: String,
    proof: Proof,
    signer_serial: Option<String>,
    not_before: String,
    not_after: String,
    not_after_unix: u64,
    status: &'static str,
    /// Also true for a leaf whose intermediate is revoked.
    revoked: bool,
    revoked_at: Option<String>,
    revocation_reason: Option<String>,
}

impl List {
    pub(crate) fn run(self) -> Result<()> {
        let store = self.dir.open()?;
        let revoked: HashMap<_, _> = store
            .all_revoked()?
            .into_iter()
            .map(|record| (record.serial.clone(), record))
            .collect();
        let mut rows = Vec::new();
        let mut revoked_issuers = HashMap::new();
        for issuer in store.issuers() {
            revoked_issuers.extend(store.issuer_revoked(issuer)?.map(|record| (issuer, record)));
            if self.all {
                rows.push(Row::new(
                    &store.certificate(issuer)?,
                    Issuer::ROOT,
                    Proof::Generated,
                    &revoked,
                    None,
                )?);
            }
        }
        let authorities = rows.len();
        for record in store.all_issued()? {
            let record = record?;
            let row = Row::new(
                &record.certificate,
                record.issuer,
                record.proof,
                &revoked,
                revoked_issuers.get(&record.issuer),
            )?;
            rows.push(Row {
                signer_serial: record.signer.map(|signer| signer.0.to_string()),
                ..row
            });
        }
        rows[authorities..].sort_by(|a, b| a.not_before.cmp(&b.not_before));
        if self.json {
            console::print_json(&rows)
        } else {
            console::print(&table(&rows))
        }
    }
}

impl Row {
    fn new(
        certificate: &CertificateDer<'_>,
        issuer: Issuer,
        proof: Proof,
        revoked: &HashMap<Serial, Revoked>,
        issuer_revoked: Option<&Revoked>,
    ) -> Result<Self> {
        let info = CertificateInfo::of(certificate)?;
        let revocation = revoked.get(&info.serial).or(issuer_revoked);
        Ok(Self {
            serial: info.serial.to_string(),
            names: strings(&info.names),
            issuer: issuer.to_string(),
            profile: if info.is_ca {
                "ca".to_owned()
            } else {
                Profile::of(&info.purposes)
                    .map_or("", Profile::name)
                    .to_owned()
            },
            // A build with more algorithms may have issued it.
            algorithm: PublicKey::of_certificate(certificate)
                .map_or("unknown", |key| key.algorithm().name())
                .to_owned(),
            proof,
            signer_serial: None,
            not_before: format_time(info.not_before),
            not_after: format_time(info.not_after),
            not_after_unix: info.not_after.as_secs(),
            status: match revocation {
                Some(record) if record.serial == info.serial => "revoked",
                Some(_) => "issuer-revoked",
                None if info.not_after < UnixTime::now() => "expired",
                None => "valid",
            },
            revoked: revocation.is_some(),
            revoked_at: revocation.map(|record| format_time(record.time())),
            revocation_reason: revocation.map(|record| record.reason.to_string()),
            subject: info.subject,
        })
    }
}

fn table(rows: &[Row]) -> String {
    let mut lines = vec![(
        ["SERIAL", "STATUS", "EXPIRES", "PROFILE", "KEY", "PROOF"],
        "NAMES".to_owned(),
    )];
    lines.extend(rows.iter().map(|row| {
        let names = if row.names.is_empty() {
            row.subject.clone()
        } else {
            joined(&row.names)
        };
        (
            [
                &row.serial,
                row.status,
                &row.not_after,
                &row.profile,
                &row.algorithm,
                row.proof.name(),
            ],
            names,
        )
    }));
    let widths: [usize; 6] = std::array::from_fn(|column| {
        lines
            .iter()
            .map(|line| line.0[column].len())
            .max()
            .unwrap_or(0)
    });
    let mut text = String::new();
    for (cells, names) in &lines {
        text.extend(
            cells
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  ")),
        );
        text.extend([names, "\n"]);
    }
    text
}
