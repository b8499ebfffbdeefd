//! The flags that choose scenarios.

use clap::ValueEnum;
use kem_suite::{AuthKem, Group, KeyAlgorithm, SignatureAlgorithm};

use super::scenario::{Fault, Mode, Scenario};

/// Flags that replace a command's standard table. Lists give every combination.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Scenario (without one: the standard table)")]
pub(crate) struct ScenarioArgs {
    /// Kinds of handshake [default: the full one that suits the leaf]
    #[arg(long, value_name = "LIST", value_parser = list(mode_named))]
    mode: Option<List<Mode>>,
    /// Groups of the ephemeral exchange [default: X25519MLKEM768]
    #[arg(long, value_name = "LIST", value_parser = list(str::parse::<Group>))]
    group: Option<List<Group>>,
    /// Keys of the leaf certificates [default: ML-KEM-768 or ML-DSA-65]
    #[arg(long, value_name = "LIST", value_parser = list(str::parse::<KeyAlgorithm>))]
    leaf: Option<List<KeyAlgorithm>>,
    /// Key of the intermediate CA, which signs the leaves [default: ML-DSA-65]
    #[arg(long, value_name = "ALG")]
    ca: Option<SignatureAlgorithm>,
    /// Key of the root CA [default: as --ca]
    #[arg(long, value_name = "ALG")]
    root: Option<SignatureAlgorithm>,
    /// The client has a certificate too
    #[arg(long)]
    mutual: bool,
    /// Peers already trust the intermediate CA, so only leaves are sent
    #[arg(long)]
    omit_intermediate: bool,
    /// The PDK client learns the key from a full handshake, in place of a pin
    #[arg(long)]
    key_cache: bool,
    /// Spoil the scenario, to see that failures are counted and not timed
    #[arg(long, value_name = "FAULT")]
    inject: Option<Fault>,
}

impl ScenarioArgs {
    /// The scenarios that were asked for, if any. Flags that contradict each other end the program.
    pub(crate) fn chosen(&self) -> Option<Vec<Scenario>> {
        let combine = || self.combine().unwrap_or_else(|why| super::wrong_usage(why));
        (*self != Self::default()).then(combine)
    }

    fn combine(&self) -> Result<Vec<Scenario>, String> {
        let groups = self.group.as_ref();
        let groups = groups.map_or(&[Group::X25519MLKEM768][..], |list| &list.0);
        let ca = self.ca.unwrap_or(SignatureAlgorithm::ML_DSA_65);
        let mut scenarios = Vec::new();
        for (mode, leaf) in self.modes_with_leaves()? {
            let key_cache = self.key_cache && mode == Mode::KemtlsPdk;
            let stale = self.inject == Some(Fault::StaleKey);
            if stale && matches!(mode, Mode::Tls13 | Mode::Kemtls) {
                return Err(format!("a {mode} client stores nothing that can go stale"));
            }
            if key_cache || stale {
                // Both lead through a full handshake.
                Mode::Resumed.check_leaf(leaf).map_err(|_| {
                    format!("{leaf} can only be pinned: its key is too large for a certificate")
                })?;
            }
            scenarios.extend(groups.iter().map(|&group| Scenario {
                root: self.root.unwrap_or(ca),
                mutual: self.mutual,
                omit_intermediate: self.omit_intermediate,
                key_cache,
                inject: self.inject,
                ..Scenario::new(mode, group, leaf, ca)
            }));
        }
        match self.key_cache && !scenarios.iter().any(|scenario| scenario.key_cache) {
            true => Err("--key-cache needs --mode kemtls-pdk".to_owned()),
            false => Ok(scenarios),
        }
    }

    /// Pairs each mode with the leaves that suit it. None of either may be left over.
    fn modes_with_leaves(&self) -> Result<Vec<(Mode, KeyAlgorithm)>, String> {
        let usual_leaf = |mode: Mode| match mode.is_signed() {
            true => KeyAlgorithm::Signature(SignatureAlgorithm::ML_DSA_65),
            false => KeyAlgorithm::Kem(AuthKem::ML_KEM_768),
        };
        let usual_mode = |leaf| match leaf {
            KeyAlgorithm::Kem(kem) if self.key_cache || !kem.is_certifiable() => Mode::KemtlsPdk,
            KeyAlgorithm::Kem(_) => Mode::Kemtls,
            KeyAlgorithm::Signature(_) => Mode::Tls13,
        };
        let pairs: Vec<_> = match (&self.mode, &self.leaf) {
            (Some(List(modes)), Some(List(leaves))) => {
                let with_mode = |&mode| leaves.iter().map(move |&leaf| (mode, leaf));
                modes.iter().flat_map(with_mode).collect()
            }
            (Some(List(modes)), None) => modes.iter().map(|&m| (m, usual_leaf(m))).collect(),
            (None, Some(List(leaves))) => leaves.iter().map(|&l| (usual_mode(l), l)).collect(),
            (None, None) => {
                let leaf = usual_leaf(Mode::Kemtls);
                vec![(usual_mode(leaf), leaf)]
            }
        };
        let mut suited = pairs.clone();
        suited.retain(|(mode, leaf)| mode.check_leaf(*leaf).is_ok());
        for (mode, leaf) in pairs {
            if !suited.iter().any(|pair| pair.0 == mode)
                || !suited.iter().any(|pair| pair.1 == leaf)
            {
                mode.check_leaf(leaf)?;
            }
        }
        Ok(suited)
    }
}

/// The values of a flag that takes several, without repeats. It is never empty.
#[derive(Clone, PartialEq)]
pub(crate) struct List<T>(pub(crate) Vec<T>);

/// A parser of items between `,` or `:`.
pub(crate) fn list<T: PartialEq, E>(
    item: impl Fn(&str) -> Result<T, E> + Clone,
) -> impl Fn(&str) -> Result<List<T>, E> + Clone {
    move |text| {
        let mut items = Vec::new();
        for part in text.split([',', ':']) {
            let parsed = item(part.trim())?;
            if !items.contains(&parsed) {
                items.push(parsed);
            }
        }
        Ok(List(items))
    }
}

fn mode_named(name: &str) -> Result<Mode, String> {
    Mode::from_str(name, true).map_err(|_| {
        let known: Vec<_> = Mode::value_variants().iter().map(Mode::to_string).collect();
        format!("the known modes are {}", known.join(", "))
    })
}
