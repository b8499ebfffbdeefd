//! The rows as tables, one for each kind of measurement.

use serde::Serialize;

use super::{Row, ratios};
use crate::lab::{cell, count_cell};
use crate::output::{self, Align, Section};

/// The tables that have any rows.
pub(crate) fn sections(rows: &[Row]) -> Vec<Section> {
    let having = |has: fn(&Row) -> bool| rows.iter().filter(move |row| has(row));
    let cpu = having(|row| row.cpu.handshakes > 0 || row.failures.failures > 0).map(CpuRow);
    let rate = having(|row| !row.connections_per_second.is_empty()).map(RateRow);
    let bulk = having(|row| row.bulk_mb_per_s.is_some()).map(BulkRow);
    let memory = having(|row| row.server_memory.is_some()).map(MemoryRow);
    let mut sections = vec![
        Section::new("CPU time of a handshake, in µs", &Vec::from_iter(cpu)),
        Section::new(
            "Connections per second over loopback, by ML-KEM back end",
            &Vec::from_iter(rate),
        ),
        Section::new(
            "Peak memory of a connection, in bytes",
            &Vec::from_iter(memory),
        ),
        Section::new("Established connections", &Vec::from_iter(bulk)),
        Section::new("Ratios", &ratios::all(rows)),
    ];
    sections.retain(|section| !section.cells.is_empty());
    sections
}

/// Defines a view of a [`Row`]: the entrant's columns, then these.
macro_rules! view {
    ($name:ident, |$row:ident| $($heading:literal: $cell:expr,)+) => {
        #[derive(Serialize)]
        struct $name<'a>(&'a Row);

        impl output::Row for $name<'_> {
            const COLUMNS: &'static [(&'static str, Align)] = &[
                ("mode", Align::Left),
                ("group", Align::Left),
                ("leaf", Align::Left),
                ("chain", Align::Left),
                ("implementation", Align::Left),
                $(($heading, Align::Right),)+
            ];

            fn cells(&self) -> Vec<String> {
                let $row = self.0;
                [$row.entrant.cells(), vec![$($cell),+]].concat()
            }
        }
    };
}

view!(CpuRow, |row|
    "server": cell(row.cpu.server_us, 1),
    "±": cell(row.cpu.server_us_error, 1),
    "public-key": cell(row.cpu.server_public_key_us, 1),
    "client": cell(row.cpu.client_us, 1),
    "±": cell(row.cpu.client_us_error, 1),
    "public-key": cell(row.cpu.client_public_key_us, 1),
    "failures": row.failures.failures.to_string(),
);

view!(RateRow, |row|
    "avx512": cell(row.connections_per_second.get("avx512").copied(), 0),
    "avx512-base": cell(row.connections_per_second.get("avx512-base").copied(), 0),
    "avx2": cell(row.connections_per_second.get("avx2").copied(), 0),
    "portable": cell(row.connections_per_second.get("portable").copied(), 0),
);

view!(MemoryRow, |row|
    "server heap": count_cell(row.server_memory.map(|m| m.pooled_peak_heap)),
    "stack": count_cell(row.server_memory.and_then(|m| m.pooled_peak_stack)),
    "client heap": count_cell(row.client_memory.map(|m| m.peak_heap)),
    "stack": count_cell(row.client_memory.and_then(|m| m.peak_stack)),
    "with key pool: heap": count_cell(row.client_memory.map(|m| m.pooled_peak_heap)),
    "stack": count_cell(row.client_memory.and_then(|m| m.pooled_peak_stack)),
);

view!(BulkRow, |row|
    "MB/s": cell(row.bulk_mb_per_s, 0),
    "idle server: heap bytes": count_cell(row.server_memory.map(|m| m.idle_heap)),
    "resident": count_cell(row.server_memory.and_then(|m| m.idle_resident)),
    "idle client: heap bytes": count_cell(row.client_memory.map(|m| m.idle_heap)),
    "resident": count_cell(row.client_memory.and_then(|m| m.idle_resident)),
);
