//! The conditions that a scenario runs under: its link, and what the application sends.

use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::endpoint::RESPONSE;
use super::flags::{List, items, list};
use super::quic::LEAST_MTU;

/// The largest packet, with its IP and TCP headers.
pub(crate) const MTU: u16 = 1500;
pub(crate) const MAX_MTU: u16 = 9000;
/// IPv4, TCP and its timestamp option.
pub(crate) const HEADERS: usize = 52;
/// In segments (RFC 6928).
pub(crate) const INITIAL_WINDOW: u16 = 10;
/// The links of the published times, as milliseconds of round trip and Mbit/s.
const USUAL_PATHS: [(f64, f64); 2] = [(31.1, 1000.0), (195.6, 10.0)];

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Conditions (lists give every combination)")]
pub(crate) struct SweepArgs {
    /// What carries the handshake: tcp, quic or both [default: tcp]
    #[arg(long, value_name = "LIST", value_parser = list(transport_named))]
    transport: Option<List<Transport>>,
    /// Round-trip times [default: 31.1 at 1000 Mbit/s and 195.6 at 10, as published]
    #[arg(long, value_name = "MS", value_parser = list(between(0.0, 5000.0)))]
    rtt: Option<List<f64>>,
    /// Rates of each direction, in Mbit/s [default with --rtt: 1000]
    #[arg(long, value_name = "MBPS", value_parser = list(between(0.001, 100_000.0)))]
    bandwidth: Option<List<f64>>,
    /// Rates from the client, in Mbit/s [default: as --bandwidth]
    #[arg(long, value_name = "MBPS", value_parser = list(between(0.001, 100_000.0)))]
    uplink: Option<List<f64>>,
    /// Shares of packets dropped in each direction [default: 0; standard table: 0,1,3,5,10]
    #[arg(long, value_name = "PERCENT", value_parser = list(between(0.0, 50.0)))]
    loss: Option<List<f64>>,
    /// Mean lengths of a run of lost packets [default: losses are independent]
    #[arg(long, value_name = "PACKETS", value_parser = list(between(1.0, 100.0)))]
    burst: Option<List<f64>>,
    /// Initial windows, in TCP's segments or QUIC's datagrams (packet link only) [default: 10]
    #[arg(long, value_name = "N", value_parser = list(between(1u16, 1000)))]
    initial_window: Option<List<u16>>,
    /// Sizes of the largest IP packet [default: 1500]
    #[arg(long, value_name = "BYTES", value_parser = list(between(576, MAX_MTU)))]
    mtu: Option<List<u16>>,
    /// Sizes of the response [default: 44]
    #[arg(long, value_name = "LIST", value_parser = list(between(1u32, 100_000_000)))]
    response_bytes: Option<List<u32>>,
    /// The server sends its response unasked, as soon as it can
    #[arg(long)]
    server_first: bool,
}

pub(crate) fn between<T: FromStr + PartialOrd + Display + Copy>(
    low: T,
    high: T,
) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|n| (low..=high).contains(n));
        number.ok_or_else(|| format!("expected a number from {low} to {high}"))
    }
}

fn transport_named(name: &str) -> Result<Transport, String> {
    Transport::from_str(name, true).map_err(|_| "the transports are tcp and quic".to_owned())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    #[default]
    Tcp,
    Quic,
}

/// What a link does to a connection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) rtt_ms: f64,
    pub(crate) bandwidth_mbps: f64,
    /// From the client, if that differs.
    pub(crate) uplink_mbps: Option<f64>,
    pub(crate) loss_percent: f64,
    /// The mean length of a run of lost packets, unless losses are independent.
    pub(crate) burst: Option<f64>,
    #[serde(default = "usual_mtu")]
    pub(crate) mtu: u16,
    /// `None` on the stream link, where the real TCP sees no delay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) initial_window: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conditions {
    #[serde(default)]
    pub(crate) transport: Transport,
    #[serde(flatten)]
    pub(crate) shape: Shape,
    #[serde(default = "usual_response")]
    pub(crate) response_bytes: u32,
    #[serde(default)]
    pub(crate) server_first: bool,
}

pub(crate) const fn usual_mtu() -> u16 {
    MTU
}

const fn usual_response() -> u32 {
    RESPONSE.len() as u32
}

impl Shape {
    pub(crate) const fn new(rtt_ms: f64, bandwidth_mbps: f64) -> Self {
        Self {
            rtt_ms,
            bandwidth_mbps,
            uplink_mbps: None,
            loss_percent: 0.0,
            burst: None,
            mtu: MTU,
            initial_window: None,
        }
    }
}

impl Conditions {
    /// What is unusual beyond the round trip, the rate and the loss.
    pub(crate) fn others(&self) -> Vec<String> {
        let shape = self.shape;
        let window = shape.initial_window.filter(|&n| n != INITIAL_WINDOW);
        let size = self.response_bytes;
        let words = [
            (self.transport == Transport::Quic).then(|| "QUIC".to_owned()),
            shape.uplink_mbps.map(|rate| format!("{rate} Mbit/s up")),
            shape.burst.map(|length| format!("bursts of {length}")),
            window.map(|segments| format!("window {segments}")),
            (shape.mtu != MTU).then(|| format!("MTU {}", shape.mtu)),
            (size != usual_response()).then(|| format!("response {size} B")),
            self.server_first.then(|| "server first".to_owned()),
        ];
        words.into_iter().flatten().collect()
    }

