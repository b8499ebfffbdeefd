//! The rows as tables, one for each kind of measurement.

use serde::Serialize;

use super::{Row, ratios};
use crate::lab::{cell, count_cell};
use crate::output::{self, Align, Table};
use crate::stats::Figures;

pub(crate) fn tables(rows: &[Row]) -> Vec<Table> {
    let having = |has: fn(&Row) -> bool| rows.iter().filter(move |row| has(row));
    let cpu = having(|row| row.cpu.handshakes > 0 || row.failures.failures > 0).map(CpuRow);
    let rate = having(|row| !row.connections_per_second.is_empty()).map(RateRow);
    let bulk = having(|row| {
        let resident = row.server_memory.and_then(|memory| memory.idle_resident);
        row.bulk_mb_per_s.is_some() || resident.is_some()
    });
    let bulk = bulk.map(BulkRow);
    let memory = having(|row| row.server_memory.is_some()).map(MemoryRow);
    vec![
        Table::new(
            "cpu",
            "CPU time of a handshake, in µs",
            &Vec::from_iter(cpu),
        ),
        Table::new(
            "rate",
            "Connections per second over loopback, by ML-KEM back end",
            &Vec::from_iter(rate),
        ),
        Table::new(
            "memory",
            "Peak memory of a connection, in bytes",
            &Vec::from_iter(memory),
        ),
        Table::new("bulk", "Established connections", &Vec::from_iter(bulk)),
        Table::new("ratios", "Ratios", &ratios::all(rows)),
    ]
}

fn rate(row: &Row, backend: &str) -> String {
    Figures::of(row).cell(&format!("connections_per_second.{backend}"), 0)
}

/// Defines a view of a [`Row`]: the entrant's columns, then these.
macro_rules! view {
    ($name:ident, |$row:ident| $($heading:literal: $cell:expr,)+) => {
        #[derive(Serialize)]
        struct $name<'a>(&'a Row);

        impl output::Row for $name<'_> {
            const COLUMNS: &'static [(&'static str, Align)] = &[
                ("label", Align::Left),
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
    "avx512": rate(row, "avx512"),
    "avx512-base": rate(row, "avx512-base"),
    "avx2": rate(row, "avx2"),
    "portable": rate(row, "portable"),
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
    "MB/s": Figures::of(row).cell("bulk_mb_per_s", 0),
    "QUIC MB/s": Figures::of(row).cell("quic_bulk_mb_per_s", 0),
    "idle server: heap bytes": count_cell(row.server_memory.map(|m| m.idle_heap)),
    "resident": count_cell(row.server_memory.and_then(|m| m.idle_resident)),
    "idle client: heap bytes": count_cell(row.client_memory.map(|m| m.idle_heap)),
    "resident": count_cell(row.client_memory.and_then(|m| m.idle_resident)),
);
