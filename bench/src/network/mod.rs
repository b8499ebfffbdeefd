//! `kemtls-bench network`: how long a client waits, over an emulated link.

pub(crate) mod calibrate;
mod capture;
mod grid;
mod lane;
mod link;
#[cfg(target_os = "linux")]
mod packet;
mod row;
mod sample;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

pub(crate) use self::grid::Grid;
pub(crate) use self::link::{Link, LinkKind};
pub(crate) use self::row::{Row, differences, ensure_none_failed, samples_csv, warnings};
use crate::lab::plan::{Plan, PlanArgs};
use crate::lab::sweep::{INITIAL_WINDOW, SweepArgs};
use crate::lab::{catalog, wrong_usage};
use crate::{machine, output};

pub(crate) const MOST_ROWS: usize = 5000;

/// Measure the time to the request, the response and authentication over an emulated link
///
/// Times run from the client's first packet. Brackets hold 95% confidence intervals. Every
/// connection has a link of its own, so those that run side by side do not queue behind each
/// other. One that stalls counts as slower than the timeout. A handshake that fails or ends in another mode is counted, never timed, and makes the
/// command fail. Ctrl-C prints the rows that are finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench network --loss 0\n  \
    kemtls-bench network --mode tls13,kemtls --rtt 80 --bandwidth 5 --loss 0,3\n  \
    kemtls-bench network --mode tls13,kemtls --omit-intermediate --rtt 100 --transport tcp,quic\n  \
    kemtls-bench network --calibrate")]
pub(crate) struct Args {
    /// Take few samples at fewer loss rates
    #[arg(long)]
    quick: bool,
    /// Run no TLS, and measure the link's own delay, rate and loss
    #[arg(long)]
    calibrate: bool,
    /// Write the packets that the client sees to a pcap file, with their keys in FILE.keys and
    /// their scenarios in FILE.csv (packet link only)
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sweep: SweepArgs,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    plans: PlanArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Link")]
pub(crate) struct LinkArgs {
    /// Connections for each row [default: 200; with --quick: 40; for papers: 21]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: Option<u32>,
    /// The kind of link [default: packet where it can be made, else stream]
    #[arg(long, value_name = "KIND")]
    link: Option<LinkKind>,
    /// When a connection is given up [default: 30s and five times what it should take]
    #[arg(long, value_name = "T", value_parser = timeout)]
    timeout: Option<Duration>,
    /// The congestion control; QUIC has cubic, reno and bbr (packet link only) [default: cubic]
    #[arg(long, value_name = "NAME")]
    congestion: Option<String>,
    /// The most connections at once [default: 256; on the stream link: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2048))]
    parallel: Option<u16>,
    /// Decides which packets are dropped
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) seed: u64,
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let time = humantime::parse_duration(text).ok();
    (time.filter(|time| allowed.contains(time)))
        .ok_or("expected a time from 1ms to 24h, such as 90s")
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chosen = args.plans.chosen()?;
    let plans = chosen.as_deref().unwrap_or_default();
    let link = args.link.open(plans, &args.sweep, args.capture.clone())?;
    machine::announce();
    let mut grid = (args.link).standard_grid(chosen, &args.sweep, &link, args.quick)?;
    if args.calibrate {
        let rows = calibrate::rows(&link, &grid.shapes(), grid.seed)?;
        output::print(&rows, args.json)?;
        warn(&calibrate::warnings(&rows));
        return link.finish();
    }
    let keys = Arc::new(capture::Keys::default());
    grid.key_log = args.capture.is_some().then(|| keys.clone() as _);
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let mut rows = Vec::new();
    let outcome = grid.run(&link, &interrupted, |finished| {
        finished.clone_into(&mut rows);
        Ok(())
    });
    output::print(&rows, args.json)?;
    if !args.json && !differences(&rows).is_empty() {
        output::print_next(&differences(&rows))?;
    }
    link.finish()?;
    if let Some(capture) = &args.capture {
        keys.save_beside(capture, &rows)?;
    }
    outcome?;
    warn(&warnings(&rows));
    ensure!(
        !interrupted.load(Ordering::Relaxed),
        "interrupted; the {} rows above were finished",
        rows.len()
    );
    ensure_none_failed(&rows)
}

pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {}", output::markup::plain(warning));
    }
}

impl LinkArgs {
    /// Makes a link that can run the plans. The process must not have started a thread yet.
    pub(crate) fn open(
        &self,
        plans: &[Plan],
        usual: &SweepArgs,
        capture: Option<PathBuf>,
    ) -> Result<Link> {
        let mut sweeps = [usual].into_iter().chain(plans.iter().map(|p| &p.sweep));
        let packet_flag = (sweeps.find_map(SweepArgs::packet_flag))
            .or(self.congestion.as_ref().map(|_| "--congestion"))
            .or(capture.as_ref().map(|_| "--capture"));
        let congestion = self.congestion.as_deref().unwrap_or("cubic");
        let link = match (self.link, packet_flag) {
            (Some(LinkKind::Stream), Some(flag)) => wrong_usage(format!(
                "{flag} needs the packet link: the stream link only delays and paces bytes"
            )),
            (Some(LinkKind::Stream), None) => Link::stream(),
            (Some(LinkKind::Packet), _) => Link::packet(congestion, capture)?,
            (None, Some(flag)) => Link::packet(congestion, capture)
                .map_err(|why| why.context(format!("{flag} needs the packet link")))?,
            (None, None) => Link::packet(congestion, None).unwrap_or_else(|why| {
                eprintln!("warning: using the stream link, which has no loss: {why:#}");
                Link::stream()
            }),
        };
        eprintln!("link: {link}");
        Ok(link)
    }

    /// The chosen plans, or else the standard table.
    pub(crate) fn standard_grid(
        &self,
        chosen: Option<Vec<Plan>>,
        usual: &SweepArgs,
        link: &Link,
        quick: bool,
    ) -> Result<Grid> {
        let losses = [0.0, 1.0, 3.0, 5.0, 10.0];
        let compares_transports = *usual == SweepArgs::default();
        let usual = match chosen.is_none() && link.kind() == LinkKind::Packet {
            true => usual
                .clone()
                .or_losses(&losses[..if quick { 3 } else { 5 }]),
            false => usual.clone(),
        };
        let plans = chosen.unwrap_or_else(|| {
            let mut plans = Plan::all(catalog::network());
            let over_both = catalog::transports().into_iter().map(|scenario| Plan {
                sweep: SweepArgs::of_transports(100.0),
                ..scenario.into()
            });
            plans.extend(over_both.filter(|_| compares_transports));
            plans
        });
        self.grid(&plans, &usual, link, if quick { 40 } else { 200 })
    }

    /// `usual` has the conditions that a plan does not set.
    pub(crate) fn grid(
        &self,
        plans: &[Plan],
        usual: &SweepArgs,
        link: &Link,
        samples: u32,
    ) -> Result<Grid> {
        let is_packet = link.kind() == LinkKind::Packet;
        let sweep = |plan: &Plan| {
            let sweep = plan.sweep.clone().or(usual);
            if sweep.has_bursts_without_loss() {
                wrong_usage("--burst needs a --loss above 0");
            }
            let conditions = sweep.conditions(is_packet.then_some(INITIAL_WINDOW));
            (
                plan.scenario,
                conditions.unwrap_or_else(|why| wrong_usage(why)),
            )
        };
        let sweeps = Vec::from_iter(plans.iter().map(sweep));
        let rows: usize = sweeps.iter().map(|(_, conditions)| conditions.len()).sum();
        ensure!(
            rows <= MOST_ROWS,
            "that makes {rows} rows, and a run has at most {MOST_ROWS}"
        );
        Ok(Grid {
            sweeps,
            samples: self.samples.unwrap_or(samples) as usize,
            // Within the usual limit of 1,024 descriptors.
            parallel: self
                .parallel
                .unwrap_or(if is_packet { 256 } else { 100 })
                .into(),
            seed: self.seed,
            timeout: self.timeout,
            key_log: None,
        })
    }
}
