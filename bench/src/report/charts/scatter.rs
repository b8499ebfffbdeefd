//! A handshake's size against what it costs, with a label on each point.

use super::{TOP, X_AXIS, is_headline, width_of};
use crate::handshake::Implementation;
use crate::lab::flags::distinct;
use crate::lab::scenario::Scenario;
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

/// Under the least loss and on the slowest link, where size matters most.
pub(super) fn latency(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    let all = results.network.iter().map(|row| row.label.conditions);
    let chosen = all.min_by(|a, b| {
        let loss = a.shape.loss_percent.total_cmp(&b.shape.loss_percent);
        let rate = a.shape.bandwidth_mbps.total_cmp(&b.shape.bandwidth_mbps);
        loss.then(rate)
            .then(b.shape.rtt_ms.total_cmp(&a.shape.rtt_ms))
    })?;
    let rows = results.network.iter();
    let points = rows.filter_map(|row| {
        let scenario = row.label.scenario;
        let time = row.figures.get("response_ms_p50");
        let time = time.filter(|time| row.label.conditions == chosen && time.bound.is_none())?;
        let bytes = row.wire_bytes.or_else(|| wire_bytes(results, &scenario))?;
        Some((scenario, bytes, time.value))
    });
    draw(canvas, points, &format!("median ms at {chosen}"))
}

fn draw(
    canvas: &mut Canvas,
    points: impl Iterator<Item = (Scenario, usize, f64)>,
    y_title: &str,
) -> Option<f64> {
    let points = Vec::from_iter(points.take(MOST_POINTS));
    points.first()?;
    let modes = distinct(points.iter().map(|(scenario, ..)| scenario.mode));
    let names = modes
        .iter()
        .map(|mode| (*mode as usize, mode.in_core().name()));
    let top = canvas.legend(TOP, names, Canvas::mark);
    let (left, right, bottom) = (84.0, WIDTH - 40.0, top + 460.0);
    let sizes = Vec::from_iter(points.iter().map(|point| point.1 as f64));
    let x = Scale::fitting(&sizes, left, right);
    let y = Scale::fitting(
        &Vec::from_iter(points.iter().map(|point| point.2)),
        bottom,
        top,
    );
    canvas.x_axis(&x, (top, bottom), "bytes of TCP payload, both directions");
    canvas.y_axis(&y, (left, right), y_title);

    let marks = Vec::from_iter(points.iter().map(|p| (x.at(p.1 as f64), y.at(p.2))));
    let mut taken = Vec::from_iter(marks.iter().map(|&(x, y)| Area::around(x - 7.0, y, 14.0)));
    for ((scenario, ..), &at) in points.iter().zip(&marks) {
        let (style, label) = (scenario.mode as usize, short_name(scenario, &points));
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
    Some(bottom + X_AXIS)
}

/// The legend tells the mode, and the group goes without saying if the leaf settles it.
fn short_name(scenario: &Scenario, points: &[(Scenario, usize, f64)]) -> String {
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
    let parts = [
        differs(|each| each.group.to_string()),
        Some(scenario.leaves()),
        variant.split_once(", ").map(|(_, marks)| marks.to_owned()),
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
