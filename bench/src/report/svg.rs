//! Drawing: axes, marks and legends. Each style differs in shape or texture as well as in colour.

use crate::output::markup::html as escape;

pub(super) const WIDTH: f64 = 1000.0;
/// About the width of a character, for making room for labels.
pub(super) const CHARACTER: f64 = 7.2;
const INK: &str = "#1a1a1a";
/// From Okabe and Ito's palette for colour-blind readers.
const COLOURS: [&str; 7] = [
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555",
];
const TEXTURES: [&str; 5] = [
    "",
    "M-2 2l4-4M0 8l8-8M6 10l4-4",
    "M3 4h2",
    "M-2 6l4 4M0 0l8 8M6-2l4 4",
    "M4 0v8",
];
const DASHES: [&str; 5] = ["none", "8 4", "2 3", "10 3 2 3", "4 4"];
const MARKS: [&str; 6] = [
    "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z",
    "m-4.5-4.5h9v9h-9z",
    "m0-6l6 10.5h-12z",
    "m0-6.5l6.5 6.5l-6.5 6.5l-6.5-6.5z",
    "m0 6l6-10.5h-12z",
    "m-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
];

/// A whole number with commas between its thousands.
pub(super) fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// Maps values onto pixels, between two round numbers.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    ticks: Ticks,
    start: f64,
    end: f64,
}

#[derive(Clone, Copy)]
enum Ticks {
    /// From zero.
    Linear { step: f64, steps: usize },
    /// Between two powers of ten.
    Logarithmic { first: i32, last: i32 },
}

impl Scale {
    /// Keeps the figures of a damaged file from making endless axes.
    const LIMITS: (f64, f64) = (1e-9, 1e15);

