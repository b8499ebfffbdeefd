//! The index of a stateful CA key, and the evidence that it is up to date.
//!
//! A key file never holds an index, so no copy of one can sign. The index is in this directory,
//! and is read and written only under its lock.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kem_certs::atomic::{Access, Draft};
use kem_certs::pki_types::CertificateRevocationListDer;
use kem_certs::{Authority, Document, DocumentKind, IndexFloor, PublicKey, files};
use kem_suite::{VerifyingKey, xmss};

use super::{Index, Locked, Stored, put};
use crate::console::note;
use crate::layout::{INDEX, ISSUED, Issuer, ROOT_CRL, TREES};

/// `ISSUER.index` and `ISSUER.trees`.
pub(crate) struct IndexFiles {
    issuer: Issuer,
    index: PathBuf,
    trees: PathBuf,
    /// What the CA's records show.
    floor: u64,
    shown_percent: Option<usize>,
    _lock: Arc<File>,
}

impl Locked {
    /// The store for a key that is about to be made.
    pub(crate) fn index_files(&self, issuer: Issuer) -> IndexFiles {
        IndexFiles {
            issuer,
            index: self.dir.join(format!("{issuer}.{INDEX}")),
            trees: self.dir.join(format!("{issuer}.{TREES}")),
            floor: 0,
            shown_percent: None,
            _lock: Arc::clone(&self.lock),
        }
    }

    /// Makes `authority` ready to sign. For a stateful one, that takes all that it is known to have signed.
    pub(crate) fn arm(&self, issuer: Issuer, authority: Authority) -> Result<Authority> {
        let Some(mut floor) = self.floor_of_crls(issuer)? else {
            return Ok(authority);
        };
        if issuer == Issuer::ROOT {
            for each in self.issuers() {
                floor.raise(&self.certificate(each)?);
            }
            // Those that a restored ca.json no longer counts.
            let later = (self.issuing().0..=u16::MAX).skip(1).map(Issuer);
            for certificate in later.map_while(|each| self.certificate(each).ok()) {
                floor.raise(&certificate);
            }
        }
        for record in self.all_issued()? {
            let record =
                record.context("a stateful key's index is checked against every record")?;
            if record.issuer == issuer {
                floor.raise(&record.certificate);
            }
        }
        Ok(authority.with_store(IndexFiles {
            floor: floor.get(),
            ..self.index_files(issuer)
        })?)
    }

    /// Puts on record each stateful CA's newest CRL, since that shows an index as used too.
    pub(crate) fn record_crls(&self, crls: &[CertificateRevocationListDer<'_>]) -> Result<()> {
        self.issuers()
            .try_for_each(|issuer| self.record_crls_of(issuer, crls))
    }

    pub(super) fn record_crls_of(
        &self,
        issuer: Issuer,
        crls: &[CertificateRevocationListDer<'_>],
    ) -> Result<()> {
        let Some(mut floor) = self.floor_of_crls(issuer)? else {
            return Ok(());
        };
        for crl in crls.iter().filter(|crl| floor.raise(crl)) {
            let pem = Document::new(DocumentKind::Crl, crl.as_ref()).to_pem();
            put(&self.last_crl_path(issuer), &pem)?;
        }
        Ok(())
    }

    /// `None` unless the issuer is stateful.
    fn floor_of_crls(&self, issuer: Issuer) -> Result<Option<IndexFloor>> {
        let key = PublicKey::of_certificate(&self.certificate(issuer)?).ok();
        let Some(mut floor) = key.and_then(IndexFloor::new) else {
            return Ok(None);
        };
        let path = self.last_crl_path(issuer);
        let recorded = path.try_exists()?.then(|| files::crls(path)).transpose()?;
        // A damaged root.crl must not stop `crl --renew-root`, which mends it.
        let of_root = files::crls(self.dir.join(ROOT_CRL)).ok();
        for crl in recorded.iter().chain(&of_root).flatten() {
            floor.raise(crl);
        }
        Ok(Some(floor))
    }

    fn last_crl_path(&self, issuer: Issuer) -> PathBuf {
        self.dir.join(ISSUED).join(format!("{issuer}.crl"))
    }
}

impl IndexFiles {
    fn read(&self, key: &VerifyingKey) -> Result<u64> {
        let (issuer, shown) = (self.issuer, self.index.display());
        let remedy = match issuer {
            Issuer::ROOT => "make a new CA",
            _ => "revoke this intermediate and make a new one",
        };
        let index = Index::read_if_present(&self.index)?.with_context(|| {
            format!("{shown} is missing, and a stateful key cannot sign without it; {remedy}")
        })?;
        ensure!(
            index.public_key == hex::encode(key.as_bytes()),
            "{shown} is the index of another key; {remedy}"
        );
        ensure!(
            index.next_index >= self.floor,
            "{shown} is at index {}, but the {issuer} has already signed with index {}, as if a backup \
             had been restored; an index that signs twice gives the key away, so {remedy}",
            index.next_index,
            self.floor - 1
        );
        Ok(index.next_index)
    }
}

impl xmss::Store for IndexFiles {
    fn load_index(&mut self, key: &VerifyingKey) -> io::Result<u64> {
        self.read(key).map_err(with_causes)
    }

    fn save_index(&mut self, key: &VerifyingKey, next_index: u64) -> io::Result<()> {
        let public_key = hex::encode(key.as_bytes());
        let json = Index {
            public_key,
            next_index,
        }
        .to_json();
        json.and_then(|json| put(&self.index, &json))
            .map_err(with_causes)
    }

    fn load_trees(&mut self) -> Option<Vec<u8>> {
        files::read(&self.trees, |file| Ok(file.to_vec())).ok()
    }

    fn save_trees(&mut self, trees: &[u8]) -> io::Result<()> {
        Draft::new(&self.trees, trees, Access::Public)
            .and_then(Draft::replace)
            .with_context(|| format!("cannot write {}", self.trees.display()))
            .map_err(with_causes)
    }

    fn progress(&mut self, done: usize, total: usize) -> io::Result<()> {
        let percent = 10 * (10 * done / total);
        if self.shown_percent.replace(percent) != Some(percent) {
            note!("computing the {}'s XMSS trees: {percent}%", self.issuer);
        }
        Ok(())
    }
}

fn with_causes(error: anyhow::Error) -> io::Error {
    io::Error::other(format!("{error:#}"))
}
