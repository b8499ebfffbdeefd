//! What logs say of a peer's certificate.

use std::fmt;
use std::sync::{Arc, OnceLock};

use kem_certs::pki_types::CertificateDer;
use kem_certs::{CertificateInfo, Name};
use kem_suite::SignatureAlgorithm;
use kemtls_core::{ConnectionOptions, PeerIdentity};

/// A certificate can hold thousands of names. `--report` has them all.
const MAX_NAMES_LEN: usize = 1024;
const MAX_FIELD_LEN: usize = 256;

/// It is short, whoever wrote the certificate.
#[derive(Clone)]
pub struct Leaf {
    pub(crate) serial: String,
    pub(crate) issuer: String,
    /// Joined by commas, so a comma within a URI is written as `%2C`.
    #[cfg_attr(not(unix), expect(dead_code))]
    pub(crate) names: String,
}

/// Remembers the leaf that a peer presents, for when the handshake then fails.
#[derive(Default)]
pub struct Witness(Arc<OnceLock<Option<Leaf>>>);

impl Leaf {
    pub fn of(chain: &[CertificateDer<'_>]) -> Option<Self> {
        let info = CertificateInfo::of(chain.first()?).ok()?;
        Some(Self {
            serial: shorten(&info.serial.to_string(), MAX_FIELD_LEN),
            issuer: shorten(&info.issuer, MAX_FIELD_LEN),
            names: join(&info.names),
        })
    }
}

impl fmt::Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "serial {} of \"{}\"", self.serial, self.issuer)
    }
}

impl Witness {
    pub fn watch(&self, options: ConnectionOptions) -> ConnectionOptions {
        let seen = self.0.clone();
        options.on_peer_chain(move |chain| drop(seen.set(Leaf::of(chain))))
    }

    pub fn leaf(&self) -> Option<&Leaf> {
        self.0.get()?.as_ref()
    }
}

/// Whether the peer's key is post-quantum, and every signature in its chain, the root's included.
pub fn is_post_quantum(peer: &PeerIdentity) -> bool {
    let is_signed_so = |certificate| {
        let name = CertificateInfo::of(certificate).map(|info| info.signature_algorithm);
        name.is_ok_and(|name| name.parse().is_ok_and(SignatureAlgorithm::is_post_quantum))
    };
    peer.algorithm().is_post_quantum() && peer.chain().iter().all(is_signed_so)
}

pub(crate) fn shorten(text: &str, len: usize) -> String {
    match text.len() > len {
        true => format!("{}...", &text[..text.floor_char_boundary(len)]),
        false => text.to_owned(),
    }
}

fn join(names: &[Name]) -> String {
    let mut len = 0;
    let mut shown: Vec<_> = (names.iter())
        .map(|name| name.to_string().replace(',', "%2C"))
        .take_while(|name| {
            len += name.len() + 1;
            len <= MAX_NAMES_LEN
        })
        .collect();
    if shown.len() < names.len() {
        shown.push(format!("({} more)", names.len() - shown.len()));
    }
    shown.join(",")
}
