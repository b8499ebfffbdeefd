//! `kemtls-bench network`: how long a client waits, over an emulated link.

pub(crate) mod calibrate;
mod grid;
mod lane;
mod link;
#[cfg(target_os = "linux")]
mod packet;
mod quantile;
mod row;
mod stream;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

pub(crate) use self::grid::Grid;
pub(crate) use self::lane::Shape;
pub(crate) use self::link::{Link, LinkKind};
pub(crate) use self::quantile::Estimate;
pub(crate) use self::row::{Row, ensure_none_failed, warn_of_lag};
use crate::lab::flags::{List, ScenarioArgs, list};
use crate::lab::scenario::Scenario;
use crate::lab::{catalog, published, wrong_usage};
use crate::{machine, output, sizes};

/// Measure the time to the request, the response and authentication over an emulated link
///
/// Times run from the start of TCP's handshake. Brackets hold 95% confidence intervals. Every
/// connection has a link of its own, so those that run side by side do not queue behind each
/// other. A handshake that fails or ends in another mode is counted, never timed, and makes the
/// command fail. Ctrl-C prints the rows that are finished.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kemtls-bench network --loss 0\n  \
    kemtls-bench network --mode tls13,kemtls --rtt 80 --bandwidth 5 --loss 0,3\n  \
    kemtls-bench network --calibrate")]
pub(crate) struct Args {
    /// Take few samples at fewer loss rates
    #[arg(long)]
    quick: bool,
    /// Run no TLS, and measure the link's own delay, rate and loss
    #[arg(long)]
    calibrate: bool,
    /// Write the packets that the client sees to a pcap file (packet link only)
    #[arg(long, value_name = "FILE")]
    capture: Option<PathBuf>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    scenario: ScenarioArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Link (lists give every combination)")]
pub(crate) struct LinkArgs {
    /// Round-trip times [default: 31.1 at 1000 Mbit/s and 195.6 at 10, as published]
    #[arg(long, value_name = "MS", value_parser = list(between(0.0, 5000.0)))]
    rtt: Option<List<f64>>,
    /// Rates of each direction, in Mbit/s [default with --rtt: 1000]
    #[arg(long, value_name = "MBPS", value_parser = list(between(0.01, 100_000.0)))]
    bandwidth: Option<List<f64>>,
    /// Shares of packets dropped in each direction [default: 0; standard table: 0,1,3,5,10]
    #[arg(long, value_name = "PERCENT", value_parser = list(between(0.0, 50.0)))]
    loss: Option<List<f64>>,
    /// Connections for each row [default: 200; with --quick: 40]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    samples: Option<u32>,
    /// The kind of link [default: packet where it can be made, else stream]
    #[arg(long, value_name = "KIND")]
    link: Option<LinkKind>,
    /// TCP's initial window, in segments (packet link only) [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    initial_window: Option<u16>,
    /// TCP's congestion control (packet link only) [default: cubic]
    #[arg(long, value_name = "NAME")]
    congestion: Option<String>,
    /// The most connections at once [default: 256; on the stream link: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=2048))]
    parallel: Option<u16>,
    /// Decides which packets are dropped
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) seed: u64,
}

fn between(low: f64, high: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|n| (low..=high).contains(n));
        number.ok_or_else(|| format!("expected a number from {low} to {high}"))
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let chosen = args.scenario.chosen();
    let link = args.link.open(args.capture.clone())?;
    machine::announce();
    let grid = args.link.grid(chosen, &link, args.quick);
    if args.calibrate {
        let rows = calibrate::rows(&link, &grid.shapes, grid.seed)?;
        output::print(&rows, args.json)?;
        return link.finish();
    }
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let mut rows = Vec::new();
    let outcome = grid.run(&link, &interrupted, |finished| {
        rows.extend(finished);
        Ok(())
    });
    grid.sort(&mut rows);
    output::print(&rows, args.json)?;
    link.finish()?;
    outcome?;
    ensure!(
        !interrupted.load(Ordering::Relaxed),
        "interrupted; the {} rows above were finished",
        rows.len()
    );
    warn_of_lag(&rows);
    ensure_none_failed(&rows)
}

