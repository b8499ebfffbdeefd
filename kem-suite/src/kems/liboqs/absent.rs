//! What stands in the row of a KEM that this build leaves out.

use crate::kems::{Encapsulate, Ephemeral, EphemeralKey, LongTerm, LongTermKey};
use crate::private_key::Loaded;
use crate::{Entropy, Error, PrivateKeyParts};

/// Holds the KEM's name.
pub(crate) struct Absent(pub(crate) &'static str);

impl Encapsulate for Absent {
    fn encapsulate(
        &self,
        _: &[u8],
        _: &mut dyn Entropy,
        _: &mut [u8],
        _: &mut [u8],
    ) -> Result<(), Error> {
        Err(Error::NeedsOqs(self.0))
    }

    fn is_built(&self) -> bool {
        false
    }
}

impl Ephemeral for Absent {
    fn generate(&self, _: &mut dyn Entropy) -> Result<Box<dyn EphemeralKey>, Error> {
        Err(Error::NeedsOqs(self.0))
    }
}

impl LongTerm for Absent {
    fn generate(&self, _: &mut dyn Entropy) -> Result<Loaded<dyn LongTermKey>, Error> {
        Err(Error::NeedsOqs(self.0))
    }

    fn import(&self, _: PrivateKeyParts<'_>) -> Result<Loaded<dyn LongTermKey>, Error> {
        Err(Error::NeedsOqs(self.0))
    }
}
