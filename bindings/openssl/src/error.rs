//! Failures, and their way into OpenSSL's error queue.

use std::ffi::{CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;
use std::{fmt, mem};

use crate::abi::{self, Dispatch, Item};
use crate::stack;

/// Some programs print only an error's reason, and not its text.
pub(crate) const REASONS: &[Item] = &[
    reason(1, c"invalid key share or ciphertext".as_ptr()),
    reason(2, c"invalid private key".as_ptr()),
    reason(3, c"single-use key".as_ptr()),
    reason(4, c"invalid argument".as_ptr()),
    reason(5, c"internal error".as_ptr()),
    reason(0, null()),
];

const fn reason(id: u32, text: *const c_char) -> Item {
    Item { id, text }
}

#[derive(Debug)]
pub(crate) enum Error {
    Suite(kem_suite::Error),
    SingleUse(kem_suite::Group),
    /// The calling program's mistake.
    Argument(String),
    NoStack,
    Panic,
}

impl Error {
    pub(crate) fn argument(text: impl ToString) -> Self {
        Self::Argument(text.to_string())
    }

    fn reason(&self) -> u32 {
        match self {
            Self::Suite(error) if error.is_bad_input() => 1,
            Self::Suite(kem_suite::Error::InvalidPrivateKey(_)) => 2,
            Self::SingleUse(_) => 3,
            Self::Argument(_) => 4,
            Self::Suite(_) | Self::NoStack | Self::Panic => 5,
        }
    }
}

impl From<kem_suite::Error> for Error {
    fn from(error: kem_suite::Error) -> Self {
        Self::Suite(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Suite(error) => error.fmt(f),
            Self::SingleUse(group) => write!(
                f,
                "a key of {group} decapsulates only once, and only in the process that made it"
            ),
            Self::Argument(text) => f.write_str(text),
            Self::NoStack => f.write_str("there is no memory for the provider's stack"),
            Self::Panic => f.write_str("the kemtls provider panicked; this is a bug"),
        }
    }
}

type NewError = unsafe extern "C" fn(*const c_void);
type SetErrorDebug = unsafe extern "C" fn(*const c_void, *const c_char, c_int, *const c_char);

unsafe extern "C" {
    fn kemtls_set_error(
        vset_error: *const c_void,
        handle: *const c_void,
        reason: u32,
        format: *const c_char,
        ...
    );
}

/// The error queue of the OpenSSL that loaded us. A process may hold more than one OpenSSL.
#[derive(Clone, Copy)]
pub(crate) struct ErrorQueue {
    handle: *const c_void,
    new_error: NewError,
    set_error_debug: SetErrorDebug,
    vset_error: *const c_void,
}

impl ErrorQueue {
    /// # Safety
    ///
    /// These are the arguments of `OSSL_provider_init`, and the queue is not used after teardown.
    pub(crate) unsafe fn new(handle: *const c_void, core: *const Dispatch) -> Option<Self> {
        let find = |id| {
            // SAFETY: the table is read only as far as its terminator.
            let entries = (0..).map(|index| unsafe { &*core.add(index) });
            let mut entries = entries.take_while(|entry| entry.id != 0);
            entries.find(|entry| entry.id == id).map(|e| e.function)
        };
        let new_error = find(abi::CORE_NEW_ERROR)?;
        let set_error_debug = find(abi::CORE_SET_ERROR_DEBUG)?;
        Some(Self {
            handle,
            // SAFETY: the function's number fixes its type.
            new_error: unsafe { mem::transmute::<*const c_void, NewError>(new_error) },
            // SAFETY: likewise.
            set_error_debug: unsafe {
                mem::transmute::<*const c_void, SetErrorDebug>(set_error_debug)
            },
            vset_error: find(abi::CORE_VSET_ERROR)?,
        })
    }

    /// Runs the body of a call from OpenSSL. An error or a panic goes to the queue.
    pub(crate) fn run<T>(self, body: impl FnOnce() -> Result<T, Error>) -> Option<T> {
        let caught = || catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error::Panic));
        let result = stack::with_room(caught).unwrap_or(Err(Error::NoStack));
        result.map_err(|error| self.push(&error)).ok()
    }

    /// As [`Self::run`], with OpenSSL's 1 for success.
    pub(crate) fn status(self, body: impl FnOnce() -> Result<(), Error>) -> c_int {
        self.run(body).is_some().into()
    }

    #[cold]
    fn push(self, error: &Error) {
        let text = CString::new(error.to_string()).unwrap_or_default();
        // SAFETY: the functions and the handle are the core's, and it copies the strings.
        unsafe {
            (self.new_error)(self.handle);
            (self.set_error_debug)(self.handle, c"kemtls".as_ptr(), 0, c"".as_ptr());
            kemtls_set_error(
                self.vset_error,
                self.handle,
                error.reason(),
                c"%s".as_ptr(),
                text.as_ptr(),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::abi::dispatch;

    #[test]
    fn a_panic_becomes_an_error_in_the_queue() {
        thread_local!(static REASON: Cell<u32> = const { Cell::new(0) });
        extern "C" fn new(_: *const c_void) {}
        extern "C" fn debug(_: *const c_void, _: *const c_char, _: c_int, _: *const c_char) {}
        extern "C" fn set(_: *const c_void, reason: u32, _: *const c_char, _: *mut c_void) {
            REASON.set(reason);
        }
        const CORE: &[Dispatch] = dispatch![5 => new, 6 => debug, 7 => set,];
        // SAFETY: the table is terminated, and its functions ignore the handle.
        let queue = unsafe { ErrorQueue::new(null(), CORE.as_ptr()) }.unwrap();

        assert_eq!((queue.status(|| Ok(())), REASON.get()), (1, 0));
        assert_eq!((queue.status(|| panic!("planted")), REASON.get()), (0, 5));
    }
}
