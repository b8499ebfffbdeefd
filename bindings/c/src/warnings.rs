//! Hands the warnings of the crates below to a C function.

use std::ffi::{c_char, c_void};
use std::fmt::Debug;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::arguments::required;
use crate::status::{Failure, KEMTLS_ERROR_STATE, KEMTLS_OK, Status, guard, printable};

/// Has `handler` told of what is amiss but fails no call: an item that was skipped in a file, a
/// certificate of our own that has expired, a key cache that cannot be written.
///
/// It can be set once in a process, and `context` must last as long. It is called on the thread of
/// the call that warns, so on several at once. It must return, and must not call this library.
/// `message` is safe to print, and lasts until then. Without a handler, warnings are dropped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemtls_on_warning(
    handler: Option<unsafe extern "C" fn(context: *mut c_void, message: *const c_char)>,
    context: *mut c_void,
) -> Status {
    guard(|| {
        let function = required(handler, "handler")?;
        tracing::subscriber::set_global_default(Handler { function, context })
            .map_err(|_| Failure::new(KEMTLS_ERROR_STATE, "there is a handler already"))?;
        Ok(KEMTLS_OK)
    })
}

struct Handler {
    function: unsafe extern "C" fn(*mut c_void, *const c_char),
    context: *mut c_void,
}

// SAFETY: the header tells the caller that any thread may use the two.
unsafe impl Send for Handler {}
// SAFETY: and that several may do so at once.
unsafe impl Sync for Handler {}

impl Subscriber for Handler {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            parts.push(match field.name() {
                "message" => format!("{value:?}"),
                name => format!("{name}={value:?}"),
            });
        });
        let message = printable(parts.join(" "));
        // SAFETY: the caller vouched for the function and its context, and the message outlives it.
        unsafe { (self.function)(self.context, message.as_ptr()) }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
