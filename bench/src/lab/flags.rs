//! The flags that choose scenarios. A scenario file has the same ones as its keys.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use kem_suite::SignatureAlgorithm;

use super::algorithms::{self, Key};
use super::name::Name;
use super::scenario::{Device, Fault, Mode, OwnChain, Scenario};
use super::{models, pki};
use crate::output::markup;

/// Flags that replace a command's standard table. Lists give every combination.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Scenario (without one: the standard table)")]
pub(crate) struct ScenarioArgs {
    /// What tables and charts call it
    #[arg(long, value_name = "TEXT", value_parser = label)]
    label: Option<Name>,
    /// Kinds of handshake [default: the full one that suits the leaf]
    #[arg(long, value_name = "LIST", value_parser = list(mode_named))]
    mode: Option<List<Mode>>,
    /// Groups of the ephemeral exchange [default: X25519MLKEM768]
    #[arg(long, value_name = "LIST", value_parser = list(name))]
    group: Option<List<Name>>,
    /// Keys of the leaf certificates [default: ML-KEM-768 or ML-DSA-65]
    #[arg(long, value_name = "LIST", value_parser = list(name))]
    leaf: Option<List<Name>>,
    /// Key of the intermediate CAs, of which the lowest signs the leaves [default: ML-DSA-65]
    #[arg(long, value_name = "ALG", value_parser = name)]
    ca: Option<Name>,
    /// Key of the root CA [default: as --ca]
    #[arg(long, value_name = "ALG", value_parser = name)]
    root: Option<Name>,
    /// The client has a certificate too
    #[arg(long)]
    mutual: bool,
    /// The client has a certificate with this key [default with --mutual: as the server's]
    #[arg(long, value_name = "ALG", value_parser = name)]
    client_leaf: Option<Name>,
    /// Intermediate CAs in a chain [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=6))]
    depth: Option<u8>,
    /// Peers already trust the intermediate CA, so only leaves are sent
    #[arg(long)]
    omit_intermediate: bool,
    /// Bytes in an added extension of each certificate, as for SCTs or an OCSP response
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=32_768))]
    extra_bytes: Option<u16>,
    /// The server's own chain, in place of a fresh one
    #[arg(long, value_name = "FILE", value_parser = name, requires_all = ["key", "cacert"])]
    #[arg(conflicts_with_all = ["leaf", "ca", "root", "depth", "extra_bytes", "omit_intermediate"])]
    cert: Option<Name>,
    /// The private key of --cert
    #[arg(long, value_name = "FILE", value_parser = name, requires = "cert")]
    key: Option<Name>,
    /// The root of --cert
    #[arg(long, value_name = "FILE", value_parser = name, requires = "cert")]
    cacert: Option<Name>,
    /// The PDK client learns the key from a full handshake, in place of a pin
    #[arg(long)]
    key_cache: bool,
    /// The PDK client sends its request as 0-RTT data
    #[arg(long, conflicts_with_all = ["retry", "stale_key"])]
    early_data: bool,
    /// The client's first key share is for another group, so the server asks for a second
    #[arg(long)]
    retry: bool,
    /// The client's stored key, chain or ticket is out of date, and the fallback is measured
    #[arg(long, conflicts_with_all = ["key_cache", "inject"])]
    stale_key: bool,
    /// Only this end pays the times of modelled algorithms [default: both]
    #[arg(long, value_name = "SIDE")]
    device: Option<Device>,
    /// Spoil the scenario, to see that failures are counted and not timed
    #[arg(long, value_name = "FAULT")]
    inject: Option<Fault>,
}

impl ScenarioArgs {
    /// Fails on an algorithm that is unknown, or cannot have the place that it is given.
    pub(crate) fn check_names(&self) -> Result<()> {
        for group in items(&self.group) {
            algorithms::group_name(group)?;
        }
        for leaf in items(&self.leaf).iter().chain(&self.client_leaf) {
            Key::named(leaf)?;
        }
        let mut cas = self.ca.iter().chain(&self.root);
        cas.try_for_each(|ca| Key::of_ca(ca).map(drop))
    }

