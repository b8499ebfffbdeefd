//! Estimates with their 95% confidence intervals.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::lab::rounded;
use crate::measure;

/// An end of the interval is `None` if the samples do not bound it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub(crate) value: f64,
    pub(crate) low: Option<f64>,
    pub(crate) high: Option<f64>,
    /// Set if censored samples leave only a bound on the value.
    pub(crate) bound: Option<Bound>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Bound {
    AtLeast,
    AtMost,
}

/// What is known of one sample. The two ends differ if it is censored.
#[derive(Clone, Copy)]
pub(crate) struct Observation {
    least: f64,
    most: f64,
}

impl Observation {
    pub(crate) fn exactly(value: f64) -> Self {
        Self {
            least: value,
            most: value,
        }
    }

    pub(crate) fn at_least(least: f64) -> Self {
        Self {
            least,
            most: f64::INFINITY,
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            least: self.least - other.most,
            most: self.most - other.least,
        }
    }
}

impl Estimate {
    pub(crate) fn around(value: f64, half_width: Option<f64>) -> Self {
        Self {
            value,
            low: half_width.map(|half| value - half),
            high: half_width.map(|half| value + half),
            bound: None,
        }
    }

    /// A quantile, from order statistics, which assume nothing about the distribution.
    ///
    /// It holds whatever the censored samples really were. `fraction` is strictly between 0 and 1.
    pub(crate) fn quantile(
        samples: impl IntoIterator<Item = Observation>,
        fraction: f64,
    ) -> Option<Self> {
        let ends = samples.into_iter().map(|each| (each.least, each.most));
        let (mut least, mut most): (Vec<f64>, Vec<f64>) = ends.unzip();
        least.first()?;
        let finite = |value: f64| value.is_finite().then_some(value);
        let limits = [&mut least, &mut most].map(|ends| finite(measure::quantile(ends, fraction)));
        let (value, bound) = match limits {
            [Some(least), Some(most)] if least == most => (least, None),
            [Some(least), _] => (least, Some(Bound::AtLeast)),
            [None, most] => (most?, Some(Bound::AtMost)),
        };
        least.sort_by(f64::total_cmp);
        most.sort_by(f64::total_cmp);
        let count = least.len();
        let low = surely_below(count, fraction).checked_sub(1);
        let high = most.get(count - surely_below(count, 1.0 - fraction));
        Some(Self {
            value,
            low: low.and_then(|index| finite(least[index])),
            high: high.copied().and_then(finite),
            bound,
        })
    }

    pub(crate) fn median(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        Self::quantile(samples.into_iter().map(Observation::exactly), 0.5)
    }

    /// The ratio of two means, whose samples were taken in pairs. What moves both cancels.
    pub(crate) fn ratio_of_means(pairs: &[(f64, f64)]) -> Option<Self> {
        let above: f64 = pairs.iter().map(|pair| pair.0).sum();
        let below: f64 = pairs.iter().map(|pair| pair.1).sum();
        let (ratio, mean_below) = (above / below, below / pairs.len() as f64);
        let residuals = pairs.iter().map(|(a, b)| (a - ratio * b) / mean_below);
        let half_width = half_width(&Vec::from_iter(residuals));
        (ratio.is_finite()).then(|| Self::around(ratio, half_width))
    }

    /// The ratio of two positive estimates, with the widest interval that theirs allow.
    pub(crate) fn over(self, other: Self) -> Option<Self> {
        let divide = |a: Option<f64>, b: Option<f64>| Some(a? / b.filter(|&b| b > 0.0)?);
        let bound = match (self.bound, other.bound) {
            (bound, None) => bound,
            (None, Some(Bound::AtLeast)) => Some(Bound::AtMost),
            _ => return None,
        };
        Some(Self {
            value: divide(Some(self.value), Some(other.value))?,
            low: divide(self.low, other.high),
            high: divide(self.high, other.low),
            bound,
        })
    }

    /// `change` must be increasing.
    pub(crate) fn map(self, change: impl Fn(f64) -> f64) -> Self {
        Self {
            value: change(self.value),
            low: self.low.map(&change),
            high: self.high.map(&change),
            bound: self.bound,
        }
    }

    /// Which side of zero the whole interval is on, if it is on one.
    pub(crate) fn sign(self) -> Option<std::cmp::Ordering> {
        let is_above = self.low.is_some_and(|low| low > 0.0);
        let is_below = self.high.is_some_and(|high| high < 0.0);
        (is_above != is_below).then(|| is_above.cmp(&is_below))
    }

