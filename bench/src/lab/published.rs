//! Published figures to print beside ours, from the tables of `papers`. No measurement reads them.

use std::sync::LazyLock;

use super::plan::Plan;
use super::scenario::Scenario;
use super::sweep::{Conditions, INITIAL_WINDOW};
use crate::papers;

/// How much less public-key time the server takes in KKDD than in KDDD.
pub(crate) const SERVER_SAVING_PERCENT: f64 = 76.0;

fn find<'a>(plans: &'a [Plan], scenario: &Scenario, figure: &str) -> Option<(&'a Plan, &'a [f64])> {
    // What does not cross the wire makes no difference.
    let essence = |each: &Scenario| {
        let mut cells = Scenario {
            key_cache: false,
            warm: false,
            ..*each
        }
        .cells();
        cells.remove(0);
        cells
    };
    let wanted = essence(scenario);
    let mut same = plans
        .iter()
        .filter(|plan| essence(&plan.scenario) == wanted);
    // A model may be a user's own, under the same name.
    let found = same.find_map(|plan| Some((plan, &plan.published.get(figure)?[..])));
    found.filter(|_| !scenario.modelled)
}

/// `figure` is `public_key_bytes` or `wire_bytes`.
pub(crate) fn bytes(scenario: &Scenario, figure: &str) -> Option<usize> {
    static PLANS: LazyLock<Vec<Plan>> =
        LazyLock::new(|| papers::plans(&["stebila-sizes", "stebila-pdk-sizes"]));
    Some(*find(&PLANS, scenario, figure)?.1.first()? as usize)
}

/// The time until the client has the response.
pub(crate) fn response_ms(scenario: &Scenario, conditions: &Conditions) -> Option<f64> {
    static PLANS: LazyLock<Vec<Plan>> = LazyLock::new(|| {
        papers::plans(&["stebila-times", "stebila-pdk-times", "stebila-mutual-times"])
    });
    let (plan, values) = find(&PLANS, scenario, "response_ms")?;
    let window = conditions.shape.initial_window.map(|_| INITIAL_WINDOW);
    let theirs = plan.sweep.conditions(window).ok()?;
    let link = theirs.iter().position(|each| each == conditions)?;
    values.get(link).copied()
}
