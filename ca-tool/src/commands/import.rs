//! `import`: what a root has signed in another directory comes into this one.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use kem_certs::{Authority, CertificateInfo, CrlInfo, Document, DocumentKind, Verifier, files};
use kem_suite::SignatureAlgorithm;

use super::{Dir, gate, init};
use crate::console::note;
use crate::input::InFile;
use crate::layout::Issuer;
use crate::output;
use crate::passphrase::Passphrases;
use crate::store::{self, Locked, Revoked};

type Certificate = CertificateDer<'static>;
type Crl = CertificateRevocationListDer<'static>;

#[derive(clap::Args)]
pub(crate) struct Import {
    #[command(flatten)]
    dir: Dir,
    /// The key of the intermediate in FILE, which issues from now on. DIR is made if need be
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    passphrases: Passphrases,
    /// The file from `ca-tool sign-ca` or `ca-tool cross-sign`, or the root's CRL
    file: PathBuf,
}

impl Import {
    pub(crate) fn run(mut self) -> Result<()> {
        let (mut certificates, mut crls) = (Vec::new(), Vec::new());
        for document in files::read(&self.file, Document::parse_all)? {
            let der = || document.der().to_vec();
            match document.kind() {
                DocumentKind::Certificate => {
                    let certificate = Certificate::from(der());
                    let info = CertificateInfo::of(&certificate).in_file(&self.file)?;
                    certificates.push((certificate, info));
                }
                DocumentKind::Crl => crls.push(Crl::from(der())),
                other => bail!("{} holds {other}, which no root signs", self.file.display()),
            }
        }
        match self.key.clone() {
            Some(key) => self.intermediate(key, &certificates, &crls),
            None if certificates.is_empty() => {
                let mut store = self.dir.open()?.lock()?;
                let root = store.certificate(Issuer::ROOT)?;
                let crl = crl_of(&root, &crls).in_file(&self.file)?;
                ensure!(
                    take_root_crl(&mut store, crl)?,
                    "{} is older than the root's CRL in force; a CRL never goes back",
                    self.file.display()
                );
                Ok(())
            }
            None => self.cross_certificate(&certificates),
        }
    }

    fn intermediate(
        &mut self,
        key_path: PathBuf,
        certificates: &[(Certificate, CertificateInfo)],
        crls: &[Crl],
    ) -> Result<()> {
        let key = self.passphrases.unlock(&key_path)?;
        let (file, fingerprint) = (self.file.display(), key.public_key().fingerprint());
        let (certificate, info) = (certificates.iter())
            .find(|(_, info)| info.key_fingerprint == fingerprint && info.subject != info.issuer)
            .with_context(|| format!("{file} has no intermediate for {}", key_path.display()))?;
        let (root, _) = (certificates.iter())
            .find(|(_, root)| root.subject == info.issuer && root.issuer == info.issuer)
            .with_context(|| format!("{file} lacks the root, {}; add it", info.issuer))?;
        let crl = crl_of(root, crls).in_file(&self.file)?;
        let verifier = builder()
            .roots([root.clone()])
            .crls([crl.clone()])
            .build()?;
        let chain = std::slice::from_ref(certificate);
        (verifier.verify(chain, None, None, UnixTime::now())).in_file(&self.file)?;
        let authority = Authority::from_parts(vec![certificate.clone(), root.clone()], key);
        let authority = authority.in_file(&self.file)?;
        ensure!(
            kem_certs::IndexFloor::new(authority.key().public_key().clone()).is_none(),
            "a stateful key signs only in the directory where it was made"
        );
        let is_encrypted = output::kinds_in(&key_path).contains(&DocumentKind::EncryptedPrivateKey);
        let passphrase = self.passphrases.choose(is_encrypted)?;

        let mut store = match store::check_vacant(&self.dir.dir) {
            Ok(()) => {
                let mut store = Locked::create(&self.dir.dir)?;
                store.save_remote_root(root)?;
                store
            }
            Err(_) => self.dir.open()?.lock()?,
        };
        let dir = self.dir.dir.display();
        ensure!(
            store.certificate(Issuer::ROOT)? == *root,
            "{file} is from another root than the CA in {dir}; choose another --dir"
        );
        gate::check_unleaked(&store, &info.secret_id)?;
        for issuer in store.issuers() {
            let is_new = store.info(issuer)?.secret_id != info.secret_id;
            ensure!(is_new, "{dir} has that key already, as its {issuer}");
        }
        // If ours is newer, it is the one that knows.
        if !take_root_crl(&mut store, crl)? {
            let listed = CrlInfo::of(&store.root_crl()?)?.revocations;
            let is_listed = listed.iter().any(|entry| entry.serial == info.serial);
            ensure!(!is_listed, "the intermediate in {file} has been revoked");
        }
        let (issuer, name) = (store.issuing().next()?, organisation(&info.subject));
        store.save_authority(issuer, &name, &authority, passphrase.as_ref())?;
        store.finish()?;
        init::announce(&store, issuer)?;
        note!("{} is no longer needed; remove it", key_path.display());
        Ok(())
    }

