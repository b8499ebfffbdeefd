//! An OpenSSL provider with the post-quantum groups of [`kem_suite`]. `docs/openssl.md` is its manual.
//!
//! OpenSSL hands back only pointers that it got from us, and never lets a key change while it is in
//! use. So the entry points take them as references and boxes. Whatever can fail runs inside
//! `ErrorQueue::run`, which also gives it enough stack and stops a panic.

#![allow(unsafe_code)]

mod abi;
mod algorithm;
mod error;
mod kem;
mod key;
mod keymgmt;
mod params;
mod stack;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;

use kem_suite::Group;

use crate::abi::{Callback, Dispatch, Implementation, Item, dispatch};
use crate::algorithm::Algorithm;
use crate::error::{Error, ErrorQueue};
use crate::params::{Param, Requests};

const NAME: &CStr = c"KEMTLS key exchange provider";
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "\0");
const PROPERTIES: &CStr = c"provider=kemtls";

const FUNCTIONS: &[Dispatch] = dispatch![
    1024 => teardown,
    1025 => gettable_params,
    1026 => get_params,
    1027 => query_operation,
    1029 => get_reason_strings,
    1030 => get_capabilities,
];

/// The library's one symbol: provider(7).
#[unsafe(no_mangle)]
unsafe extern "C" fn OSSL_provider_init(
    handle: *const c_void,
    core: *const Dispatch,
    functions: *mut *const Dispatch,
    context: *mut *mut Provider,
) -> c_int {
    // SAFETY: these are OpenSSL's arguments, and every copy of the queue goes before teardown.
    let Some(errors) = (unsafe { ErrorQueue::new(handle, core) }) else {
        return 0;
    };
    errors.status(|| {
        let provider = Box::new(Provider::new(errors)?);
        // SAFETY: both are OpenSSL's to be written.
        unsafe {
            functions.write(FUNCTIONS.as_ptr());
            context.write(Box::into_raw(provider));
        }
        Ok(())
    })
}

struct Provider {
    errors: ErrorQueue,
    algorithms: Vec<Algorithm>,
    key_managers: Vec<Implementation>,
    kems: Vec<Implementation>,
}

impl Provider {
    fn new(errors: ErrorQueue) -> Result<Self, Error> {
        // The libraries below set themselves up on first use, behind locks. A child that was forked
        // at that moment would wait for ever, so the first use is now.
        forkguard::new();
        Group::X25519.start()?;
        // OpenSSL would go on in silence without us. Each ML-KEM operation reports this error instead.
        let _ = kem_suite::mlkem_backend();

        let algorithms = Algorithm::all(errors)?;
        let list = |functions: fn(usize) -> &'static [Dispatch]| {
            let rows = algorithms.iter().enumerate();
            rows.map(|(row, algorithm)| Implementation {
                names: algorithm.names.as_ptr(),
                properties: PROPERTIES.as_ptr(),
                functions: functions(row).as_ptr(),
                description: NAME.as_ptr(),
            })
            .chain([Implementation::END])
            .collect()
        };
        Ok(Self {
            errors,
            key_managers: list(|row| keymgmt::FUNCTIONS[row]),
            kems: list(|_| kem::FUNCTIONS),
            algorithms,
        })
    }
}

extern "C" fn teardown(_provider: Option<Box<Provider>>) {}

extern "C" fn gettable_params(_: *mut c_void) -> *const Param<'static> {
    const PARAMS: &[Param<'_>] = &[
        Param::any_static_text(c"name"),
        Param::any_static_text(c"version"),
        Param::any_int(c"status"),
        Param::END,
    ];
    PARAMS.as_ptr()
}

extern "C" fn get_params(provider: &Provider, requests: Requests<'_>) -> c_int {
    provider.errors.status(|| {
        let version = CStr::from_bytes_with_nul(VERSION.as_bytes()).map_err(Error::argument)?;
        requests.answer(|param| match param.name() {
            b"name" => param.set_static_text(NAME),
            b"version" => param.set_static_text(version),
            b"status" => param.set_int(1),
            _ => Ok(()),
        })
    })
}

extern "C" fn query_operation(
    provider: &Provider,
    operation: c_int,
    no_cache: &mut c_int,
) -> *const Implementation {
    *no_cache = 0;
    match operation {
        abi::OP_KEYMGMT => provider.key_managers.as_ptr(),
        abi::OP_KEM => provider.kems.as_ptr(),
        _ => null(),
    }
}

extern "C" fn get_reason_strings(_: *mut c_void) -> *const Item {
    error::REASONS.as_ptr()
}

/// libssl takes a 0 for a failure of the whole context, so a capability that we lack gets a 1.
unsafe extern "C" fn get_capabilities(
    provider: &Provider,
    capability: *const c_char,
    callback: Callback,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: OpenSSL names the capability with a C string.
    let capability = unsafe { CStr::from_ptr(capability) }.to_bytes();
    // SAFETY: OpenSSL gave the two together.
    let announce = |algorithm: &Algorithm| unsafe { algorithm.announce(callback, argument) };
    (!capability.eq_ignore_ascii_case(b"TLS-GROUP") || provider.algorithms.iter().all(announce))
        .into()
}
