//! What `inspect` prints, as text or as JSON.

use kem_certs::{PublicKey, Revocation, format_time};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::console::joined;

/// Named values, in the order in which both forms of output show them.
#[derive(Default)]
pub(crate) struct Report(Vec<(&'static str, Field)>);

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Field {
    Value(Value),
    Section(Report),
    /// Made into rows one at a time, since there can be hundreds of thousands.
    Revocations(#[serde(serialize_with = "rows")] Vec<Revocation>),
}

impl Report {
    pub(crate) fn of(kind: &str) -> Self {
        Self::default().with("type", kind)
    }

    pub(crate) fn with(self, name: &'static str, value: impl Into<Value>) -> Self {
        self.with_field(name, Field::Value(value.into()))
    }

    pub(crate) fn with_field(mut self, name: &'static str, field: Field) -> Self {
        self.0.push((name, field));
        self
    }

    pub(crate) fn with_key(self, key: &PublicKey) -> Self {
        self.with("algorithm", key.algorithm().name())
            .with("key_fingerprint", hex::encode(key.fingerprint()))
    }

    /// Leaves out fields that are empty.
    pub(crate) fn text(&self, indent: usize) -> String {
        let mut text = String::new();
        for (name, field) in &self.0 {
            let label = format!("{:indent$}{}:", "", name.replace('_', " "));
            text += &match field {
                Field::Section(section) => format!("{label}\n{}", section.text(indent + 2)),
                Field::Revocations(rows) => {
                    let line = |entry| {
                        format!(
                            "  {}\n",
                            joined(row(entry).0.iter().map(|(_, field)| field.line()))
                        )
                    };
                    format!(
                        "{label:21}{}\n{}",
                        rows.len(),
                        rows.iter().map(line).collect::<String>()
                    )
                }
                Field::Value(_) => match field.line() {
                    line if line.is_empty() => line,
                    line => format!("{label:21}{line}\n"),
                },
            };
        }
        text
    }
}

impl Field {
    fn line(&self) -> String {
        match self {
            Self::Value(Value::String(text)) => text.clone(),
            Self::Value(Value::Array(items)) => joined(items.iter().filter_map(Value::as_str)),
            Self::Value(Value::Null) | Self::Section(_) | Self::Revocations(_) => String::new(),
            Self::Value(other) => other.to_string(),
        }
    }
}

fn row(entry: &Revocation) -> Report {
    Report::default()
        .with("serial", entry.serial.to_string())
        .with("time", format_time(entry.time))
        .with("reason", entry.reason.to_string())
}

fn rows<S: Serializer>(entries: &[Revocation], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.iter().map(row))
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name, field)))
    }
}
