//! TOML tables whose faults name their line.
//!
//! A value is parsed from its text, by the function that parses the flag. serde would need a second
//! parser for each, and cannot both share keys between tables and refuse unknown ones.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Origin;
use crate::shared::failure::Failure;
use crate::shared::leaf::shorten;

const MAX_QUOTED_LEN: usize = 64;

type Result<T> = std::result::Result<T, Failure>;
type Value<'a> = Spanned<DeValue<'a>>;

pub(super) struct Lines<'a> {
    path: &'a Path,
    /// The offset of each newline.
    ends: Vec<usize>,
}

pub(super) struct Table<'a> {
    lines: &'a Lines<'a>,
    entries: &'a DeTable<'a>,
    pub(super) offset: usize,
    /// The keys that were asked for.
    known: Vec<&'static str>,
}

impl<'a> Lines<'a> {
    pub(super) fn of(path: &'a Path, bytes: &[u8]) -> Self {
        let ends = (0..bytes.len()).filter(|&at| bytes[at] == b'\n').collect();
        Self { path, ends }
    }

    fn origin(&self, offset: usize) -> Origin {
        let line = 1 + self.ends.partition_point(|&end| end < offset);
        Origin(Some(format!("{}: line {line}", self.path.display())))
    }

    pub(super) fn fault(&self, offset: usize, cause: impl Display) -> Failure {
        self.origin(offset).blame(Failure::new(cause))
    }
}

impl<'a> Table<'a> {
    pub(super) fn new(lines: &'a Lines<'a>, entries: &'a DeTable<'a>, offset: usize) -> Self {
        Self {
            lines,
            entries,
            offset,
            known: Vec::new(),
        }
    }

    pub(super) fn origin(&self) -> Origin {
        self.lines.origin(self.offset)
    }

    /// A path is relative to the file.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        self.lines.path.parent().unwrap_or(Path::new("")).join(path)
    }

    pub(super) fn one<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        let value = self.get(key);
        value
            .map(|value| self.parse(key, value, &parse))
            .transpose()
    }

    /// A single value counts as a list of one.
    pub(super) fn list<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<Vec<T>>> {
        let Some(value) = self.get(key) else {
            return Ok(None);
        };
        let items = match value.get_ref() {
            DeValue::Array(items) => &items[..],
            _ => std::slice::from_ref(value),
        };
        let items = items.iter().map(|item| self.parse(key, item, &parse));
        items.collect::<Result<_>>().map(Some)
    }

    pub(super) fn switch(&mut self, key: &'static str) -> Result<Option<bool>> {
        let value = self.get(key);
        let read = |value: &Value<'_>| {
            let on = value.get_ref().as_bool();
            on.ok_or_else(|| self.fault(key, value, "give true or false, without quotes"))
        };
        value.map(read).transpose()
    }

    pub(super) fn is_on(&mut self, key: &'static str) -> Result<bool> {
        Ok(self.switch(key)?.unwrap_or(false))
    }

    pub(super) fn path(&mut self, key: &'static str) -> Result<Option<PathBuf>> {
        Ok(self.one(key, parse_path)?.map(|path| self.resolve(&path)))
    }

    pub(super) fn paths(&mut self, key: &'static str) -> Result<Vec<PathBuf>> {
        let paths = self.list(key, parse_path)?.unwrap_or_default();
        Ok(paths.iter().map(|path| self.resolve(path)).collect())
    }

    /// `header` is how the file begins each.
    pub(super) fn tables(&mut self, key: &'static str, header: &str) -> Result<Vec<Self>> {
        let Some(value) = self.get(key) else {
            return Ok(Vec::new());
        };
        let wrong = |value| self.fault(key, value, format_args!("begin each with {header}"));
        let items = value.get_ref().as_array().ok_or_else(|| wrong(value))?;
        let table = |item: &'a Value<'a>| {
            let entries = item.get_ref().as_table().ok_or_else(|| wrong(item))?;
            Ok(Self::new(self.lines, entries, item.span().start))
        };
        items.iter().map(table).collect()
    }

    /// Fails at the first key that nobody has asked for.
    pub(super) fn finish(mut self, place: &str) -> Result<()> {
        let keys = self.entries.keys();
        let unknown = keys.filter(|key| !self.known.contains(&&**key.get_ref()));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        self.known.sort_unstable();
        let (name, known) = (
            shorten(key.get_ref(), MAX_QUOTED_LEN),
            self.known.join(", "),
        );
        let cause = format_args!("unknown key `{name}` {place}; the keys there are {known}");
        Err(self.lines.fault(key.span().start, cause))
    }

    fn get(&mut self, key: &'static str) -> Option<&'a Value<'a>> {
        self.known.push(key);
        self.entries.get(key)
    }

    fn parse<T, E: Display>(
        &self,
        key: &str,
        value: &Value<'_>,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            other => {
                let cause =
                    format_args!("give a string or a number, not this {}", other.type_str());
                return Err(self.fault(key, value, cause));
            }
        };
        parse(&text).map_err(|cause| self.fault(key, value, cause))
    }

    fn fault(&self, key: &str, value: &Value<'_>, cause: impl Display) -> Failure {
        (self.lines).fault(value.span().start, format_args!("{key}: {cause}"))
    }
}

fn parse_path(text: &str) -> std::result::Result<PathBuf, &'static str> {
    match text {
        "" => Err("the path is empty"),
        path => Ok(path.into()),
    }
}
