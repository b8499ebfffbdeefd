//! A page of findings, charts and tables: as HTML, as Markdown, and as a file for each part.

use std::path::Path;

use anyhow::Result;

use super::charts::Chart;
use crate::output::markup::{html, markdown, plain};
use crate::output::{self, Table};

const STYLE: &str = "
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 1220px; margin: 0 auto; padding: 8px 16px 48px }
p, li { max-width: 60em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
h3 { font-size: 1em }
h2, h3, h2 + p { break-after: avoid }
svg { display: block; max-width: 100%; height: auto; margin: 16px 0; break-inside: avoid }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 2px 20px; font-size: 14px }
dt { font-weight: 600 } dd { margin: 0; overflow-wrap: anywhere }
table { border-collapse: collapse; font-size: 11px; font-variant-numeric: tabular-nums }
th, td { padding: 2px 4px; text-align: left } tr { break-inside: avoid }
th { border-bottom: 1px solid #555; vertical-align: bottom; background: #fff }
tbody tr:nth-child(even) { background: #f2f2f2 }
.number { text-align: right }
.warning { border: 2px solid #b30000; padding: 8px; font-weight: 600 }
@media screen {
  .table { overflow: auto; max-height: 32em } th { position: sticky; top: 0 } td { white-space: nowrap }
}
@page { size: landscape; margin: 12mm }
@media print {
  body { font-size: 11px; max-width: none; padding: 0 } svg { max-height: 170mm }
  table { font-size: 8px } td:not(.number) { overflow-wrap: anywhere; min-width: 4em }
}
";

pub(crate) struct Document {
    /// Of its HTML and Markdown files.
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) findings: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// How to read the rest.
    pub(crate) terms: &'static str,
    pub(crate) chapters: Vec<Chapter>,
    pub(crate) facts: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub(crate) struct Chapter {
    pub(crate) title: String,
    pub(crate) text: String,
    pub(crate) charts: Vec<Chart>,
    pub(crate) tables: Vec<Table>,
    /// A list after the tables.
    pub(crate) notes: Vec<String>,
}

impl Chapter {
    fn charts(&self) -> impl Iterator<Item = &Chart> {
        self.charts.iter().filter(|chart| chart.has_data)
    }

    fn tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| !table.rows.is_empty())
    }
}

impl Document {
    /// Parts without data are saved too, so that none is left over from an earlier run.
    pub(crate) fn save(&self, directory: &Path) -> Result<()> {
        let save = |name: String, text: &str| output::save(&directory.join(name), text);
        for chapter in &self.chapters {
            for chart in &chapter.charts {
                save(format!("{}.svg", chart.name), &chart.svg)?;
            }
            for table in &chapter.tables {
                save(format!("{}.tex", table.name), &table.latex())?;
            }
        }
        save(format!("{}.md", self.name), &self.markdown())?;
        save(format!("{}.html", self.name), &self.html())
    }

    fn chapters(&self) -> impl Iterator<Item = &Chapter> {
        let has_content = |c: &&Chapter| c.tables().next().is_some() || !c.notes.is_empty();
        self.chapters.iter().filter(has_content)
    }

    fn html(&self) -> String {
        let element = |tag: &str, text: &str| format!("<{tag}>{}</{tag}>\n", html(text));
        let list = |items: &[String]| {
            let items = String::from_iter(items.iter().map(|item| element("li", item)));
            format!("<ul>\n{items}</ul>\n")
        };
        let mut page = format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n{}\
             <style>{STYLE}</style>\n</head>\n<body>\n{}{}",
            element("title", self.title),
            element("h1", self.title),
            list(&self.findings)
        );
        for warning in &self.warnings {
            page += &format!("<p class=\"warning\">{}</p>\n", html(warning));
        }
        page += &element("p", self.terms);
        for chapter in self.chapters() {
            page.extend([element("h2", &chapter.title), element("p", &chapter.text)]);
            page.extend(chapter.charts().map(|chart| chart.svg.as_str()));
            page.extend(chapter.tables().map(Table::html));
            page += &list(&chapter.notes);
        }
        page += "<h2>This run</h2>\n<dl>\n";
        for (name, value) in &self.facts {
            page.extend([element("dt", name), element("dd", value)]);
        }
        page + "</dl>\n</body>\n</html>\n"
    }

    fn markdown(&self) -> String {
        let list = |items: &[String]| {
            let lines = items.iter().map(|item| format!("- {}\n", markdown(item)));
            String::from_iter(lines)
        };
        let mut blocks = vec![format!("# {}\n", self.title), list(&self.findings)];
        blocks.extend((self.warnings.iter()).map(|text| format!("**{}**\n", markdown(text))));
        blocks.push(format!("{}\n", self.terms));
        for chapter in self.chapters() {
            blocks.push(format!(
                "## {}\n\n{}\n",
                chapter.title,
                markdown(&chapter.text)
            ));
            blocks.extend((chapter.charts()).map(|c| format!("![{}]({}.svg)\n", c.title, c.name)));
            blocks.extend(chapter.tables().map(|table| table.markdown(3)));
            blocks.push(list(&chapter.notes));
        }
        // An indented block, in which nothing is markup.
        let facts =
            (self.facts.iter()).map(|(name, value)| format!("    {name:<16} {}\n", plain(value)));
        blocks.push(format!("## This run\n\n{}", String::from_iter(facts)));
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n")
    }
}
