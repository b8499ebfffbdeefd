//! The rows of a bare-metal program: only those that it names, so that it links no others.

use once_cell::race::OnceRef;

use crate::{AuthKem, Error, Group, SignatureAlgorithm};

static INSTALLED: OnceRef<'static, Algorithms> = OnceRef::new();

/// The algorithms of a bare-metal program, each list in its order of preference.
///
/// They take the place of the table: every default and every look-up goes by them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Algorithms {
    /// For the ephemeral exchange.
    pub groups: &'static [Group],
    /// For the keys that servers and the device authenticate with.
    pub auth_kems: &'static [AuthKem],
    /// For the signatures on certificates. A client with only a pin needs none.
    pub signatures: &'static [SignatureAlgorithm],
}

impl Algorithms {
    /// Call it before any key is loaded. It fails if other algorithms are already installed.
    pub fn install(&'static self) -> Result<(), Error> {
        if INSTALLED.get_or_init(|| self) == self {
            return Ok(());
        }
        Err(Error::Registration("other algorithms are installed".into()))
    }
}

fn rows<T: Copy>(list: fn(&Algorithms) -> &'static [T]) -> impl Iterator<Item = T> + use<T> {
    INSTALLED.get().map_or(&[][..], list).iter().copied()
}

pub(crate) fn groups() -> impl Iterator<Item = Group> {
    rows(|installed| installed.groups)
}

pub(crate) fn auth_kems() -> impl Iterator<Item = AuthKem> {
    rows(|installed| installed.auth_kems)
}

pub(crate) fn signatures() -> impl Iterator<Item = SignatureAlgorithm> {
    rows(|installed| installed.signatures)
}
