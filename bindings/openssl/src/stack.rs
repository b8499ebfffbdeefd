//! A stack of our own for each thread.
//!
//! With `SSL_MODE_ASYNC`, OpenSSL calls a provider on 32 KiB of heap with no guard page, which most
//! of our KEMs would overrun. Nothing else overwrites this stack, so it is wiped after a secret.

use std::cell::Cell;
use std::io;

use corosensei::stack::DefaultStack;
use kem_suite::{Group, Security, unstable};

/// Only the pages that are touched take memory.
const SIZE: usize = 1 << 20;

thread_local! {
    static IDLE: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

/// Fails only if there is no memory for the stack.
pub(crate) fn with_room<T>(body: impl FnOnce() -> T) -> io::Result<T> {
    // There is none on the first call, or while the thread exits.
    let idle = IDLE.try_with(Cell::take).ok().flatten();
    let mut stack = idle.map_or_else(|| DefaultStack::new(SIZE), Ok)?;
    let result = corosensei::on_stack(&mut stack, body);
    let _ = IDLE.try_with(|idle| idle.set(Some(stack)));
    Ok(result)
}

/// What zeroes as much stack as the group can use, when it is run in [`with_room`]. A test checks
/// each depth.
pub(crate) fn wiper(group: Group) -> fn() {
    if unstable::mlkem(group).is_some() {
        wipe::<{ 64 << 10 }>
    } else if group.security() == Security::IndOneCca || group.name().contains("sntrup") {
        wipe::<{ 128 << 10 }>
    } else {
        wipe::<{ SIZE - (64 << 10) }>
    }
}

fn wipe<const DEPTH: usize>() {
    let zeros = [0u8; DEPTH];
    zeroize::optimization_barrier(&zeros);
}