    pub(crate) fn combine(&self) -> Result<Vec<Scenario>> {
        let (template, own_leaf) = self.template()?;
        let groups = items(&self.group).iter();
        let groups = groups.map(|group| algorithms::group_name(group));
        let mut groups = distinct(groups.collect::<Result<Vec<_>>>()?);
        groups.extend(groups.is_empty().then_some(template.group));
        let leaves = items(&self.leaf).iter().chain(&own_leaf);
        let leaves = leaves.map(|leaf| Key::named(leaf));
        let leaves = distinct(leaves.collect::<Result<Vec<_>>>()?);

        let mut scenarios = Vec::new();
        for (mode, leaf) in self.modes_with_leaves(&leaves)? {
            for &group in &groups {
                let is_pdk = mode == Mode::KemtlsPdk;
                let mut scenario = Scenario {
                    mode,
                    group,
                    leaf: leaf.name,
                    client_leaf: self.client_leaf(leaf)?,
                    key_cache: self.key_cache && is_pdk,
                    early_data: self.early_data && is_pdk,
                    ..template
                };
                scenario.modelled = (scenario.algorithms()).any(|a| models::named(&a).is_some());
                check(&scenario, leaf)?;
                scenarios.push(scenario);
            }
        }
        let has_pdk = scenarios.iter().any(|each| each.mode == Mode::KemtlsPdk);
        for (flag, is_set) in [
            ("key-cache", self.key_cache),
            ("early-data", self.early_data),
        ] {
            ensure!(has_pdk || !is_set, "--{flag} needs --mode kemtls-pdk");
        }
        if let Some(label) = self.label {
            label_each(&mut scenarios, label);
        }
        Ok(scenarios)
    }

    /// All that the lists leave open, and the leaf of the user's own chain.
    fn template(&self) -> Result<(Scenario, Option<Name>)> {
        let depth = self.depth.unwrap_or(1);
        let named = |name: Option<Name>| name.map(|name| Key::of_ca(&name)).transpose();
        let (ca, root) = (named(self.ca)?, named(self.root)?);
        ensure!(
            depth > 0 || ca.zip(root).is_none_or(|(ca, root)| ca == root),
            "with --depth 0 the root signs the leaves, so give only one of --ca and --root"
        );
        let ca = ca.or(root.filter(|_| depth == 0));
        let ca = ca.map_or(Name("ML-DSA-65"), |ca| ca.name);
        let mut template = Scenario {
            root: root.map_or(ca, |root| root.name),
            mutual: self.mutual || self.client_leaf.is_some(),
            omit_intermediate: self.omit_intermediate,
            device: self.device,
            depth,
            extra_bytes: self.extra_bytes.unwrap_or(0),
            retry: self.retry,
            stale_key: self.stale_key,
            inject: self.inject,
            ..Scenario::new(Mode::Kemtls, Name("X25519MLKEM768"), ca, ca)
        };
        let (Some(cert), Some(key), Some(cacert)) = (self.cert, self.key, self.cacert) else {
            return Ok((template, None));
        };
        let files = OwnChain { cert, key, cacert };
        pki::Own::read(&files)?.describe(&mut template)?;
        template.own_chain = Some(files);
        Ok((template, Some(template.leaf)))
    }

    fn client_leaf(&self, server: Key) -> Result<Option<Name>> {
        let client = match self.client_leaf {
            Some(name) => Key::named(&name)?,
            None if !self.mutual => return Ok(None),
            None if server.can_be_sent => server,
            None => {
                let usual = usual_leaf(server.is_kem)?;
                eprintln!(
                    "note: a {} key fits in no certificate, so the client has {}; \
                     --client-leaf chooses another",
                    server.name, usual.name
                );
                usual
            }
        };
        ensure!(
            client.is_kem == server.is_kem && client.authenticates && client.can_be_sent,
            "the client cannot have the leaf {} beside the server's {}: both sides authenticate \
             the same way, with a key that fits in a certificate",
            client.name,
            server.name
        );
        Ok(Some(client.name))
    }

    /// Pairs each mode with the leaves that suit it. None of either may be left over.
    fn modes_with_leaves(&self, leaves: &[Key]) -> Result<Vec<(Mode, Key)>> {
        let needs_stored_key = self.key_cache || self.early_data || self.stale_key;
        let usual_mode = |leaf: Key| match (leaf.is_kem, leaf.can_be_sent) {
            (true, true) if !needs_stored_key => Mode::Kemtls,
            (true, _) => Mode::KemtlsPdk,
            (false, true) if !self.stale_key => Mode::Tls13,
            (false, _) => Mode::Tls13Cached,
        };
        let mut pairs = Vec::new();
        match (items(&self.mode), leaves) {
            ([], []) => pairs.push((usual_mode(usual_leaf(true)?), usual_leaf(true)?)),
            ([], _) => pairs.extend(leaves.iter().map(|&leaf| (usual_mode(leaf), leaf))),
            (modes, _) => {
                for &mode in modes {
                    pairs.extend(leaves.iter().map(|&leaf| (mode, leaf)));
                    if leaves.is_empty() {
                        pairs.push((mode, usual_leaf(!mode.is_signed())?));
                    }
                }
            }
        }
        let mut suited = pairs.clone();
        suited.retain(|&(mode, leaf)| check_leaf(mode, leaf).is_ok());
        for (mode, leaf) in pairs {
            if !suited.iter().any(|pair| pair.0 == mode)
                || !suited.iter().any(|pair| pair.1 == leaf)
            {
                check_leaf(mode, leaf)?;
            }
        }
        Ok(suited)
    }
}

