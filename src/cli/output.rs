//! What the commands print: tables for people, JSON for scripts, questions and progress.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

/// Whether a terminal would obey the character, or show the text around it in another order.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|it| if is_unsafe(it) { spell(it) } else { it.into() }).collect()
}

/// Anyone's text, fit for one line of a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, |character| character.escape_default().collect())
}

/// The same JSON, with the characters escaped that its grammar allows and a terminal would obey.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    escape(json, |character| match character {
        '\n' => character.into(),
        _ => format!("\\u{:04x}", u32::from(character)),
    })
}

/// Whoever closes the pipe has all that they wanted.
pub fn unless_pipe_closed(written: io::Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

fn print(text: impl Display) -> Result<()> {
    unless_pipe_closed(writeln!(io::stdout(), "{text}"))
}

/// A line for the user that is no part of the output.
pub fn remark(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Such as "1 topic" and "2 topics".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

pub struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<Value>>,
}

impl Table {
    /// The names are the keys of the JSON.
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self { columns, rows: Vec::new() }
    }

    /// An array with a cell for each column.
    pub fn add(&mut self, row: Value) {
        match row {
            Value::Array(cells) if cells.len() == self.columns.len() => self.rows.push(cells),
            _ => panic!("a row has a cell for each of {:?}", self.columns),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    fn into_json(self) -> Value {
        let names = || self.columns.iter().map(|&name| name.to_owned());
        self.rows.into_iter().map(|row| names().zip(row).collect::<Map<_, _>>()).collect()
    }

    pub fn to_text(&self) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        table.set_header(self.columns.iter().map(|name| name.to_uppercase().replace('_', "-")));
        table.add_rows(self.rows.iter().map(|row| row.iter().map(cell_text)));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        table.trim_fmt()
    }
}

fn cell_text(cell: &Value) -> String {
    let text = match cell {
        Value::Null => String::new(),
        Value::Bool(is_so) => if *is_so { "yes" } else { "no" }.into(),
        Value::String(text) => printable(text).into(),
        Value::Array(items) => items.iter().map(cell_text).collect::<Vec<_>>().join(","),
        Value::Number(_) | Value::Object(_) => printable(&cell.to_string()).into(),
    };
    if text.is_empty() { "-".into() } else { text }
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Prints one JSON value, for scripts.
    #[arg(long, global = true)]
    json: bool,
}

impl Format {
    /// In JSON, an array with an object for each row.
    pub fn list(self, table: Table) -> Result<()> {
        if self.json { print_json(&table.into_json()) } else { print(table.to_text()) }
    }

    /// For people, the sentence and the tables that have rows. In JSON, the object of `facts` with
    /// each table added.
    pub fn report(
        self,
        sentence: &str,
        mut facts: Value,
        tables: Vec<(&str, Table)>,
    ) -> Result<()> {
        if self.json {
            tables.into_iter().for_each(|(name, table)| facts[name] = table.into_json());
            return print_json(&facts);
        }
        print(printable(sentence))?;
        let mut filled = tables.iter().filter(|(_, table)| table.len() > 0);
        filled.try_for_each(|(_, table)| print(format_args!("\n{}", table.to_text())))
    }

    pub fn conclude(self, sentence: &str, facts: Value) -> Result<()> {
        self.report(sentence, facts, Vec::new())
    }
}

fn print_json(value: &Value) -> Result<()> {
    print(printable_json(&format!("{value:#}")))
}

#[derive(Args)]
pub struct Consent {
    /// Does not ask first.
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// `deed` completes "This will".
    pub fn obtain(&self, deed: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let deed = printable(deed);
        ensure!(io::stdin().is_terminal(), "this would {deed}. Add --yes to go ahead");
        write!(io::stderr(), "This will {deed}. Go ahead? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
        Ok(())
    }

    /// Shows what is at stake, if there will be a question.
    pub fn obtain_for(&self, deed: &str, victims: &Table) -> Result<()> {
        if !self.yes {
            remark(victims.to_text());
        }
        self.obtain(deed)
    }
}

/// It is drawn on standard error, and only if that is a terminal.
fn progress(total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is sound");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn progress_in_bytes(work: &str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => {
            progress(total, &format!("{work} {{wide_bar}} {{bytes}}/{{total_bytes}} {{eta}}"))
        }
        None => progress(total, &format!("{work} {{bytes}}, {{bytes_per_sec}}")),
    }
}

pub fn progress_in_items(work: &str, total: u64) -> ProgressBar {
    progress(Some(total), &format!("{work} {{wide_bar}} {{human_pos}}/{{human_len}} {{eta}}"))
}
