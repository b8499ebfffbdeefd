//! The keys that have leaked, by `secret_id`, so that issuing need read no other record.
//!
//! This is an index of the revocations. It is made again whenever their folder has changed behind
//! its back, as after a kill, a copy, or a revocation by a release that kept no index.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use kem_certs::{CertificateInfo, Serial};
use serde::{Deserialize, Serialize};

use super::{Locked, Revoked, Stored, put};
use crate::layout::{COMPROMISED, REVOKED};

/// `compromised/index.json`: when `revoked/` had last changed as the index was complete.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Stamp {
    revocations_modified: Option<String>,
}

impl Stored for Stamp {}

impl Locked {
    /// The certificate with whose revocation this key was reported as compromised.
    pub(crate) fn compromised(&self, secret_id: &[u8; 32]) -> Result<Option<Serial>> {
        if !self.is_indexed()? {
            for record in self.all_revoked()? {
                self.index(&record)?;
            }
            self.mark_indexed()?;
        }
        let record = Revoked::read_if_present(&self.index_path(secret_id))?;
        Ok(record.map(|record| record.serial))
    }

    /// Adds or replaces a revocation.
    pub(crate) fn record_revoked(&self, record: &Revoked) -> Result<()> {
        let was_indexed = self.is_indexed()?;
        put(
            &self.record_path(REVOKED, &record.serial),
            &record.to_json()?,
        )?;
        if was_indexed {
            self.index(record)?;
            self.mark_indexed()?;
        }
        Ok(())
    }

    fn index(&self, record: &Revoked) -> Result<()> {
        if record.is_compromise()
            && let Some(certificate) = self.certificate_with(&record.serial)?
        {
            let path = self.index_path(&CertificateInfo::of(&certificate)?.secret_id);
            if !path.exists() {
                put(&path, &record.to_json()?)?;
            }
        }
        Ok(())
    }

    fn mark_indexed(&self) -> Result<()> {
        // File times are coarse, so a change right after ours might not show. Only an owner can do this.
        let earlier = SystemTime::now() - Duration::from_secs(3);
        let _ = File::open(self.dir.join(REVOKED)).and_then(|folder| folder.set_modified(earlier));
        put(&self.stamp_path(), &self.stamp()?.to_json()?)
    }

    fn is_indexed(&self) -> Result<bool> {
        Ok(Stamp::read(&self.stamp_path()).unwrap_or_default() == self.stamp()?)
    }

    fn stamp(&self) -> Result<Stamp> {
        let folder = self.dir.join(REVOKED);
        let modified = match fs::metadata(&folder).and_then(|folder| folder.modified()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Stamp::default()),
            result => result.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let since_1970 = modified
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        Ok(Stamp {
            revocations_modified: Some(since_1970.as_nanos().to_string()),
        })
    }

    fn stamp_path(&self) -> PathBuf {
        self.dir.join(COMPROMISED).join("index.json")
    }

    fn index_path(&self, secret_id: &[u8; 32]) -> PathBuf {
        let name = format!("{}.json", hex::encode(secret_id));
        self.dir.join(COMPROMISED).join(name)
    }
}
