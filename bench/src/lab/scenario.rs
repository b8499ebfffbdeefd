//! Which handshake to run.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::name::Name;

/// One kind of handshake. Its serialised fields begin each row of JSON.
///
/// It holds only names, so that any build can read any other's results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scenario {
    pub(crate) label: Option<Name>,
    pub(crate) mode: Mode,
    pub(crate) group: Name,
    pub(crate) leaf: Name,
    pub(crate) ca: Name,
    pub(crate) root: Name,
    pub(crate) mutual: bool,
    pub(crate) client_leaf: Option<Name>,
    pub(crate) omit_intermediate: bool,
    /// Whether a PDK client has learned the key, or else has a pin.
    pub(crate) key_cache: bool,
    /// Whether the verifiers remember chains. If not, no handshake gains from an earlier one.
    #[serde(default)]
    pub(crate) warm: bool,
    /// Whether any of its algorithms is a model.
    #[serde(default)]
    pub(crate) modelled: bool,
    /// The only end that pays the models' times.
    pub(crate) device: Option<Device>,
    /// The CAs between the root and a leaf.
    #[serde(default = "usual_depth")]
    pub(crate) depth: u8,
    /// Added to each certificate.
    #[serde(default)]
    pub(crate) extra_bytes: u16,
    #[serde(default)]
    pub(crate) early_data: bool,
    #[serde(default)]
    pub(crate) retry: bool,
    #[serde(default)]
    pub(crate) stale_key: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) own_chain: Option<OwnChain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inject: Option<Fault>,
}

const fn usual_depth() -> u8 {
    1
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Device {
    Client,
    Server,
}

/// The paths of a user's files, which the server has in place of a fresh chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct OwnChain {
    pub(crate) cert: Name,
    pub(crate) key: Name,
    pub(crate) cacert: Name,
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

    /// Whether the client has stored nothing, and the server sends its chain.
    pub(crate) const fn is_full(self) -> bool {
        matches!(self, Self::Tls13 | Self::Kemtls)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_core().fmt(f)
    }
}

impl Scenario {
    /// One-sided, with one intermediate that is sent, and one algorithm for both CAs.
    pub(crate) const fn new(mode: Mode, group: Name, leaf: Name, ca: Name) -> Self {
        Self {
            label: None,
            mode,
            group,
            leaf,
            ca,
            root: ca,
            mutual: false,
            client_leaf: None,
            omit_intermediate: false,
            key_cache: false,
            warm: false,
            modelled: false,
            device: None,
            depth: usual_depth(),
            extra_bytes: 0,
            early_data: false,
            retry: false,
            stale_key: false,
            own_chain: None,
            inject: None,
        }
    }

