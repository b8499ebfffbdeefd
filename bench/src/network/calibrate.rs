//! Measures the link itself, from the sockets at its ends and with no TLS.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Link, LinkKind, link};
use crate::lab::flags::distinct;
use crate::lab::over_tcp::PATIENCE;
use crate::lab::sweep::{MTU, Shape};
use crate::lab::{cell, rounded};
use crate::measure;
use crate::output::{self, Align};

const REPEATS: usize = 5;
/// The share by which a figure may be off without a warning.
const TOLERANCE: f64 = 0.1;
/// So fast that sending takes no time.
const UNLIMITED_MBPS: f64 = 100_000.0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    link: LinkKind,
    #[serde(flatten)]
    shape: Shape,
    measured_rtt_ms: f64,
    measured_bandwidth_mbps: f64,
    measured_uplink_mbps: Option<f64>,
    measured_loss_percent: f64,
}

/// Delay, rate and loss are each measured without the other two, and once for each value.
pub(crate) fn rows(link: &Link, shapes: &[Shape], seed: u64) -> Result<Vec<Row>> {
    eprintln!("measuring the link");
    let (mut rtts, mut rates, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    let shapes = distinct(shapes.iter().map(|&shape| Shape {
        mtu: MTU,
        initial_window: None,
        ..shape
    }));
    let row = |shape: Shape| {
        let mut rate = |mbps| once(&mut rates, mbps, || rate_mbps(link, mbps));
        let rtt = once(&mut rtts, shape.rtt_ms, || {
            round_trip_ms(link, shape.rtt_ms)
        })?;
        let lossy = Shape {
            loss_percent: shape.loss_percent,
            burst: shape.burst,
            ..Shape::new(0.0, UNLIMITED_MBPS)
        };
        let loss = once(&mut losses, lossy, || link.medium.measure_loss(lossy, seed))?;
        Ok(Row {
            link: link.kind(),
            shape,
            measured_rtt_ms: rounded(rtt, 3),
            measured_bandwidth_mbps: rate(shape.bandwidth_mbps)?,
            measured_uplink_mbps: shape.uplink_mbps.map(rate).transpose()?,
            measured_loss_percent: rounded(loss, 4),
        })
    };
    shapes.into_iter().map(row).collect()
}

fn once<K: PartialEq>(
    known: &mut Vec<(K, f64)>,
    asked: K,
    measure: impl FnOnce() -> Result<f64>,
) -> Result<f64> {
    if let Some((_, value)) = known.iter().find(|(other, _)| *other == asked) {
        return Ok(*value);
    }
    let value = measure()?;
    known.push((asked, value));
    Ok(value)
}

/// What a reader must know before trusting times from the link.
pub(crate) fn warnings(rows: &[Row]) -> Vec<String> {
    let warnings = rows.iter().flat_map(|row| {
        let shape = row.shape;
        let uplink = shape.uplink_mbps.zip(row.measured_uplink_mbps);
        let figures = [
            (
                "ms of round trip",
                Some((shape.rtt_ms, row.measured_rtt_ms)),
                0.5,
            ),
            (
                "Mbit/s",
                Some((shape.bandwidth_mbps, row.measured_bandwidth_mbps)),
                0.0,
            ),
            ("Mbit/s", uplink, 0.0),
            (
                "% of loss",
                Some((shape.loss_percent, row.measured_loss_percent)),
                0.05,
            ),
        ];
        figures.into_iter().filter_map(|(unit, pair, slack)| {
            let (asked, measured) = pair?;
            let is_off = (measured - asked).abs() > (asked * TOLERANCE).max(slack);
            is_off.then(|| format!("The link calibrated badly: {measured} {unit} for {asked}."))
        })
    });
    distinct(warnings)
}

/// A burst of about a tenth of a second, in smaller packets where the link is slow.
fn rate_mbps(link: &Link, mbps: f64) -> Result<f64> {
    let bytes = mbps * 1e6 / 8.0 * 0.1;
    let len = ((bytes / 16.0) as u16).clamp(64, MTU);
    let count = ((bytes / f64::from(len)) as usize).clamp(3, 2000);
    let rate = median(|| link.medium.measure_rate(mbps, len, count))?;
    Ok(rounded(rate, if mbps < 1.0 { 6 } else { 3 }))
}

fn median(mut take: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut samples = (0..REPEATS).map(|_| take()).collect::<Result<Vec<_>>>()?;
    Ok(measure::quantile(&mut samples, 0.5))
}

fn round_trip_ms(link: &Link, rtt_ms: f64) -> Result<f64> {
    let echo = |mut socket: &TcpStream, _| {
        socket.set_nodelay(true)?;
        for _ in 0..REPEATS {
            socket.read_exact(&mut [0])?;
            socket.write_all(&[0])?;
        }
        Ok(())
    };
    let ping = |mut socket: &TcpStream, _| {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        median(|| {
            let start = Instant::now();
            socket.write_all(&[0])?;
            socket.read_exact(&mut [0])?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        })
    };
    let shape = Shape::new(rtt_ms, UNLIMITED_MBPS);
    link::connection(&*link.medium, (shape, 0), 2 * PATIENCE, echo, ping)?.outcome
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("link", Align::Left),
        ("RTT ms", Align::Right),
        ("Mbit/s", Align::Right),
        ("up Mbit/s", Align::Right),
        ("loss %", Align::Right),
        ("burst", Align::Right),
        ("measured RTT", Align::Right),
        ("measured Mbit/s", Align::Right),
        ("measured up", Align::Right),
        ("measured loss", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        let shape = self.shape;
        let beside = |(measured, asked): (f64, f64)| {
            let decimals = if (1e-9..0.1).contains(&asked) { 4 } else { 2 };
            let off =
                (asked > 0.0).then(|| format!(" ({:+.1}%)", (measured / asked - 1.0) * 100.0));
            cell(Some(measured), decimals) + &off.unwrap_or_default()
        };
        let asked = [
            Some(shape.rtt_ms),
            Some(shape.bandwidth_mbps),
            shape.uplink_mbps,
            Some(shape.loss_percent),
            shape.burst,
        ];
        let measured = [
            Some((self.measured_rtt_ms, shape.rtt_ms)),
            Some((self.measured_bandwidth_mbps, shape.bandwidth_mbps)),
            self.measured_uplink_mbps.zip(shape.uplink_mbps),
            Some((self.measured_loss_percent, shape.loss_percent)),
        ];
        let mut cells = vec![self.link.name().to_owned()];
        cells.extend(asked.map(|value| value.map_or_else(String::new, |v| v.to_string())));
        cells.extend(measured.map(|pair| pair.map_or_else(String::new, beside)));
        cells
    }
}
