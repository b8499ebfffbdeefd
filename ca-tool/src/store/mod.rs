//! The CA's directory.
//!
//! Each certificate, revocation and challenge is a file of its own that appears in one rename. So
//! readers need no lock, and the cost of a write does not grow with the number of records.

mod compromised;
mod record;
mod stateful;
mod tokens;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use kem_certs::atomic::{self, Access, Draft};
use kem_certs::enroll::{ChallengeId, PendingChallenge};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use kem_certs::{Authority, CertificateInfo, Document, DocumentKind, Serial, Verifier, files};

pub(crate) use self::record::{
    Index, Issued, MAX_RECORD_LEN, Proof, Revoked, SerialText, State, Stored,
};
pub(crate) use self::tokens::{TokenId, TokenRecord};
use crate::est::certificates_pem;
use crate::layout::{
    CHALLENGES, ISSUED, Issuer, LOCK, REVOKED, ROOT_CRL, ROOT_CROSS, STATE, is_reserved,
};
use crate::lock::lock;
use crate::passphrase::{Passphrase, Passphrases, key_file};

/// A CA's directory, open for reading.
pub(crate) struct Store {
    dir: PathBuf,
    state: State,
}

/// A CA's directory that no other process writes to. The system frees the lock when we exit.
pub(crate) struct Locked {
    store: Store,
    /// Shared with whatever holds a stateful key's index.
    lock: Arc<File>,
}

#[derive(PartialEq)]
pub(crate) struct Revision(Issuer, [Option<SystemTime>; 3]);