    pub(crate) fn mutual(mut self) -> Self {
        self.mutual = true;
        self.client_leaf = Some(self.leaf);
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

    pub(crate) fn algorithms(&self) -> impl Iterator<Item = Name> + use<> {
        let always = [self.group, self.leaf, self.ca, self.root];
        always.into_iter().chain(self.client_leaf)
    }

    /// Whether what the client has stored is out of date.
    pub(crate) fn is_stale(&self) -> bool {
        self.stale_key || self.inject == Some(Fault::StaleKey)
    }

    /// Whether it ends as a full handshake, though the client has stored something. After a retry,
    /// a PDK client has no early certificate.
    pub(crate) fn falls_back(&self) -> bool {
        self.stale_key || (self.mode == Mode::KemtlsPdk && self.mutual && self.retry)
    }

    /// Whether any certificate crosses, so that the CAs make a difference.
    pub(crate) fn sends_certificates(&self) -> bool {
        self.mode.is_full() || self.stale_key || (self.mutual && self.mode != Mode::Resumed)
    }

    /// For each scenario, the index of the one that it is compared with.
    ///
    /// For a KEM handshake that is its signed twin, which differs only in its leaves. If no
    /// scenario has a twin, it is the first.
    pub(crate) fn baselines(all: &[Self]) -> Vec<Option<usize>> {
        let twins = Vec::from_iter(all.iter().map(|each| each.twin(all)));
        match twins.iter().any(Option::is_some) {
            true => twins,
            false => Vec::from_iter((0..all.len()).map(|index| (index > 0).then_some(0))),
        }
    }

    pub(crate) fn twin(&self, all: &[Self]) -> Option<usize> {
        let modes: &[Mode] = match self.mode {
            Mode::Kemtls => &[Mode::Tls13, Mode::Tls13Cached],
            Mode::KemtlsPdk => &[Mode::Tls13Cached, Mode::Tls13],
            _ => &[],
        };
        let rest = |each: &Self| Self {
            label: None,
            mode: self.mode,
            leaf: self.leaf,
            client_leaf: None,
            key_cache: false,
            early_data: false,
            stale_key: false,
            modelled: false,
            ..*each
        };
        modes.iter().find_map(|&mode| {
            let is_twin =
                |&index: &usize| all[index].mode == mode && rest(&all[index]) == rest(self);
            // Of several, one that is as stale, and that signs as its CA does.
            let twins = (0..all.len()).filter(is_twin);
            twins.min_by_key(|&index| {
                let twin = &all[index];
                (twin.stale_key != self.stale_key, twin.leaf != twin.ca)
            })
        })
    }

    /// The mode with its variations, such as `kemtls-pdk, mutual`.
    pub(crate) fn variant(&self) -> String {
        let marks = [
            (self.key_cache, "cache"),
            (self.mutual, "mutual"),
            (self.early_data, "0-RTT"),
            (self.retry, "retry"),
            (self.stale_key, "stale"),
            (self.warm, "warm"),
            (self.device == Some(Device::Client), "slow client"),
            (self.device == Some(Device::Server), "slow server"),
            (self.modelled, "modelled"),
        ];
        let marks = marks.into_iter().filter(|(applies, _)| *applies);
        marks.fold(self.mode.to_string(), |text, (_, mark)| text + ", " + mark)
    }

    /// The server's key, then the client's if that differs.
    pub(crate) fn leaves(&self) -> String {
        match self.client_leaf.filter(|&client| client != self.leaf) {
            Some(client) => format!("{}, client {client}", self.leaf),
            None => self.leaf.to_string(),
        }
    }

    /// The algorithms of the signatures in a chain that is sent, from the leaf's up.
    pub(crate) fn chain(&self) -> String {
        let times = |name: Name, count: u8| match count {
            1 => name.to_string(),
            _ => format!("{name} ×{count}"),
        };
        let signatures = match self.depth {
            _ if !self.sends_certificates() => return String::new(),
            _ if self.omit_intermediate => self.ca.to_string(),
            depth if self.root == self.ca => times(self.ca, depth.saturating_add(1)),
            depth => format!("{}, {}", times(self.ca, depth), self.root),
        };
        match (self.own_chain, self.extra_bytes) {
            (Some(own), _) => format!("{signatures} from {}", own.cert),
            (None, 0) => signatures,
            (None, extra) => format!("{signatures}, +{extra} each"),
        }
    }

    /// The cells under the headings `label`, `mode`, `group`, `leaf` and `chain`.
    pub(crate) fn cells(&self) -> Vec<String> {
        let label = self.label.as_deref().unwrap_or_default().to_owned();
        let group = self.group.to_string();
        vec![label, self.variant(), group, self.leaves(), self.chain()]
    }
}

/// Its label, or else all that sets it apart.
impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(label) = self.label else {
            let mut cells = self.cells();
            cells.retain(|cell| !cell.is_empty());
            return f.write_str(&cells.join(" / "));
        };
        f.write_str(&label)?;
        match (self.warm, self.modelled) {
            (false, false) => Ok(()),
            (true, false) => f.write_str(" (warm)"),
            (false, true) => f.write_str(" (modelled)"),
            (true, true) => f.write_str(" (warm, modelled)"),
        }
    }
}