    pub(crate) fn bare_cell(self, decimals: usize) -> String {
        let sign = match self.bound {
            None => "",
            Some(Bound::AtLeast) => "≥ ",
            Some(Bound::AtMost) => "≤ ",
        };
        format!("{sign}{:.decimals$}", self.value)
    }

    pub(crate) fn cell(self, decimals: usize) -> String {
        let end = |end: Option<f64>| end.map_or("?".to_owned(), |end| format!("{end:.decimals$}"));
        let value = self.bare_cell(decimals);
        match (self.low, self.high) {
            (Some(low), Some(high)) if low == high && self.bound.is_none() => value,
            _ => format!("{value} [{}, {}]", end(self.low), end(self.high)),
        }
    }
}

/// Of the interval of a mean, by Student's t.
pub(crate) fn half_width(samples: &[f64]) -> Option<f64> {
    let count = samples.len() as f64;
    let mean = samples.iter().sum::<f64>() / count;
    let squares: f64 = samples.iter().map(|each| (each - mean).powi(2)).sum();
    let t = || distrs::StudentsT::ppf(0.975, count - 1.0);
    (count > 1.0).then(|| t() * (squares / (count - 1.0) / count).sqrt())
}

/// How many of `count` samples lie below the true quantile, with 97.5% confidence. The number
/// below it is binomial.
fn surely_below(count: usize, fraction: f64) -> usize {
    // In logarithms, since the first terms underflow.
    let mut log_term = count as f64 * (1.0 - fraction).ln();
    let mut at_most = 0.0;
    for below in 0..count {
        at_most += log_term.exp();
        if at_most > 0.025 {
            return below;
        }
        log_term +=
            ((count - below) as f64 / (below + 1) as f64 * fraction / (1.0 - fraction)).ln();
    }
    count
}

/// Estimates as fields of JSON: `x`, with `x_low` and `x_high` or else `x_error`, and `x_bound`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Figures(Map<String, Value>);

impl Figures {
    /// All the fields of a row.
    pub(crate) fn of(row: &impl Serialize) -> Self {
        match serde_json::to_value(row) {
            Ok(Value::Object(fields)) => Self(fields),
            _ => Self::default(),
        }
    }

