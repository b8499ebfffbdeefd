//! The results as JSON and CSV.

use anyhow::Result;
use serde_json::json;

use super::Results;
use crate::network;
use crate::output::csv::{both, text};

/// Each file's name and text. A CSV file with no rows yet is empty.
pub(super) fn files(results: &Results) -> Result<Vec<(&'static str, String)>> {
    let objects = results.sizes.iter();
    let objects = objects.flat_map(|row| row.objects.iter().map(|each| both(&row.scenario, each)));
    let turns = results.handshake.iter().flat_map(|row| {
        let turn = |[client, server]: &[f64; 2]| json!({"client_us": client, "server_us": server});
        (row.cpu.turns_us.iter()).map(move |each| both(&row.entrant, turn(each)))
    });
    Ok(vec![
        ("report.json", serde_json::to_string_pretty(results)? + "\n"),
        ("sizes.csv", text(&results.sizes)?),
        ("sizes-objects.csv", text(objects)?),
        ("kem.csv", text(&results.kem)?),
        ("primitives.csv", text(&results.primitives)?),
        ("handshake.csv", text(&results.handshake)?),
        ("handshake-samples.csv", text(turns)?),
        ("calibration.csv", text(&results.calibration)?),
        ("network.csv", text(&results.network)?),
        (
            "network-samples.csv",
            network::samples_csv(&results.network)?,
        ),
    ])
}
