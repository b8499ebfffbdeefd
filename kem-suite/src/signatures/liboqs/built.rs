//! The calls into liboqs. As in oqs-provider, a key file holds the private key and then the public one.

use oqs::sig::{Algorithm, Sig};
use zeroize::Zeroizing;

use super::{Liboqs, falcon};
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::signatures::{Family, GENERATION_FAILED, SIGNING_FAILED, Signer};
use crate::{Error, PrivateKeyParts};

/// A wrong byte in a UOV key escapes a signature if either of two random bytes is zero, so it
/// escapes this many with a chance of 2^-56.
const TRIAL_SIGNATURES: u8 = 8;

impl Liboqs {
    pub(crate) fn verify(&self, public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let Ok(library) = self.open() else {
            return false;
        };
        match (
            library.public_key_from_bytes(public_key),
            library.signature_from_bytes(signature),
        ) {
            (Some(key), Some(signature)) => library.verify(message, signature, key).is_ok(),
            _ => false,
        }
    }

    fn open(&self) -> Result<Sig, Error> {
        oqs::init();
        Sig::new(self.algorithm).map_err(|_| Error::Internal(self.name))
    }

    /// Whether trying to sign with the key is sure to end.
    fn is_safe_to_try(&self, private: &[u8], public: &[u8]) -> bool {
        match self.algorithm {
            Algorithm::Falcon512 => falcon::solves_ntru_equation::<512>(private, public),
            Algorithm::Falcon1024 => falcon::solves_ntru_equation::<1024>(private, public),
            _ => true,
        }
    }
}

impl Family for Liboqs {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        let library = self.open()?;
        let (public, private) = library.keypair().map_err(|_| GENERATION_FAILED)?;
        let private = Zeroizing::new(private.into_vec());
        Ok(load(library, &private, public.as_ref()))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let (bytes, library) = (parts.whole()?, self.open()?);
        check_private_len(
            &format!("{} key pair", self.name),
            library.length_secret_key() + library.length_public_key(),
            bytes,
        )?;
        let (private, public) = bytes.split_at(library.length_secret_key());
        let loaded = load(library, private, public);
        let signs = |trial| {
            let signature = loaded.key.sign(0, &[trial]);
            signature.is_ok_and(|signature| self.verify(public, &[trial], &signature))
        };
        if self.is_safe_to_try(private, public) && (0..TRIAL_SIGNATURES).all(signs) {
            return Ok(loaded);
        }
        Err(Error::mismatched_key())
    }
}

fn load(library: Sig, private: &[u8], public: &[u8]) -> Loaded<dyn Signer> {
    Loaded {
        key: Box::new(Key {
            library,
            bytes: private.to_vec().into(),
        }),
        public: public.to_vec(),
        stored: StoredKey::Whole([private, public].concat().into()),
    }
}

struct Key {
    library: Sig,
    bytes: SecretBytes,
}

impl Signer for Key {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let key = self.library.secret_key_from_bytes(&self.bytes);
        let signature = self.library.sign(message, key.ok_or(SIGNING_FAILED)?);
        Ok(signature.map_err(|_| SIGNING_FAILED)?.into_vec())
    }
}
