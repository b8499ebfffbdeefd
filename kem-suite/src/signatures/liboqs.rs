//! Signatures from liboqs: round-3 Falcon, and round-2 UOV and MAYO.

#[cfg(feature = "oqs")]
mod built;
#[cfg(feature = "oqs")]
mod falcon;

pub(crate) struct Liboqs {
    pub(crate) name: &'static str,
    #[cfg(feature = "oqs")]
    pub(crate) algorithm: oqs::sig::Algorithm,
}

#[cfg(not(feature = "oqs"))]
mod absent {
    use super::Liboqs;
    use crate::private_key::Loaded;
    use crate::signatures::{Family, Signer};
    use crate::{Error, PrivateKeyParts};

    impl Liboqs {
        pub(crate) fn verify(&self, _: &[u8], _: &[u8], _: &[u8]) -> bool {
            false
        }
    }

    impl Family for Liboqs {
        fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
            Err(Error::NeedsOqs(self.name))
        }

        fn import(&self, _: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
            Err(Error::NeedsOqs(self.name))
        }

        fn is_built(&self) -> bool {
            false
        }
    }
}
