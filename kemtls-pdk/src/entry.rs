//! One learned key, and its stored form.
//!
//! ```text
//! kemtls-key-cache 1
//! name db.example
//! learned 1798194712
//! sha256 <of the name, a zero byte, the time as 8 big-endian bytes, and each certificate's DER>
//! early-certificate no
//! -----BEGIN CERTIFICATE-----
//! ```
//!
//! The last field is there only for a server that asked for no certificate. Releases that do not
//! know it pass over it, so that they can share a directory with this one.

use std::time::SystemTime;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{Document, DocumentKind};
use kemtls_core::{Standing, StoredKey};

use crate::sha256;

const FORMAT_VERSION: &str = "1";
const NO_EARLY_CERTIFICATE: &str = "early-certificate no";
const LIFETIME_SECONDS: u64 = 7 * 24 * 60 * 60;

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: StoredKey,
    pub(crate) learned_at: u64,
}

fn unix_seconds(time: SystemTime) -> u64 {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs()
}

impl Entry {
    /// `None` for anything but a learned key with its chain: the cache grants no other standing.
    pub(crate) fn new(key: StoredKey, now: SystemTime) -> Option<Self> {
        (key.standing() == Standing::Learned && !key.chain().is_empty()).then(|| Self {
            key,
            learned_at: unix_seconds(now),
        })
    }

    /// An entry from the future, after the clock was set back, is not fresh either.
    pub(crate) fn is_fresh(&self, now: SystemTime) -> bool {
        let age = unix_seconds(now).checked_sub(self.learned_at);
        age.is_some_and(|age| age < LIFETIME_SECONDS)
    }

    fn checksum(&self, name: &str) -> String {
        let mut covered = [name.as_bytes(), &[0], &self.learned_at.to_be_bytes()].concat();
        covered.extend(self.key.chain().iter().flat_map(|der| der.iter()));
        hex::encode(sha256(&covered))
    }

    pub(crate) fn to_text(&self, name: &str) -> String {
        let mut text = format!(
            "kemtls-key-cache {FORMAT_VERSION}\nname {name}\nlearned {}\nsha256 {}\n",
            self.learned_at,
            self.checksum(name)
        );
        if !self.key.early_certificate() {
            text.extend([NO_EARLY_CERTIFICATE, "\n"]);
        }
        for der in self.key.chain() {
            text += &Document::new(DocumentKind::Certificate, der.to_vec()).to_pem();
        }
        text
    }

    /// Returns the server's name too. The error says what is wrong with the text.
    pub(crate) fn from_text(bytes: &[u8]) -> Result<(String, Self), &'static str> {
        const DAMAGED: &str = "it is damaged";
        let text = str::from_utf8(bytes).map_err(|_| DAMAGED)?;
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let mut field = |label: &str| {
            let value = lines.next().and_then(|line| line.strip_prefix(label));
            value.map(str::trim).ok_or(DAMAGED)
        };
        if field("kemtls-key-cache ")? != FORMAT_VERSION {
            return Err("its format version is unknown");
        }
        let name = field("name ")?;
        let learned_at = field("learned ")?.parse().map_err(|_| DAMAGED)?;
        let checksum = field("sha256 ")?;
        let early_certificate = match lines.next().map(str::trim) {
            Some(NO_EARLY_CERTIFICATE) => false,
            Some(line) if line.is_empty() || line.starts_with("-----") => true,
            _ => return Err(DAMAGED),
        };
        let documents = Document::parse_all(bytes).map_err(|_| DAMAGED)?;
        let mut chain = documents
            .iter()
            .map(|each| CertificateDer::from(each.der().to_vec()));
        let leaf = chain.next().ok_or(DAMAGED)?;
        let key = StoredKey::from_chain(Standing::Learned, leaf, chain).map_err(|_| DAMAGED)?;
        let key = key.with_early_certificate(early_certificate);
        let entry = Self { key, learned_at };
        (entry.checksum(name) == checksum)
            .then(|| (name.to_owned(), entry))
            .ok_or(DAMAGED)
    }
}
