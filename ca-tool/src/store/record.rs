//! The JSON files of a CA's directory.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{Revocation, RevocationReason, Serial};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::input;

/// The format of the directory, which each of its JSON files states.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    fields: T,
}

pub(crate) trait Stored: Serialize + DeserializeOwned {
    fn parse(file: &[u8]) -> Result<Self> {
        let damaged = |error| anyhow!("damaged record ({error}); restore it from a backup");
        let file = encoding_rs::UTF_8.decode(file).0;
        let Versioned { version, fields } =
            serde_json::from_str::<Versioned<serde_json::Value>>(&file).map_err(damaged)?;
        ensure!(
            version == VERSION,
            "format version {version}, but only version {VERSION} is known here; use a newer ca-tool"
        );
        serde_json::from_value(fields).map_err(damaged)
    }

    fn read(path: &Path) -> Result<Self> {
        input::read(path, Self::parse)
    }

    /// Only a file that is known to be absent is `None`: an unreadable revocation must not pass for none.
    fn read_if_present(path: &Path) -> Result<Option<Self>> {
        let present = path
            .try_exists()
            .with_context(|| format!("cannot read {}", path.display()))?;
        present.then(|| Self::read(path)).transpose()
    }

    fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(&Versioned {
            version: VERSION,
            fields: self,
        })? + "\n")
    }
}

/// `ca.json`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    /// False until `init` has written everything else.
    pub(crate) ready: bool,
    /// The start of the newest CA's name.
    pub(crate) name: String,
    pub(crate) intermediates: u16,
    /// The highest CRL number that has been used.
    pub(crate) crl_number: u64,
}

/// `issued/SERIAL.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Issued {
    #[serde(with = "as_text")]
    pub(crate) issuer: Issuer,
    pub(crate) proof: Proof,
    /// The lifetime that was asked for, which a renewal gets too.
    pub(crate) days: u32,
    #[serde(with = "as_pem")]
    pub(crate) certificate: CertificateDer<'static>,
}

/// `revoked/SERIAL.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Revoked {
    #[serde(with = "as_text")]
    pub(crate) serial: Serial,
    #[serde(with = "as_text")]
    pub(crate) issuer: Issuer,
    pub(crate) unix_time: u64,
    #[serde(with = "as_text")]
    pub(crate) reason: RevocationReason,
}

impl Stored for State {}
impl Stored for Issued {}
impl Stored for Revoked {}

impl Revoked {
    pub(crate) fn time(&self) -> UnixTime {
        UnixTime::since_unix_epoch(Duration::from_secs(self.unix_time))
    }

    pub(crate) fn entry(&self) -> Revocation {
        Revocation::new(self.serial.clone(), self.time(), self.reason)
    }
}

/// One of the directory's CAs: 0 is the root, and intermediates count from 1. As text it is the
/// stem of that CA's file names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Issuer(pub(super) u16);

impl Issuer {
    pub(crate) const ROOT: Self = Self(0);

    pub(crate) fn next(self) -> Result<Self> {
        self.0
            .checked_add(1)
            .map(Self)
            .context("the CA has too many intermediates")
    }
}

impl fmt::Display for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("root"),
            1 => f.write_str("intermediate"),
            number => write!(f, "intermediate-{number}"),
        }
    }
}

impl FromStr for Issuer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = match text {
            "root" => Some(0),
            "intermediate" => Some(1),
            _ => text
                .strip_prefix("intermediate-")
                .and_then(|number| number.parse().ok()),
        };
        number
            .map(Self)
            .ok_or("not the name of a root or intermediate")
    }
}

/// What the CA knew of the private key when it issued a certificate.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Proof {
    Generated,
    Signature,
    Challenge,
    Statement,
    Unconfirmed,
    None,
}

impl Proof {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Generated => "generated",
            Self::Signature => "signature",
            Self::Challenge => "challenge",
            Self::Statement => "statement",
            Self::Unconfirmed => "unconfirmed",
            Self::None => "none",
        }
    }

    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Generated => "the key was made by the CA",
            Self::Signature => "proven by the request's signature",
            Self::Challenge => "proven by challenge and response",
            Self::Statement => "stated by a certified signer, not proven",
            Self::Unconfirmed => "unconfirmed, but only the key's holder can open the certificate",
            Self::None => "not proven; use `ca-tool request` to have it proven",
        }
    }
}

mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        value: &impl Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(D::Error::custom)
    }
}

mod as_pem {
    use kem_certs::pki_types::CertificateDer;
    use kem_certs::{CertificateInfo, Document};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        value: &CertificateDer<'_>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&crate::output::certificate_pem(value))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<CertificateDer<'static>, D::Error> {
        let documents = Document::parse_all(String::deserialize(deserializer)?.as_bytes())
            .map_err(D::Error::custom)?;
        let certificate = CertificateDer::from(documents[0].der().to_vec());
        CertificateInfo::of(&certificate).map_err(D::Error::custom)?;
        Ok(certificate)
    }
}
