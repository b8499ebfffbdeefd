//! What all handles share: identity and display.

/// Code points from here on are for private use.
pub(crate) const PRIVATE_USE: u16 = 0xFE00;

/// Implements the standard traits for a handle that `$id` tells from all others of its type.
macro_rules! handle_traits {
    ($handle:ty, $id:ident) => {
        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                self.$id() == other.$id()
            }
        }

        impl Eq for $handle {}

        impl core::hash::Hash for $handle {
            fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
                self.$id().hash(state);
            }
        }

        impl core::fmt::Debug for $handle {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }

        impl core::fmt::Display for $handle {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use handle_traits;
