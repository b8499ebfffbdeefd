//! One-time tokens, of which the directory has only the hashes.

use std::path::PathBuf;

use anyhow::Result;
use kem_certs::Name;
use kem_certs::pki_types::UnixTime;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Locked, SerialText, Store, Stored, put, remove};
use crate::layout::TOKENS;
use crate::terms::{Lifetime, Profile, time_at};

/// The hash of a token. A token has 256 random bits, so it needs no slow hash.
#[derive(Clone, Copy)]
pub(crate) struct TokenId([u8; 32]);

impl TokenId {
    pub(crate) fn of(token: &str) -> Self {
        Self(Sha256::digest(token.as_bytes()).into())
    }
}

/// `tokens/HASH.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct TokenRecord {
    #[serde(with = "as_tagged")]
    pub(crate) names: Vec<Name>,
    pub(crate) profile: Profile,
    /// The certificate's lifetime.
    pub(crate) seconds: Lifetime,
    pub(crate) expires_unix: u64,
    /// The certificate that it was last about to be spent on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) serial: Option<SerialText>,
}

impl Stored for TokenRecord {
    const REMEDY: &'static str = "remove it, and make a new token";
}

impl TokenRecord {
    pub(crate) fn expires(&self) -> UnixTime {
        time_at(self.expires_unix)
    }
}

impl Store {
    pub(crate) fn token(&self, id: TokenId) -> Result<Option<TokenRecord>> {
        TokenRecord::read_if_present(&self.token_path(id))
    }

    /// One rename records the certificate and so spends the token: no kill can do only one of them.
    pub(crate) fn is_spent(&self, token: &TokenRecord) -> Result<bool> {
        match &token.serial {
            Some(serial) => Ok(self.issued(&serial.0)?.is_some()),
            None => Ok(false),
        }
    }

    fn token_path(&self, id: TokenId) -> PathBuf {
        let name = format!("{}.json", hex::encode(id.0));
        self.dir.join(TOKENS).join(name)
    }
}

impl Locked {
    pub(crate) fn save_token(&self, id: TokenId, token: &TokenRecord) -> Result<()> {
        put(&self.token_path(id), &token.to_json()?)
    }

    /// Each is kept for a day after it has expired, so that a late host is told why it is refused.
    pub(crate) fn clear_old_tokens(&self) -> Result<()> {
        let now = UnixTime::now();
        let removed =
            self.remove_tokens(|token| Ok(Lifetime::days(1).after(token.expires()) < now));
        removed.map(drop)
    }

    /// Returns how many of them could still have been used.
    pub(crate) fn void_tokens(&self, name: &Name) -> Result<usize> {
        let now = UnixTime::now();
        self.remove_tokens(|token| {
            Ok(token.names.contains(name) && token.expires() >= now && !self.is_spent(token)?)
        })
    }

    fn remove_tokens(&self, goes: impl Fn(&TokenRecord) -> Result<bool>) -> Result<usize> {
        let mut count = 0;
        for path in self.paths_in(TOKENS)? {
            // One that cannot be read enrols nobody.
            if TokenRecord::read(&path).map_or(Ok(false), |token| goes(&token))? {
                remove(&path)?;
                count += 1;
            }
        }
        Ok(count)
    }
}

mod as_tagged {
    use kem_certs::Name;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(names: &[Name], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(names.iter().map(crate::est::tagged))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Name>, D::Error> {
        let names = Vec::<String>::deserialize(from)?;
        let parse = |name: &String| name.parse::<Name>().map_err(D::Error::custom);
        names.iter().map(parse).collect()
    }
}
