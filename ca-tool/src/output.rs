//! Writing files so that a crash or a full disk leaves each one either old or new.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kem_certs::pki_types::CertificateDer;
use kem_certs::{Document, DocumentKind, PublicKey, files};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::console::{self, note};
use crate::store;

const SECRET_MODE: u32 = 0o600;
const PUBLIC_MODE: u32 = 0o644;

/// Files that are all written out in full before any of them takes its name.
pub(crate) struct Batch {
    replace: bool,
    files: Vec<Entry>,
}

struct Entry {
    path: PathBuf,
    text: Zeroizing<String>,
    mode: u32,
}

impl Batch {
    pub(crate) fn new(replace: bool) -> Self {
        Self {
            replace,
            files: Vec::new(),
        }
    }

    pub(crate) fn public(mut self, path: PathBuf, text: String) -> Self {
        self.files.push(Entry {
            path,
            text: text.into(),
            mode: PUBLIC_MODE,
        });
        self
    }

    pub(crate) fn secret(mut self, path: PathBuf, text: Zeroizing<String>) -> Self {
        self.files.push(Entry {
            path,
            text,
            mode: SECRET_MODE,
        });
        self
    }

    /// Adds `PREFIX.pub`, unless that file has this key already.
    pub(crate) fn public_key(self, prefix: &Prefix, key: &PublicKey) -> Self {
        let path = prefix.with("pub");
        if path.is_file() && files::public_key(&path).is_ok_and(|existing| existing == *key) {
            return self;
        }
        self.public(path, key.to_pem())
    }

    /// Adds `PREFIX.pem`.
    pub(crate) fn chain(self, prefix: &Prefix, chain: &[CertificateDer<'_>]) -> Self {
        self.public(
            prefix.with("pem"),
            chain.iter().map(certificate_pem).collect(),
        )
    }

    /// Fails now for whatever can be known to stop [`hand_out`](Self::hand_out) later.
    pub(crate) fn check(&self) -> Result<()> {
        for Entry { path, mode, .. } in &self.files {
            let shown = path.display();
            let target = resolve(path);
            ensure!(
                !store::owns(&target),
                "{shown} is one of a CA's own files; choose another --out"
            );
            if target.symlink_metadata().is_ok() {
                ensure!(
                    target.is_file(),
                    "{shown} is not a regular file; choose another --out"
                );
                ensure!(
                    self.replace,
                    "{shown} exists; use --force to replace it, or choose another --out"
                );
                // A key that shares a file with its chain would be lost when the chain is renewed.
                if *mode == PUBLIC_MODE && holds_private_key(&target) {
                    bail!("{shown} holds a private key, which would be lost; choose another --out");
                }
            }
            temporary(&target).with_context(|| format!("cannot write {shown}"))?;
        }
        Ok(())
    }

    /// Writes files that the user has named, and says so.
    pub(crate) fn hand_out(self) -> Result<()> {
        self.check()?;
        let paths = console::joined(self.files.iter().map(|file| file.path.display()));
        self.write()?;
        note!("wrote {paths}");
        Ok(())
    }

    /// Writes the files, durably and in order.
    pub(crate) fn write(self) -> Result<()> {
        let failed = |file: &Entry| format!("cannot write {}", file.path.display());
        let stage = |file: &Entry| file.stage().with_context(|| failed(file));
        let staged = self.files.iter().map(stage).collect::<Result<Vec<_>>>()?;
        for (file, (temporary, target)) in self.files.iter().zip(staged) {
            let renamed = if self.replace {
                temporary.persist(&target)
            } else {
                temporary.persist_noclobber(&target)
            };
            renamed
                .map_err(|failure| failure.error)
                .and_then(|_| sync_parent(&target))
                .with_context(|| failed(file))?;
        }
        Ok(())
    }
}

impl Entry {
    fn stage(&self) -> io::Result<(NamedTempFile, PathBuf)> {
        let target = resolve(&self.path);
        let temporary = temporary(&target)?;
        let mut file = temporary.as_file();
        set_access(file, self.mode, fs::metadata(&target).ok())?;
        file.write_all(self.text.as_bytes())?;
        file.sync_all()?;
        Ok((temporary, target))
    }
}

/// Writes one public file, or to standard output if `path` is `-`.
pub(crate) fn hand_out_one(path: &Path, text: String, replace: bool) -> Result<()> {
    if path == "-" {
        return console::print(&text);
    }
    Batch::new(replace).public(path.to_owned(), text).hand_out()
}

/// The start of the names of a command's output files.
#[derive(Clone)]
pub(crate) struct Prefix(PathBuf);

impl Prefix {
    pub(crate) fn parse(path: PathBuf) -> Result<Self, &'static str> {
        match path.file_name() {
            Some(name)
                if path
                    .as_os_str()
                    .as_encoded_bytes()
                    .ends_with(name.as_encoded_bytes()) =>
            {
                Ok(Self(path))
            }
            _ => Err("give the start of a file name, such as certs/server, and not a directory"),
        }
    }

    pub(crate) fn with(&self, extension: &str) -> PathBuf {
        self.0.with_added_extension(extension)
    }
}

impl clap::builder::ValueParserFactory for Prefix {
    type Parser = clap::builder::ValueParser;

    fn value_parser() -> Self::Parser {
        clap::builder::TypedValueParser::try_map(
            clap::builder::PathBufValueParser::new(),
            Self::parse,
        )
        .into()
    }
}

pub(crate) fn certificate_pem(certificate: &CertificateDer<'_>) -> String {
    Document::new(DocumentKind::Certificate, certificate.as_ref()).to_pem()
}

/// The kinds of the items in a regular file; none if it cannot be read.
pub(crate) fn kinds_in(path: &Path) -> Vec<DocumentKind> {
    let documents = path
        .is_file()
        .then(|| files::read(path, Document::parse_all).ok());
    documents
        .flatten()
        .iter()
        .flatten()
        .map(Document::kind)
        .collect()
}

fn holds_private_key(path: &Path) -> bool {
    kinds_in(path).iter().any(|kind| {
        matches!(
            kind,
            DocumentKind::PrivateKey | DocumentKind::EncryptedPrivateKey
        )
    })
}

/// Follows symbolic links, so that replacing a file leaves the links to it in place.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| *parent != "")
        .unwrap_or(Path::new("."))
}

fn temporary(target: &Path) -> io::Result<NamedTempFile> {
    let directory = parent(target);
    // Checked first because tempfile's error would name the temporary file.
    if !directory.is_dir() {
        let cause = format!(
            "there is no directory {}; make it first",
            directory.display()
        );
        return Err(io::Error::new(io::ErrorKind::NotFound, cause));
    }
    tempfile::Builder::new()
        .prefix(".ca-tool-")
        .tempfile_in(directory)
}

/// Makes a file's new name, or its removal, survive a power cut.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(parent(path))?.sync_all()
    } else {
        Ok(())
    }
}

/// A replaced file keeps the mode, owner and group that the operator gave it.
#[cfg(unix)]
fn set_access(file: &File, new_mode: u32, replaced: Option<Metadata>) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let mode = replaced.map_or(new_mode, |old| {
        let kept_group = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
        // Rights that were meant for one group must not pass to another.
        old.mode()
            & if kept_group.is_ok() {
                0o777
            } else {
                0o707 | new_mode
            }
    });
    file.set_permissions(fs::Permissions::from_mode(mode))
}

#[cfg(not(unix))]
fn set_access(_: &File, _: u32, _: Option<Metadata>) -> io::Result<()> {
    Ok(())
}
