//! The settings that several subcommands share, and the configurations made from them. Each field
//! has the name of its flag, and of its key in the tunnel's file.

mod client;
mod file_set;
mod hint;
mod server;
mod server_keys;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use kem_certs::pki_types::CertificateDer;
use kem_certs::{Credential, ErrorKind, Intermediate, Verifier, files};
use kem_suite::{Group, KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::{Authentication, CipherSuite, ConnectionOptions, Dialect};
use zeroize::Zeroizing;

pub use client::{ClientSettings, Connections};
pub use file_set::FileSet;
#[cfg(unix)]
pub(crate) use file_set::{Expiring, State};
pub use server::ServerSettings;
pub use server_keys::ServerKeys;

use self::file_set::{Own, Trust};
use crate::shared::failure::Failure;
use crate::shared::trace;

#[derive(Clone, Debug)]
pub struct CommonSettings {
    pub groups: Option<List<Group>>,
    pub ciphersuites: Option<List<CipherSuite>>,
    pub alpn: Option<List<String>>,
    pub auth_algs: Option<List<KeyAlgorithm>>,
    pub cert_algs: Option<List<SignatureAlgorithm>>,
    pub crl: Vec<PathBuf>,
    pub intermediates: Vec<PathBuf>,
    pub passphrase_file: Option<PathBuf>,
    pub dialect: Dialect,
    pub keylogfile: Option<PathBuf>,
    pub keylog_format: KeyLogFormat,
    pub trace: bool,
    pub report: Option<PathBuf>,
    pub handshake_timeout: Duration,
}

#[derive(Clone, Copy, Debug)]
pub enum KeyLogFormat {
    Standard,
    Wireshark,
}

/// The words for a setting's values. The first is the default.
pub type Words<T> = &'static [(&'static str, T)];

pub const DIALECTS: Words<Dialect> = &[
    ("draft", Dialect::Draft),
    ("rustls-authkem", Dialect::RustlsAuthkem),
];
pub const KEY_LOG_FORMATS: Words<KeyLogFormat> = &[
    ("standard", KeyLogFormat::Standard),
    ("wireshark", KeyLogFormat::Wireshark),
];
pub const AUTHENTICATIONS: Words<Authentication> = &[
    ("kem", Authentication::Kem),
    ("signature", Authentication::Signature),
    ("any", Authentication::Any),
];

pub fn parse_word<T: Copy>(words: Words<T>, text: &str) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| *word == text);
    found.map(|(_, value)| *value).ok_or_else(|| {
        let all = Vec::from_iter(words.iter().map(|(word, _)| *word));
        format!("give one of {}", all.join(", "))
    })
}

/// Items separated by `:` or `,`.
#[derive(Clone, Debug)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr<Err: Display>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let items = text.split([':', ',']).map(|item| item.trim().parse());
        let items = items.collect::<Result<_, T::Err>>();
        items.map(Self).map_err(|error| error.to_string())
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("give a number of seconds, such as 10 or 0.5")
}

/// For a limit that cannot be turned off. Elsewhere 0 is "never", and here it would be "at once".
pub fn parse_deadline(text: &str) -> Result<Duration, &'static str> {
    match parse_seconds(text)? {
        Duration::ZERO => Err("this limit cannot be turned off; give more than 0 seconds"),
        limit => Ok(limit),
    }
}

/// Applies [`CommonSettings`] and credentials to either side's builder.
macro_rules! configure {
    ($builder:expr, $common:expr, $credentials:expr, $set:expr) => {{
        let common: &$crate::shared::settings::CommonSettings = $common;
        let mut builder = $builder.dialect(common.dialect);
        for credential in $credentials {
            builder = builder.credential(credential);
        }
        $set.intermediates = common.intermediates();
        builder = builder.intermediates($set.intermediates.clone());
        if let Some(list) = common.groups.clone() {
            builder = builder.groups(list.0);
        }
        if let Some(list) = common.ciphersuites.clone() {
            builder = builder.cipher_suites(list.0);
        }
        if let Some(list) = common.alpn.clone() {
            builder = builder.alpn(list.0);
        }
        if let Some(list) = common.auth_algs.clone() {
            builder = builder.peer_algorithms(list.0);
        }
        if let Some(path) = common.key_log_file() {
            builder = builder.key_log($crate::shared::key_log::open(
                &path,
                common.key_log_source(),
                common.keylog_format,
            )?);
        }
        builder
    }};
}
use configure;

