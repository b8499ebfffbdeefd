//! The types and numbers of `<openssl/core.h>` and `<openssl/core_dispatch.h>`, which OpenSSL keeps
//! from 3.0 on. Stating them here lets one library serve every version, with no header to build against.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null;

use crate::params::Param;

/// `OSSL_DISPATCH`.
#[repr(C)]
pub(crate) struct Dispatch {
    pub(crate) id: c_int,
    pub(crate) function: *const c_void,
}

/// A table of `number => function`, with its terminator.
macro_rules! dispatch {
    ($($id:literal => $function:expr,)+) => {
        &[
            $($crate::abi::Dispatch { id: $id, function: $function as *const std::ffi::c_void },)+
            $crate::abi::Dispatch { id: 0, function: std::ptr::null() },
        ]
    };
}
pub(crate) use dispatch;

/// `OSSL_ALGORITHM`.
#[repr(C)]
pub(crate) struct Implementation {
    pub(crate) names: *const c_char,
    pub(crate) properties: *const c_char,
    pub(crate) functions: *const Dispatch,
    pub(crate) description: *const c_char,
}

impl Implementation {
    pub(crate) const END: Self = Self {
        names: null(),
        properties: null(),
        functions: null(),
        description: null(),
    };
}

/// `OSSL_ITEM`, as a reason's number and text.
#[repr(C)]
pub(crate) struct Item {
    pub(crate) id: c_uint,
    pub(crate) text: *const c_char,
}

/// `OSSL_CALLBACK`.
pub(crate) type Callback = unsafe extern "C" fn(*const Param<'_>, *mut c_void) -> c_int;

pub(crate) const OP_KEYMGMT: c_int = 10;
pub(crate) const OP_KEM: c_int = 14;

pub(crate) const SELECT_PRIVATE: c_int = 1;
pub(crate) const SELECT_PUBLIC: c_int = 2;
pub(crate) const SELECT_PAIR: c_int = SELECT_PRIVATE | SELECT_PUBLIC;

pub(crate) const CORE_NEW_ERROR: c_int = 5;
pub(crate) const CORE_SET_ERROR_DEBUG: c_int = 6;
pub(crate) const CORE_VSET_ERROR: c_int = 7;
