//! Round-3 Falcon from liboqs, with signatures of varying length.

#[cfg(feature = "oqs")]
mod built;
#[cfg(feature = "oqs")]
mod key_check;

/// `N` is the degree: 512 or 1024.
pub(crate) struct Falcon<const N: usize>;

#[cfg(not(feature = "oqs"))]
mod absent {
    use super::Falcon;
    use crate::private_key::Loaded;
    use crate::signatures::{Family, Signer};
    use crate::{Error, PrivateKeyParts};

    impl<const N: usize> Falcon<N> {
        pub(crate) fn verify(_: &[u8], _: &[u8], _: &[u8]) -> bool {
            false
        }
    }

    impl<const N: usize> Family for Falcon<N> {
        fn generate(&self) -> Result<Loaded<dyn Signer>, Error> {
            Err(Error::NeedsOqs("Falcon"))
        }

        fn import(&self, _: PrivateKeyParts<'_>) -> Result<Loaded<dyn Signer>, Error> {
            Err(Error::NeedsOqs("Falcon"))
        }

        fn is_built(&self) -> bool {
            false
        }
    }
}
