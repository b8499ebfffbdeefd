//! The results in a few sentences, with the losses beside the wins.

use std::cmp::Ordering;

use super::Results;
use crate::handshake::ratios;
use crate::lab::scenario::{Mode, Scenario};
use crate::stats::Estimate;

/// A row's name, and how much higher its figure is than its baseline's.
type Change = (String, Estimate);

/// Only what compares KEMTLS with signed TLS.
pub(crate) fn against_signed(results: &Results) -> Vec<String> {
    match has_twins(&results.scenarios()) {
        true => all(results),
        false => Vec::new(),
    }
}

fn has_twins(scenarios: &[Scenario]) -> bool {
    scenarios.iter().any(|each| each.twin(scenarios).is_some())
}

pub(super) fn all(results: &Results) -> Vec<String> {
    let sized = Vec::from_iter(results.sizes.iter().map(|row| row.scenario));
    let timed = results.handshake.iter();
    let timed = Vec::from_iter(timed.filter(|row| ratios::is_ours_and_cold(&row.entrant)));
    let timed_scenarios = Vec::from_iter(timed.iter().map(|row| row.entrant.scenario));
    let percent = |ratio: Estimate| ratio.map(|ratio| (ratio - 1.0) * 100.0);
    let exact = |value: f64| Estimate::around(value, Some(0.0));

    let bytes = changes(&sized, |own, other| {
        let [own, other] = [own, other].map(|index| exact(results.sizes[index].wire_bytes as f64));
        own.over(other).map(percent)
    });
    let trips = changes(&sized, |own, other| {
        let [own, other] = [own, other].map(|index| results.sizes[index].round_trips as f64);
        Some(exact(own - other))
    });
    let [server, client] = [ratios::SERVER, ratios::CLIENT].map(|side| {
        changes(&timed_scenarios, |own, other| {
            ratios::ratio(side, timed[own], timed[other]).map(percent)
        })
    });
    let waits = results.network.iter().filter(|row| row.baseline.is_some());
    let waits = waits.map(|row| {
        let difference = row.figures.get("response_ms_difference");
        (
            row.name(),
            difference.unwrap_or(Estimate::around(0.0, None)),
        )
    });
    let verdicts = [
        verdict("The bytes on the wire are", "%", &bytes),
        verdict("The round trips before the request are", "", &trips),
        verdict("The server's CPU time is", "%", &server),
        verdict("The client's CPU time is", "%", &client),
        verdict(
            "The median time to the response is",
            " ms",
            &Vec::from_iter(waits),
        ),
    ];
    let mut findings = Vec::from_iter(verdicts.into_iter().flatten());
    if findings.is_empty() {
        return alone(results);
    }
    let scenarios = results.scenarios();
    let baseline = match scenarios.first().filter(|_| !has_twins(&scenarios)) {
        Some(first) => format!("Each scenario is compared with the first, {first}."),
        None => {
            "Each KEMTLS scenario is compared with the signed one that differs only in its leaves."
                .to_owned()
        }
    };
    findings.insert(0, baseline);
    let is_left = |each: &&Scenario| {
        matches!(each.mode, Mode::Kemtls | Mode::KemtlsPdk) && each.twin(&scenarios).is_none()
    };
    let left = Vec::from_iter(
        scenarios
            .iter()
            .filter(is_left)
            .map(|each| format!("“{each}”")),
    );
    if has_twins(&scenarios) && !left.is_empty() {
        let (named, others) = left.split_at(left.len().min(3));
        let more = (!others.is_empty()).then(|| format!(" and {} more", others.len()));
        let (named, more) = (named.join(", "), more.unwrap_or_default());
        findings.push(format!(
            "Not compared, for want of such a signed one: {named}{more}."
        ));
    }
    findings
}

/// `change` gets the indices of a scenario and of its baseline.
fn changes(all: &[Scenario], change: impl Fn(usize, usize) -> Option<Estimate>) -> Vec<Change> {
    let baselines = Scenario::baselines(all).into_iter().enumerate();
    let named =
        baselines.filter_map(|(own, other)| Some((all[own].to_string(), change(own, other?)?)));
    named.collect()
}

/// A change counts only if its whole interval is on one side of zero.
fn verdict(subject: &str, unit: &str, changes: &[Change]) -> Option<String> {
    let all = changes.len();
    let decimals = usize::from(!unit.is_empty());
    let side = |sign: Ordering, word: &str| {
        let on_side = Vec::from_iter(changes.iter().filter(|(_, by)| by.sign() == Some(sign)));
        let size = |change: &Change| change.1.value.abs();
        let most = on_side.iter().max_by(|a, b| size(a).total_cmp(&size(b)))?;
        let (count, by, name) = (on_side.len(), size(most), &most.0);
        let limit = if most.1.bound.is_some() {
            "at least"
        } else {
            "up to"
        };
        Some(format!(
            "{word} in {count} of {all}, by {limit} {by:.decimals$}{unit} for “{name}”"
        ))
    };
    let unclear = changes.iter().filter(|(_, by)| by.sign().is_none());
    let (level, open): (Vec<_>, Vec<_>) =
        unclear.partition(|(_, by)| by.low.and(by.high).is_some());
    let (level, open) = (level.len(), open.len());
    let is_exact = changes
        .iter()
        .all(|(_, by)| by.low == Some(by.value) && by.high == by.low);
    let noise = if is_exact { "" } else { " within the noise" };
    let parts = [
        side(Ordering::Less, "lower"),
        side(Ordering::Greater, "higher"),
        (level > 0).then(|| format!("the same{noise} in {level} of {all}")),
        (open > 0).then(|| {
            format!("undecided in {open} of {all}, for too few samples or too many stalls")
        }),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten()).join("; ");
    (!changes.is_empty()).then(|| format!("{subject} {parts}."))
}

/// What there is to say when nothing has a baseline.
fn alone(results: &Results) -> Vec<String> {
    let size = results.sizes.first();
    let size = size.map(|row| format!("{} takes {} bytes.", row.scenario, row.wire_bytes));
    let wait = results.network.first().and_then(|row| {
        let median = row.figures.get("response_ms_p50")?.bare_cell(1);
        Some(format!(
            "The response to {} comes after {median} ms.",
            row.name()
        ))
    });
    size.into_iter().chain(wait).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_are_told_and_noise_is_no_win() {
        let changes = [
            ("a", -9.0, 1.0),
            ("b", -4.0, 1.0),
            ("c", 2.0, 0.5),
            ("d", -20.0, 30.0),
        ];
        let changes =
            changes.map(|(name, by, half)| (name.into(), Estimate::around(by, Some(half))));
        assert_eq!(
            verdict("It is", "%", &changes).unwrap(),
            "It is lower in 2 of 4, by up to 9.0% for “a”; higher in 1 of 4, by up to 2.0% for “c”; \
             the same within the noise in 1 of 4."
        );
        let alone = [("e".into(), Estimate::around(-200.0, None))];
        let text = verdict("It is", "%", &alone).unwrap();
        assert!(text.starts_with("It is undecided in 1 of 1"), "{text}");
    }
}