    fn cross_certificate(&self, certificates: &[(Certificate, CertificateInfo)]) -> Result<()> {
        let store = self.dir.open()?.lock()?;
        let (root, file) = (store.info(Issuer::ROOT)?, self.file.display());
        let is_cross = |info: &CertificateInfo| {
            info.key_fingerprint == root.key_fingerprint
                && info.subject == root.subject
                && info.issuer != root.subject
        };
        let (cross, info) = certificates
            .iter()
            .find(|(_, info)| is_cross(info))
            .with_context(|| {
                format!(
                    "{file} has no cross-certificate for {}; for an intermediate, give its --key",
                    root.subject
                )
            })?;
        let (signer, _) = (certificates.iter())
            .find(|(_, signer)| signer.subject == info.issuer)
            .with_context(|| {
                format!(
                    "{file} lacks the root that signed it, {}; add it",
                    info.issuer
                )
            })?;
        let verifier = builder().roots([signer.clone()]).build()?;
        let chain = std::slice::from_ref(cross);
        (verifier.verify(chain, None, None, UnixTime::now())).in_file(&self.file)?;

        let mut all = store.cross_certificates()?;
        all.retain(|old| CertificateInfo::of(old).is_ok_and(|old| old.issuer != info.issuer));
        all.push(cross.clone());
        store.save_cross_certificates(&all)?;
        note!("chains from now on also lead to {}", info.issuer);
        Ok(())
    }
}

fn builder() -> kem_certs::VerifierBuilder {
    Verifier::builder().signature_algorithms(SignatureAlgorithm::all())
}

/// The newest of `crls` that bears the root's name. It is signed by the root, and fresh.
fn crl_of<'a>(root: &Certificate, crls: &'a [Crl]) -> Result<&'a Crl> {
    let subject = CertificateInfo::of(root)?.subject;
    let mut ours = Vec::new();
    for crl in crls {
        match CrlInfo::of(crl)? {
            info if info.issuer == subject => ours.push((age(&info), crl)),
            info => note!(
                "warning: skipped the CRL of {}, which is not the root",
                info.issuer
            ),
        }
    }
    let newest = ours.into_iter().max_by_key(|(age, _)| *age);
    let (_, crl) = newest.with_context(|| format!("it has no CRL of {subject}"))?;
    let verifier = builder()
        .roots([root.clone()])
        .crls([crl.clone()])
        .build()?;
    verifier.check(&[], UnixTime::now())?;
    Ok(crl)
}

/// Stores the root's CRL and what it says of our intermediates, unless the one in force is newer.
fn take_root_crl(store: &mut Locked, crl: &Crl) -> Result<bool> {
    let info = CrlInfo::of(crl)?;
    let old = store.root_crl().ok().and_then(|old| CrlInfo::of(&old).ok());
    if old.is_some_and(|old| age(&old) > age(&info)) {
        return Ok(false);
    }
    for issuer in store.issuers() {
        let ca = store.info(issuer)?;
        let entry = info
            .revocations
            .iter()
            .find(|each| each.serial == ca.serial);
        if let Some(entry) = entry
            && store.revoked(&ca.serial)?.is_none()
        {
            store.record_revoked(&Revoked {
                serial: ca.serial,
                issuer: Issuer::ROOT,
                unix_time: entry.time.as_secs(),
                reason: entry.reason,
                not_after_unix: Some(ca.not_after.as_secs()),
            })?;
            note!("the root has revoked the {issuer}, and with it all that it issued");
        }
    }
    if !store.is_root_elsewhere() {
        // The root may sign here too, and its next CRL must count as newer.
        store.skip_crl_numbers(info.number.unwrap_or(0).try_into().unwrap_or(0));
        store.next_crl_number()?;
    }
    store.save_root_crl(crl)?;
    let until = info.next_update.map(kem_certs::format_time);
    note!(
        "took the root's CRL, valid until {}",
        until.unwrap_or_default()
    );
    Ok(true)
}

fn age(crl: &CrlInfo) -> (Option<u128>, UnixTime) {
    (crl.number, crl.this_update)
}

/// The start of a name that `sign-ca` has made.
fn organisation(subject: &str) -> String {
    let name = subject.strip_prefix("CN=").unwrap_or(subject);
    let name = name.rsplit_once(" CA ").map_or(name, |(start, _)| start);
    name.chars().take(50).collect()
}
