//! The settings that clients and servers share.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

use kem_suite::{Group, KeyAlgorithm, SignatureAlgorithm};

#[cfg(not(target_os = "none"))]
use crate::intermediates::Intermediates;
use crate::seams::Judge;
use crate::{CipherSuite, Identity, KeyLog};

/// Why settings were refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A list that must hold something is empty.
    #[error("the list of {0} is empty")]
    EmptyList(&'static str),
    /// A name is not that of a cipher suite.
    #[error(
        "unknown cipher suite {0:?}; the known ones are {known}",
        known = CipherSuite::ALL.iter().map(|suite| suite.name()).collect::<Vec<_>>().join(", ")
    )]
    #[cfg(not(target_os = "none"))]
    UnknownCipherSuite(String),
    /// An ALPN protocol's name is empty or too long.
    #[error("an ALPN protocol's name must have 1 to 255 bytes")]
    BadAlpn,
    /// A client has nothing to authenticate servers with.
    #[error("a client needs trusted roots or a pinned key")]
    NoTrust,
    /// A server has nothing to authenticate itself with.
    #[error("a server needs a certificate or a pre-distributed key")]
    NoCredential,
    /// A credential could never be used, because both sides authenticate the same way.
    #[error(
        "the {0} certificate can never be used: both sides authenticate the same way, by KEM or by \
         signature, and no key of its kind is accepted from the peer"
    )]
    UnusableCredential(KeyAlgorithm),
    /// A cached chain does not begin with a certificate for a signing key.
    #[error("a cached chain must begin with a certificate for a signing key")]
    BadCachedChain,
    /// A chain does not fit in a `Certificate` message.
    #[error("a certificate chain is too long for TLS")]
    ChainTooLong,
    /// The key in one of our own leaves cannot be read.
    #[error("the key in our own certificate cannot be read")]
    UnreadableLeaf,
    /// A server has credentials that its chooser would keep from ever being used.
    #[error("a server takes its credentials either from its builder or from a chooser, not both")]
    CredentialsBesideChooser,
    /// A client is to send a key share for a group that it does not offer.
    #[error("there is a key share for {0}, which is not among the groups")]
    ShareWithoutGroup(Group),
}

/// The constants that differ between implementations of KEMTLS. Both sides must be set alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// As draft-celi-wiggers-tls-authkem-08 says.
    #[default]
    Draft,
    /// As the draft authors' `rustls-authkem` does: another message type and Finished labels.
    ///
    /// It has only X25519, so that comes first among the default groups and kinds of key.
    RustlsAuthkem,
}

impl Dialect {
    fn implied(self) -> Option<(Group, KeyAlgorithm)> {
        match self {
            #[cfg(not(target_os = "none"))]
            Self::RustlsAuthkem => Some((Group::X25519, kem_suite::AuthKem::X25519.into())),
            _ => None,
        }
    }
}

/// How much a peer may send. A length past its limit is refused as soon as it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) certificate_message: u32,
    pub(crate) chain_length: u8,
    pub(crate) early_data: u32,
    pub(crate) other_message: u32,
    pub(crate) record_size: Option<u16>,
}

impl Limits {
    pub(crate) const CERTIFICATE: usize = 64 << 10;
    pub(crate) const RECORD_SIZES: RangeInclusive<u16> = 64..=(1 << 14) + 1;
    pub(crate) const EMPTY_RECORDS: u8 = 32;

    /// The most bytes in a `Certificate` message. The default is 256 KiB.
    pub fn certificate_message(mut self, bytes: u32) -> Self {
        self.certificate_message = bytes;
        self
    }

    /// The most bytes in any other handshake message. The default is 64 KiB, which is also the most.
    pub fn other_message(mut self, bytes: u32) -> Self {
        self.other_message = bytes.min(64 << 10);
        self
    }

    /// The longest encrypted record that the peer is asked to send, for an endpoint with little
    /// memory (RFC 8449). It counts the content and one byte more, and is kept within 64 to 16,385.
    ///
    /// A client refuses longer records even from a server that does not know the extension. A
    /// server can ask only a client that sends it too. By default a client does not send it.
    pub fn record_size(mut self, bytes: u16) -> Self {
        self.record_size =
            Some(bytes.clamp(*Self::RECORD_SIZES.start(), *Self::RECORD_SIZES.end()));
        self
    }

    /// The most certificates in a chain. The default is 8.
    pub fn chain_length(mut self, certificates: u8) -> Self {
        self.chain_length = certificates;
        self
    }

    /// The most 0-RTT data that is sent or accepted. The default is 16 KiB.
    ///
    /// It is not negotiated: a client must not have a higher limit than its server.
    pub fn early_data(mut self, bytes: u32) -> Self {
        self.early_data = bytes;
        self
    }