impl Store {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let shown = dir.display();
        let Some(state) = State::read_if_present(&dir.join(STATE))? else {
            bail!("{shown} holds no CA; make one with `ca-tool init --dir {shown}`");
        };
        ensure!(
            state.ready,
            "the CA in {shown} was never finished; run `ca-tool init --dir {shown}` again"
        );
        Ok(Self {
            dir: dir.to_owned(),
            state,
        })
    }

    /// Waits for other writers, and reads the state that they left.
    pub(crate) fn lock(&self) -> Result<Locked> {
        let lock = lock(&self.dir.join(LOCK))?;
        Ok(Locked {
            store: Self::open(&self.dir)?,
            lock: lock.into(),
        })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn name(&self) -> &str {
        &self.state.name
    }

    /// The CA that issues leaves: the newest intermediate, or the root if there is none.
    pub(crate) fn issuing(&self) -> Issuer {
        Issuer(self.state.intermediates)
    }

    /// The root, then the intermediates from the oldest on.
    pub(crate) fn issuers(&self) -> impl DoubleEndedIterator<Item = Issuer> + use<> {
        (0..=self.state.intermediates).map(Issuer)
    }

    pub(crate) fn certificate_path(&self, issuer: Issuer) -> PathBuf {
        self.dir.join(format!("{issuer}.pem"))
    }

    pub(crate) fn key_path(&self, issuer: Issuer) -> PathBuf {
        self.dir.join(format!("{issuer}.key"))
    }

    pub(crate) fn certificate(&self, issuer: Issuer) -> Result<CertificateDer<'static>> {
        Ok(files::certificates(self.certificate_path(issuer))?.swap_remove(0))
    }

    pub(crate) fn info(&self, issuer: Issuer) -> Result<CertificateInfo> {
        Ok(CertificateInfo::of(&self.certificate(issuer)?)?)
    }

    pub(crate) fn crl_number(&self) -> u64 {
        self.state.crl_number
    }

    /// When `crl` last handed out a file, in seconds since 1970.
    pub(crate) fn crl_unix_time(&self) -> Option<u64> {
        self.state.crl_unix_time
    }

    pub(crate) fn is_root_elsewhere(&self) -> bool {
        self.state.root_elsewhere
    }

    /// Differs from an earlier one if the CRLs or the CAs' certificates may have to.
    pub(crate) fn revision(&self) -> Revision {
        let modified = |name| fs::metadata(self.dir.join(name)).ok()?.modified().ok();
        Revision(
            self.issuing(),
            [REVOKED, ROOT_CRL, ROOT_CROSS].map(modified),
        )
    }

    /// The certificates that other roots have made for ours, as far as they are unexpired.
    pub(crate) fn cross_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let path = self.dir.join(ROOT_CROSS);
        if !path.exists() {
            return Ok(Vec::new());
        }
        let mut certificates = files::certificates(path)?;
        certificates.retain(|certificate| {
            CertificateInfo::of(certificate).is_ok_and(|info| info.not_after >= UnixTime::now())
        });
        Ok(certificates)
    }

    /// `leaf`, then its issuer unless that is the root, then the root's cross-certificates.
    pub(crate) fn chain(
        &self,
        leaf: CertificateDer<'static>,
        issuer: Issuer,
    ) -> Result<Vec<CertificateDer<'static>>> {
        let mut chain = vec![leaf];
        if issuer != Issuer::ROOT {
            chain.push(self.certificate(issuer)?);
        }
        chain.extend(self.cross_certificates()?);
        Ok(chain)
    }

    /// A stateful one signs only after [`Locked::arm`].
    pub(crate) fn authority(
        &self,
        issuer: Issuer,
        key: &Path,
        passphrases: &mut Passphrases,
    ) -> Result<Authority> {
        let mut path = vec![self.certificate(issuer)?];
        if issuer != Issuer::ROOT {
            path.push(self.certificate(Issuer::ROOT)?);
        }
        Authority::from_parts(path, passphrases.unlock(key)?).with_context(|| {
            format!(
                "{} and {}",
                key.display(),
                self.certificate_path(issuer).display()
            )
        })
    }

    /// A verifier that trusts this CA, whatever its algorithms. It does not see revocations.
    pub(crate) fn verifier(&self) -> Result<Verifier> {
        let builder = Verifier::builder().roots([self.certificate(Issuer::ROOT)?]);
        Ok(builder
            .signature_algorithms(kem_suite::SignatureAlgorithm::all())
            .build()?)
    }

    pub(crate) fn root_crl(&self) -> Result<CertificateRevocationListDer<'static>> {
        Ok(files::crls(self.dir.join(ROOT_CRL))?.swap_remove(0))
    }

    pub(crate) fn issued(&self, serial: &Serial) -> Result<Option<Issued>> {
        Issued::read_if_present(&self.record_path(ISSUED, serial))
    }

    pub(crate) fn all_issued(&self) -> Result<impl Iterator<Item = Result<Issued>> + use<>> {
        self.issued_since(&mut HashSet::new())
    }

    /// The records that are not among `seen`, to which they are added.
    pub(crate) fn issued_since(
        &self,
        seen: &mut HashSet<PathBuf>,
    ) -> Result<impl Iterator<Item = Result<Issued>> + use<>> {
        let mut paths = self.paths_in(ISSUED)?;
        paths.retain(|path| seen.insert(path.clone()));
        Ok(paths.into_iter().map(|path| Issued::read(&path)))
    }

    /// A leaf's certificate or a CA's.
    pub(crate) fn certificate_with(
        &self,
        serial: &Serial,
    ) -> Result<Option<CertificateDer<'static>>> {
        if let Some(record) = self.issued(serial)? {
            return Ok(Some(record.certificate));
        }
        for issuer in self.issuers() {
            if self.info(issuer)?.serial == *serial {
                return self.certificate(issuer).map(Some);
            }
        }
        Ok(None)
    }

    pub(crate) fn revoked(&self, serial: &Serial) -> Result<Option<Revoked>> {
        Revoked::read_if_present(&self.record_path(REVOKED, serial))
    }

    pub(crate) fn all_revoked(&self) -> Result<Vec<Revoked>> {
        self.paths_in(REVOKED)?
            .iter()
            .map(|path| Revoked::read(path))
            .collect()
    }

    /// The revocation of a CA's own certificate.
    pub(crate) fn issuer_revoked(&self, issuer: Issuer) -> Result<Option<Revoked>> {
        self.revoked(&self.info(issuer)?.serial)
    }

    fn record_path(&self, folder: &str, serial: &Serial) -> PathBuf {
        self.dir.join(folder).join(format!("{serial}.json"))
    }

    fn challenge_path(&self, id: ChallengeId) -> PathBuf {
        self.dir.join(CHALLENGES).join(format!("{id}.pem"))
    }

    /// The records of a folder, without the temporary files of killed writers or editors' backups.
    fn paths_in(&self, folder: &str) -> Result<Vec<PathBuf>> {
        let folder = self.dir.join(folder);
        let mut paths: Vec<_> = match fs::read_dir(&folder) {
            // Copying a directory through git drops its empty folders.
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
                .with_context(|| format!("cannot read {}", folder.display()))?,
        };
        paths.retain(|path| {
            let is_hex = |stem: &str| stem.bytes().all(|c| c.is_ascii_hexdigit());
            path.file_stem()
                .and_then(|stem| stem.to_str())
                .is_some_and(is_hex)
                && path
                    .extension()
                    .is_some_and(|extension| extension == "json" || extension == "pem")
        });
        paths.sort();
        Ok(paths)
    }
}

impl Locked {
    /// Claims `dir` for a new CA, which counts as one only after [`finish`](Self::finish).
    pub(crate) fn create(dir: &Path) -> Result<Self> {
        check_vacant(dir)?;
        fs::create_dir_all(dir)
            .and_then(|()| atomic::sync_parent(dir))
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let lock = lock(&dir.join(LOCK))?;
        check_vacant(dir)?;
        let locked = Self {
            store: Store {
                dir: dir.to_owned(),
                state: State::default(),
            },
            lock: lock.into(),
        };
        locked.save_state()?;
        Ok(locked)
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.store.state.ready = true;
        self.save_state()
    }

