//! What it takes to repeat a run.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;

use crate::machine;
use crate::network::Link;

/// A link to the workspace's, so that the crate still builds when it is packaged.
const LOCK_FILE: &str = include_str!("../../workspace.lock");
/// The crates whose speed shows in the figures.
const MEASURED: [&str; 8] = [
    "kemtls-core",
    "mlkem-avx512",
    "rustls",
    "aws-lc-rs",
    "graviola",
    "libcrux-ml-kem",
    "ml-kem",
    "oqs",
];

#[derive(Serialize)]
pub(super) struct Provenance {
    command: Vec<String>,
    started: String,
    cpu: String,
    cores: usize,
    backend: &'static str,
    system: String,
    build: &'static str,
    versions: BTreeMap<&'static str, &'static str>,
    link: String,
    seed: u64,
}

impl Provenance {
    pub(super) fn gather(link: &Link, seed: u64) -> Result<Self> {
        let arguments = std::env::args_os().skip(1);
        let arguments = arguments.map(|argument| argument.to_string_lossy().into_owned());
        let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let built = MEASURED.into_iter();
        let built = built.filter(|&name| name != "oqs" || cfg!(feature = "oqs"));
        let versions = built.filter_map(|name| Some((name, locked_version(name)?)));
        let compiler = env!("RUSTC_VERSION").trim_start_matches("rustc ");
        Ok(Self {
            command: ["kemtls-bench".to_owned()]
                .into_iter()
                .chain(arguments)
                .collect(),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            cpu: machine::cpu_name(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            backend: kem_suite::mlkem_backend()?,
            system: format!("{} {}", std::env::consts::OS, kernel.trim()),
            build: match cfg!(debug_assertions) {
                true => "debug, so its times mean nothing",
                false => "release",
            },
            versions: versions.chain([("rustc", compiler)]).collect(),
            link: link.to_string(),
            seed,
        })
    }

    /// For people to read. No value holds a control character.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let versions = self.versions.iter();
        let versions = versions.map(|(name, version)| format!("{name} {version}"));
        let command = self.command.iter().map(|word| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./,:=".contains(c);
            match word.chars().all(is_plain) {
                true => word.clone(),
                false => format!("{word:?}"),
            }
        });
        vec![
            ("Command", Vec::from_iter(command).join(" ")),
            ("Started", self.started.clone()),
            ("CPU", format!("{}, {} cores", self.cpu, self.cores)),
            ("ML-KEM back end", self.backend.to_owned()),
            ("System", self.system.clone()),
            ("Build", self.build.to_owned()),
            ("Versions", Vec::from_iter(versions).join(", ")),
            ("Link", self.link.clone()),
            ("Seed", self.seed.to_string()),
        ]
    }
}

fn locked_version(name: &str) -> Option<&'static str> {
    let heading = format!("name = \"{name}\"");
    let mut lines = LOCK_FILE.lines().skip_while(|line| *line != heading);
    lines
        .nth(1)?
        .strip_prefix("version = \"")?
        .strip_suffix('"')
}