    /// Room for a declined early `Certificate` and 0-RTT data, with their records' overhead.
    pub(crate) fn skipped_records(&self) -> usize {
        let early_data = self.early_data as usize;
        (self.certificate_message as usize)
            .saturating_add(early_data)
            .saturating_add(early_data.max(16 << 10))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            certificate_message: 256 << 10,
            chain_length: 8,
            early_data: 16 << 10,
            other_message: 64 << 10,
            record_size: None,
        }
    }
}

/// What both builders collect. `None` stands for the default list.
#[derive(Clone, Default)]
pub(crate) struct Choices {
    pub(crate) groups: Option<Vec<Group>>,
    pub(crate) cipher_suites: Option<Vec<CipherSuite>>,
    pub(crate) peer_algorithms: Option<Vec<KeyAlgorithm>>,
    pub(crate) identities: Vec<Result<Identity, ConfigError>>,
    pub(crate) alpn: Vec<Vec<u8>>,
    pub(crate) dialect: Dialect,
    pub(crate) limits: Limits,
    pub(crate) key_log: Option<Arc<dyn KeyLog>>,
    #[cfg(not(target_os = "none"))]
    pub(crate) intermediates: Vec<kem_certs::pki_types::CertificateDer<'static>>,
    #[cfg(not(target_os = "none"))]
    pub(crate) keeps_intermediates_private: bool,
}

/// [`Choices`] with the defaults filled in and checked.
pub(crate) struct Settings {
    pub(crate) groups: Vec<Group>,
    pub(crate) cipher_suites: Vec<CipherSuite>,
    pub(crate) peer_algorithms: Vec<KeyAlgorithm>,
    /// The contents of `signature_algorithms_cert`.
    pub(crate) certificate_schemes: Vec<u16>,
    pub(crate) identities: Vec<Identity>,
    pub(crate) alpn: Vec<Vec<u8>>,
    pub(crate) dialect: Dialect,
    pub(crate) limits: Limits,
    pub(crate) key_log: Option<Arc<dyn KeyLog>>,
    #[cfg(not(target_os = "none"))]
    pub(crate) intermediates: Intermediates,
}

impl Choices {
    pub(crate) fn settle(
        self,
        default_group: impl Fn(Group) -> bool,
        verifier: Option<&dyn Judge>,
    ) -> Result<Settings, ConfigError> {
        let (first_group, first_algorithm) = self.dialect.implied().unzip();
        let groups = self.groups.unwrap_or_else(|| {
            let standard = Group::all().into_iter().filter(|group| group.is_standard());
            let usual = standard.filter(|&group| default_group(group));
            first_group.into_iter().chain(usual).collect()
        });
        let cipher_suites = self
            .cipher_suites
            .unwrap_or_else(|| CipherSuite::ALL.to_vec());
        let identities: Vec<_> = self.identities.into_iter().collect::<Result<_, _>>()?;
        let own_algorithms = identities.iter().map(|own| own.key.algorithm());
        let mut peer_algorithms = self.peer_algorithms.unwrap_or_else(|| {
            let standard = KeyAlgorithm::all().into_iter();
            let standard = standard.filter(|algorithm| algorithm.is_standard_leaf());
            let first = first_algorithm.into_iter();
            first.chain(standard).chain(own_algorithms).collect()
        });
        peer_algorithms.retain(|algorithm| !crate::identity::schemes(*algorithm).is_empty());
        if self.alpn.iter().any(|name| !(1..256).contains(&name.len())) {
            return Err(ConfigError::BadAlpn);
        }
        Ok(Settings {
            groups: distinct("groups", groups)?,
            cipher_suites: distinct("cipher suites", cipher_suites)?,
            peer_algorithms: distinct("authentication algorithms", peer_algorithms)?,
            certificate_schemes: certificate_schemes(verifier)?,
            identities,
            alpn: self.alpn,
            dialect: self.dialect,
            limits: self.limits,
            key_log: self.key_log,
            #[cfg(not(target_os = "none"))]
            intermediates: Intermediates::new(
                &self.intermediates,
                verifier,
                !self.keeps_intermediates_private,
            ),
        })
    }
}

impl Settings {
    /// Refuses a credential whose kind of key the peer may not use in turn.
    pub(crate) fn check_credentials_pair_up(
        &self,
        identities: &[Identity],
    ) -> Result<(), ConfigError> {
        use crate::identity::is_kem;
        for own in identities.iter().map(|own| own.key.algorithm()) {
            let same_kind = |peer: &KeyAlgorithm| is_kem(*peer) == is_kem(own);
            if !self.peer_algorithms.iter().any(same_kind) {
                return Err(ConfigError::UnusableCredential(own));
            }
        }
        Ok(())
    }
}

