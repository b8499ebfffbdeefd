//! `OSSL_PARAM`: the named values in which OpenSSL and a provider exchange everything.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::{iter, slice};

use crate::error::Error;

const INTEGER: c_uint = 1;
const UNSIGNED_INTEGER: c_uint = 2;
const UTF8_STRING: c_uint = 4;
const OCTET_STRING: c_uint = 5;
const UTF8_PTR: c_uint = 6;
const OCTET_PTR: c_uint = 7;
const UNMODIFIED: usize = usize::MAX;

/// `key` is a C string unless this ends a list. `data` is null or has `data_size` bytes of
/// `data_type`; they are writable in a request, which alone is reached through `&mut`.
#[repr(C)]
pub(crate) struct Param<'a> {
    key: *const c_char,
    data_type: c_uint,
    data: *mut c_void,
    data_size: usize,
    return_size: usize,
    borrows: PhantomData<&'a [u8]>,
}

/// Values that we hand to OpenSSL, and descriptions of those that we take or give.
impl<'a> Param<'a> {
    pub(crate) const END: Self = Self {
        key: null(),
        ..Self::described(c"", 0)
    };

    pub(crate) const fn any_octets(key: &'static CStr) -> Self {
        Self::described(key, OCTET_STRING)
    }

    pub(crate) const fn any_int(key: &'static CStr) -> Self {
        Self {
            data_size: size_of::<c_int>(),
            ..Self::described(key, INTEGER)
        }
    }

    pub(crate) const fn any_text(key: &'static CStr) -> Self {
        Self::described(key, UTF8_STRING)
    }

    pub(crate) const fn any_static_text(key: &'static CStr) -> Self {
        Self::described(key, UTF8_PTR)
    }

    pub(crate) fn of_octets(key: &'static CStr, value: &'a [u8]) -> Self {
        Self::any_octets(key).holding(value)
    }

    pub(crate) fn of_int(key: &'static CStr, value: &'a c_int) -> Self {
        Self::any_int(key).holding(slice::from_ref(value))
    }

    pub(crate) fn of_text(key: &'static CStr, value: &'a CStr) -> Self {
        Self::any_text(key).holding(&value.to_bytes_with_nul()[..value.count_bytes()])
    }

    const fn described(key: &'static CStr, data_type: c_uint) -> Self {
        Self {
            key: key.as_ptr(),
            data_type,
            data: null_mut(),
            data_size: 0,
            return_size: UNMODIFIED,
            borrows: PhantomData,
        }
    }

    fn holding<T>(self, value: &'a [T]) -> Self {
        Self {
            data: value.as_ptr().cast_mut().cast(),
            data_size: size_of_val(value),
            ..self
        }
    }
}

/// Answers to OpenSSL's requests. One without a buffer asks only for the size.
impl Param<'_> {
    pub(crate) fn name(&self) -> &[u8] {
        // SAFETY: only entries before a list's end are handed out, and their keys are C strings.
        unsafe { CStr::from_ptr(self.key) }.to_bytes()
    }

    pub(crate) fn set_octets(&mut self, value: &[u8]) -> Result<(), Error> {
        if self.data_type != OCTET_STRING {
            return Err(self.must_be("an octet string"));
        }
        self.write(value)
    }

    pub(crate) fn set_int(&mut self, value: usize) -> Result<(), Error> {
        match (self.data_type, self.data_size, i32::try_from(value)) {
            (INTEGER | UNSIGNED_INTEGER, 0 | 4, Ok(value)) => self.write(&value.to_ne_bytes()),
            (INTEGER | UNSIGNED_INTEGER, 8, Ok(value)) => {
                self.write(&i64::from(value).to_ne_bytes())
            }
            _ => Err(self.must_be("an integer of 4 or 8 bytes")),
        }
    }

    pub(crate) fn set_static_text(&mut self, value: &'static CStr) -> Result<(), Error> {
        if self.data_type != UTF8_PTR {
            return Err(self.must_be("a pointer to text"));
        }
        self.return_size = value.count_bytes();
        if !self.data.is_null() {
            // SAFETY: in a request of this type, `data` points to a writable pointer.
            unsafe { self.data.cast::<*const c_char>().write(value.as_ptr()) };
        }
        Ok(())
    }

    fn write(&mut self, value: &[u8]) -> Result<(), Error> {
        self.return_size = value.len();
        if self.data.is_null() {
            return Ok(());
        }
        if self.data_size < value.len() {
            return Err(self.must_be(&format!("a buffer of {} bytes", value.len())));
        }
        // SAFETY: a request's buffer is writable, and long enough by the check above.
        unsafe {
            self.data
                .cast::<u8>()
                .copy_from(value.as_ptr(), value.len())
        };
        Ok(())
    }

    fn must_be(&self, what: &str) -> Error {
        let name = self.name().escape_ascii();
        Error::Argument(format!("the parameter \"{name}\" must be {what}"))
    }
}

