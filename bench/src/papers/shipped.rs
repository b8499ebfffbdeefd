//! The published tables. Each is a scenario file with a `[paper]` section.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::input::Input;
use crate::lab::plan::Plan;
use crate::lab::scenario_file::ScenarioFile;

macro_rules! files {
    ($($name:literal,)+) => {
        [$(($name, include_str!(concat!("../../papers/", $name, ".toml")))),+]
    };
}

/// Each name begins with its paper's, from [`PAPERS`].
pub(super) const FILES: [(&str, &str); 17] = files![
    "stebila-sizes",
    "stebila-pdk-sizes",
    "stebila-cpu",
    "stebila-times",
    "stebila-pdk-times",
    "stebila-mutual-times",
    "schwabe-sizes",
    "zheng-cycles",
    "zheng-transforms",
    "zheng-rates",
    "zheng-transform-rates",
    "bernstein-cycles",
    "bernstein-batches",
    "bernstein-rates",
    "zhao-cycles",
    "zhao-device-sizes",
    "zhao-device-times",
];

/// A name, the source, and what has no table here.
pub(super) const PAPERS: [(&str, &str, &[&str]); 5] = [
    (
        "stebila",
        "Stebila, \"Integrating post-quantum cryptography into protocols: the case of TLS\" (talk, 2021)",
        &[
            "the charts of Paquin, Stebila and Tamvada on packet loss, which give no numbers; network --loss makes their like",
            "the sizes of single algorithms, which are the inputs of the models",
            "the sizes of root keys and cached keys, which no handshake sends",
        ],
    ),
    (
        "schwabe",
        "Schwabe, Stebila and Wiggers, \"Post-Quantum TLS Without Handshake Signatures\" (CCS 2020)",
        &[
            "SFGG and SSGG with the intermediate sent, since a GeMSS key exceeds the 64 KiB of a certificate here",
            "table 2, which the talk's tables of CPU and handshake times bring up to date",
        ],
    ),
    (
        "zheng",
        "Zheng and others, \"Faster Post-Quantum TLS 1.3 Based on ML-KEM: Implementation and Assessment\" (2024)",
        &[
            "the hybrid of X448 and ML-KEM-768 in table 4, since this stack has no X448",
            "table 1, which compares security proofs",
        ],
    ),
    (
        "bernstein",
        "Bernstein, Brumley, Chen and Tuveri, \"OpenSSLNTRU: Faster post-quantum TLS key exchange\" (USENIX Security 2022)",
        &[
            "ntruhrss701 in table 1, which this stack lacks",
            "the memory rows of table 3; the command sntrup gives our heap for each batch",
            "table 2, which compares designs",
        ],
    ),
    (
        "zhao",
        "Zhao and Jafarbeiki, \"Securing Communications in the Post-Quantum Era\" (tutorial, AsiaCCS 2023)",
        &[
            "pqm4's cycles, which are the inputs of the models whose names end in M4",
            "memory, code size and energy, which need the board",
            "the times of the rows with BIKE, HQC, SIKE, RSA and ECDSA, whose cost on the board it does not give",
            "its charts of packet loss, which give no numbers",
        ],
    ),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Paper {
    pub(super) title: String,
    pub(super) text: String,
    pub(super) measure: Measure,
    /// Each figure's name and heading.
    pub(super) columns: Vec<(String, String)>,
    #[serde(default)]
    pub(super) primitives: Vec<Primitive>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Measure {
    Sizes,
    Cpu,
    Rate,
    Network,
    Kem,
    Sntrup,
    Primitives,
}

/// A row of cycles. Its figures are operations, with `-N` added for a batch of N.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Primitive {
    pub(super) label: String,
    pub(super) algorithm: String,
    /// Without one, it is our fastest.
    pub(super) backend: Option<String>,
    pub(super) published: BTreeMap<String, f64>,
}

pub(super) fn input(name: &str) -> Input {
    let text = FILES.iter().find(|(each, _)| *each == name);
    Input {
        path: format!("{name}.toml").into(),
        text: text.map_or("", |(_, text)| text).to_owned(),
    }
}

pub(super) fn paper(name: &str) -> Result<Paper> {
    #[derive(Deserialize)]
    struct File {
        paper: Paper,
    }
    Ok(input(name).toml::<File>()?.paper)
}

/// The scenarios of these tables. A user's model that takes a shipped name may spoil some.
pub(crate) fn plans(names: &[&str]) -> Vec<Plan> {
    let files = names
        .iter()
        .flat_map(|name| ScenarioFile::parse(&input(name)));
    files.flat_map(|file| file.plans).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_published_figure_has_a_column_and_a_value_for_each_link() {
        for (name, _) in FILES {
            let (paper, file) = (
                paper(name).unwrap(),
                ScenarioFile::parse(&input(name)).unwrap(),
            );
            let has_column = |figure: &String| paper.columns.iter().any(|(own, _)| own == figure);
            assert!(file.plans.len() + paper.primitives.len() > 0, "{name}");
            assert!(
                paper
                    .primitives
                    .iter()
                    .flat_map(|row| row.published.keys())
                    .all(has_column)
            );
            for plan in &file.plans {
                let links = match paper.measure {
                    Measure::Network => plan.sweep.conditions(None).unwrap().len(),
                    _ => 1,
                };
                for (figure, values) in &plan.published {
                    assert!(
                        has_column(figure) && values.len() == links,
                        "{name}: {figure}"
                    );
                }
            }
        }
    }
}
