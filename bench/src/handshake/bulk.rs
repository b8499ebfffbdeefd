//! Throughput of full records, sealed by the server and opened by the client on one core.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kemtls_core::Side;

use super::Entrant;
use crate::lab::in_memory::{Pair, RECORD, Unmetered, Wires};
use crate::lab::pki::Pki;
use crate::measure;
use crate::stats::Estimate;

/// Megabytes a second for each entrant, or why its connection failed.
pub(super) fn measure(
    entrants: &[Entrant],
    budget_each: Duration,
    pki: &mut Pki,
) -> Result<Vec<Result<Estimate>>> {
    let mut data = vec![0; RECORD];
    fastrand::Rng::with_seed(0).fill(&mut data);
    let mut streams = Vec::new();
    for entrant in entrants {
        let mut wires = Wires::new();
        let pair = wires.handshake(&*entrant.stack(pki)?, &mut Unmetered);
        streams.push(pair.map(|pair| Stream(wires, pair)));
    }
    let data = &data;
    let mut subjects: Vec<_> = (streams.iter_mut().flatten())
        .map(|stream| measure::whole(move || stream.send(data).is_ok()))
        .collect();
    let budget = budget_each * subjects.len() as u32;
    let mut timings = measure::interleave(&mut subjects, budget).into_iter();
    drop(subjects);
    let results = streams.into_iter().map(|stream| {
        let mut stream = stream?;
        let timing = timings.next().expect("each stream was measured");
        // A connection that has failed stays failed, so one more record vouches for them all.
        ensure!(stream.send(data)? == data, "the data arrived changed");
        let scaled = Estimate::around(RECORD as f64 * 1e3, Some(0.0));
        let rate = timing.median().and_then(|ns| scaled.over(ns));
        Ok(rate.context("it took no time")?.map(f64::round))
    });
    Ok(results.collect())
}

struct Stream(Wires, Pair);

impl Stream {
    fn send(&mut self, data: &[u8]) -> Result<&[u8]> {
        self.0
            .transfer(&mut self.1, Side::Server, data, &mut Unmetered)
    }
}
