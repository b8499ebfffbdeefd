//! Connections per second over loopback TCP, each with a handshake, a request and a response.
//!
//! Clients and servers share the machine, so the rate reflects the work of both, and the kernel's.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use socket2::SockRef;

use super::Entrant;
use crate::lab::Failures;
use crate::lab::endpoint::Stack;
use crate::lab::models::pace::{self, Pace};
use crate::lab::over_tcp::{Exchange, Milestones};
use crate::lab::pki::Pki;
use crate::stats::Estimate;

/// How long one entrant has the machine at a time.
const SLICE: Duration = Duration::from_millis(25);
/// Enough pairs of threads that no core idles while a peer wakes.
const PAIRS_PER_CORE: usize = 2;
const MAX_CORES: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) per_second: Option<f64>,
    /// The half-width of its interval.
    pub(super) error: Option<f64>,
    pub(super) failures: Failures,
}

#[derive(Clone, Default)]
struct Tally {
    /// The connections of each slice, and their seconds.
    slices: Vec<(f64, f64)>,
    failures: Failures,
}

/// Runs a slice for each index that `turns` yields.
pub(super) fn measure(
    entrants: &[Entrant],
    turns: impl Iterator<Item = usize>,
) -> Result<Vec<Outcome>> {
    let mut pki = Pki::default();
    let stacks = entrants.iter().map(|entrant| entrant.stack(&mut pki));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pairs = PAIRS_PER_CORE * cores.min(MAX_CORES);
    let load = Load {
        stacks: stacks.collect::<Result<_>>()?,
        current: AtomicUsize::new(0),
        barrier: Barrier::new(pairs + 1),
    };
    let listen = |_| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        Ok((listener.local_addr()?, listener))
    };
    let listeners: std::io::Result<Vec<_>> = (0..pairs).map(listen).collect();
    let listeners = listeners.context("cannot listen on loopback")?;
    let tallies: Vec<Vec<Tally>> = std::thread::scope(|scope| {
        let threads = listeners.iter();
        let threads =
            threads.map(|(address, listener)| scope.spawn(|| load.run(*address, listener)));
        let threads: Vec<_> = threads.collect();
        load.conduct(turns);
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|r| r.expect("no client panics")).collect()
    });
    let outcome = |index: usize| {
        let mut outcome = Outcome::default();
        let mut slices = vec![(0.0, 0.0); tallies[0][index].slices.len()];
        for tally in tallies.iter().map(|pair| &pair[index]) {
            outcome.failures.add(tally.failures.clone());
            for (sum, (connections, seconds)) in slices.iter_mut().zip(&tally.slices) {
                *sum = (sum.0 + connections, sum.1 + seconds / pairs as f64);
            }
        }
        if let Some(rate) = Estimate::ratio_of_means(&slices) {
            outcome.per_second = Some(rate.value);
            outcome.error = rate.high.map(|high| high - rate.value);
        }
        outcome
    };
    Ok((0..entrants.len()).map(outcome).collect())
}

/// Whose turn each slice is.
pub(super) fn schedule<T: Clone>(mut order: Vec<T>, budget_each: Duration) -> Vec<T> {
    let mut rng = fastrand::Rng::with_seed(0);
    let rounds = 0..budget_each.div_duration_f64(SLICE).ceil() as usize;
    let round = |_| {
        rng.shuffle(&mut order);
        order.clone()
    };
    rounds.flat_map(round).collect()
}

struct Load {
    stacks: Vec<Box<dyn Stack>>,
    /// Whose turn it is; past the last stack once the turns are over.
    current: AtomicUsize,
    /// The clients and the conductor meet here before and after each slice.
    barrier: Barrier,
}

impl Load {
    fn conduct(&self, turns: impl Iterator<Item = usize>) {
        for index in turns.take_while(|&index| index < self.stacks.len()) {
            self.current.store(index, Ordering::SeqCst);
            self.barrier.wait();
            self.barrier.wait();
        }
        self.current.store(usize::MAX, Ordering::SeqCst);
        self.barrier.wait();
    }

    fn turn(&self) -> Option<(usize, &dyn Stack)> {
        let index = self.current.load(Ordering::SeqCst);
        Some((index, &**self.stacks.get(index)?))
    }

    /// One client and its server. They last through all slices, and so does the client's key pool.
    fn run(&self, address: SocketAddr, listener: &TcpListener) -> Vec<Tally> {
        pace::set(Pace::Spin);
        let mut tallies = vec![Tally::default(); self.stacks.len()];
        std::thread::scope(|scope| {
            scope.spawn(|| self.serve(listener));
            self.barrier.wait();
            while let Some((index, stack)) = self.turn() {
                tallies[index].run_slice(stack, address);
                self.barrier.wait();
                self.barrier.wait();
            }
            // Wakes the server, which then finds no stack to serve.
            let _ = TcpStream::connect(address);
        });
        tallies
    }

    fn serve(&self, listener: &TcpListener) {
        pace::set(Pace::Spin);
        for socket in listener.incoming() {
            let Some((_, stack)) = self.turn() else {
                return;
            };
            // The client gets no response from a server that fails, and counts that.
            let mut reached = Milestones::default();
            let _ = socket.map(|socket| Exchange::PLAIN.respond(stack, &socket, &mut reached));
        }
    }
}

impl Tally {
    fn run_slice(&mut self, stack: &dyn Stack, address: SocketAddr) {
        let end = Instant::now() + SLICE;
        let (mut connections, mut time) = (0.0, Duration::ZERO);
        loop {
            let start = Instant::now();
            match connect(stack, address) {
                Ok(()) => {
                    connections += 1.0;
                    time += start.elapsed();
                }
                Err(error) => self.failures.record(&error),
            }
            if Instant::now() >= end {
                return self.slices.push((connections, time.as_secs_f64()));
            }
        }
    }
}

fn connect(stack: &dyn Stack, address: SocketAddr) -> Result<()> {
    let socket = TcpStream::connect(address)?;
    // Closing with a reset leaves nothing in TIME_WAIT, so the ports never run out.
    SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
    Exchange::PLAIN.request(stack, &socket, &mut Milestones::default())
}
