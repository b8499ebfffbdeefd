//! Arm's MPS2 board with the AN386 image, as QEMU has it. Replace this module for a real one.

mod link;
mod memory;

use core::time::Duration;

use kem_certs::pki_types::UnixTime;
use kem_suite::{Entropy, Error};
use semihosting::experimental::{random, time::SystemTime};

pub use self::link::Link;
pub use self::memory::{Slot, peak_heap, peak_stack};

/// No interrupt is used, so one entry stands in for the table of a chip's own crate.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".vector_table.interrupts")]
static __INTERRUPTS: [usize; 1] = [0];

/// Sets up the heap and the serial line. A second call panics.
pub fn start() -> Link {
    let peripherals = cortex_m::Peripherals::take().expect("the board starts once");
    memory::start_heap();
    Link::new(peripherals.SYST)
}

/// The emulated board has no generator, so this asks the host. Use the chip's own.
pub struct Generator;

impl Entropy for Generator {
    fn fill(&mut self, out: &mut [u8]) -> Result<(), Error> {
        random::fill_bytes(out).or(Err(Error::Entropy))
    }
}

/// The host's clock. If that fails it is 1970, when no certificate is valid.
pub fn now() -> UnixTime {
    let elapsed = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    UnixTime::since_unix_epoch(elapsed.unwrap_or(Duration::ZERO))
}
