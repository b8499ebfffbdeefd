//! `inspect`. Only public values are ever put into a report.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{Challenge, PendingChallenge, Request, Response, SealedCertificate};
use kem_certs::pki_types::CertificateDer;
use kem_certs::{
    CertificateInfo, CertificateSizes, CrlInfo, Document, DocumentKind, PrivateKey, PublicKey,
    format_time,
};
use serde_json::Value;

use crate::console::{self, strings};
use crate::input;
use crate::passphrase::{Passphrase, Passphrases};
use crate::report::{Field, Report};
use crate::store::{Index, Issued, MAX_RECORD_LEN, Revoked, State, Stored, TokenRecord};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// Print a JSON array, with one object for each item in the file
    #[arg(long)]
    json: bool,
    /// A file whose first line is the passphrase, to show an encrypted key's algorithm and fingerprint
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// A certificate, chain, key, CRL, request, challenge, response, sealed certificate or CA record
    file: PathBuf,
}

impl Inspect {
    pub(crate) fn run(self) -> Result<()> {
        let passphrase = self
            .passphrase_file
            .as_deref()
            .map(Passphrases::from_path)
            .unwrap_or_default()
            .given()?;
        let reports = input::read(&self.file, |file| {
            let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
            if text.trim_ascii_start().starts_with(b"{") {
                return record(text);
            }
            Document::parse_all(file)?
                .iter()
                .map(|document| report(document, passphrase.as_ref()))
                .collect()
        })?;
        if self.json {
            return console::print_json(&reports);
        }
        console::print(
            &reports
                .iter()
                .map(|report| report.text(0))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

fn report(document: &Document, passphrase: Option<&Passphrase>) -> Result<Report> {
    let der = document.der();
    Ok(match document.kind() {
        DocumentKind::Certificate => certificate(&der.into())?,
        DocumentKind::Crl => crl(CrlInfo::of(&der.into())?).with("bytes", der.len()),
        DocumentKind::PublicKey => Report::of("public-key").with_key(&PublicKey::from_spki(der)?),
        DocumentKind::PrivateKey => {
            Report::of("private-key").with_key(PrivateKey::parse(der)?.public_key())
        }
        DocumentKind::EncryptedPrivateKey => {
            let report = Report::of("encrypted-private-key");
            match passphrase {
                Some(passphrase) => {
                    report.with_key(PrivateKey::parse_encrypted(der, passphrase)?.public_key())
                }
                None => report,
            }
        }
        DocumentKind::SignedRequest | DocumentKind::KemRequest => {
            request(&Request::parse(document.to_pem().as_bytes())?)
        }
        DocumentKind::Challenge => {
            let challenge = Challenge::parse(der)?;
            Report::of("challenge")
                .with("id", challenge.id().to_string())
                .with("expires", format_time(challenge.expires()))
        }
        DocumentKind::PendingChallenge => {
            let pending = PendingChallenge::parse(der)?;
            Report::of("pending-challenge")
                .with("id", pending.id().to_string())
                .with("expires", format_time(pending.expires()))
        }
        DocumentKind::Response => {
            Report::of("response").with("id", Response::parse(der)?.id().to_string())
        }
        DocumentKind::SealedCertificate => Report::of("sealed-certificate").with(
            "key_fingerprint",
            hex::encode(SealedCertificate::parse(der)?.recipient()),
        ),
        other => Report::of("other").with("description", other.to_string()),
    })
}

fn certificate(der: &CertificateDer<'_>) -> Result<Report> {
    let (info, sizes) = (CertificateInfo::of(der)?, CertificateSizes::of(der)?);
    let report = Report::of("certificate")
        .with("subject", info.subject)
        .with("names", strings(&info.names))
        .with("issuer", info.issuer)
        .with("serial", info.serial.to_string())
        .with("not_before", format_time(info.not_before))
        .with("not_after", format_time(info.not_after));
    let report = match PublicKey::of_certificate(der) {
        Ok(key) => report.with_key(&key),
        Err(error) => report.with("key_error", error.to_string()),
    };
    let bytes = Report::default()
        .with("public_key", sizes.public_key())
        .with("signature", sizes.signature())
        .with("names", sizes.names())
        .with("extensions", sizes.extensions())
        .with("other", sizes.other())
        .with("total", sizes.total());
    Ok(report
        .with("signature_algorithm", info.signature_algorithm)
        .with("ca", info.is_ca)
        .with("key_usage", info.key_usage)
        .with("extended_key_usage", info.extended_key_usage)
        .with("permitted", strings(&info.permitted))
        .with("excluded", strings(&info.excluded))
        .with("key_id", info.key_id.map(hex::encode))
        .with("issuer_key_id", info.issuer_key_id.map(hex::encode))
        .with_field("bytes", Field::Section(bytes)))
}

fn crl(info: CrlInfo) -> Report {
    let number = info.number.map(|number| {
        u64::try_from(number).map_or_else(|_| number.to_string().into(), Value::from)
    });
    Report::of("crl")
        .with("issuer", info.issuer)
        .with("number", number)
        .with("this_update", format_time(info.this_update))
        .with("next_update", info.next_update.map(format_time))
        .with("signature_algorithm", info.signature_algorithm)
        .with_field("revoked", Field::Revocations(info.revocations))
}

fn request(request: &Request) -> Report {
    let report = Report::of("request")
        .with("names", strings(request.names()))
        .with_key(request.public_key())
        .with("fingerprint", hex::encode(request.fingerprint()));
    match request.statement() {
        _ if request.has_proof() => match request.verify_proof() {
            Ok(()) => report.with("proof", "generation"),
            Err(_) => report.with("proof", "bad-generation"),
        },
        Some(statement) => report
            .with("proof", "statement")
            .with("signer_issuer", statement.issuer())
            .with("signer_serial", statement.serial().to_string()),
        None if request.public_key().as_kem().is_some() => report.with("proof", "none"),
        None => report.with(
            "proof",
            if request.verify_signature().is_ok() {
                "signature"
            } else {
                "bad-signature"
            },
        ),
    }
}

/// One of the JSON files in a CA's directory. A field that no other has tells which.
fn record(file: &[u8]) -> Result<Vec<Report>> {
    ensure!(
        file.len() <= MAX_RECORD_LEN,
        "it is too large to be a record of a CA; check the path"
    );
    let json: Value = serde_json::from_slice(file).context("it is not valid JSON")?;
    let has = |field| json.get(field).is_some();
    Ok(if has("ready") {
        let state = State::parse(file)?;
        let report = Report::of("ca-state")
            .with("ready", state.ready)
            .with("name", state.name.escape_debug().to_string())
            .with("intermediates", state.intermediates)
            .with("crl_number", state.crl_number);
        vec![report]
    } else if has("next_index") {
        let index = Index::parse(file)?;
        let report = Report::of("key-index")
            .with("public_key", index.public_key.escape_debug().to_string())
            .with("next_index", index.next_index);
        vec![report]
    } else if has("expires_unix") {
        let token = TokenRecord::parse(file)?;
        let report = Report::of("token")
            .with("names", strings(&token.names))
            .with("profile", token.profile.name())
            .with("valid_for", token.seconds.to_string())
            .with("expires", format_time(token.expires()))
            .with("serial", token.serial.map(|serial| serial.0.to_string()));
        vec![report]
    } else if has("reason") {
        let record = Revoked::parse(file)?;
        let report = Report::of("revocation")
            .with("serial", record.serial.to_string())
            .with("issuer", record.issuer.to_string())
            .with("time", format_time(record.time()))
            .with("reason", record.reason.to_string());
        vec![report]
    } else if has("proof") {
        let record = Issued::parse(file)?;
        let report = Report::of("issuance")
            .with("issuer", record.issuer.to_string())
            .with("proof", record.proof.name())
            .with(
                "signer_serial",
                record.signer.map(|signer| signer.0.to_string()),
            );
        vec![report, certificate(&record.certificate)?]
    } else {
        bail!("it is JSON, but no record of a CA; check the path")
    })
}
