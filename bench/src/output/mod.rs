//! Rows as a table, as JSON or as files.

pub(crate) mod csv;
pub(crate) mod markup;

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use kem_certs::atomic::{Access, Draft};
use serde::Serialize;

/// One line of results. Its serialised fields are the JSON that scripts rely on.
pub(crate) trait Row: Serialize {
    /// The table's headings, and how each column is aligned.
    const COLUMNS: &'static [(&'static str, Align)];
    /// One cell for each column.
    fn cells(&self) -> Vec<String>;
}

#[derive(Clone, Copy)]
pub(crate) enum Align {
    Left,
    Right,
}

/// Writes `rows` to standard output.
pub(crate) fn print<R: Row>(rows: &[R], json: bool) -> Result<()> {
    let text = if json {
        serde_json::to_string_pretty(rows)? + "\n"
    } else {
        table(rows)
    };
    write(&text)
}

/// Writes one more table, after a blank line.
pub(crate) fn print_next<R: Row>(rows: &[R]) -> Result<()> {
    write(&format!("\n{}", table(rows)))
}

/// Writes to standard output. A reader that stops early, like `head`, is not an error.
pub(crate) fn write(text: &str) -> Result<()> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Replaces a file whole, or not at all.
pub(crate) fn save(path: &Path, text: &str) -> Result<()> {
    let written = Draft::new(path, text.as_bytes(), Access::Public).and_then(Draft::replace);
    written.with_context(|| format!("cannot write {path:?}"))
}

/// A table that lines up in a terminal and is also Markdown.
pub(crate) fn table<R: Row>(rows: &[R]) -> String {
    Table::new("", "", rows).aligned(|text| markup::plain(text).replace('|', r"\|"))
}

/// A titled table, for a terminal or a page. It has no column that is empty throughout.
pub(crate) struct Table {
    /// Of its file.
    pub(crate) name: &'static str,
    pub(crate) title: String,
    columns: Vec<(String, Align)>,
    pub(crate) rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new<R: Row>(name: &'static str, title: &str, rows: &[R]) -> Self {
        let columns = R::COLUMNS.iter().map(|&(name, side)| (name.into(), side));
        let rows = rows.iter().map(R::cells);
        Self::from_cells(name, title, columns.collect(), rows.collect())
    }

    pub(crate) fn from_cells(
        name: &'static str,
        title: &str,
        mut columns: Vec<(String, Align)>,
        mut rows: Vec<Vec<String>>,
    ) -> Self {
        for column in (0..columns.len()).rev() {
            if !rows.is_empty() && rows.iter().all(|row| row[column].is_empty()) {
                columns.remove(column);
                rows.iter_mut().for_each(|row| drop(row.remove(column)));
            }
        }
        Self {
            name,
            title: title.to_owned(),
            columns,
            rows,
        }
    }

    /// The headings, then each row.
    fn lines(&self, escape: fn(&str) -> String) -> Vec<Vec<String>> {
        let headings = self.columns.iter().map(|(heading, _)| escape(heading));
        let escaped = |row: &Vec<String>| row.iter().map(|cell| escape(cell)).collect();
        let rows = self.rows.iter().map(escaped);
        [headings.collect()].into_iter().chain(rows).collect()
    }

    fn aligned(&self, escape: fn(&str) -> String) -> String {
        /// A cell from a damaged file must not widen every row without bound.
        const WIDEST: usize = 200;
        let mut lines = self.lines(escape);
        let layout = self.columns.iter().enumerate().map(|(column, (_, align))| {
            let widths = lines.iter().map(|line| line[column].chars().count());
            (widths.fold(3, usize::max).min(WIDEST), *align)
        });
        let layout = Vec::from_iter(layout);
        let rule = layout.iter().map(|&(width, align)| match align {
            Align::Left => "-".repeat(width),
            Align::Right => "-".repeat(width - 1) + ":",
        });
        lines.insert(1, rule.collect());

        let mut text = String::new();
        for line in lines {
            for (cell, &(width, align)) in line.iter().zip(&layout) {
                text += &match align {
                    Align::Left => format!("| {cell:<width$} "),
                    Align::Right => format!("| {cell:>width$} "),
                };
            }
            text += "|\n";
        }
        text
    }

