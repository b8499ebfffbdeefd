//! Algorithms that exist only as sizes and times. They hide nothing, so no other program has them.

mod fake;
pub(crate) mod pace;

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use anyhow::{Result, ensure};
use kem_suite::{Error, Group, KeyAlgorithm};
use serde::Deserialize;
use serde::Serialize;
use toml::Spanned;

use crate::input::Input;

pub(crate) const SHIPPED: &str = include_str!("../../../papers/algorithms.toml");
/// What fits in a certificate beside its names, and in a handshake message.
const MOST_SENT: usize = 60_000;
const MOST_STORED: usize = 16 << 20;
const AN_HOUR_US: f64 = 3.6e9;

static OF_USER: OnceLock<Models> = OnceLock::new();

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Models {
    pub(crate) kem: Vec<Kem>,
    pub(crate) signature: Vec<Signature>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Kem {
    pub(crate) name: String,
    pub(crate) public_key: usize,
    pub(crate) ciphertext: usize,
    #[serde(default)]
    pub(crate) keygen_us: f64,
    #[serde(default)]
    pub(crate) encaps_us: f64,
    #[serde(default)]
    pub(crate) decaps_us: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signature {
    pub(crate) name: String,
    pub(crate) public_key: usize,
    pub(crate) signature: usize,
    #[serde(default)]
    pub(crate) sign_us: f64,
    #[serde(default)]
    pub(crate) verify_us: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum Model {
    Kem(&'static Kem),
    Signature(&'static Signature),
}

/// Adds a file's algorithms. They go before shipped ones of the same name.
pub(crate) fn load(path: &Path) -> Result<()> {
    install(Models::parse(&Input::read(path, 1)?)?);
    Ok(())
}

/// A process has one such set.
pub(crate) fn install(models: Models) {
    OF_USER.get_or_init(|| models);
}

pub(crate) fn of_user() -> Models {
    OF_USER.get().cloned().unwrap_or_default()
}

pub(crate) fn all() -> impl Iterator<Item = Model> {
    static OURS: LazyLock<Models> = LazyLock::new(|| {
        let (path, text) = ("algorithms.toml".into(), SHIPPED.into());
        Models::parse(&Input { path, text }).expect("the shipped models are valid")
    });
    OF_USER.get().into_iter().chain([&*OURS]).flat_map(|set| {
        let kems = set.kem.iter().map(Model::Kem);
        kems.chain(set.signature.iter().map(Model::Signature))
    })
}

pub(crate) fn named(name: &str) -> Option<Model> {
    let name = letters(name);
    all().find(|model| letters(model.name()) == name)
}

/// Names ignore case, hyphens and underscores, as those of real algorithms do.
fn letters(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

impl Model {
    pub(crate) fn longest_us(self) -> f64 {
        match self {
            Self::Kem(kem) => kem.keygen_us.max(kem.encaps_us).max(kem.decaps_us),
            Self::Signature(own) => own.sign_us.max(own.verify_us),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Kem(kem) => &kem.name,
            Self::Signature(signature) => &signature.name,
        }
    }
}

impl Models {
    fn parse(input: &Input) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            version: Option<Spanned<u32>>,
            #[serde(default)]
            kem: Vec<Spanned<Kem>>,
            #[serde(default)]
            signature: Vec<Spanned<Signature>>,
        }
        let file: File = input.toml()?;
        super::scenario_file::check_version(input, file.version)?;
        let kems = file.kem.iter().map(|entry| {
            let kem = entry.get_ref();
            let times = vec![kem.keygen_us, kem.encaps_us, kem.decaps_us];
            let sent = ("ciphertext", kem.ciphertext);
            (entry.span(), &kem.name, kem.public_key, sent, times)
        });
        let signatures = file.signature.iter().map(|entry| {
            let own = entry.get_ref();
            let times = vec![own.sign_us, own.verify_us];
            let sent = ("signature", own.signature);
            (entry.span(), &own.name, own.public_key, sent, times)
        });
        let mut names = std::collections::HashSet::new();
        for (span, name, public_key, sent, times) in kems.chain(signatures) {
            let checked = check(name, public_key, sent, &times).and_then(|()| {
                ensure!(names.insert(letters(name)), "{name} is defined twice");
                Ok(())
            });
            checked.map_err(|why| input.fault(span.start, why))?;
        }
        if names.is_empty() {
            return Err(input.fault(0, "there is no [[kem]] or [[signature]]"));
        }
        Ok(Self {
            kem: Vec::from_iter(file.kem.into_iter().map(Spanned::into_inner)),
            signature: Vec::from_iter(file.signature.into_iter().map(Spanned::into_inner)),
        })
    }
}

fn check(name: &str, public_key: usize, (what, sent): (&str, usize), times: &[f64]) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_+.".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(is_allowed)
            && name.len() <= 64,
        "the name {name:?} must be up to 64 letters and digits, with - _ + or . between"
    );
    let is_unknown = |error| matches!(error, Error::UnknownName { .. });
    ensure!(
        name.parse::<Group>().is_err_and(is_unknown)
            && name.parse::<KeyAlgorithm>().is_err_and(is_unknown),
        "{name} is a real algorithm; give the model another name"
    );
    ensure!(
        (1..=MOST_STORED).contains(&public_key),
        "the public_key of {name} must have 1 to {MOST_STORED} bytes"
    );
    ensure!(
        (1..=MOST_SENT).contains(&sent),
        "the {what} of {name} must have 1 to {MOST_SENT} bytes"
    );
    ensure!(
        times.iter().all(|us| (0.0..=AN_HOUR_US).contains(us)),
        "the times of {name} must be microseconds from 0 to an hour"
    );
    Ok(())
}