impl CommonSettings {
    /// `label` begins each line of the trace.
    pub fn options(&self, label: impl Display) -> ConnectionOptions {
        match self.trace {
            true => ConnectionOptions::new().observer(trace::printer(label.to_string())),
            false => ConnectionOptions::new(),
        }
    }

    fn key_log_file(&self) -> Option<PathBuf> {
        let variable = std::env::var_os("SSLKEYLOGFILE").filter(|path| !path.is_empty());
        self.keylogfile.clone().or(variable.map(PathBuf::from))
    }

    fn key_log_source(&self) -> &'static str {
        match self.keylogfile {
            Some(_) => "--keylogfile",
            None => "SSLKEYLOGFILE",
        }
    }

    /// The files that are read.
    #[cfg(unix)]
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let lists = self.crl.iter().chain(&self.intermediates);
        lists.chain(&self.passphrase_file)
    }

    /// Read it once for all keys, as it may be a pipe.
    fn passphrase(&self) -> Result<Passphrase, Failure> {
        let file = self.passphrase_file.as_ref();
        Ok(Passphrase(file.map(files::passphrase).transpose()?))
    }

    /// They only save bytes, so a file that cannot be used is no error.
    fn intermediates(&self) -> Vec<CertificateDer<'static>> {
        let mut all = Vec::new();
        for path in &self.intermediates {
            let Some(of_file) = or_go_without("--intermediates", files::certificates(path)) else {
                continue;
            };
            if !of_file.iter().any(|der| Intermediate::new(der).is_some()) {
                tracing::warn!(
                    "{}: no intermediate CA is among its certificates, so --intermediates has no effect",
                    path.display()
                );
            }
            all.extend(of_file);
        }
        all
    }

    fn verifier(&self, roots: &[PathBuf], set: &mut FileSet) -> Result<Verifier, Failure> {
        let mut builder = Verifier::builder();
        for path in roots {
            builder = builder.roots(files::certificates(path)?);
        }
        let names = Vec::from_iter(roots.iter().map(|path| path.to_string_lossy()));
        let roots = Path::new(&names.join(", ")).to_owned();
        let mut crls = Vec::new();
        for path in &self.crl {
            let of_file = files::crls(path)?;
            builder = builder.crls(of_file.clone());
            crls.push((path.clone(), of_file));
        }
        if let Some(list) = self.cert_algs.clone() {
            builder = builder.signature_algorithms(list.0);
        }
        let verifier = builder.build();
        let verifier = verifier.map_err(|error| Failure::about(roots.display(), error))?;
        set.trust = Some(Trust {
            roots,
            verifier: verifier.clone(),
            crls,
        });
        Ok(verifier)
    }
}

fn or_go_without<T>(flag: &str, loaded: Result<T, impl Display>) -> Option<T> {
    let warn = |error| tracing::warn!("{error}; going on without {flag}");
    loaded.map_err(warn).ok()
}

struct Passphrase(Option<Zeroizing<Vec<u8>>>);

impl Passphrase {
    fn unlock<T>(
        &self,
        read: impl FnOnce(Option<&[u8]>) -> Result<T, kem_certs::Error>,
    ) -> Result<T, kem_certs::Error> {
        let passphrase = self.0.as_deref().map(Vec::as_slice);
        read(passphrase).inspect_err(|error| {
            if error.kind() == ErrorKind::WrongPassphrase
                && passphrase.is_some_and(|text| text.trim_ascii().len() < text.len())
            {
                tracing::warn!("the passphrase starts or ends with a space, which counts");
            }
        })
    }
}

/// Reads each `--cert` with its `--key`. Without any `--key`, each file must hold its own.
fn read_credentials(
    chains: &[PathBuf],
    keys: &[PathBuf],
    passphrase: &Passphrase,
    set: &mut FileSet,
) -> Result<Vec<Credential>, Failure> {
    let is_combined = keys.is_empty();
    let keys = if is_combined { chains } else { keys };
    if chains.len() != keys.len() {
        return Err(Failure::usage("give one --key for each --cert"));
    }
    let mut all = Vec::new();
    for (chain, key) in chains.iter().zip(keys) {
        let read = passphrase.unlock(|passphrase| files::credentials(chain, key, passphrase));
        let credentials = read.map_err(|error| match error.kind() {
            ErrorKind::WrongContents if is_combined => Failure::about(
                chain.display(),
                "it does not hold both a chain and its key; give them as --cert and --key",
            ),
            _ => error.into(),
        })?;
        all.extend(credentials.iter().cloned());
        let file = chain.clone();
        set.own.push(Own { file, credentials });
    }
    Ok(all)
}
