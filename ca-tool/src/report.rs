//! What `inspect` prints, as text or as JSON.

use kem_certs::PublicKey;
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
    Rows(Vec<Report>),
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
                Field::Rows(rows) => {
                    let row = |row: &Report| {
                        format!(
                            "  {}\n",
                            joined(row.0.iter().map(|(_, field)| field.line()))
                        )
                    };
                    format!(
                        "{label:21}{}\n{}",
                        rows.len(),
                        rows.iter().map(row).collect::<String>()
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
            Self::Value(Value::Null) | Self::Section(_) | Self::Rows(_) => String::new(),
            Self::Value(other) => other.to_string(),
        }
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, field)| (name, field)))
    }
}
