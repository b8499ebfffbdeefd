//! Which handshake to run.

use std::fmt;

use clap::ValueEnum;
use kem_suite::{AuthKem, Group, KeyAlgorithm, SignatureAlgorithm};
use serde::{Deserialize, Serialize};

/// One kind of handshake. Its serialised fields begin each row of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scenario {
    pub(crate) mode: Mode,
    #[serde(with = "by_name")]
    pub(crate) group: Group,
    #[serde(with = "by_name")]
    pub(crate) leaf: KeyAlgorithm,
    #[serde(with = "by_name")]
    pub(crate) ca: SignatureAlgorithm,
    #[serde(with = "by_name")]
    pub(crate) root: SignatureAlgorithm,
    pub(crate) mutual: bool,
    pub(crate) omit_intermediate: bool,
    /// Whether a PDK client has learned the key, or else has a pin.
    pub(crate) key_cache: bool,
    /// Whether the verifiers remember chains. If not, no handshake gains from an earlier one.
    #[serde(default)]
    pub(crate) warm: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inject: Option<Fault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    Tls13,
    Tls13Cached,
    Kemtls,
    KemtlsPdk,
    Resumed,
}

/// A way to spoil a scenario on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    /// The client trusts another CA and another key
    UntrustedChain,
    /// The client's stored key, chain or ticket is out of date, so it gets a full handshake
    StaleKey,
}

impl Mode {
    pub(crate) fn in_core(self) -> kemtls_core::Mode {
        match self {
            Self::Tls13 => kemtls_core::Mode::Tls13,
            Self::Tls13Cached => kemtls_core::Mode::Tls13Cached,
            Self::Kemtls => kemtls_core::Mode::Kemtls,
            Self::KemtlsPdk => kemtls_core::Mode::KemtlsPdk,
            Self::Resumed => kemtls_core::Mode::Resumed,
        }
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, Self::Tls13 | Self::Tls13Cached)
    }

    pub(super) fn check_leaf(self, leaf: KeyAlgorithm) -> Result<(), String> {
        let problem = match leaf {
            KeyAlgorithm::Kem(_) if self.is_signed() => "it needs a signing key, such as ML-DSA-65",
            KeyAlgorithm::Kem(kem) if !kem.is_certifiable() && self != Self::KemtlsPdk => {
                "its key is too large for a certificate, so pin it with --mode kemtls-pdk"
            }
            KeyAlgorithm::Signature(_) if matches!(self, Self::Kemtls | Self::KemtlsPdk) => {
                "it needs a KEM key, such as ML-KEM-768"
            }
            KeyAlgorithm::Signature(algorithm) if algorithm.handshake_schemes().is_empty() => {
                "that algorithm signs only certificates, so give it as --ca"
            }
            _ => return Ok(()),
        };
        Err(format!("{self} cannot have the leaf {leaf}: {problem}"))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_core().fmt(f)
    }
}

impl Scenario {
    /// One-sided, with the intermediate sent, and one algorithm for both CAs.
    pub(crate) const fn new(
        mode: Mode,
        group: Group,
        leaf: KeyAlgorithm,
        ca: SignatureAlgorithm,
    ) -> Self {
        Self {
            mode,
            group,
            leaf,
            ca,
            root: ca,
            mutual: false,
            omit_intermediate: false,
            key_cache: false,
            warm: false,
            inject: None,
        }
    }

    pub(crate) fn mutual(mut self) -> Self {
        self.mutual = true;
        self
    }

    pub(crate) fn warmed(mut self) -> Self {
        self.warm = true;
        self
    }

    pub(crate) fn omitted(mut self) -> Self {
        self.omit_intermediate = true;
        self
    }

    /// The client's key is of the server's kind, unless that fits in no certificate.
    pub(crate) fn client_leaf(&self) -> Option<KeyAlgorithm> {
        self.mutual.then(|| match self.leaf.is_certifiable() {
            true => self.leaf,
            false => KeyAlgorithm::Kem(AuthKem::ML_KEM_768),
        })
    }

    /// Whether any certificate crosses, so that the CAs make a difference.
    pub(crate) fn sends_certificates(&self) -> bool {
        match self.mode {
            Mode::Tls13 | Mode::Kemtls => true,
            Mode::Tls13Cached | Mode::KemtlsPdk => self.mutual,
            Mode::Resumed => false,
        }
    }

    /// The mode with its variations, such as `kemtls-pdk, mutual`.
    pub(crate) fn variant(&self) -> String {
        let cache = if self.key_cache { ", cache" } else { "" };
        let mutual = if self.mutual { ", mutual" } else { "" };
        let warm = if self.warm { ", warm" } else { "" };
        format!("{}{cache}{mutual}{warm}", self.mode)
    }

    /// The algorithms of the signatures in a chain that is sent: the leaf's, then the
    /// intermediate's.
    pub(crate) fn chain(&self) -> String {
        match (self.sends_certificates(), self.omit_intermediate) {
            (false, _) => String::new(),
            (true, true) => self.ca.to_string(),
            (true, false) if self.root == self.ca => format!("{} ×2", self.ca),
            (true, false) => format!("{}, {}", self.ca, self.root),
        }
    }

    /// The cells under the headings `mode`, `group`, `leaf` and `chain`.
    pub(crate) fn cells(&self) -> Vec<String> {
        let (group, leaf) = (self.group.to_string(), self.leaf.to_string());
        vec![self.variant(), group, leaf, self.chain()]
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut cells = self.cells();
        cells.retain(|cell| !cell.is_empty());
        f.pad(&cells.join(" / "))
    }
}

mod by_name {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    pub(super) fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(Error::custom)
    }
}
