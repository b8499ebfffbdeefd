//! The files that a command hands out.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kem_certs::atomic::{self, Access, Draft};
use kem_certs::pki_types::CertificateDer;
use kem_certs::{Document, DocumentKind, PublicKey, files};
use zeroize::Zeroizing;

use crate::console::{self, note};
use crate::est::certificates_pem;
use crate::layout;
use crate::lock::PrefixLock;

/// Files that are all written out in full before any of them takes its name.
pub(crate) struct Batch {
    replace: bool,
    files: Vec<Entry>,
}

struct Entry {
    path: PathBuf,
    text: Zeroizing<String>,
    access: Access,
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
            access: Access::Public,
        });
        self
    }

    pub(crate) fn secret(mut self, path: PathBuf, text: Zeroizing<String>) -> Self {
        self.files.push(Entry {
            path,
            text,
            access: Access::Secret,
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
        self.public(prefix.with("pem"), certificates_pem(chain))
    }

    /// Fails now for whatever can be known to stop [`hand_out`](Self::hand_out) later.
    pub(crate) fn check(&self) -> Result<()> {
        for Entry { path, access, .. } in &self.files {
            let shown = path.display();
            let target = atomic::resolve(path);
            ensure!(
                !layout::owns(&target),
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
                if *access == Access::Public && holds_private_key(&target) {
                    bail!("{shown} holds a private key, which would be lost; choose another --out");
                }
            }
            Draft::new(path, &[], *access).with_context(|| format!("cannot write {shown}"))?;
        }
        Ok(())
    }

    /// Writes the files, durably and in order, and says so.
    pub(crate) fn hand_out(self) -> Result<()> {
        self.check()?;
        // Two commands that took turns file by file would leave one's key beside the other's chain.
        let _lock = match &self.files[..] {
            [first, _, ..] => Some(PrefixLock::beside(&first.path)?),
            _ => None,
        };
        self.write_and_say()
    }

    /// As [`hand_out`](Self::hand_out), for a caller who has the lock on these files already.
    pub(crate) fn hand_out_under(self, _: &PrefixLock) -> Result<()> {
        self.check()?;
        self.write_and_say()
    }

    fn write_and_say(self) -> Result<()> {
        self.write()?;
        let mut paths: Vec<_> = self.files.iter().map(|file| &file.path).collect();
        if paths[1..].contains(&paths[0]) {
            paths.remove(0);
        }
        let shown = paths.iter().map(|path| path.display());
        note!("wrote {}", console::joined(shown));
        Ok(())
    }

    fn write(&self) -> Result<()> {
        let failed = |file: &Entry| format!("cannot write {}", file.path.display());
        let draft = |file: &Entry| {
            Draft::new(&file.path, file.text.as_bytes(), file.access).with_context(|| failed(file))
        };
        let drafts = self.files.iter().map(draft).collect::<Result<Vec<_>>>()?;
        let finish = if self.replace {
            Draft::replace
        } else {
            Draft::create
        };
        for (file, draft) in self.files.iter().zip(drafts) {
            finish(draft).with_context(|| failed(file))?;
        }
        Ok(())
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
