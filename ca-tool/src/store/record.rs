//! The JSON files of a CA's directory.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kem_certs::pki_types::{CertificateDer, UnixTime};
use kem_certs::{Revocation, RevocationReason, Serial};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::input;
use crate::layout::Issuer;
use crate::terms::Lifetime;

/// The format of the directory, which each of its JSON files states.
const VERSION: u32 = 1;

/// Twice what a record of the largest certificate takes. Parsed, JSON can take 30 times its size.
pub(crate) const MAX_RECORD_LEN: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    fields: T,
}

pub(crate) trait Stored: Serialize + DeserializeOwned {
    /// What to do about a damaged file.
    const REMEDY: &'static str = "restore it from a backup";

    fn parse(file: &[u8]) -> Result<Self> {
        let remedy = Self::REMEDY;
        let damaged = |error| anyhow!("damaged record ({error}); {remedy}");
        ensure!(
            file.len() <= MAX_RECORD_LEN,
            "it is too large for a record; {remedy}"
        );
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
    /// When `crl` last handed out a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) crl_unix_time: Option<u64>,
    /// The root has a directory of its own, with its records and the numbers of its CRLs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) root_elsewhere: bool,
}

/// `issued/SERIAL.json`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Issued {
    #[serde(with = "as_text")]
    pub(crate) issuer: Issuer,
    pub(crate) proof: Proof,
    /// The certificate whose statement is the proof.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signer: Option<SerialText>,
    /// The first of the certificates from which a host has renewed its way to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) origin: Option<SerialText>,
    /// The lifetime that was asked for, which a renewal gets too.
    pub(crate) days: u32,
    /// The same, if it is no whole number of days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seconds: Option<Lifetime>,
    #[serde(with = "as_pem")]
    pub(crate) certificate: CertificateDer<'static>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SerialText(#[serde(with = "as_text")] pub(crate) Serial);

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
    /// The certificate's expiry. Where it is absent, the certificate's own record has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) not_after_unix: Option<u64>,
}

/// `ISSUER.index`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Index {
    /// The stateful key that it is for, in hexadecimal.
    pub(crate) public_key: String,
    pub(crate) next_index: u64,
}

impl Stored for Index {
    const REMEDY: &'static str =
        "never restore it, since an index that signs twice gives the key away; replace that key";
}

impl Stored for State {}
impl Stored for Issued {}
impl Stored for Revoked {}

impl Issued {
    /// What all the certificates share that were renewed from one another. `serial` is its own.
    pub(crate) fn line(&self, serial: &Serial) -> Serial {
        self.origin
            .as_ref()
            .map_or(serial, |first| &first.0)
            .clone()
    }

    pub(crate) fn lifetime(&self) -> Lifetime {
        self.seconds.unwrap_or(Lifetime::days(self.days))
    }
}

impl Revoked {
    pub(crate) fn time(&self) -> UnixTime {
        UnixTime::since_unix_epoch(Duration::from_secs(self.unix_time))
    }

    pub(crate) fn is_compromise(&self) -> bool {
        matches!(
            self.reason,
            RevocationReason::KeyCompromise | RevocationReason::CaCompromise
        )
    }

    pub(crate) fn entry(&self) -> Revocation {
        Revocation::new(self.serial.clone(), self.time(), self.reason)
    }
}

/// What the CA knew of the private key when it issued a certificate.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Proof {
    Generated,
    Signature,
    Challenge,
    Generation,
    Handshake,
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
            Self::Generation => "generation",
            Self::Handshake => "handshake",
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
            Self::Generation => "proven when the key was generated (experimental)",
            Self::Handshake => "proven by a handshake with the CA",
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
    use kem_certs::{CertificateInfo, Document, DocumentKind};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(
        value: &CertificateDer<'_>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&Document::new(DocumentKind::Certificate, value.as_ref()).to_pem())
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
