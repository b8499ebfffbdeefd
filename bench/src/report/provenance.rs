//! What it takes to repeat a run.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::machine;
use crate::network::Link;

/// A link to the workspace's, so that the crate still builds when it is packaged.
const LOCK_FILE: &str = include_str!("../../workspace.lock");
/// The crates whose speed shows in the figures.
const MEASURED: [&str; 9] = [
    "kemtls-core",
    "mlkem-avx512",
    "rustls",
    "quinn-proto",
    "aws-lc-rs",
    "graviola",
    "libcrux-ml-kem",
    "ml-kem",
    "oqs",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Provenance {
    command: Vec<String>,
    started: String,
    cpu: String,
    cores: usize,
    /// The rate of the reference cycles.
    cycles_per_ns: Option<f64>,
    backend: String,
    system: String,
    build: String,
    versions: BTreeMap<String, String>,
    link: String,
    seed: u64,
}

impl Provenance {
    pub(crate) fn gather(link: Option<&Link>, seed: u64) -> Result<Self> {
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
            backend: kem_suite::mlkem_backend()?.to_owned(),
            cycles_per_ns: machine::cycles_per_ns().map(|rate| crate::lab::rounded(rate, 4)),
            system: format!("{} {}", std::env::consts::OS, kernel.trim()),
            build: match cfg!(debug_assertions) {
                true => "debug, so its times mean nothing",
                false => "release",
            }
            .to_owned(),
            versions: (versions.chain([("rustc", compiler)]))
                .map(|(name, version)| (name.to_owned(), version.to_owned()))
                .collect(),
            link: link.map_or("none".to_owned(), Link::to_string),
            seed,
        })
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let warnings = [
            (
                self.build.starts_with("debug"),
                "This is a debug build, so its times mean nothing.",
            ),
            (
                self.link.starts_with("stream"),
                "On the stream link TCP has no slow start, so a large flight costs it no round trip.",
            ),
        ];
        let applying = warnings.into_iter().filter(|(applies, _)| *applies);
        applying.map(|(_, text)| text.to_owned()).collect()
    }

    /// For people to read.
    pub(crate) fn facts(&self) -> Vec<(&'static str, String)> {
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
            ("ML-KEM back end", self.backend.clone()),
            ("System", self.system.clone()),
            ("Build", self.build.clone()),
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
