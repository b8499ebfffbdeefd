//! Each side's heap and stack.
//!
//! The heap is what Rust allocates. The C code of aws-lc and liboqs calls `malloc` itself, which
//! only the resident size shows.

use std::alloc::System;
use std::fs::File;
use std::hint::black_box;
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result};
use cap::Cap;
use kemtls_core::Side;
use serde::{Deserialize, Serialize};

use super::Entrant;
use crate::lab::endpoint::{Endpoint, Stack};
use crate::lab::in_memory::{Meter, Unmetered, Wires};
use crate::lab::pki::Pki;
use crate::lab::{Failures, algorithms};

/// Every benchmark runs on it, so it must pass `realloc` on to the system. A counter that copies
/// instead slows rustls, which resizes a buffer several times for each record.
#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

/// The deepest use of the stack that can be measured.
const PAINTED: usize = 1 << 20;
const PAINT: u8 = 0xA5;

/// In bytes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Footprint {
    /// After the handshake, a request and a response.
    pub(super) idle_heap: usize,
    /// What each of many such connections adds to the process.
    pub(super) idle_resident: Option<usize>,
    pub(super) peak_heap: usize,
    pub(super) peak_stack: Option<usize>,
    /// In a thread that has made so many connections that its key pool works in full batches.
    pub(super) pooled_peak_heap: usize,
    pub(super) pooled_peak_stack: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) client: Option<Footprint>,
    pub(super) server: Option<Footprint>,
    pub(super) failures: Failures,
}