    /// Stores a CA's key and certificate. An intermediate becomes the issuing CA.
    pub(crate) fn save_authority(
        &mut self,
        issuer: Issuer,
        name: &str,
        authority: &Authority,
        passphrase: Option<&Passphrase>,
    ) -> Result<()> {
        // Files by these names are left from an attempt that died before it changed the state.
        let key = key_file(authority.key(), passphrase)?;
        write(&self.key_path(issuer), &key, Access::Secret, Draft::replace)?;
        let certificate =
            Document::new(DocumentKind::Certificate, authority.certificate().as_ref());
        put(&self.certificate_path(issuer), &certificate.to_pem())?;
        self.store.state.intermediates = issuer.0;
        self.store.state.name = name.to_owned();
        self.save_state()
    }

    /// Stores the certificate of a root that has a directory of its own.
    pub(crate) fn save_remote_root(&mut self, root: &CertificateDer<'_>) -> Result<()> {
        self.store.state.root_elsewhere = true;
        let pem = certificates_pem(std::slice::from_ref(root));
        put(&self.certificate_path(Issuer::ROOT), &pem)
    }

    pub(crate) fn save_cross_certificates(&self, all: &[CertificateDer<'_>]) -> Result<()> {
        put(&self.dir.join(ROOT_CROSS), &certificates_pem(all))
    }

    /// A number above that of every CRL so far. It is on disk before any CRL has it.
    pub(crate) fn next_crl_number(&mut self) -> Result<u64> {
        self.store.state.crl_number = self
            .state
            .crl_number
            .checked_add(1)
            .context("the CRL number is at its limit")?;
        self.save_state()?;
        Ok(self.state.crl_number)
    }

    /// Makes the next CRL's number higher than `number`.
    pub(crate) fn skip_crl_numbers(&mut self, number: u64) {
        self.store.state.crl_number = self.state.crl_number.max(number);
    }

    pub(crate) fn record_crl_time(&mut self, time: UnixTime) -> Result<()> {
        self.store.state.crl_unix_time = Some(time.as_secs());
        self.save_state()
    }

    pub(crate) fn save_root_crl(&self, crl: &CertificateRevocationListDer<'_>) -> Result<()> {
        let pem = Document::new(DocumentKind::Crl, crl.as_ref()).to_pem();
        ensure!(
            pem.len() as u64 <= files::MAX_LEN,
            "the root's CRL would be larger than 16 MiB, which no peer reads; make a new CA"
        );
        // First, since a CRL that root.crl already has is not newer, and so would not be recorded.
        self.record_crls_of(Issuer::ROOT, std::slice::from_ref(crl))?;
        put(&self.dir.join(ROOT_CRL), &pem)
    }

    pub(crate) fn record_issued(&self, serial: &Serial, record: &Issued) -> Result<()> {
        add(self.record_path(ISSUED, serial), record.to_json()?)
    }

    /// Stores a challenge, and clears out those that have expired.
    pub(crate) fn record_challenge(&self, pending: &PendingChallenge) -> Result<()> {
        for path in self.paths_in(CHALLENGES)? {
            if files::read(&path, PendingChallenge::parse)
                .is_ok_and(|old| old.expires() < UnixTime::now())
            {
                remove(&path)?;
            }
        }
        add(self.challenge_path(pending.id()), pending.to_pem())
    }

    pub(crate) fn challenge(&self, id: ChallengeId) -> Result<Option<PendingChallenge>> {
        let path = self.challenge_path(id);
        Ok(path
            .exists()
            .then(|| files::read(&path, PendingChallenge::parse))
            .transpose()?)
    }

    pub(crate) fn spend_challenge(&self, id: ChallengeId) -> Result<()> {
        remove(&self.challenge_path(id))
    }

    fn save_state(&self) -> Result<()> {
        put(&self.dir.join(STATE), &self.state.to_json()?)
    }
}

impl Deref for Locked {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// Fails if making a CA in `dir` would replace anything but the remains of an unfinished one.
pub(crate) fn check_vacant(dir: &Path) -> Result<()> {
    let shown = dir.display();
    if let Some(state) = State::read_if_present(&dir.join(STATE))? {
        ensure!(
            !state.ready,
            "{shown} already holds a CA, which is never replaced; choose another --dir"
        );
        return Ok(());
    }
    let names = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name());
    match names
        .filter_map(|name| name.into_string().ok())
        .find(|name| name != LOCK && name != STATE && is_reserved(name))
    {
        Some(name) => bail!("{shown} already has a file {name}; choose another --dir"),
        None => Ok(()),
    }
}

fn add(path: PathBuf, text: String) -> Result<()> {
    write(&path, &text, Access::Public, Draft::create)
}

fn put(path: &Path, text: &str) -> Result<()> {
    write(path, text, Access::Public, Draft::replace)
}

fn write(
    path: &Path,
    text: &str,
    access: Access,
    finish: fn(Draft) -> io::Result<()>,
) -> Result<()> {
    let folder = atomic::parent(path);
    if !folder.is_dir() {
        fs::create_dir(folder)
            .and_then(|()| atomic::sync_parent(folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    Draft::new(path, text.as_bytes(), access)
        .and_then(finish)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path)
        .and_then(|()| atomic::sync_parent(path))
        .with_context(|| format!("cannot remove {}", path.display()))
}
