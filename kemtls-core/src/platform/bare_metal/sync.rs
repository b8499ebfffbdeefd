//! The lock around what connections share. Unlike a spin lock, it cannot starve a task that holds it.

use core::cell::RefCell;

use critical_section::Mutex;

pub(crate) struct Lock<T>(Mutex<RefCell<T>>);

impl<T: Default> Default for Lock<T> {
    fn default() -> Self {
        Self(Mutex::new(RefCell::default()))
    }
}

impl<T> Lock<T> {
    pub(crate) fn with<R>(&self, run: impl FnOnce(&mut T) -> R) -> R {
        critical_section::with(|section| run(&mut self.0.borrow_ref_mut(section)))
    }
}
