//! What the command says when it fails: what about, why, and what to do next.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::process::ExitCode;

use kem_certs::VerifyErrorKind;
use kemtls_core::{Alert, ClientConfig, ConfigError, Error, Incompatibility, Misuse, Side};

use crate::shared::{console, leaf};

/// A cause may quote what a peer sent, such as all the names in its certificate.
const MAX_CAUSE_LEN: usize = 1024;

#[derive(Debug)]
pub struct Failure {
    message: String,
    wrong_usage: bool,
}

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            wrong_usage: false,
        }
    }

    pub fn about(subject: impl Display, cause: impl Display) -> Self {
        Self::new(format_args!("{subject}: {cause}"))
    }

    pub fn usage(message: impl Display) -> Self {
        Self {
            wrong_usage: true,
            ..Self::new(message)
        }
    }

    /// A failure of a connection to `peer`, on which we were `side`.
    pub fn of_connection(peer: impl Display, side: Side, error: &io::Error) -> Self {
        let advice = match (protocol_error(error), error.kind()) {
            (Some(error), _) => advice(error, side),
            (None, io::ErrorKind::ConnectionRefused) => {
                Some("check the address, and that the server is running")
            }
            (None, _) => None,
        };
        Self::about(peer, leaf::shorten(&error.to_string(), MAX_CAUSE_LEN)).with(advice)
    }

    pub(crate) fn of_thread(error: io::Error) -> Self {
        Self::about("cannot start a thread", error)
    }

    pub(crate) fn of_listener(address: impl Display, error: &io::Error) -> Self {
        let advice = match error.kind() {
            io::ErrorKind::AddrInUse => Some("stop what listens there, or give another address"),
            io::ErrorKind::AddrNotAvailable => Some("give an address of this machine"),
            _ => None,
        };
        Self::about(format_args!("cannot listen on {address}"), error).with(advice)
    }

    pub fn of_file(path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind::{
            AlreadyExists, IsADirectory, NotADirectory, NotFound, PermissionDenied,
        };
        let advice = match error.kind() {
            NotFound | IsADirectory | NotADirectory => Some("check the path"),
            AlreadyExists => Some("remove it, or give another path"),
            PermissionDenied => Some("check its permissions, and those of its directory"),
            _ => None,
        };
        Self::about(path.display(), error).with(advice)
    }

    pub fn with(mut self, advice: Option<&str>) -> Self {
        self.message
            .extend(advice.into_iter().flat_map(|advice| ["; ", advice]));
        self
    }

    pub fn print(&self) -> ExitCode {
        console::say(format_args!("error: {self}"));
        ExitCode::from(if self.wrong_usage { 2 } else { 1 })
    }
}

/// What a client enables, if the two sides may have had too little in common.
pub fn offer_behind(error: &io::Error, config: &ClientConfig) -> Option<String> {
    let is_mismatch = matches!(
        protocol_error(error)?,
        Error::KeyNotAccepted(_)
            | Error::AlertReceived(
                Alert::HANDSHAKE_FAILURE
                    | Alert::INSUFFICIENT_SECURITY
                    | Alert::NO_APPLICATION_PROTOCOL
            )
    );
    is_mismatch.then(|| format!("enabled and offered: {}", config.describe_offer()))
}

pub(crate) fn protocol_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

fn advice(error: &Error, side: Side) -> Option<&'static str> {
    Some(match (error, side) {
        // These errors give their own remedy, but do not know our flags.
        (Error::Certificate(error), _) => match (error.kind(), side) {
            (VerifyErrorKind::UnknownIssuer, Side::Client) => "the roots are those of --cacert",
            (VerifyErrorKind::UnknownIssuer, Side::Server) => "the roots are those of --client-ca",
            (VerifyErrorKind::WrongName, _) => "connect by one of its names, or give --servername",
            (VerifyErrorKind::RevocationUnknown, _) => "`ca-tool crl` writes the file for --crl",
            (VerifyErrorKind::UnsupportedSignatureAlgorithm, _) => {
                "name it in --cert-algs to accept it"
            }
            _ => return None,
        },
        (Error::KeyNotAccepted(_), _) => "name it in --auth-algs to accept it",
        (Error::PinMismatch, _) => "if the key was replaced on purpose, get the new one for --pin",
        (Error::CertificateRequired, _) => "--client-optional lets such clients in",
        (Error::AlertReceived(Alert::CERTIFICATE_REQUIRED), Side::Client) => {
            "give --cert and --key, with a KEM key for a KEM server and a signing key for a signing one"
        }
        (Error::AlertReceived(Alert::UNSUPPORTED_CERTIFICATE), Side::Client) => {
            "check that --cert has the client profile, and compare the server's --auth-algs"
        }
        (Error::AlertReceived(Alert::UNEXPECTED_MESSAGE), Side::Client) => {
            "it may know no PDK, and refuse the certificate or 0-RTT data that follows a stored key; \
             otherwise check that both sides use the same --dialect"
        }
        (Error::AlertReceived(Alert::HANDSHAKE_FAILURE), Side::Client) => {
            "try --auth any for a server that signs, and compare --groups, --auth-algs and any pin"
        }
        (Error::Incompatible(Incompatibility::Authentication), _) => {
            "add a --cert of the other kind, or set the client's --auth and --auth-algs"
        }
        (Error::Incompatible(Incompatibility::Group), _) => "compare --groups on the two sides",
        (Error::Incompatible(Incompatibility::PlainHttp | Incompatibility::NotTls), _) => {
            "check the port"
        }
        (Error::UnexpectedMessage { .. } | Error::BadFinished, Side::Server) => {
            "check also that both sides use the same --dialect"
        }
        (Error::Misuse(Misuse::PinNotAccepted(_)), _) => "change --auth or --auth-algs",
        _ => return None,
    })
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<kem_certs::Error> for Failure {
    fn from(error: kem_certs::Error) -> Self {
        let is_locked = error.kind() == kem_certs::ErrorKind::PassphraseNeeded;
        Self::new(error).with(is_locked.then_some("--passphrase-file takes the passphrase"))
    }
}

impl From<kem_suite::Error> for Failure {
    fn from(error: kem_suite::Error) -> Self {
        Self::new(error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::UnusableCredential(_) | ConfigError::EmptyList(_) => {
                Self::usage(format_args!("{error}; check --auth and --auth-algs"))
            }
            _ => Self::usage(error),
        }
    }
}