impl LinkArgs {
    pub(crate) fn initial_window(&self) -> u16 {
        self.initial_window.unwrap_or(sizes::INITIAL_WINDOW)
    }

    /// Makes the link. The process must not have started a thread yet.
    pub(crate) fn open(&self, capture: Option<PathBuf>) -> Result<Link> {
        let is_lossy = |List(losses): &List<f64>| losses.iter().any(|&loss| loss > 0.0);
        let packet_flags = [
            ("--loss", self.loss.as_ref().is_some_and(is_lossy)),
            ("--initial-window", self.initial_window.is_some()),
            ("--congestion", self.congestion.is_some()),
            ("--capture", capture.is_some()),
        ];
        let packet_flag = packet_flags.iter().find(|(_, is_set)| *is_set);
        let settings = link::TcpSettings {
            initial_window: self.initial_window(),
            congestion: self.congestion.as_deref().unwrap_or("cubic").to_owned(),
        };
        let link = match (self.link, packet_flag) {
            (Some(LinkKind::Stream), Some((flag, _))) => wrong_usage(format!(
                "{flag} needs the packet link: the stream link only delays and paces bytes"
            )),
            (Some(LinkKind::Stream), None) => Link::stream(),
            (Some(LinkKind::Packet), _) => Link::packet(settings, capture)?,
            (None, Some((flag, _))) => Link::packet(settings, capture)
                .map_err(|why| why.context(format!("{flag} needs the packet link")))?,
            (None, None) => Link::packet(settings, None).unwrap_or_else(|why| {
                eprintln!("warning: using the stream link, which has no loss: {why:#}");
                Link::stream()
            }),
        };
        eprintln!("link: {link}");
        Ok(link)
    }

    pub(crate) fn grid(&self, chosen: Option<Vec<Scenario>>, link: &Link, quick: bool) -> Grid {
        let listed = |list: &Option<List<f64>>| list.as_ref().map(|list| list.0.clone());
        let (rtts, bandwidths) = (listed(&self.rtt), listed(&self.bandwidth));
        let is_standard = chosen.is_none() && rtts.is_none() && bandwidths.is_none();
        let (usual_rtt, usual_bandwidth) = published::LINKS[0];
        let paths = match (rtts, bandwidths) {
            (None, None) => published::LINKS.to_vec(),
            (rtts, bandwidths) => {
                let bandwidths = bandwidths.unwrap_or(vec![usual_bandwidth]);
                let with_rtt = |rtt| bandwidths.iter().map(move |&bandwidth| (rtt, bandwidth));
                let rtts = rtts.unwrap_or(vec![usual_rtt]);
                rtts.into_iter().flat_map(with_rtt).collect()
            }
        };
        let is_packet = link.kind() == LinkKind::Packet;
        let losses = listed(&self.loss).unwrap_or(match (is_standard && is_packet, quick) {
            (true, true) => vec![0.0, 1.0, 3.0],
            (true, false) => vec![0.0, 1.0, 3.0, 5.0, 10.0],
            (false, _) => vec![0.0],
        });
        let on_path = |&(rtt_ms, bandwidth_mbps): &(f64, f64)| {
            losses.iter().map(move |&loss_percent| Shape {
                rtt_ms,
                bandwidth_mbps,
                loss_percent,
            })
        };
        Grid {
            scenarios: chosen.unwrap_or_else(catalog::network),
            shapes: paths.iter().flat_map(on_path).collect(),
            samples: self.samples.unwrap_or(if quick { 40 } else { 200 }) as usize,
            // Within the usual limit of 1,024 descriptors.
            parallel: self
                .parallel
                .unwrap_or(if is_packet { 256 } else { 100 })
                .into(),
            seed: self.seed,
        }
    }
}