/// A list from OpenSSL, which may be null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Params<'a>(*const Param<'a>);

impl<'a> Params<'a> {
    pub(crate) fn octets(self, name: &CStr) -> Result<Option<&'a [u8]>, Error> {
        self.string(name, [OCTET_STRING, OCTET_PTR], "an octet string")
    }

    pub(crate) fn text(self, name: &CStr) -> Result<Option<&'a [u8]>, Error> {
        let text = self.string(name, [UTF8_STRING, UTF8_PTR], "text")?;
        // Some callers count the terminator, or the whole buffer.
        Ok(text.and_then(|text| text.split(|byte| *byte == 0).next()))
    }

    /// The first entry of this name.
    fn find(self, name: &CStr) -> Option<&'a Param<'a>> {
        // SAFETY: the entry lives as long as the list.
        let mut params = entries(self.0).map(|param| unsafe { &*param });
        params.find(|param| param.name() == name.to_bytes())
    }

    fn string(
        self,
        name: &CStr,
        [direct, pointer]: [c_uint; 2],
        kind: &str,
    ) -> Result<Option<&'a [u8]>, Error> {
        let Some(param) = self.find(name) else {
            return Ok(None);
        };
        let data: *const u8 = if param.data_type == direct {
            param.data.cast()
        } else if param.data_type == pointer && !param.data.is_null() {
            // SAFETY: with this type, `data` points to a pointer to the bytes.
            unsafe { *param.data.cast() }
        } else {
            return Err(param.must_be(kind));
        };
        // SAFETY: the value has `data_size` bytes, and lives as long as the list.
        Ok(Some(unsafe { bytes(data, param.data_size) }))
    }
}

/// A list of values that OpenSSL asks for, which may be null.
#[repr(transparent)]
pub(crate) struct Requests<'a>(*mut Param<'a>);

impl Requests<'_> {
    pub(crate) fn has(&self, name: &CStr) -> bool {
        Params(self.0).find(name).is_some()
    }

    pub(crate) fn answer(
        self,
        mut answer: impl FnMut(&mut Param<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        // SAFETY: the list is ours to write during the call, and each entry is visited once.
        entries(self.0).try_for_each(|param| answer(unsafe { &mut *param.cast_mut() }))
    }
}

fn entries(mut next: *const Param<'_>) -> impl Iterator<Item = *const Param<'_>> {
    iter::from_fn(move || {
        let entry = next;
        // SAFETY: only OpenSSL makes `Params` and `Requests`, and it ends each list with a null key.
        if entry.is_null() || unsafe { (*entry).key }.is_null() {
            return None;
        }
        next = entry.wrapping_add(1);
        Some(entry)
    })
}

/// A null pointer counts as no bytes, which every length check then refuses.
///
/// # Safety
///
/// `data` is null, or has `len` bytes for `'a`.
pub(crate) unsafe fn bytes<'a>(data: *const u8, len: usize) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(data, len) }
}
