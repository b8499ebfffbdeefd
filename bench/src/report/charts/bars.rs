//! Bar charts: the bytes of each handshake, and ML-KEM's speed.

use super::{TOP, X_AXIS, is_headline, width_of};
use crate::lab::flags::distinct;
use crate::lab::scenario::Scenario;
use crate::report::Results;
use crate::report::svg::{Anchor, Canvas, Scale, WIDTH, grouped};
use crate::sizes;

pub(super) fn bytes(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    const PITCH: f64 = 25.0;
    type Part = (&'static str, fn(&sizes::Row) -> usize);
    let parts: [Part; 5] = [
        ("key exchange", |row| row.bytes_of(sizes::KEY_EXCHANGE)),
        ("handshake signature or ciphertext", |row| {
            row.bytes_of(sizes::AUTHENTICATION)
        }),
        ("certificate keys", |row| row.bytes_of(sizes::KEYS)),
        ("certificate signatures", |row| {
            row.bytes_of(sizes::SIGNATURES)
        }),
        ("all else", |row| {
            row.wire_bytes.saturating_sub(row.public_key_bytes)
        }),
    ];
    let (rows, is_standard) = (results.sizes.iter(), results.is_standard());
    let rows = Vec::from_iter(rows.filter(|row| !is_standard || is_headline(&row.scenario)));
    let heading = |row: &sizes::Row| {
        let Scenario {
            group,
            ca,
            omit_intermediate,
            ..
        } = row.scenario;
        let sent = if omit_intermediate { "omitted" } else { "sent" };
        format!("{group} key exchange, {ca} CA, intermediate {sent}")
    };
    let label = |row: &sizes::Row| match row.scenario.label {
        Some(_) => row.scenario.to_string(),
        None => format!("{} with {}", row.scenario.variant(), row.scenario.leaves()),
    };
    let left = 24.0
        + rows
            .iter()
            .map(|row| width_of(&label(row)))
            .reduce(f64::max)?
            .min(600.0);
    let headings = distinct(rows.iter().map(|row| heading(row)));

    let names = parts.iter().map(|(name, _)| *name).enumerate();
    let mut y = canvas.legend(TOP, names, |canvas, (x, y), style| {
        canvas.bar((x - 16.0, x + 16.0), y, 16.0, style);
    });
    let bottom = y + PITCH * (rows.len() + headings.len()) as f64 + 4.0;
    let scale = Scale::new(
        rows.iter().map(|row| row.wire_bytes as f64),
        left,
        WIDTH - 64.0,
    );
    canvas.x_axis(&scale, (y, bottom), "bytes of TCP payload, both directions");
    y += PITCH / 2.0;
    for group in headings {
        canvas.bold((12.0, y + 2.0), Anchor::Start, &group);
        y += PITCH;
        for row in rows.iter().filter(|row| heading(row) == group) {
            canvas.text((left - 8.0, y), Anchor::End, &label(row));
            let mut sum = 0usize;
            for (style, (_, size)) in parts.iter().enumerate().filter(|(_, part)| part.1(row) > 0) {
                let from = scale.at(sum as f64);
                sum = sum.saturating_add(size(row));
                canvas.bar((from, scale.at(sum as f64)), y, 18.0, style);
            }
            canvas.text(
                (scale.at(sum as f64) + 6.0, y),
                Anchor::Start,
                &grouped(sum),
            );
            y += PITCH;
        }
    }
    Some(bottom + X_AXIS)
}

pub(super) fn kem(canvas: &mut Canvas, results: &Results) -> Option<f64> {
    const PITCH: f64 = 19.0;
    let rows = results.kem.iter();
    let mut rows = Vec::from_iter(rows.filter(|row| row.label.algorithm == "ML-KEM-768"));
    rows.first()?;
    let operations = distinct(rows.iter().map(|row| row.label.operation));
    let us = |row: &crate::kem::Row| row.figures.value("ns").unwrap_or_default() / 1e3;
    rows.sort_by(|a, b| us(a).total_cmp(&us(b)));
    let top = canvas.legend(
        TOP,
        [(0, "ours"), (1, "others")],
        |canvas, (x, y), style| {
            canvas.bar((x - 16.0, x + 16.0), y, 14.0, style);
        },
    );
    let bottom = top + PITCH * (rows.len() as f64 + operations.len() as f64 * 0.6);
    let left = 270.0;
    let scale = Scale::new(rows.iter().map(|row| us(row)), left, WIDTH - 56.0);
    canvas.x_axis(
        &scale,
        (top, bottom),
        "time for one operation (µs); shorter is faster",
    );
    let mut y = top + PITCH * 0.8;
    for operation in operations {
        canvas.bold((12.0, y), Anchor::Start, &operation);
        for row in rows.iter().filter(|row| row.label.operation == operation) {
            let (name, us) = (&row.label.implementation, us(row));
            canvas.text((left - 8.0, y), Anchor::End, name);
            canvas.bar(
                (left, scale.at(us)),
                y,
                14.0,
                usize::from(!name.starts_with("ours")),
            );
            canvas.text((scale.at(us) + 6.0, y), Anchor::Start, &format!("{us:.1}"));
            y += PITCH;
        }
        y += PITCH * 0.6;
    }
    Some(bottom + X_AXIS)
}
