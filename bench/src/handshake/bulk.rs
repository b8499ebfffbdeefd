//! Throughput of data that the server seals and the client opens, in memory and on one core.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kemtls_core::Side;

use super::Entrant;
use crate::lab::in_memory::{Pair, RECORD, Unmetered, Wires};
use crate::lab::pki::Pki;
use crate::lab::quic::in_memory::Download;
use crate::measure;
use crate::stats::Estimate;

/// Megabytes a second for each entrant, in TLS records and in QUIC, or why its connection failed.
pub(super) fn measure(
    entrants: &[Entrant],
    budget_each: Duration,
    pki: &mut Pki,
) -> Result<Vec<Result<[Estimate; 2]>>> {
    let mut data = vec![0; RECORD];
    fastrand::Rng::with_seed(0).fill(&mut data);
    let stacks = entrants.iter().map(|entrant| {
        let stacks = (entrant.stack(pki)?, entrant.quic_stack(pki)?);
        Ok((stacks, entrant.scenario.early_data))
    });
    let stacks = stacks.collect::<Result<Vec<_>>>()?;
    let streams = stacks.iter().map(|((tls, quic), early_data)| {
        let mut wires = Wires::new();
        let pair = wires.handshake(&**tls, &mut Unmetered)?;
        let download = Download::start(&**quic, *early_data, &data)?;
        Ok((Stream(wires, pair), download))
    });
    let mut streams: Vec<Result<_>> = streams.collect();
    let data = &data;
    let subjects = streams.iter_mut().flatten().flat_map(|(tls, quic)| {
        [
            measure::whole(move || tls.send(data).is_ok()),
            measure::whole(move || quic.repeat().is_ok()),
        ]
    });
    let mut subjects = Vec::from_iter(subjects);
    let budget = budget_each * subjects.len() as u32;
    let mut timings = measure::interleave(&mut subjects, budget).into_iter();
    drop(subjects);
    let mut next_rate = || {
        let timing = timings.next().expect("each stream was measured");
        let scaled = Estimate::around(RECORD as f64 * 1e3, Some(0.0));
        let rate = timing.median().and_then(|ns| scaled.over(ns));
        rate.map(|rate| rate.map(f64::round))
    };
    let results = streams.into_iter().map(|streams| {
        let (mut tls, mut quic) = streams?;
        let rates = next_rate().zip(next_rate());
        // A connection that has failed stays failed, so one more record vouches for them all.
        ensure!(tls.send(data)? == data, "the data arrived changed");
        quic.repeat()?;
        Ok(rates.context("it took no time")?.into())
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
