//! A handshake's size against what it costs, with a label on each point.

use super::{TOP, X_AXIS, is_headline, width_of};
use crate::handshake::Implementation;
use crate::lab::flags::distinct;
use crate::lab::scenario::Scenario;
use crate::lab::sweep::{Conditions, Transport};
use crate::report::Results;
use crate::report::svg::{Anchor, Canvas, Scale, WIDTH};

/// More could not be told apart, and are only in the tables.
const MOST_POINTS: usize = 60;

fn wire_bytes(results: &Results, scenario: &Scenario) -> Option<usize> {
    let row = results.sizes.iter().find(|row| row.scenario == *scenario);
    Some(row?.wire_bytes)
}

pub(super) fn cpu(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    let is_standard = results.is_standard();
    let rows = results.handshake.iter().filter(|row| {
        row.entrant.implementation == Implementation::Ours
            && (!is_standard || is_headline(&row.entrant.scenario))
    });
    let points = rows.filter_map(|row| {
        let scenario = row.entrant.scenario;
        Some((
            scenario,
            wire_bytes(results, &scenario)?,
            row.cpu.server_us?,
        ))
    });
    draw(canvas, points, "server CPU time for a handshake (µs)")
}

/// A scenario, its handshake's size, and a cost.
type Point = (Scenario, usize, f64);

pub(super) fn latency(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    let chosen = telling_conditions(results, Transport::Tcp)?;
    let title = format!("median ms at {chosen}");
    draw(canvas, times(results, chosen).into_iter(), &title)
}

/// A panel for each transport, on the same scales.
pub(super) fn transports(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    let over_quic = telling_conditions(results, Transport::Quic)?;
    let over_tcp = Conditions {
        transport: Transport::Tcp,
        ..over_quic
    };
    let mut panels = vec![
        ("TCP, its own handshake included", times(results, over_tcp)),
        ("QUIC", times(results, over_quic)),
    ];
    panels.retain(|(_, points)| !points.is_empty());
    let all = Vec::from_iter(panels.iter().flat_map(|(_, points)| points.clone()));
    let mut top = legend(canvas, &all)?;
    for (name, points) in panels {
        canvas.bold(
            (12.0, top + 8.0),
            Anchor::Start,
            &format!("{name}: {over_tcp}"),
        );
        let titles = [
            "bytes of the handshake, both directions, as on TCP",
            "median ms",
        ];
        top = panel(canvas, (top + 28.0, 300.0), (&points, &all), titles);
    }
    Some(top)
}

/// Those with the least loss and the slowest link, where size matters most.
fn telling_conditions(results: &Results, transport: Transport) -> Option<Conditions> {
    let all = results.network.iter().map(|row| row.label.conditions);
    all.filter(|each| each.transport == transport)
        .min_by(|a, b| {
            let loss = a.shape.loss_percent.total_cmp(&b.shape.loss_percent);
            let rate = a.shape.bandwidth_mbps.total_cmp(&b.shape.bandwidth_mbps);
            loss.then(rate)
                .then(b.shape.rtt_ms.total_cmp(&a.shape.rtt_ms))
        })
}

fn times(results: &Results, chosen: Conditions) -> Vec<Point> {
    let points = results.network.iter().filter_map(|row| {
        let scenario = row.label.scenario;
        let time = row.figures.get("response_ms_p50");
        let time = time.filter(|time| row.label.conditions == chosen && time.bound.is_none())?;
        let bytes = row.wire_bytes.or_else(|| wire_bytes(results, &scenario))?;
        Some((scenario, bytes, time.value))
    });
    points.take(MOST_POINTS).collect()
}

fn draw(canvas: &mut Canvas, points: impl Iterator<Item = Point>, y_title: &str) -> Option<f64> {
    let points = Vec::from_iter(points.take(MOST_POINTS));
    let top = legend(canvas, &points)?;
    let titles = ["bytes of TCP payload, both directions", y_title];
    Some(panel(canvas, (top, 460.0), (&points, &points), titles))
}

/// Returns where it ends, unless there is no point.
fn legend(canvas: &mut Canvas, points: &[Point]) -> Option<f64> {
    points.first()?;
    let modes = distinct(points.iter().map(|(scenario, ..)| scenario.mode));
    let names = modes
        .iter()
        .map(|mode| (*mode as usize, mode.in_core().name()));
    Some(canvas.legend(TOP, names, Canvas::mark))
}