    pub(super) fn new(values: impl IntoIterator<Item = f64>, start: f64, end: f64) -> Self {
        let most = values.into_iter().fold(0.0, f64::max).min(Self::LIMITS.1);
        let most = if most > Self::LIMITS.0 { most } else { 1.0 };
        let unit = 10f64.powf((most / 7.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|factor| factor * unit);
        let step = steps.into_iter().find(|step| most / step <= 7.0);
        let step = step.unwrap_or(10.0 * unit);
        let steps = (most / step).ceil() as usize;
        let ticks = Ticks::Linear { step, steps };
        Self { ticks, start, end }
    }

    /// Logarithmic if the values are positive and lie far apart.
    pub(super) fn fitting(values: &[f64], start: f64, end: f64) -> Self {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = values.iter().copied().fold(0.0, f64::max);
        if least < Self::LIMITS.0 || most > Self::LIMITS.1 || most < 25.0 * least {
            return Self::new([most], start, end);
        }
        let (first, last) = (least.log10().floor() as i32, most.log10().ceil() as i32);
        let ticks = Ticks::Logarithmic { first, last };
        Self { ticks, start, end }
    }

    /// A value beyond the scale goes to its nearer end.
    pub(super) fn at(&self, value: f64) -> f64 {
        let share = match self.ticks {
            Ticks::Linear { step, steps } => value / (step * steps as f64),
            Ticks::Logarithmic { first, last } => {
                (value.max(0.0).log10() - f64::from(first)) / f64::from(last - first)
            }
        };
        self.start + (self.end - self.start) * share.clamp(0.0, 1.0)
    }

    fn ticks(&self) -> Vec<(f64, String)> {
        let tick = |value: f64, step: f64| {
            let label = match -step.log10().floor() as usize {
                0 if step >= 1e6 => format!("{}M", grouped((value / 1e6) as usize)),
                0 => grouped(value as usize),
                decimals => format!("{value:.decimals$}"),
            };
            (self.at(value), label)
        };
        match self.ticks {
            Ticks::Linear { step, steps } => {
                (0..=steps).map(|n| tick(step * n as f64, step)).collect()
            }
            Ticks::Logarithmic { first, last } => {
                let factors = &[1.0, 2.0, 5.0][..if last - first <= 2 { 3 } else { 1 }];
                let decade = |power| factors.iter().map(move |factor| factor * 10f64.powi(power));
                let values = (first..last).flat_map(decade).chain([10f64.powi(last)]);
                values.map(|value| tick(value, value)).collect()
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
}

pub(super) struct Canvas {
    /// Keeps the ids of the charts on one page apart.
    name: &'static str,
    body: String,
}

impl Canvas {
    pub(super) fn new(name: &'static str) -> Self {
        let body = String::new();
        Self { name, body }
    }

    /// The heading takes the top 40 pixels.
    pub(super) fn finish(self, title: &str, height: f64) -> String {
        let title = escape(title);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{WIDTH}\" \
             height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" font-size=\"13\" \
             font-family=\"Helvetica, Arial, sans-serif\" fill=\"{INK}\">\n<title>{title}</title>\n\
             <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
             <text x=\"12\" y=\"26\" font-size=\"17\" font-weight=\"bold\">{title}</text>\n{}</svg>\n",
            self.body
        )
    }

    /// `y` is the middle of the line.
    pub(super) fn text(&mut self, (x, y): (f64, f64), anchor: Anchor, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => " text-anchor=\"middle\"",
            Anchor::End => " text-anchor=\"end\"",
        };
        let (y, text) = (y + 4.5, escape(text));
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\"{anchor}>{text}</text>\n");
    }

    pub(super) fn bold(&mut self, at: (f64, f64), anchor: Anchor, text: &str) {
        self.body += "<g font-weight=\"bold\">";
        self.text(at, anchor, text);
        self.body += "</g>\n";
    }

    /// Grid lines from `top` to `bottom`, with numbers and the title below them.
    pub(super) fn x_axis(&mut self, scale: &Scale, (top, bottom): (f64, f64), title: &str) {
        for (x, label) in scale.ticks() {
            self.stroke(&[(x, top), (x, bottom)], "stroke=\"#ddd\"");
            self.text((x, bottom + 14.0), Anchor::Middle, &label);
        }
        let middle = scale.start.midpoint(scale.end);
        self.text((middle, bottom + 34.0), Anchor::Middle, title);
    }

    /// Grid lines from `left` to `right`, with numbers and the title left of them.
    pub(super) fn y_axis(&mut self, scale: &Scale, (left, right): (f64, f64), title: &str) {
        for (y, label) in scale.ticks() {
            self.stroke(&[(left, y), (right, y)], "stroke=\"#ddd\"");
            self.text((left - 10.0, y), Anchor::End, &label);
        }
        let (x, y) = (left - 62.0, scale.start.midpoint(scale.end));
        self.body += &format!("<g transform=\"rotate(-90 {x:.1} {y:.1})\">");
        self.text((x, y), Anchor::Middle, title);
        self.body += "</g>\n";
    }

    /// A bar from `left` to `right`, around `y`.
    pub(super) fn bar(&mut self, (left, right): (f64, f64), y: f64, height: f64, style: usize) {
        let id = format!("{}-{style}", self.name);
        if !self.body.contains(&id) {
            self.body += &format!(
                "<pattern id=\"{id}\" width=\"8\" height=\"8\" patternUnits=\"userSpaceOnUse\">\
                 <rect width=\"8\" height=\"8\" fill=\"{}\"/>\
                 <path d=\"{}\" stroke=\"#fff\" stroke-width=\"2\"/></pattern>\n",
                pick(&COLOURS, style),
                pick(&TEXTURES, style)
            );
        }
        self.body += &format!(
            "<rect x=\"{left:.1}\" y=\"{:.1}\" width=\"{:.1}\" height=\"{height}\" \
             fill=\"url(#{id})\" stroke=\"{INK}\" stroke-width=\".6\"/>\n",
            y - height / 2.0,
            right - left
        );
    }

    pub(super) fn mark(&mut self, (x, y): (f64, f64), style: usize) {
        self.body += &format!(
            "<path d=\"M{x:.1} {y:.1}{}\" fill=\"{}\" stroke=\"#fff\" stroke-width=\".8\"/>\n",
            pick(&MARKS, style),
            pick(&COLOURS, style)
        );
    }

    /// For a value that is only a bound.
    pub(super) fn hollow_mark(&mut self, (x, y): (f64, f64), style: usize) {
        self.body += &format!(
            "<path d=\"M{x:.1} {y:.1}{}\" fill=\"#fff\" stroke=\"{}\" stroke-width=\"1.5\"/>\n",
            pick(&MARKS, style),
            pick(&COLOURS, style)
        );
    }

    /// A dotted whisker that ends in an arrow, for an interval without an end.
    pub(super) fn arrow(&mut self, x: f64, (from, to): (f64, f64), style: usize) {
        let colour = format!("stroke=\"{}\"", pick(&COLOURS, style));
        let barb = to + if to <= from { 5.0 } else { -5.0 };
        self.stroke(
            &[(x, from), (x, to)],
            &format!("{colour} stroke-dasharray=\"1 2\""),
        );
        self.stroke(&[(x - 3.0, barb), (x, to), (x + 3.0, barb)], &colour);
    }

    pub(super) fn line(&mut self, points: &[(f64, f64)], style: usize) {
        let (colour, dashes) = (pick(&COLOURS, style), pick(&DASHES, style));
        let look = format!("stroke=\"{colour}\" stroke-width=\"2\" stroke-dasharray=\"{dashes}\"");
        self.stroke(points, &look);
    }

    /// For whiskers, and for tying a label to its mark.
    pub(super) fn thin_line(&mut self, ends: [(f64, f64); 2], style: usize) {
        self.stroke(&ends, &format!("stroke=\"{}\"", pick(&COLOURS, style)));
    }

    /// Lays out the entries in lines from `top`, and returns where they end. `sample` draws a style
    /// around a point.
    pub(super) fn legend<'a>(
        &mut self,
        top: f64,
        entries: impl IntoIterator<Item = (usize, &'a str)>,
        sample: fn(&mut Self, (f64, f64), usize),
    ) -> f64 {
        let (mut x, mut y) = (12.0, top + 11.0);
        for (style, label) in entries {
            let width = 56.0 + label.chars().count() as f64 * CHARACTER;
            if x > 12.0 && x + width > WIDTH {
                (x, y) = (12.0, y + 22.0);
            }
            sample(self, (x + 18.0, y), style);
            self.text((x + 42.0, y), Anchor::Start, label);
            x += width;
        }
        y + 19.0
    }

    fn stroke(&mut self, points: &[(f64, f64)], look: &str) {
        let points = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}"));
        let points = Vec::from_iter(points).join(" ");
        self.body += &format!("<polyline points=\"{points}\" fill=\"none\" {look}/>\n");
    }
}

