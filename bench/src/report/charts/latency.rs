//! The time to the response: against each condition that was swept, and its distribution.

use super::{TOP, X_AXIS};
use crate::lab::catalog;
use crate::lab::flags::distinct;
use crate::lab::scenario::Scenario;
use crate::lab::sweep::{Conditions, INITIAL_WINDOW, Transport};
use crate::network::Row;
use crate::report::Results;
use crate::report::svg::{Anchor, Canvas, Scale};
use crate::stats::Estimate;

/// The left edges of two panels side by side.
const COLUMNS: [f64; 2] = [84.0, 584.0];
const PANEL_WIDTH: f64 = 390.0;
const PANEL_HEIGHT: f64 = 250.0;
/// The room for a panel's title.
const HEADING: f64 = 32.0;
/// Beyond these, the rest is only in the tables.
const MOST_SCENARIOS: usize = 16;
const MOST_GROUPS: usize = 4;
const RESPONSE: &str = "time to the response (ms)";

/// A condition that can be swept.
pub(super) struct Axis {
    pub(super) name: &'static str,
    pub(super) title: &'static str,
    unit: &'static str,
    /// Takes its value out of the conditions.
    take: fn(&mut Conditions) -> Option<f64>,
}

pub(super) const AXES: [Axis; 8] = [
    Axis {
        name: "response-against-rtt",
        title: "the round trip",
        unit: "round trip (ms)",
        take: |c| Some(std::mem::take(&mut c.shape.rtt_ms)),
    },
    Axis {
        name: "response-against-bandwidth",
        title: "bandwidth",
        unit: "Mbit/s",
        take: |c| Some(std::mem::take(&mut c.shape.bandwidth_mbps)),
    },
    Axis {
        name: "response-against-uplink",
        title: "the client's uplink",
        unit: "Mbit/s from the client",
        take: |c| c.shape.uplink_mbps.take(),
    },
    Axis {
        name: "response-against-loss",
        title: "packet loss",
        unit: "packet loss in each direction (%)",
        take: |c| Some(std::mem::take(&mut c.shape.loss_percent)),
    },
    Axis {
        name: "response-against-burst",
        title: "the length of a burst",
        unit: "mean run of lost packets",
        take: |c| c.shape.burst.take(),
    },
    Axis {
        name: "response-against-window",
        title: "the initial window",
        unit: "initial window (segments)",
        take: |c| c.shape.initial_window.take().map(f64::from),
    },
    Axis {
        name: "response-against-mtu",
        title: "the MTU",
        unit: "MTU (bytes)",
        take: |c| Some(std::mem::take(&mut c.shape.mtu).into()),
    },
    Axis {
        name: "response-against-size",
        title: "its size",
        unit: "bytes of the response",
        take: |c| Some(std::mem::take(&mut c.response_bytes).into()),
    },
];

/// The rows to draw, each with the style of its scenario, and the scenarios.
fn shown(results: &Results) -> (Vec<(usize, &Row)>, Vec<Scenario>) {
    let is_standard = results.is_standard();
    let rows = results.network.iter();
    let of_transports = catalog::transports();
    let is_minor = |scenario: &Scenario| scenario.mutual || of_transports.contains(scenario);
    let rows = rows.filter(|row| !(is_standard && is_minor(&row.label.scenario)));
    let mut scenarios = distinct(rows.clone().map(|row| row.label.scenario));
    scenarios.truncate(MOST_SCENARIOS);
    let styled = rows.filter_map(|row| {
        let style = scenarios
            .iter()
            .position(|each| *each == row.label.scenario);
        Some((style?, row))
    });
    (styled.collect(), scenarios)
}

/// Draws the legend and a line of explanation, and returns where they end.
fn legend(canvas: &mut Canvas, scenarios: &[Scenario], explanation: &str) -> f64 {
    let names = Vec::from_iter(scenarios.iter().map(Scenario::to_string));
    let names = names.iter().map(String::as_str).enumerate();
    let end = canvas.legend(TOP, names, |canvas, (x, y), style| {
        canvas.line(&[(x - 18.0, y), (x + 18.0, y)], style);
        canvas.mark((x, y), style);
    });
    canvas.text((12.0, end + 4.0), Anchor::Start, explanation);
    end + 18.0
}

/// At most `most` of the items, evenly from the first to the last.
fn spread<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let last = items.len().saturating_sub(1);
    let is_kept = |index: usize| (0..most).any(|step| step * last / (most - 1) == index);
    let numbered = items.into_iter().enumerate();
    let kept = numbered.filter(|(index, _)| is_kept(*index));
    kept.map(|(_, item)| item).collect()
}

