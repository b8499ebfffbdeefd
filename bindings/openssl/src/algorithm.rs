//! A row of `kem-suite`'s table, as OpenSSL sees it.

use std::ffi::{CString, c_int, c_void};

use kem_suite::{Group, KeyAlgorithm, unstable};

use crate::abi::Callback;
use crate::error::{Error, ErrorQueue};
use crate::params::Param;
use crate::stack;

const TLS_1_3: c_int = 0x0304;
const NO_LIMIT: c_int = 0;
const NEVER: c_int = -1;

/// It lives until teardown, which OpenSSL puts off while any key or context of ours exists.
pub(crate) struct Algorithm {
    pub(crate) group: Group,
    pub(crate) errors: ErrorQueue,
    /// ML-KEM alone, which programs also use outside TLS.
    pub(crate) is_mlkem: bool,
    /// Every name, with colons between them.
    pub(crate) names: CString,
    group_name: CString,
    pub(crate) strength: Strength,
    wipe_stack: fn(),
}

pub(crate) struct Strength {
    /// OpenSSL's "size" of a key.
    pub(crate) bits: usize,
    pub(crate) security_bits: usize,
    /// NIST's.
    pub(crate) category: usize,
}

impl Algorithm {
    /// Every post-quantum group. The curves alone are left to OpenSSL.
    pub(crate) fn all(errors: ErrorQueue) -> Result<Vec<Self>, Error> {
        let groups = Group::all().into_iter().filter(|g| g.is_post_quantum());
        groups.map(|group| Self::new(group, errors)).collect()
    }

    fn new(group: Group, errors: ErrorQueue) -> Result<Self, Error> {
        let mlkem = unstable::mlkem(group).filter(|_| !unstable::is_hybrid(group));
        // The names of OpenSSL's own, by which its encoders and certificates find the key's type.
        let names = match mlkem.map(KeyAlgorithm::Kem) {
            Some(kem) => {
                let (name, oid) = (kem.name(), kem.oid());
                format!("{name}:{group}:id-alg-{}:{oid}", name.to_lowercase())
            }
            None => group.to_string(),
        };
        Ok(Self {
            group,
            errors,
            is_mlkem: mlkem.is_some(),
            names: CString::new(names).map_err(Error::argument)?,
            group_name: CString::new(group.name()).map_err(Error::argument)?,
            strength: Strength::of(group),
            wipe_stack: stack::wiper(group),
        })
    }

    /// As [`ErrorQueue::run`], for a body that handles a secret.
    pub(crate) fn run_and_wipe<T>(&self, body: impl FnOnce() -> Result<T, Error>) -> Option<T> {
        let result = self.errors.run(body);
        // It can fail only if the body's stack was not kept.
        let _ = stack::with_room(self.wipe_stack);
        result
    }

    pub(crate) fn is_called(&self, name: &[u8]) -> bool {
        let mut names = self.names.to_bytes().split(|byte| *byte == b':');
        names.any(|ours| ours.eq_ignore_ascii_case(name))
    }

    /// Tells libssl of the group.
    ///
    /// # Safety
    ///
    /// `callback` may be called with `argument`.
    pub(crate) unsafe fn announce(&self, callback: Callback, argument: *mut c_void) -> bool {
        let code = c_int::from(self.group.code());
        let security_bits = self.strength.security_bits as c_int;
        let params = [
            Param::of_text(c"tls-group-name", &self.group_name),
            Param::of_text(c"tls-group-name-internal", &self.group_name),
            Param::of_text(c"tls-group-alg", &self.group_name),
            Param::of_int(c"tls-group-id", &code),
            Param::of_int(c"tls-group-sec-bits", &security_bits),
            Param::of_int(c"tls-group-is-kem", &1),
            Param::of_int(c"tls-min-tls", &TLS_1_3),
            Param::of_int(c"tls-max-tls", &NO_LIMIT),
            Param::of_int(c"tls-min-dtls", &NEVER),
            Param::of_int(c"tls-max-dtls", &NEVER),
            Param::END,
        ];
        // SAFETY: the caller's promise; the list is terminated.
        unsafe { callback(params.as_ptr(), argument) != 0 }
    }
}

impl Strength {
    /// What OpenSSL reports for ML-KEM. The table has no levels, so other KEMs claim the lowest.
    fn of(group: Group) -> Self {
        let (bits, security_bits, category) = [(512, 128, 1), (768, 192, 3), (1024, 256, 5)]
            .into_iter()
            .find(|(bits, ..)| group.name().contains(&format!("MLKEM{bits}")))
            .unwrap_or((8 * group.share_len(), 128, 1));
        Self {
            bits,
            security_bits,
            category,
        }
    }
}
