//! The calls into liboqs. As in oqs-provider, a key file holds the private key and then the public one.

use zeroize::Zeroizing;

use super::{Falcon, key_check};
use crate::private_key::{Loaded, SecretBytes, StoredKey, check_private_len};
use crate::signatures::{Family, GENERATION_FAILED, SIGNING_FAILED, Signer};
use crate::{Error, PrivateKeyParts};

impl<const N: usize> Falcon<N> {
    pub(crate) fn verify(public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let Ok(falcon) = Self::open() else {
            return false;
        };
        match (
            falcon.public_key_from_bytes(public_key),
            falcon.signature_from_bytes(signature),
        ) {
            (Some(key), Some(signature)) => falcon.verify(message, signature, key).is_ok(),
            _ => false,
        }
    }

    fn open() -> Result<oqs::sig::Sig, Error> {
        oqs::init();
        let algorithm = match N {
            512 => oqs::sig::Algorithm::Falcon512,
            _ => oqs::sig::Algorithm::Falcon1024,
        };
        oqs::sig::Sig::new(algorithm).map_err(|_| Error::Internal("loading Falcon"))
    }

    fn load(private: &[u8], public: &[u8]) -> Loaded<dyn Signer> {
        Loaded {
            key: Box::new(Key::<N>(private.to_vec().into())),
            public: public.to_vec(),
            stored: StoredKey::Whole([private, public].concat().into()),
        }
    }
}

impl<const N: usize> Family for Falcon<N> {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        let (public, private) = Self::open()?.keypair().map_err(|_| GENERATION_FAILED)?;
        Ok(Self::load(
            &Zeroizing::new(private.into_vec()),
            public.as_ref(),
        ))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let (bytes, falcon) = (parts.whole()?, Self::open()?);
        check_private_len(
            "Falcon key pair",
            falcon.length_secret_key() + falcon.length_public_key(),
            bytes,
        )?;
        let (private, public) = bytes.split_at(falcon.length_secret_key());
        let loaded = Self::load(private, public);
        let signs = || {
            loaded
                .key
                .sign(0, public)
                .is_ok_and(|signature| Self::verify(public, public, &signature))
        };
        if key_check::solves_ntru_equation::<N>(private, public) && signs() {
            return Ok(loaded);
        }
        Err(Error::mismatched_key())
    }
}

struct Key<const N: usize>(SecretBytes);

impl<const N: usize> Signer for Key<N> {
    fn sign(&self, _: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let falcon = Falcon::<N>::open()?;
        let key = falcon
            .secret_key_from_bytes(&self.0)
            .ok_or(SIGNING_FAILED)?;
        Ok(falcon
            .sign(message, key)
            .map_err(|_| SIGNING_FAILED)?
            .into_vec())
    }
}
