//! The serial line to the server: a CMSDK UART, polled.

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

const CLOCK_HZ: u32 = 25_000_000;
const TICKS_PER_SECOND: u32 = 100;
const PATIENCE_SECONDS: u32 = 20;

const TX_FULL: u32 = 1 << 0;
const RX_FULL: u32 = 1 << 1;
const ENABLE_BOTH: u32 = 0b11;

#[derive(Clone, Copy)]
enum Register {
    Data = 0x4000_4000,
    State = 0x4000_4004,
    Control = 0x4000_4008,
    Divider = 0x4000_4010,
}

impl Register {
    fn get(self) -> u32 {
        // SAFETY: each address is that of a register of UART 0, which only `Link` uses.
        unsafe { (self as usize as *const u32).read_volatile() }
    }

    fn set(self, value: u32) {
        // SAFETY: as in `get`.
        unsafe { (self as usize as *mut u32).write_volatile(value) }
    }
}

/// QEMU holds input back until it is read. A real line needs flow control, or TCP.
pub struct Link(SYST);

impl Link {
    pub(super) fn new(mut timer: SYST) -> Self {
        Register::Divider.set(CLOCK_HZ / 115_200);
        Register::Control.set(ENABLE_BOTH);
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(CLOCK_HZ / TICKS_PER_SECOND);
        timer.enable_counter();
        Self(timer)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            while Register::State.get() & TX_FULL != 0 {}
            Register::Data.set(byte.into());
        }
    }

    /// Waits for a byte, and then takes more until the line pauses. `None` if none comes.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        buffer[0] = self.next_byte(PATIENCE_SECONDS * TICKS_PER_SECOND)?;
        let mut len = 1;
        while len < buffer.len()
            && let Some(byte) = self.next_byte(2)
        {
            buffer[len] = byte;
            len += 1;
        }
        Some(&buffer[..len])
    }

    fn next_byte(&mut self, mut ticks: u32) -> Option<u8> {
        while Register::State.get() & RX_FULL == 0 {
            ticks = ticks.checked_sub(self.0.has_wrapped().into())?;
        }
        Some(Register::Data.get() as u8)
    }
}
