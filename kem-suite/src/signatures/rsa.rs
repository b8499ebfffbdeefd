//! RSA: PSS in handshakes, and PKCS#1 v1.5 in the certificates that we sign.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, KeyPair, RsaKeyPair};
use der::Decode;
use der::asn1::UintRef;

use super::{Family, GENERATION_FAILED, SIGNING_FAILED, Signer};
use crate::private_key::{Loaded, StoredKey};
use crate::{Error, PrivateKeyParts};

pub(crate) const PKCS1_SHA256: u16 = 0x0401;
pub(crate) const PKCS1_SHA384: u16 = 0x0501;
pub(crate) const PKCS1_SHA512: u16 = 0x0601;
pub(crate) const PSS_SHA256: u16 = 0x0804;
pub(crate) const PSS_SHA384: u16 = 0x0805;
pub(crate) const PSS_SHA512: u16 = 0x0806;

/// The verifiers' limit, which also bounds the work that a peer's key can cause.
const MAX_BITS: usize = 8192;

pub(crate) struct Rsa(pub(crate) KeySize);

impl Family for Rsa {
    fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
        let key = RsaKeyPair::generate(self.0).map_err(|_| GENERATION_FAILED)?;
        let file = key.as_der().map_err(|_| GENERATION_FAILED)?;
        let info =
            pkcs8::PrivateKeyInfoRef::from_der(file.as_ref()).map_err(|_| GENERATION_FAILED)?;
        Ok(load(key, info.private_key.as_bytes()))
    }

    fn import(&self, parts: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
        let der = parts.whole()?;
        let key = RsaKeyPair::from_der(der).map_err(|why| {
            Error::private_key(format_args!(
                "not a sound RSAPrivateKey of 2048 to {MAX_BITS} bits ({why})"
            ))
        })?;
        Ok(load(key, der))
    }
}

fn load(key: RsaKeyPair, der: &[u8]) -> Loaded<dyn Signer> {
    Loaded {
        stored: StoredKey::whole(der),
        public: key.public_key().as_ref().to_vec(),
        key: Box::new(key),
    }
}

impl Signer for RsaKeyPair {
    fn sign(&self, scheme: u16, message: &[u8]) -> Result<Vec<u8>, Error> {
        let padding = match scheme {
            PKCS1_SHA256 => &signature::RSA_PKCS1_SHA256,
            PSS_SHA256 => &signature::RSA_PSS_SHA256,
            PSS_SHA384 => &signature::RSA_PSS_SHA384,
            PSS_SHA512 => &signature::RSA_PSS_SHA512,
            _ => {
                return Err(Error::WrongScheme {
                    algorithm: "RSA",
                    scheme,
                });
            }
        };
        let mut signature = vec![0; self.public_modulus_len()];
        self.sign(padding, &SystemRandom::new(), message, &mut signature)
            .map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}

/// RFC 8017, appendix A.1.1.
#[derive(der::Sequence)]
struct RsaPublicKey<'a> {
    modulus: UintRef<'a>,
    exponent: UintRef<'a>,
}

/// The size of the key in a DER `RSAPublicKey`.
pub(crate) fn modulus_bits(public_key: &[u8]) -> Result<usize, Error> {
    let key = RsaPublicKey::from_der(public_key)
        .map_err(|_| Error::InvalidPublicKey("it is not an RSAPublicKey"))?;
    let modulus = key.modulus.as_bytes();
    let bits = 8 * modulus.len()
        - modulus
            .first()
            .map_or(0, |top| top.leading_zeros() as usize);
    if bits > MAX_BITS {
        return Err(Error::InvalidPublicKey(
            "an RSA key may have at most 8192 bits",
        ));
    }
    Ok(bits)
}
