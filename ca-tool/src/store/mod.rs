//! The CA's directory.
//!
//! Each certificate, revocation and challenge is a file of its own that appears in one rename. So
//! readers need no lock, and the cost of a write does not grow with the number of records.

mod record;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kem_certs::enroll::{ChallengeId, PendingChallenge};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, UnixTime};
use kem_certs::{Authority, Document, DocumentKind, Serial, Verifier, files};

pub(crate) use self::record::{Issued, Issuer, Proof, Revoked, State, Stored};
use crate::output::{self, Batch, certificate_pem};
use crate::passphrase::{Passphrase, Passphrases, key_file};

const STATE: &str = "ca.json";
const LOCK: &str = "ca.lock";
const ROOT_CRL: &str = "root.crl";
const ISSUED: &str = "issued";
const REVOKED: &str = "revoked";
const CHALLENGES: &str = "challenges";
const FOLDERS: [&str; 3] = [ISSUED, REVOKED, CHALLENGES];

/// A CA's directory, open for reading.
pub(crate) struct Store {
    dir: PathBuf,
    state: State,
}

/// A CA's directory that no other process writes to. The system frees the lock when we exit.
pub(crate) struct Locked {
    store: Store,
    _lock: File,
}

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
        let lock = lock(&self.dir)?;
        Ok(Locked {
            store: Self::open(&self.dir)?,
            _lock: lock,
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

    /// `leaf`, followed by its issuer unless that is the root.
    pub(crate) fn chain(
        &self,
        leaf: CertificateDer<'static>,
        issuer: Issuer,
    ) -> Result<Vec<CertificateDer<'static>>> {
        Ok(if issuer == Issuer::ROOT {
            vec![leaf]
        } else {
            vec![leaf, self.certificate(issuer)?]
        })
    }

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
        Ok(self
            .paths_in(ISSUED)?
            .into_iter()
            .map(|path| Issued::read(&path)))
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
        self.revoked(&kem_certs::CertificateInfo::of(&self.certificate(issuer)?)?.serial)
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
            .and_then(|()| output::sync_parent(dir))
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let lock = lock(dir)?;
        check_vacant(dir)?;
        let locked = Self {
            store: Store {
                dir: dir.to_owned(),
                state: State::default(),
            },
            _lock: lock,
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
        Batch::new(true)
            .secret(
                self.key_path(issuer),
                key_file(authority.key(), passphrase)?,
            )
            .public(
                self.certificate_path(issuer),
                certificate_pem(authority.certificate()),
            )
            .write()?;
        self.store.state.intermediates = issuer.0;
        self.store.state.name = name.to_owned();
        self.save_state()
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

    pub(crate) fn save_root_crl(&self, crl: &CertificateRevocationListDer<'_>) -> Result<()> {
        let pem = Document::new(DocumentKind::Crl, crl.as_ref()).to_pem();
        Batch::new(true)
            .public(self.dir.join(ROOT_CRL), pem)
            .write()
    }

    pub(crate) fn record_issued(&self, serial: &Serial, record: &Issued) -> Result<()> {
        add(self.record_path(ISSUED, serial), record.to_json()?)
    }

    pub(crate) fn record_revoked(&self, record: &Revoked) -> Result<()> {
        add(self.record_path(REVOKED, &record.serial), record.to_json()?)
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
        Batch::new(true)
            .public(self.dir.join(STATE), self.state.to_json()?)
            .write()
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

/// Whether `path` is part of some CA's directory, and so no place for a command's output.
pub(crate) fn owns(path: &Path) -> bool {
    let Ok(folder) = output::parent(path).canonicalize() else {
        return false;
    };
    let name = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    (folder.join(STATE).exists() && is_reserved(&name(path)))
        || (folder.with_file_name(STATE).exists() && FOLDERS.contains(&name(&folder).as_str()))
}

fn is_reserved(name: &str) -> bool {
    let stem = name.strip_suffix(".pem").or(name.strip_suffix(".key"));
    [STATE, LOCK, ROOT_CRL].contains(&name)
        || FOLDERS.contains(&name)
        || stem.is_some_and(|stem| stem.parse::<Issuer>().is_ok())
}

fn lock(dir: &Path) -> Result<File> {
    let path = dir.join(LOCK);
    let mut options = File::options();
    // Whoever can open the file can hold the lock, and so stop the CA.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o660);
    let file = options.create(true).append(true).open(&path);
    file.and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", path.display()))
}

fn add(path: PathBuf, text: String) -> Result<()> {
    let folder = output::parent(&path);
    if !folder.is_dir() {
        fs::create_dir(folder)
            .and_then(|()| output::sync_parent(folder))
            .with_context(|| format!("cannot create {}", folder.display()))?;
    }
    Batch::new(false).public(path, text).write()
}

fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path)
        .and_then(|()| output::sync_parent(path))
        .with_context(|| format!("cannot remove {}", path.display()))
}