    /// The table under a heading of this level.
    pub(crate) fn markdown(&self, level: usize) -> String {
        let table = self.aligned(markup::markdown);
        format!("{} {}\n\n{table}", "#".repeat(level), self.title)
    }

    pub(crate) fn html(&self) -> String {
        let line = |tag: &str, cells: &[String]| {
            let cells = cells.iter().zip(&self.columns);
            let cells = cells.map(|(text, (_, align))| match align {
                Align::Left => format!("<{tag}>{text}</{tag}>"),
                Align::Right => format!("<{tag} class=\"number\">{text}</{tag}>"),
            });
            format!("<tr>{}</tr>\n", String::from_iter(cells))
        };
        let lines = self.lines(markup::html);
        format!(
            "<h3>{}</h3><div class=\"table\">\n\
             <table><thead>{}</thead><tbody>\n{}</tbody></table></div>\n",
            markup::html(&self.title),
            line("th", &lines[0]),
            String::from_iter(lines[1..].iter().map(|cells| line("td", cells)))
        )
    }

    /// A `tabular` that needs no package. To fit a page, what is the same in every row moves to a
    /// comment, and labels stand for the algorithms.
    pub(crate) fn latex(&self) -> String {
        let cells = |column: usize| self.rows.iter().map(move |row| &row[column]);
        let has_labels = self
            .columns
            .first()
            .is_some_and(|(name, _)| name == "label")
            && cells(0).all(|label| !label.is_empty());
        let mut comments = format!("% {}\n", markup::plain(&self.title));
        let mut rows = self.rows.clone();
        for (column, (name, _)) in self.columns.iter().enumerate() {
            let is_same = self.rows.len() > 2
                && cells(column)
                    .all(|cell| *cell == self.rows[0][column] && !cell.contains("modelled"));
            if is_same {
                comments += &format!("% {name}: {}\n", markup::plain(&self.rows[0][column]));
            }
            if is_same || (has_labels && ["group", "leaf", "chain"].contains(&name.as_str())) {
                rows.iter_mut().for_each(|row| row[column].clear());
            }
        }
        comments + &Self::from_cells(self.name, "", self.columns.clone(), rows).tabular()
    }

    fn tabular(&self) -> String {
        let letters = self.columns.iter().map(|(_, align)| match align {
            Align::Left => 'l',
            Align::Right => 'r',
        });
        let line = |cells: &Vec<String>| cells.join(" & ") + " \\\\\n";
        let lines = self.lines(markup::latex);
        format!(
            "\\begin{{tabular}}{{{}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n",
            String::from_iter(letters),
            line(&lines[0]),
            String::from_iter(lines[1..].iter().map(line))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Serialize)]
    struct Pair(&'static str, u32);

    impl Row for Pair {
        const COLUMNS: &'static [(&'static str, Align)] =
            &[("name", Align::Left), ("µs", Align::Right)];

        fn cells(&self) -> Vec<String> {
            vec![self.0.to_owned(), self.1.to_string()]
        }
    }

    #[test]
    fn latex_says_once_what_every_row_has() {
        let table = Table::new("", "Title", &[Pair("a", 1), Pair("b", 1), Pair("c", 1)]);
        let start = "% Title\n% µs: 1\n\\begin{tabular}{l}\n\\hline\nname \\\\\n\\hline\na \\\\\n";
        assert!(table.latex().starts_with(start), "{}", table.latex());
    }

    #[test]
    fn columns_line_up() {
        assert_eq!(
            table(&[Pair("a", 1), Pair("longer", 2000)]),
            "| name   |   µs |\n| ------ | ---: |\n| a      |    1 |\n| longer | 2000 |\n"
        );
    }
}