/// Draws `points` on scales that hold `all`, and returns where it ends.
fn panel(
    canvas: &mut Canvas,
    (top, height): (f64, f64),
    (points, all): (&[Point], &[Point]),
    [x_title, y_title]: [&str; 2],
) -> f64 {
    let (left, right, bottom) = (84.0, WIDTH - 40.0, top + height);
    let sizes = Vec::from_iter(all.iter().map(|point| point.1 as f64));
    let costs = Vec::from_iter(all.iter().map(|point| point.2));
    let (x, y) = (
        Scale::fitting(&sizes, left, right),
        Scale::fitting(&costs, bottom, top),
    );
    canvas.x_axis(&x, (top, bottom), x_title);
    canvas.y_axis(&y, (left, right), y_title);

    let marks = Vec::from_iter(points.iter().map(|p| (x.at(p.1 as f64), y.at(p.2))));
    let mut taken = Vec::from_iter(marks.iter().map(|&(x, y)| Area::around(x - 7.0, y, 14.0)));
    for ((scenario, ..), &at) in points.iter().zip(&marks) {
        let (style, label) = (scenario.mode as usize, short_name(scenario, points));
        let (area, anchor) = place_label(at, width_of(&label), &taken, (left, top, bottom));
        let near = if matches!(anchor, Anchor::End) {
            area.right
        } else {
            area.left
        };
        canvas.thin_line([at, (near, area.middle)], style);
        canvas.text((near, area.middle), anchor, &label);
        canvas.mark(at, style);
        taken.push(area);
    }
    bottom + X_AXIS
}

/// The legend tells the mode, and the group goes without saying if the leaf settles it.
fn short_name(scenario: &Scenario, points: &[Point]) -> String {
    if scenario.label.is_some() {
        return scenario.to_string();
    }
    let same_leaf = points
        .iter()
        .filter(|(other, ..)| other.leaf == scenario.leaf);
    let differs = |field: fn(&Scenario) -> String| {
        let mut others = same_leaf
            .clone()
            .filter(|(other, ..)| other.mode == scenario.mode);
        others
            .any(|(other, ..)| field(other) != field(scenario))
            .then(|| field(scenario))
    };
    let variant = scenario.variant();
    let has_shorter_twin = points
        .iter()
        .any(|(other, ..)| *other == scenario.omitted());
    let parts = [
        differs(|each| each.group.to_string()),
        Some(scenario.leaves()),
        variant.split_once(", ").map(|(_, marks)| marks.to_owned()),
        (has_shorter_twin && !scenario.omit_intermediate).then(|| "with intermediate".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// The room that one line of text takes.
#[derive(Clone, Copy)]
struct Area {
    left: f64,
    right: f64,
    middle: f64,
}

impl Area {
    const HEIGHT: f64 = 15.0;

    fn around(left: f64, middle: f64, width: f64) -> Self {
        let right = left + width;
        Self {
            left,
            right,
            middle,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && (self.middle - other.middle).abs() < Self::HEIGHT
    }
}

/// The free place nearest to a mark. If there is none, the label goes beside the mark anyway.
fn place_label(
    (x, y): (f64, f64),
    width: f64,
    taken: &[Area],
    (left, top, bottom): (f64, f64, f64),
) -> (Area, Anchor) {
    let beside = |shift: f64| {
        [
            (Area::around(x + 11.0, y + shift, width), Anchor::Start),
            (
                Area::around(x - 11.0 - width, y + shift, width),
                Anchor::End,
            ),
        ]
    };
    let shifts = (0..24).flat_map(|step| [-1.0, 1.0].map(|sign| sign * f64::from(step) * 8.0));
    let is_free = |(area, _): &(Area, Anchor)| {
        let is_inside = area.left > left && area.right < WIDTH;
        is_inside
            && (top..bottom - 6.0).contains(&area.middle)
            && !taken.iter().any(|t| t.overlaps(area))
    };
    shifts
        .flat_map(beside)
        .find(is_free)
        .unwrap_or(beside(0.0)[0])
}
