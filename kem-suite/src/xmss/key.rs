//! The one way to an XMSS signature: through a store that has taken the next index.

use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use zeroize::Zeroizing;

use super::Store;
use super::hash::Hasher;
use super::params::Params;
use super::rows::Xmss;
use super::signer::{Signer, Trees};
use crate::backend::chosen_backend;
use crate::private_key::check_private_len;
use crate::{
    Entropy, Error, PrivateKeyParts, SignatureAlgorithm, SigningKey, SystemEntropy, VerifyingKey,
};

const KEY_VERSION: u8 = 1;

/// An XMSS^MT private key, together with the [`Store`] of its index. It is wiped on drop.
pub struct StatefulKey {
    secret: Secret,
    public: VerifyingKey,
    state: Mutex<State>,
}

struct State {
    store: Box<dyn Store>,
    /// What the store has held, below which it must never go.
    floor: u64,
}

impl StatefulKey {
    /// Makes a key, which takes seconds, and starts its index in `store`.
    pub fn generate(algorithm: SignatureAlgorithm, store: impl Store) -> Result<Self, Error> {
        Self::generate_with(
            algorithm,
            params_of(algorithm)?,
            &mut SystemEntropy,
            Box::new(store),
        )
    }

    /// Takes up a key with the store that it was made with. Fails if it has no signature left.
    pub fn resume(key: &SigningKey, store: impl Store) -> Result<Self, Error> {
        let secret = Secret::parse(params_of(key.algorithm())?, key.export().whole()?)?;
        Self::new(secret, key.public_key().clone(), Box::new(store))
    }

    /// The public half.
    pub fn public_key(&self) -> &VerifyingKey {
        &self.public
    }

    /// The secret, which never changes. It has no index, and so cannot sign without the store.
    pub fn export(&self) -> PrivateKeyParts<'_> {
        PrivateKeyParts::Whole(self.secret.as_bytes())
    }

    /// Stores the next index, and only then signs a certificate or CRL. A failure may cost an index.
    ///
    /// One signature in 4,096 starts a new tree, which takes half as long as making a key.
    pub fn sign_certificate(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signer = self.secret.signer()?;
        let state = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let index = self.next_index(state)?;
        state
            .store
            .save_index(&self.public, index + 1)
            .map_err(failed)?;
        state.floor = index + 1;

        let store = &mut state.store;
        let stored = store
            .load_trees()
            .and_then(|bytes| Trees::parse(self.secret.params, &bytes));
        if let Some(signature) = stored
            .as_ref()
            .and_then(|trees| signer.sign(index, message, trees))
        {
            return Ok(signature);
        }
        let trees = signer.grow(index, stored, store.as_mut()).map_err(failed)?;
        let signature = signer
            .sign(index, message, &trees)
            .ok_or_else(Error::mismatched_key)?;
        store.save_trees(&trees.to_bytes()).map_err(failed)?;
        Ok(signature)
    }

    pub(super) fn generate_with(
        algorithm: SignatureAlgorithm,
        params: Params,
        entropy: &mut dyn Entropy,
        mut store: Box<dyn Store>,
    ) -> Result<Self, Error> {
        let bytes = Zeroizing::new(vec![KEY_VERSION; 1 + 4 * params.n]);
        let mut secret = Secret { params, bytes };
        entropy.fill(&mut secret.bytes[1..])?;
        let signer = secret.signer()?;
        let trees = signer.grow(0, None, store.as_mut()).map_err(failed)?;
        let root = signer.public_root(&trees);
        secret.bytes[1 + 2 * params.n..][..params.n].copy_from_slice(&root);

        let public = VerifyingKey::from_bytes(algorithm, secret.public())?;
        store.save_trees(&trees.to_bytes()).map_err(failed)?;
        store.save_index(&public, 0).map_err(failed)?;
        Self::new(secret, public, store)
    }

    fn new(secret: Secret, public: VerifyingKey, store: Box<dyn Store>) -> Result<Self, Error> {
        let state = Mutex::new(State { store, floor: 0 });
        let key = Self {
            secret,
            public,
            state,
        };
        key.next_index(&mut key.state.lock().unwrap_or_else(PoisonError::into_inner))?;
        Ok(key)
    }

    fn next_index(&self, state: &mut State) -> Result<u64, Error> {
        let index = state.store.load_index(&self.public).map_err(failed)?;
        let (algorithm, capacity) = (self.public.algorithm(), self.secret.params.capacity());
        if index < state.floor {
            return Err(Error::Stateful(format!(
                "the {algorithm} key's index went back from {} to {index}, and one that signs twice gives the key away",
                state.floor
            )));
        }
        if index >= capacity {
            return Err(Error::Stateful(format!(
                "the {algorithm} key is exhausted: it has made all of its {capacity} signatures; make a new CA key"
            )));
        }
        state.floor = index;
        Ok(index)
    }
}

impl fmt::Debug for StatefulKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatefulKey")
            .field("algorithm", &self.public.algorithm())
            .finish_non_exhaustive()
    }
}

fn params_of(algorithm: SignatureAlgorithm) -> Result<Params, Error> {
    Xmss::of(algorithm)
        .ok_or_else(|| Error::Stateful(format!("{algorithm} keys have no index to store")))?
        .signing_params()
}

fn failed(error: io::Error) -> Error {
    Error::Stateful(error.to_string())
}

/// The version, then n bytes each of the secret seed, the PRF's key, the root and the public seed.
pub(super) struct Secret {
    params: Params,
    bytes: Zeroizing<Vec<u8>>,
}

impl Secret {
    pub(super) fn parse(params: Params, bytes: &[u8]) -> Result<Self, Error> {
        if let Some(version) = bytes.first().filter(|&&version| version != KEY_VERSION) {
            return Err(Error::private_key(format_args!(
                "format version {version}, but only version {KEY_VERSION} is known here"
            )));
        }
        check_private_len("XMSS key", 1 + 4 * params.n, bytes)?;
        let bytes = bytes.to_vec().into();
        Ok(Self { params, bytes })
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn public(&self) -> &[u8] {
        &self.bytes[1 + 2 * self.params.n..]
    }

    fn signer(&self) -> Result<Signer<'_>, Error> {
        let (secret_seed, rest) = self.bytes[1..].split_at(self.params.n);
        Ok(Signer {
            hasher: Hasher::new(self.params, chosen_backend()?, self.public()),
            secret_seed,
            prf_key: &rest[..self.params.n],
        })
    }
}
