//! The boxes of used ephemeral keys, kept for the next ones.
//!
//! A key is aligned for SIMD, and glibc seldom reuses a freed block for an aligned request. A client
//! with many open connections would be left with a hole for every few of them.

use std::any::Any;
use std::cell::RefCell;

use mlkem_avx512::BATCH;

const MOST: usize = 2 * BATCH;

thread_local! {
    static SPARE: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// An empty box for a key.
pub(super) fn take<K: 'static>() -> Box<Option<K>> {
    let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()?.downcast().ok());
    spare.ok().flatten().unwrap_or_default()
}

/// Drops any key that is left in the box, which wipes it.
pub(super) fn keep<K: 'static>(mut slot: Box<Option<K>>) {
    *slot = None;
    // The list is gone while its thread exits.
    let _ = SPARE.try_with(|spare| {
        let mut spare = spare.borrow_mut();
        if spare.len() < MOST {
            spare.push(slot);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_comes_back_empty_and_few_are_kept() {
        let slot = Box::new(Some([7u8; 64]));
        let address = &raw const *slot;
        keep(slot);
        let slot = take::<[u8; 64]>();
        assert_eq!((&raw const *slot, *slot), (address, None));

        (0..100).for_each(|_| keep(Box::new(Some(1u8))));
        assert_eq!(SPARE.with_borrow(Vec::len), MOST);
        assert_eq!(*take::<u16>(), None);
    }
}
