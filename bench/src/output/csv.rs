//! Rows as CSV.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

/// A row with the fields of both.
#[derive(Serialize)]
pub(crate) struct Both<A, B> {
    #[serde(flatten)]
    first: A,
    #[serde(flatten)]
    second: B,
}

pub(crate) fn both<A, B>(first: A, second: B) -> Both<A, B> {
    Both { first, second }
}

/// The columns are the JSON fields. Nested ones are joined by a dot, and lists are left out.
pub(crate) fn text(rows: impl IntoIterator<Item: Serialize>) -> Result<String> {
    let mut columns: Vec<String> = Vec::new();
    let mut records = Vec::new();
    for row in rows {
        let mut cells = Vec::new();
        flatten("", serde_json::to_value(row)?, &mut cells);
        for (name, _) in &cells {
            if !columns.contains(name) {
                columns.push(name.clone());
            }
        }
        records.push(HashMap::<_, _>::from_iter(cells));
    }
    // Where an object is null in some rows, it has columns from the others.
    let names = columns.clone();
    columns.retain(|name| !names.iter().any(|n| n.starts_with(&format!("{name}."))));
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    if !records.is_empty() {
        writer.write_record(&columns)?;
    }
    for record in records {
        writer.write_record(
            columns
                .iter()
                .map(|name| record.get(name).map_or("", |s| s)),
        )?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn flatten(name: &str, value: Value, cells: &mut Vec<(String, String)>) {
    let text = match value {
        Value::Object(fields) => {
            let dot = if name.is_empty() { "" } else { "." };
            for (key, value) in fields {
                flatten(&format!("{name}{dot}{key}"), value, cells);
            }
            return;
        }
        Value::Array(_) => return,
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text,
        other => other.to_string(),
    };
    cells.push((name.to_owned(), text));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_of_different_shapes_share_columns_and_text_stays_text() {
        let rows = [
            json!({"a": "x,\"y\"", "b": null, "c": [1]}),
            json!({"a": "=1+1", "b": {"d": -2.5}, "c": []}),
        ];
        let expected = "a,b.d\n\"x,\"\"y\"\"\",\n'=1+1,-2.5\n";
        assert_eq!(text(rows).unwrap(), expected);
    }
}
