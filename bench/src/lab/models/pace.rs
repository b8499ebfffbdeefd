//! How a modelled operation spends its time. Each thread has its own way.

use std::cell::Cell;
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;

/// A sleep ends later than asked, so the last of it is spun.
const OVERSLEEP: Duration = Duration::from_micros(150);

#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// No time passes, and it is added to [`charged`].
    Charge,
    /// The operation waits, as if its end had a CPU of its own.
    Sleep,
    /// The operation keeps the CPU busy.
    Spin,
}

thread_local! {
    static PACE: Cell<Pace> = const { Cell::new(Pace::Charge) };
    static IS_WAIVED: Cell<bool> = const { Cell::new(false) };
    static CHARGED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub(crate) fn set(pace: Pace) {
    PACE.set(pace);
}

/// Whether operations cost only what they really do.
pub(crate) fn waive(is_waived: bool) {
    IS_WAIVED.set(is_waived);
}

/// All that this thread has been charged.
pub(crate) fn charged() -> Duration {
    CHARGED.get()
}

/// Does the work, and makes it take `us` microseconds in all.
pub(super) fn taking<T>(us: f64, work: impl FnOnce() -> T) -> T {
    let due = Instant::now() + Duration::from_secs_f64(us / 1e6);
    let result = work();
    let left = due.saturating_duration_since(Instant::now());
    match PACE.get() {
        _ if IS_WAIVED.get() => {}
        Pace::Charge => CHARGED.set(charged() + left),
        Pace::Spin => {
            // By the wall's clock, threads that share a core would all pay at once.
            let start = ThreadTime::now();
            while start.elapsed() < left {}
        }
        Pace::Sleep => {
            std::thread::sleep(left.saturating_sub(OVERSLEEP));
            while Instant::now() < due {
                std::hint::spin_loop();
            }
        }
    }
    result
}
