//! Checks on what C hands over. Each takes the parameter's name, for the message.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::path::Path;
use std::{ptr, slice};

use crate::status::{Failure, KEMTLS_ERROR_ARGUMENT, KEMTLS_OK, guard};

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T, Failure> {
    pointer.ok_or_else(|| Failure::new(KEMTLS_ERROR_ARGUMENT, format_args!("{name} is NULL")))
}

/// Stores a new handle in `out`, which is null after a failure.
pub(crate) fn create<T>(
    out: Option<&mut MaybeUninit<*mut T>>,
    make: impl FnOnce() -> Result<T, Failure>,
) -> crate::status::Status {
    guard(|| {
        let out = required(out, "out")?.write(ptr::null_mut());
        *out = Box::into_raw(Box::new(make()?));
        Ok(KEMTLS_OK)
    })
}

pub(crate) fn destroy<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(KEMTLS_OK)
    });
}

/// # Safety
///
/// `pointer` is null, or a terminated string that stays as it is for `'a`.
pub(crate) unsafe fn optional_string<'a>(pointer: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// # Safety
///
/// As for [`optional_string`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str, Failure> {
    // SAFETY: the caller's promise is the same.
    let bytes = required(unsafe { optional_string(pointer) }, name)?;
    str::from_utf8(bytes)
        .map_err(|_| Failure::new(KEMTLS_ERROR_ARGUMENT, format_args!("{name} is not UTF-8")))
}

/// # Safety
///
/// As for [`optional_string`].
pub(crate) unsafe fn file_name<'a>(
    pointer: *const c_char,
    name: &str,
) -> Result<&'a Path, Failure> {
    #[cfg(unix)]
    let path: &std::ffi::OsStr = {
        // SAFETY: the caller's promise is the same.
        let bytes = required(unsafe { optional_string(pointer) }, name)?;
        std::os::unix::ffi::OsStrExt::from_bytes(bytes)
    };
    #[cfg(not(unix))]
    // SAFETY: the caller's promise is the same.
    let path = unsafe { text(pointer, name) }?;
    Ok(Path::new(path))
}

/// # Safety
///
/// Unless this fails, `pointer` has `len` bytes that stay as they are for `'a`.
pub(crate) unsafe fn input<'a>(
    pointer: *const c_void,
    len: usize,
    name: &str,
) -> Result<&'a [u8], Failure> {
    let start = start_of(pointer.cast_mut(), len, name)?;
    // SAFETY: `start_of` checked the pointer and the length, and the caller vouches for the bytes.
    Ok(unsafe { slice::from_raw_parts(start, len) })
}

/// # Safety
///
/// Unless this fails, `pointer` has room for `len` bytes that nothing else uses for `'a`.
pub(crate) unsafe fn room<'a>(
    pointer: *mut c_void,
    len: usize,
    name: &str,
) -> Result<&'a mut [MaybeUninit<u8>], Failure> {
    if len == 0 {
        let message = format_args!("{name} has a length of 0");
        return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
    }
    let start = start_of(pointer, len, name)?;
    // SAFETY: `start_of` checked the pointer and the length, and the caller vouches for the room.
    Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) })
}

fn start_of(pointer: *mut c_void, len: usize, name: &str) -> Result<*mut u8, Failure> {
    if len == 0 {
        return Ok(ptr::dangling_mut());
    }
    // Such as the -1 of a failed `recv`.
    if len.cast_signed() < 0 || pointer.addr().checked_add(len).is_none() {
        let message = format_args!("{name} cannot have {} bytes", len.cast_signed());
        return Err(Failure::new(KEMTLS_ERROR_ARGUMENT, message));
    }
    Ok(required(ptr::NonNull::new(pointer), name)?.as_ptr().cast())
}

/// Copies as much of `bytes` as fits, and returns how much that is.
pub(crate) fn copy_start(bytes: &[u8], buffer: &mut [MaybeUninit<u8>]) -> usize {
    let len = bytes.len().min(buffer.len());
    buffer[..len].write_copy_of_slice(&bytes[..len]);
    len
}