    pub(crate) fn put(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub(crate) fn set(&mut self, name: &str, estimate: Option<Estimate>, decimals: i32) {
        let estimate = estimate.map(|each| each.map(|value| rounded(value, decimals)));
        self.put(name, estimate.map(|each| each.value));
        self.put(&format!("{name}_low"), estimate.and_then(|each| each.low));
        self.put(&format!("{name}_high"), estimate.and_then(|each| each.high));
        if let Some(bound) = estimate.and_then(|each| each.bound) {
            self.put(&format!("{name}_bound"), serde_json::json!(bound));
        }
    }

    /// `x.y` is the field `y` of `x`. A whole number is exact.
    pub(crate) fn get(&self, name: &str) -> Option<Estimate> {
        let (outer, inner) = name.split_once('.').unzip();
        let field = |suffix: &str| {
            let field = self.0.get(&format!("{}{suffix}", outer.unwrap_or(name)))?;
            inner.map_or(Some(field), |inner| field.get(inner))
        };
        let number = |suffix| field(suffix)?.as_f64();
        let error = number("_error").or(field("")?.is_u64().then_some(0.0));
        let around = Estimate::around(number("")?, error);
        Some(Estimate {
            low: number("_low").or(around.low),
            high: number("_high").or(around.high),
            bound: field("_bound").and_then(|bound| Bound::deserialize(bound).ok()),
            ..around
        })
    }

    pub(crate) fn value(&self, name: &str) -> Option<f64> {
        Some(self.get(name)?.value)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// With its interval. It is empty where nothing was measured.
    pub(crate) fn cell(&self, name: &str, decimals: usize) -> String {
        self.get(name)
            .map_or_else(String::new, |e| e.cell(decimals))
    }

    pub(crate) fn bare_cell(&self, name: &str, decimals: usize) -> String {
        (self.get(name)).map_or_else(String::new, |e| e.bare_cell(decimals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples are 1 to `count`, and those above `limit` are censored there.
    fn ranks(count: u32, limit: u32) -> Vec<Observation> {
        let observe = |rank: u32| match rank > limit {
            true => Observation::at_least(limit.into()),
            false => Observation::exactly(rank.into()),
        };
        (1..=count).rev().map(observe).collect()
    }

    fn quantile(samples: &[Observation], fraction: f64) -> String {
        let estimate = Estimate::quantile(samples.to_vec(), fraction);
        estimate.map_or("nothing".to_owned(), |estimate| estimate.cell(0))
    }

    #[test]
    fn the_median_of_100_lies_between_ranks_40_and_61() {
        assert_eq!(quantile(&ranks(100, 100), 0.5), "50 [40, 61]");
    }

    /// 0.95^71 is just above 0.025, and 0.95^72 just below.
    #[test]
    fn too_few_samples_leave_an_end_open() {
        assert!(quantile(&ranks(71, 71), 0.95).ends_with(", ?]"));
        assert!(quantile(&ranks(72, 72), 0.95).ends_with(", 72]"));
        assert_eq!(quantile(&ranks(1, 1), 0.5), "1 [?, ?]");
        assert_eq!(quantile(&[], 0.5), "nothing");
    }

    #[test]
    fn many_samples_do_not_underflow() {
        let samples = ranks(100_000, 100_000);
        assert_eq!(quantile(&samples, 0.5), "50000 [49690, 50311]");
    }

    #[test]
    fn censored_samples_keep_their_rank() {
        // Without the 20 that are censored, these would be 40 and 76.
        assert_eq!(quantile(&ranks(100, 80), 0.5), "50 [40, 61]");
        assert_eq!(quantile(&ranks(100, 80), 0.95), "≥ 80 [80, ?]");
        assert_eq!(quantile(&ranks(100, 55), 0.5), "50 [40, ?]");
        assert_eq!(quantile(&ranks(100, 0), 0.5), "≥ 0 [0, ?]");
    }

    #[test]
    fn a_sample_that_is_censored_early_may_lie_on_either_side() {
        let mut samples = ranks(4, 4);
        samples.push(Observation::at_least(0.0));
        assert_eq!(quantile(&samples, 0.5), "≥ 2 [?, ?]");
    }

    #[test]
    fn differences_of_pairs_know_what_censoring_leaves() {
        let (done, stalled) = (Observation::exactly(10.0), Observation::at_least(30.0));
        let of_nine = |a: Observation, b| quantile(&[a.minus(b); 9], 0.5);
        assert_eq!(of_nine(stalled, done), "≥ 20 [20, ?]");
        assert_eq!(of_nine(done, stalled), "≤ -20 [?, -20]");
        assert_eq!(of_nine(stalled, stalled), "nothing");
        // A shift far below the spread shows in pairs.
        let shifted = |x: u32| Observation::exactly(f64::from(x) * 100.0 + 1.0);
        let pairs = (0..9).map(|x| shifted(x).minus(Observation::exactly(f64::from(x) * 100.0)));
        assert_eq!(quantile(&Vec::from_iter(pairs), 0.5), "1");
    }

    /// The standard errors are 1 and 1/√2, and t is 12.706 and 2.776.
    #[test]
    fn few_samples_widen_a_mean_by_students_t() {
        let half = |samples: &[f64]| half_width(samples).map(|half| rounded(half, 3));
        assert_eq!(half(&[1.0, 3.0]), Some(12.706));
        assert_eq!(half(&[1.0, 2.0, 3.0, 4.0, 5.0]), Some(1.963));
        assert_eq!(half(&[1.0]), None);
    }

    #[test]
    fn drift_that_both_sides_share_leaves_a_ratio_exact() {
        let ratio = |pairs: &[(f64, f64)]| Estimate::ratio_of_means(pairs).map(|r| r.cell(3));
        assert_eq!(ratio(&[(2.0, 1.0), (8.0, 4.0)]).unwrap(), "2.000");
        // The residuals are ∓0.1, so the standard error is 0.1.
        let noisy = ratio(&[(19.0, 10.0), (21.0, 10.0)]);
        assert_eq!(noisy.unwrap(), "2.000 [0.729, 3.271]");
        assert_eq!(ratio(&[]), None);
    }

    #[test]
    fn estimates_come_back_from_their_fields() {
        let estimate = Estimate::quantile(ranks(100, 80), 0.95);
        let mut figures = Figures::default();
        figures.set("x", estimate, 1);
        assert_eq!(figures.get("x"), estimate);
        let row = serde_json::json!({"n": 3, "a": {"b": 5.0}, "a_error": {"b": 1.0}});
        let figures = Figures::of(&row);
        assert_eq!(
            [figures.cell("n", 0), figures.cell("a.b", 0)],
            ["3", "5 [4, 6]"]
        );
    }
}