/// Each entrant comes with whether to find its resident size, which takes many connections.
pub(super) fn measure(entrants: &[(Entrant, bool)]) -> Result<Vec<Outcome>> {
    let mut pki = Pki::default();
    // Nothing is freed before the end, or later connections would move into the gaps.
    let mut kept = Vec::with_capacity(1 << 20);
    let mut outcomes = Vec::new();
    for (entrant, with_resident) in entrants {
        let stack = entrant.stack(&mut pki)?;
        let batch = algorithms::group(entrant.scenario.group)?.batch_size();
        let measured = on_new_thread(|| peaks(&*stack, batch)).and_then(|mut both| {
            for side in [Side::Client, Side::Server] {
                if *with_resident {
                    both[side as usize].idle_resident = resident(&*stack, side, &mut kept)?;
                }
            }
            Ok(both)
        });
        let mut outcome = Outcome::default();
        match measured {
            Ok([client, server]) => (outcome.client, outcome.server) = (Some(client), Some(server)),
            Err(error) => outcome.failures.record(&error),
        }
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

/// A new thread has an empty key pool.
fn on_new_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(16 * PAINTED);
        let result = thread.spawn_scoped(scope, work)?.join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn peaks(stack: &dyn Stack, batch: usize) -> Result<[Footprint; 2]> {
    let mut wires = Wires::new();
    // What is made once for a configuration or a thread belongs to no connection.
    wires.handshake(stack, &mut Unmetered)?;
    let mut gauge = Gauge::new();
    let mut connect = |gauge: &mut Gauge| -> Result<[Usage; 2]> {
        let mut pair = wires.handshake(stack, gauge)?;
        wires.converse(&mut pair, gauge)?;
        let while_open = gauge.sides;
        pair.close(gauge);
        Ok(while_open)
    };
    let first = connect(&mut gauge)?;
    let closed = gauge.sides;
    for _ in 0..2 * batch {
        connect(&mut gauge)?;
    }
    Ok([0, 1].map(|side| Footprint {
        idle_heap: (first[side].heap - closed[side].heap).max(0) as usize,
        idle_resident: None,
        peak_heap: first[side].peak_heap as usize,
        peak_stack: first[side].peak_stack,
        pooled_peak_heap: gauge.sides[side].peak_heap as usize,
        pooled_peak_stack: gauge.sides[side].peak_stack,
    }))
}

#[derive(Clone, Copy)]
struct Usage {
    heap: i64,
    peak_heap: i64,
    /// `None` once a step could not be measured.
    peak_stack: Option<usize>,
}

struct Gauge {
    sides: [Usage; 2],
    /// Linux lets a process read its own memory as a file, which needs no `unsafe`.
    own_memory: Option<File>,
    copy: Vec<u8>,
}

impl Gauge {
    fn new() -> Self {
        let unused = Usage {
            heap: 0,
            peak_heap: 0,
            peak_stack: Some(0),
        };
        Self {
            sides: [unused; 2],
            own_memory: File::open("/proc/self/mem").ok(),
            copy: vec![0; PAINTED],
        }
    }

    /// How far down from its top the painted area has been written to.
    #[inline(never)]
    fn stack_used(&mut self, bottom: usize) -> Option<usize> {
        let memory = self.own_memory.as_mut()?;
        memory.seek(SeekFrom::Start(bottom as u64)).ok()?;
        memory.read_exact(&mut self.copy).ok()?;
        let lines = self.copy.chunks(64);
        let untouched = lines.take_while(|line| *line == [PAINT; 64]).count() * 64;
        (untouched > 0).then_some(PAINTED - untouched)
    }
}

impl Meter for Gauge {
    fn step<T>(&mut self, side: Side, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        let bottom = paint_stack();
        let (peak, kept) = count_allocations(|| result = Some(work()));
        let stack = self.stack_used(bottom);
        let usage = &mut self.sides[side as usize];
        usage.peak_heap = usage.peak_heap.max(usage.heap + peak);
        usage.heap += kept;
        usage.peak_stack = usage.peak_stack.zip(stack).map(|(a, b)| a.max(b));
        result.expect("the work has run")
    }
}

/// Fills the stack below the caller's frame, and returns the lowest address filled.
#[inline(never)]
fn paint_stack() -> usize {
    let mut area = [PAINT; PAINTED];
    black_box(&mut area).as_ptr().addr()
}

/// How far the heap rose during the work, and where it ended. No other thread may allocate.
///
/// Not inlined, so that all frames of the work lie in the painted area.
#[inline(never)]
pub(crate) fn count_allocations(work: impl FnOnce()) -> (i64, i64) {
    // The counter's peak cannot be reset, so untouched ballast lifts the heap up to it.
    let headroom = HEAP.max_allocated().saturating_sub(HEAP.allocated());
    let _ballast = black_box(Vec::<u8>::with_capacity(headroom));
    let start = HEAP.allocated() as i64;
    work();
    (
        HEAP.max_allocated() as i64 - start,
        HEAP.allocated() as i64 - start,
    )
}

/// The growth of the process for each idle end that it keeps, where the system tells.
fn resident(
    stack: &dyn Stack,
    side: Side,
    kept: &mut Vec<Box<dyn Endpoint>>,
) -> Result<Option<usize>> {
    const ROUND: usize = 128;
    const MEASURED_ROUNDS: usize = 3;
    let Some(start) = resident_bytes() else {
        return Ok(None);
    };
    let mut wires = Wires::new();
    let mut add_round = || -> Result<usize> {
        for _ in 0..ROUND {
            let mut pair = wires.handshake(stack, &mut Unmetered)?;
            wires.converse(&mut pair, &mut Unmetered)?;
            kept.push(match side {
                Side::Client => pair.client,
                Side::Server => pair.server,
            });
        }
        resident_bytes().context("cannot read the resident size")
    };
    // The first connections fill memory that the allocator had to spare.
    let mut sizes = vec![start, add_round()?];
    while sizes.len() < 64 && sizes[sizes.len() - 1] < start + ROUND * 1024 {
        sizes.push(add_round()?);
    }
    let before = sizes[sizes.len() - 1];
    let after = (0..MEASURED_ROUNDS).try_fold(before, |_, _| add_round())?;
    Ok(Some(
        after.saturating_sub(before) / (MEASURED_ROUNDS * ROUND),
    ))
}

fn resident_bytes() -> Option<usize> {
    // Unlike `status`, this file is exact.
    let text = std::fs::read_to_string("/proc/self/smaps_rollup").ok()?;
    let line = text.lines().find_map(|l| l.strip_prefix("Anonymous:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<usize>().ok()? << 10)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The heap's counter is shared with the other tests, so the command's own tests cover it.
    #[test]
    fn the_gauge_finds_planted_stack_use_on_the_right_side() {
        let [client, server] = on_new_thread(|| {
            let mut gauge = Gauge::new();
            gauge.step(Side::Client, || black_box(0));
            gauge.step(Side::Server, || black_box(&[black_box(1u8); 100_000]).len());
            Ok(gauge.sides)
        })
        .unwrap();
        assert!(client.peak_stack.unwrap() < 20_000);
        assert!((100_000..120_000).contains(&server.peak_stack.unwrap()));
    }
}