    pub(crate) fn words(&self) -> Vec<String> {
        let usual = vec![
            format!("{} ms", self.shape.rtt_ms),
            format!("{} Mbit/s", self.shape.bandwidth_mbps),
            format!("{}% loss", self.shape.loss_percent),
        ];
        [usual, self.others()].concat()
    }
}

impl Display for Conditions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.words().join(", "))
    }
}

impl SweepArgs {
    pub(crate) fn of_packets(initial_window: Option<u16>, mtu: Option<u16>) -> Self {
        Self {
            initial_window: initial_window.map(|window| List(vec![window])),
            mtu: mtu.map(|mtu| List(vec![mtu])),
            ..Self::default()
        }
    }

    /// One lossless path at the usual rate, over each transport.
    pub(crate) fn of_transports(rtt_ms: f64) -> Self {
        Self {
            transport: Some(List(Transport::value_variants().to_vec())),
            rtt: Some(List(vec![rtt_ms])),
            loss: Some(List(vec![0.0])),
            ..Self::default()
        }
    }

    /// The first initial window and MTU.
    pub(crate) fn packets(&self) -> (u16, u16) {
        let first = |list, usual| items(list).first().copied().unwrap_or(usual);
        (
            first(&self.initial_window, INITIAL_WINDOW),
            first(&self.mtu, MTU),
        )
    }

    /// Fills in from `other` what is not set.
    pub(crate) fn or(self, other: &Self) -> Self {
        let other = other.clone();
        Self {
            transport: self.transport.or(other.transport),
            rtt: self.rtt.or(other.rtt),
            bandwidth: self.bandwidth.or(other.bandwidth),
            uplink: self.uplink.or(other.uplink),
            loss: self.loss.or(other.loss),
            burst: self.burst.or(other.burst),
            initial_window: self.initial_window.or(other.initial_window),
            mtu: self.mtu.or(other.mtu),
            response_bytes: self.response_bytes.or(other.response_bytes),
            server_first: self.server_first || other.server_first,
        }
    }

    /// Adds these loss rates, unless anything else is set that the published links lack.
    pub(crate) fn or_losses(self, losses: &[f64]) -> Self {
        let is_usual = self.rtt.is_none() && self.bandwidth.is_none();
        let loss = is_usual.then(|| List(losses.to_vec()));
        self.or(&Self {
            loss,
            ..Self::default()
        })
    }

    /// A flag that only the packet link can obey.
    pub(crate) fn packet_flag(&self) -> Option<&'static str> {
        let is_lossy = items(&self.loss).iter().any(|&loss| loss > 0.0);
        let window = self.initial_window.as_ref().map(|_| "--initial-window");
        is_lossy.then_some("--loss").or(window)
    }

    /// Every combination. `window` is the usual one of the link.
    pub(crate) fn conditions(&self, window: Option<u16>) -> Result<Vec<Conditions>> {
        let is_usual = self.rtt.is_none() && self.bandwidth.is_none();
        let paths = &USUAL_PATHS[..if is_usual { 2 } else { 1 }];
        let mut all = Vec::from_iter(paths.iter().map(|&(rtt, bandwidth)| Conditions {
            transport: Transport::Tcp,
            shape: Shape {
                initial_window: window,
                ..Shape::new(rtt, bandwidth)
            },
            response_bytes: usual_response(),
            server_first: self.server_first,
        }));
        vary(&mut all, &self.transport, |c, kind| c.transport = kind)?;
        vary(&mut all, &self.rtt, |c, rtt| c.shape.rtt_ms = rtt)?;
        vary(&mut all, &self.bandwidth, |c, r| c.shape.bandwidth_mbps = r)?;
        vary(&mut all, &self.uplink, |c, r| c.shape.uplink_mbps = Some(r))?;
        vary(&mut all, &self.mtu, |c, mtu| c.shape.mtu = mtu)?;
        vary(&mut all, &self.initial_window, |c, segments| {
            c.shape.initial_window = Some(segments);
        })?;
        vary(&mut all, &self.response_bytes, |c, n| c.response_bytes = n)?;
        vary(&mut all, &self.burst, |c, run| c.shape.burst = Some(run))?;
        vary(&mut all, &self.loss, |c, loss| c.shape.loss_percent = loss)?;
        let fits = |c: &Conditions| c.transport == Transport::Tcp || c.shape.mtu >= LEAST_MTU;
        ensure!(
            all.iter().all(fits),
            "QUIC needs an --mtu of {LEAST_MTU} or more"
        );
        Ok(all)
    }

    pub(crate) fn has_bursts_without_loss(&self) -> bool {
        self.burst.is_some() && items(&self.loss).iter().all(|&loss| loss == 0.0)
    }
}

/// Replaces each of `all` by one for each of the values, if there are any.
fn vary<T: Copy>(
    all: &mut Vec<Conditions>,
    values: &Option<List<T>>,
    set: fn(&mut Conditions, T),
) -> Result<()> {
    const MOST: usize = 1000;
    let Some(List(values)) = values else {
        return Ok(());
    };
    ensure!(
        all.len() * values.len() <= MOST,
        "the lists make over {MOST} combinations"
    );
    let with = |mut conditions: Conditions, value| {
        set(&mut conditions, value);
        conditions
    };
    let each = |&base| values.iter().map(move |&value| with(base, value));
    *all = all.iter().flat_map(each).collect();
    Ok(())
}