/// A pair of panels for each setting of the other conditions.
pub(super) fn sweep(canvas: &mut Canvas, results: &Results, axis: &Axis) -> Option<f64> {
    let (rows, scenarios) = shown(results);
    let mut points = Vec::from_iter(rows.into_iter().filter_map(|(style, row)| {
        let mut others = row.label.conditions;
        Some(((axis.take)(&mut others)?, others, style, row))
    }));
    let settings = distinct(points.iter().map(|point| point.1));
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let groups = settings.into_iter().filter_map(|setting| {
        let group = Vec::from_iter(points.iter().filter(|point| point.1 == setting));
        (group.first()?.0 < group.last()?.0).then_some(group)
    });
    let groups = spread(groups.collect(), MOST_GROUPS);
    groups.first()?;
    let explanation = "Whiskers are 95% confidence intervals, and an arrow is an end that the \
        samples do not bound. A hollow mark is only a lower bound.";
    let mut top = legend(canvas, &scenarios, explanation);
    for group in groups {
        let [mut common, last] =
            [group[0], group[group.len() - 1]].map(|p| p.3.label.conditions.words());
        common.retain(|word| last.contains(word));
        // The usual window goes without saying only where there is no other.
        let window = group[0].1.shape.initial_window;
        let has_others = points
            .iter()
            .any(|point| point.1.shape.initial_window != window);
        if has_others && window == Some(INITIAL_WINDOW) {
            common.push(format!("window {INITIAL_WINDOW}"));
        }
        let is_tcp = |conditions: Conditions| conditions.transport == Transport::Tcp;
        if is_tcp(group[0].1) && !points.iter().all(|point| is_tcp(point.1)) {
            common.push("TCP".to_owned());
        }
        let figures = [
            ("Median", "response_ms_p50"),
            ("95th percentile", "response_ms_p95"),
        ];
        for (left, (title, figure)) in COLUMNS.into_iter().zip(figures) {
            let title = format!("{title}: {}", common.join(", "));
            canvas.bold((left - 72.0, top + 12.0), Anchor::Start, &title);
            let times = group.iter();
            let times =
                times.filter_map(|&&(x, _, style, row)| Some((style, x, row.figures.get(figure)?)));
            let corner = (left, top + HEADING);
            panel(
                canvas,
                corner,
                &Vec::from_iter(times),
                scenarios.len(),
                axis.unit,
            );
        }
        top += HEADING + PANEL_HEIGHT + X_AXIS;
    }
    Some(top)
}

/// Each point is a style, a value on the x axis and a time.
fn panel(
    canvas: &mut Canvas,
    (left, top): (f64, f64),
    points: &[(usize, f64, Estimate)],
    styles: usize,
    unit: &str,
) {
    let (right, bottom) = (left + PANEL_WIDTH, top + PANEL_HEIGHT);
    let swept = Vec::from_iter(points.iter().map(|point| point.1));
    // The margins hold the marks that are moved aside.
    let x = Scale::fitting(&swept, left + 14.0, right - 14.0);
    let times = points
        .iter()
        .flat_map(|(.., time)| [Some(time.value), time.high]);
    let y = Scale::fitting(&Vec::from_iter(times.flatten()), bottom, top);
    canvas.x_axis(&x, (top, bottom), unit);
    canvas.y_axis(&y, (left, right), RESPONSE);
    for style in 0..styles {
        // Side by side, since many would hide each other.
        let aside = 20.0 * ((style as f64 + 0.5) / styles as f64 - 0.5);
        let own = points.iter().filter(|point| point.0 == style);
        let own = Vec::from_iter(own.map(|&(_, value, time)| (x.at(value) + aside, time)));
        let line = Vec::from_iter(own.iter().map(|(x, time)| (*x, y.at(time.value))));
        canvas.line(&line, style);
        for ((x, time), at) in own.into_iter().zip(line) {
            for (end, edge) in [(time.low, bottom), (time.high, top - 6.0)] {
                match end {
                    Some(end) => canvas.thin_line([at, (x, y.at(end))], style),
                    None => canvas.arrow(x, (at.1, edge), style),
                }
            }
            match time.bound {
                None => canvas.mark(at, style),
                Some(_) => canvas.hollow_mark(at, style),
            }
        }
    }
}

/// A panel for each of some conditions: the lossy ones, if there are any.
pub(super) fn cdf(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    const MOST_STEPS: usize = 200;
    let (mut rows, scenarios) = shown(results);
    rows.retain(|(_, row)| row.response_ms_samples.iter().any(Option::is_some));
    let mut settings = distinct(rows.iter().map(|(_, row)| row.label.conditions));
    if settings.iter().any(|each| each.shape.loss_percent > 0.0) {
        settings.retain(|each| each.shape.loss_percent > 0.0);
    }
    let settings = spread(settings, MOST_GROUPS);
    settings.first()?;
    let explanation = "A curve that ends below 100% had connections that stalled.";
    let mut top = legend(canvas, &scenarios, explanation);
    for pair in settings.chunks(COLUMNS.len()) {
        for (left, setting) in COLUMNS.into_iter().zip(pair) {
            canvas.bold(
                (left - 72.0, top + 12.0),
                Anchor::Start,
                &setting.to_string(),
            );
            let (top, right) = (top + HEADING, left + PANEL_WIDTH);
            let rows = rows
                .iter()
                .filter(|(_, row)| row.label.conditions == *setting);
            let all = rows.clone().flat_map(|(_, row)| &row.response_ms_samples);
            let x = Scale::fitting(&Vec::from_iter(all.flatten().copied()), left, right);
            let y = Scale::new([100.0], top + PANEL_HEIGHT, top);
            canvas.x_axis(&x, (top, top + PANEL_HEIGHT), RESPONSE);
            canvas.y_axis(&y, (left, right), "connections that are done (%)");
            for &(style, row) in rows {
                let mut times = Vec::from_iter(row.response_ms_samples.iter().flatten().copied());
                times.sort_by(f64::total_cmp);
                let share =
                    |done: usize| y.at(100.0 * done as f64 / row.response_ms_samples.len() as f64);
                let mut line = vec![(x.at(times[0]), share(0))];
                let (stride, mut done) = (times.len().div_ceil(MOST_STEPS), 0);
                for step in times.chunks(stride) {
                    let at = x.at(step[step.len() - 1]);
                    line.extend([(at, share(done)), (at, share(done + step.len()))]);
                    done += step.len();
                }
                canvas.line(&line, style);
                canvas.mark(line[line.len() - 1], style);
            }
        }
        top += HEADING + PANEL_HEIGHT + X_AXIS;
    }
    Some(top)
}