/// What a hello lists for chains when nothing says more. A device lists what it has installed.
pub(crate) fn standard_signatures() -> Vec<SignatureAlgorithm> {
    let algorithms = SignatureAlgorithm::all();
    #[cfg(not(target_os = "none"))]
    let algorithms = Vec::from_iter(algorithms.into_iter().filter(|each| each.is_standard()));
    algorithms
}

fn certificate_schemes(verifier: Option<&dyn Judge>) -> Result<Vec<u16>, ConfigError> {
    let algorithms = match verifier {
        Some(verifier) => verifier.algorithms(),
        None => standard_signatures(),
    };
    let schemes = algorithms.iter().map(|each| each.certificate_schemes());
    let schemes = distinct(
        "certificate algorithms",
        schemes.flatten().copied().collect(),
    );
    match verifier {
        Some(_) => schemes,
        None => Ok(schemes.unwrap_or_default()),
    }
}

fn distinct<T: PartialEq>(what: &'static str, items: Vec<T>) -> Result<Vec<T>, ConfigError> {
    let mut kept = Vec::with_capacity(items.len());
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    match kept.is_empty() {
        true => Err(ConfigError::EmptyList(what)),
        false => Ok(kept),
    }
}

/// The builder methods that set [`Choices`], for a builder with a field `choices`.
macro_rules! shared_builder_methods {
    () => {
        /// The groups for the ephemeral exchange, in order of preference.
        ///
        /// The default is the standard hybrid and ML-KEM groups, `X25519MLKEM768` first. Servers,
        /// and clients that allow signatures, add the classical ones after them.
        pub fn groups(mut self, groups: impl IntoIterator<Item = kem_suite::Group>) -> Self {
            self.choices.groups = Some(groups.into_iter().collect());
            self
        }

        /// The cipher suites, in order of preference. The default is all of them.
        #[cfg(not(target_os = "none"))]
        pub fn cipher_suites(
            mut self,
            suites: impl IntoIterator<Item = crate::CipherSuite>,
        ) -> Self {
            self.choices.cipher_suites = Some(suites.into_iter().collect());
            self
        }

        /// The kinds of key that the peer's leaf may hold.
        ///
        /// The default is the [standard ones](kem_suite::KeyAlgorithm::is_standard_leaf), and
        /// those of our own credentials, pins and hints.
        pub fn peer_algorithms(
            mut self,
            algorithms: impl IntoIterator<Item = kem_suite::KeyAlgorithm>,
        ) -> Self {
            self.choices.peer_algorithms = Some(algorithms.into_iter().collect());
            self
        }

        /// Adds a chain and its key. Of several whose key the peer takes, one is used that is valid
        /// now, leads to a CA that the peer names, and bears signatures that it takes. Among equals
        /// it is the first.
        pub fn credential(mut self, credential: kem_certs::Credential) -> Self {
            self.choices
                .identities
                .push(crate::Identity::new(&credential));
            self
        }

        /// The same for an [`Identity`](crate::Identity), whose key may be held elsewhere.
        pub fn identity(mut self, identity: crate::Identity) -> Self {
            self.choices.identities.push(Ok(identity));
            self
        }

        /// Adds CA certificates that the peer then need not send. Holding one gives it no trust,
        /// and leaves and roots among them are passed over.
        ///
        /// Intermediates among the verifier's roots are held anyway. So are those that a
        /// [`Verifier`](kem_certs::Verifier) with a cache has validated for a server name.
        #[cfg(not(target_os = "none"))]
        pub fn intermediates(
            mut self,
            certificates: impl IntoIterator<Item = kem_certs::pki_types::CertificateDer<'static>>,
        ) -> Self {
            self.choices.intermediates.extend(certificates);
            self
        }

        /// Whether the peer is told which [`intermediates`](Self::intermediates) we hold. It is on
        /// by default. A client tells it in the clear, which can show that it has been there before.
        #[cfg(not(target_os = "none"))]
        pub fn announce_intermediates(mut self, on: bool) -> Self {
            self.choices.keeps_intermediates_private = !on;
            self
        }

        /// The ALPN protocols, in order of preference.
        pub fn alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
            self.choices.alpn = protocols.into_iter().map(Into::into).collect();
            self
        }

        /// The dialect of KEMTLS. It is never negotiated.
        #[cfg(not(target_os = "none"))]
        pub fn dialect(mut self, dialect: crate::Dialect) -> Self {
            self.choices.dialect = dialect;
            self
        }

        /// How much the peer may send.
        pub fn limits(mut self, limits: crate::Limits) -> Self {
            self.choices.limits = limits;
            self
        }

        /// Hands every traffic secret to `key_log`, so that a capture can be decrypted.
        pub fn key_log(mut self, key_log: alloc::sync::Arc<dyn crate::KeyLog>) -> Self {
            self.choices.key_log = Some(key_log);
            self
        }
    };
}
pub(crate) use shared_builder_methods;