/// Where there are several, each label also has the mode, group or leaf that sets it apart.
fn label_each(scenarios: &mut [Scenario], label: Name) {
    let parts = |each: &Scenario| {
        [
            each.mode.to_string(),
            each.group.to_string(),
            each.leaf.to_string(),
        ]
    };
    let all = Vec::from_iter(scenarios.iter().map(parts));
    for (scenario, own) in scenarios.iter_mut().zip(&all) {
        let differs = |&part: &usize| all.iter().any(|other| other[part] != own[part]);
        let text = (0..own.len())
            .filter(differs)
            .fold(label.to_string(), |text, part| text + ", " + &own[part]);
        scenario.label = Some(Name::new(text));
    }
}

fn usual_leaf(is_kem: bool) -> Result<Key> {
    Key::named(if is_kem { "ML-KEM-768" } else { "ML-DSA-65" })
}

fn check_leaf(mode: Mode, leaf: Key) -> Result<()> {
    let problem = match mode {
        Mode::Tls13 | Mode::Tls13Cached if leaf.is_kem => {
            "it needs a signing key, such as ML-DSA-65"
        }
        Mode::Kemtls | Mode::KemtlsPdk if !leaf.is_kem => "it needs a KEM key, such as ML-KEM-768",
        _ if !leaf.authenticates => "that algorithm signs only certificates, so give it as --ca",
        Mode::Tls13 | Mode::Kemtls | Mode::Resumed if !leaf.can_be_sent => {
            "its key is too large for a certificate, so store it with --mode kemtls-pdk or tls13-cached"
        }
        _ => return Ok(()),
    };
    bail!("{mode} cannot have the leaf {}: {problem}", leaf.name)
}

fn check(scenario: &Scenario, leaf: Key) -> Result<()> {
    let Scenario { mode, ca, .. } = *scenario;
    ensure!(
        !(scenario.is_stale() && mode.is_full()),
        "a {mode} client stores nothing that can go stale"
    );
    // Both lead through a full handshake.
    ensure!(
        leaf.can_be_sent || !(scenario.key_cache || scenario.is_stale() || scenario.falls_back()),
        "{} can only be pinned: its key is too large for a certificate",
        leaf.name
    );
    let sends_ca = scenario.sends_certificates() && !scenario.omit_intermediate;
    ensure!(
        !sends_ca || scenario.depth == 0 || Key::named(&ca)?.can_be_sent,
        "a {ca} key is too large for a certificate, so make it the --root or --omit-intermediate"
    );
    let is_stateful = |name: Name| name.parse().is_ok_and(SignatureAlgorithm::is_stateful);
    ensure!(
        scenario.extra_bytes == 0 || !(is_stateful(ca) || is_stateful(scenario.root)),
        "--extra-bytes cannot go with a stateful CA; the model XMSS-small has XMSSMT-S1's sizes"
    );
    ensure!(
        scenario.modelled || scenario.device.is_none(),
        "--device needs a modelled algorithm, such as Kyber512-M4"
    );
    Ok(())
}

/// The values of a flag that takes several, without repeats. It is never empty.
#[derive(Clone, PartialEq)]
pub(crate) struct List<T>(pub(crate) Vec<T>);

/// None, if the flag was not given.
pub(crate) fn items<T>(list: &Option<List<T>>) -> &[T] {
    list.as_ref().map_or(&[], |list| &list.0)
}

/// A parser of items between `,` or `:`.
pub(crate) fn list<T: PartialEq>(
    item: impl Fn(&str) -> Result<T, String> + Clone,
) -> impl Fn(&str) -> Result<List<T>, String> + Clone {
    const MOST: usize = 100;
    move |text| {
        let parts = Vec::from_iter(text.split([',', ':']).map(str::trim));
        if parts.len() > MOST {
            return Err(format!("a list has at most {MOST} items"));
        }
        let items: Result<Vec<_>, _> = parts.into_iter().map(&item).collect();
        Ok(List(distinct(items?)))
    }
}

pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

pub(crate) fn name(text: &str) -> Result<Name, String> {
    Ok(Name::new(text))
}

fn label(text: &str) -> Result<Name, String> {
    let is_printable = !text.contains(markup::is_control);
    match is_printable && (1..=80).contains(&text.trim().chars().count()) {
        true => name(text.trim()),
        false => Err("a label is one line of 1 to 80 printable characters".to_owned()),
    }
}

fn mode_named(name: &str) -> Result<Mode, String> {
    Mode::from_str(name, true).map_err(|_| {
        let known: Vec<_> = Mode::value_variants().iter().map(Mode::to_string).collect();
        format!("the known modes are {}", known.join(", "))
    })
}
