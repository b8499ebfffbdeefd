//! XMSS in the algorithm table, where it verifies, and reads keys that cannot sign.

use super::hash::Hasher;
use super::key::Secret;
use super::params::Params;
use crate::backend::chosen_backend;
use crate::private_key::{Loaded, StoredKey};
use crate::signatures::{Family, Signer};
use crate::{Error, PrivateKeyParts, SignatureAlgorithm};

/// What a row stands for.
#[derive(Clone, Copy)]
pub(crate) enum Xmss {
    S1,
    S3,
    /// RFC 9802's XMSS, whose key names its parameters.
    SingleTree,
    /// The same for XMSS^MT.
    MultiTree,
}

impl Xmss {
    const ALL: [Self; 4] = [Self::S1, Self::S3, Self::SingleTree, Self::MultiTree];

    pub(super) fn of(algorithm: SignatureAlgorithm) -> Option<Self> {
        Self::ALL.into_iter().find(|each| each.row() == algorithm)
    }

    /// The row of `key`, if it has that row's form.
    pub(crate) fn check_key(self, key: &[u8]) -> Result<SignatureAlgorithm, Error> {
        self.split(key)
            .map(|_| self.row())
            .ok_or(Error::InvalidPublicKey(
                "it has the wrong length, or names an unknown XMSS parameter set",
            ))
    }

    pub(crate) fn verify(self, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        match (self.split(key), chosen_backend()) {
            (Some((params, key)), Ok(backend)) => {
                Hasher::new(params, backend, key).verify(message, signature)
            }
            _ => false,
        }
    }

    /// A public key's parameters, and its root and seed.
    pub(super) fn split(self, key: &[u8]) -> Option<(Params, &[u8])> {
        match self.signing_params() {
            Ok(params) => (key.len() == 2 * params.n).then_some((params, key)),
            Err(_) => Params::of_standard_key(key, matches!(self, Self::MultiTree)),
        }
    }

    pub(super) fn signing_params(self) -> Result<Params, Error> {
        match self {
            Self::S1 => Ok(Params::S1),
            Self::S3 => Ok(Params::S3),
            Self::SingleTree | Self::MultiTree => Err(Error::Stateful(format!(
                "{} signatures are only verified here; a CA can sign with XMSSMT-S1 or XMSSMT-S3",
                self.row()
            ))),
        }
    }

    fn row(self) -> SignatureAlgorithm {
        match self {
            Self::S1 => SignatureAlgorithm::XMSSMT_S1,
            Self::S3 => SignatureAlgorithm::XMSSMT_S3,
            Self::SingleTree => SignatureAlgorithm::XMSS,
            Self::MultiTree => SignatureAlgorithm::XMSS_MT,
        }
    }

    fn needs_store(self) -> Error {
        Error::Stateful(format!(
            "{} keys are stateful, so only a CA that stores their index can make or use one; \
             see `ca-tool init`, or `Authority::stateful_root`",
            self.row()
        ))
    }
}

impl Family for Xmss {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        self.signing_params().and(Err(self.needs_store()))
    }

    /// The root takes seconds to recompute, so it is checked only by each signature.
    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let secret = Secret::parse(self.signing_params()?, parts.whole()?)?;
        Ok(Loaded {
            key: Box::new(*self),
            public: secret.public().to_vec(),
            stored: StoredKey::whole(secret.as_bytes()),
        })
    }
}

impl Signer for Xmss {
    fn sign(&self, _: u16, _: &[u8]) -> Result<Vec<u8>, Error> {
        Err(self.needs_store())
    }
}