/// The lists' lengths share no factor, so styles stay distinct long after one list wraps around.
fn pick(choices: &[&'static str], style: usize) -> &'static str {
    choices[style % choices.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(most: f64) -> Vec<String> {
        let scale = Scale::new([most], 0.0, 100.0);
        assert!(scale.at(most) <= 100.0);
        Vec::from_iter(scale.ticks().into_iter().map(|(_, label)| label))
    }

    #[test]
    fn axes_start_at_zero_and_have_round_ticks() {
        assert_eq!(
            labels(17_094.0),
            ["0", "5,000", "10,000", "15,000", "20,000"]
        );
        assert_eq!(
            labels(0.3),
            ["0.00", "0.05", "0.10", "0.15", "0.20", "0.25", "0.30"]
        );
        assert_eq!(labels(0.0).last().unwrap(), "1.0");
        assert!(labels(5e-324).len() < 9 && labels(f64::MAX).len() < 9);
    }

    #[test]
    fn values_far_apart_get_an_axis_of_decades() {
        let ticks = Scale::fitting(&[0.5, 80.0], 0.0, 3.0).ticks();
        let ticks = Vec::from_iter(ticks.iter().map(|(at, label)| format!("{at:.0}: {label}")));
        assert_eq!(ticks, ["0: 0.1", "1: 1", "2: 10", "3: 100"]);
    }
}
