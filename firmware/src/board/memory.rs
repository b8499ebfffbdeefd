//! The regions of `memory.x`: the slots, the heap and the stack.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use embedded_alloc::LlffHeap;

const SLOT_LEN: usize = 8 << 10;

unsafe extern "C" {
    safe static _slots: [[u8; SLOT_LEN]; 3];
    static _arena_start: u8;
    static _arena_end: u8;
    static _stack_end: u32;
    static _stack_start: u32;
}

/// A page of flash that holds one DER value, or is erased.
#[derive(Clone, Copy)]
pub enum Slot {
    /// The server's public key, or the root certificate.
    Trust,
    /// The device's own certificate.
    Certificate,
    /// The device's private key, in PKCS#8.
    Key,
}

impl Slot {
    pub fn read(self) -> Option<&'static [u8]> {
        let page = &_slots[self as usize];
        let len = match *page {
            [0x30, len @ ..0x80, ..] => 2 + usize::from(len),
            [0x30, 0x82, high, low, ..] => 4 + usize::from(u16::from_be_bytes([high, low])),
            _ => return None,
        };
        page.get(..len)
    }
}

/// A first-fit heap that notes how far up it has been used, holes included.
struct Heap(LlffHeap, AtomicUsize);

#[global_allocator]
static HEAP: Heap = Heap(LlffHeap::empty(), AtomicUsize::new(0));

// SAFETY: every call goes to `LlffHeap` unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        let block = unsafe { self.0.alloc(layout) };
        self.1.fetch_max(block.addr() + layout.size(), Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { self.0.dealloc(block, layout) }
    }
}

pub(super) fn start_heap() {
    let (start, end) = (&raw const _arena_start, &raw const _arena_end);
    // SAFETY: the region is RAM that nothing else uses, and the board starts once.
    unsafe { HEAP.0.init(start.addr(), end.addr() - start.addr()) }
}

pub fn peak_heap() -> usize {
    let top = HEAP.1.load(Relaxed);
    top.saturating_sub((&raw const _arena_start).addr())
}

/// The stack is painted at reset, and this finds the lowest word that has changed.
pub fn peak_stack() -> usize {
    let mut word = &raw const _stack_end;
    // SAFETY: the word is in the stack's region, since this call's own frame ends the search.
    while unsafe { word.read_volatile() } == cortex_m_rt::STACK_PAINT_VALUE {
        word = word.wrapping_add(1);
    }
    (&raw const _stack_start).addr() - word.addr()
}
