//! From fetched batches to standard output.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::Receiver;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::ProgressBar;

use super::fetcher::{Delivery, Run, batches};
use crate::cli::output::{printable, printable_json, unless_pipe_closed};
use crate::cli::record_json::JsonRecord;
use crate::cli::{parse_escapes, parse_separator};
use crate::record::{Expander, HEADER_BYTES, Marker, WholeRecord, crc_is_valid};
use crate::types::ProducerId;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Args)]
pub struct Style {
    /// Prints each key, and this, before its value. \t and \0 are understood.
    #[arg(short = 's', long, value_name = "TEXT", value_parser = parse_separator)]
    key_separator: Option<String>,
    /// What follows each value. It may be empty.
    #[arg(short, long, value_name = "TEXT", default_value = "\\n", value_parser = parse_escapes)]
    delimiter: String,
    /// Prints a line of JSON for each record, with its offset, time, key and headers.
    #[arg(long, conflicts_with_all = ["key_separator", "delimiter"])]
    json: bool,
}

pub struct Printer {
    topic: String,
    style: Style,
    records_left: u64,
    progress: Option<ProgressBar>,
    /// Not the standard library's own, which looks for the end of each line.
    output: BufWriter<File>,
    is_on_terminal: bool,
}

impl Printer {
    pub fn new(
        topic: String,
        style: Style,
        count: Option<u64>,
        progress: Option<ProgressBar>,
    ) -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (is_on_terminal, records_left) = (file.is_terminal(), count.unwrap_or(u64::MAX));
        let output = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { topic, style, records_left, progress, output, is_on_terminal })
    }

    /// Returns when the deliveries end, the count is reached or the pipe is closed.
    pub fn print_all(mut self, deliveries: Receiver<Delivery>) -> Result<()> {
        let mut expander = Expander::default();
        let printing = || {
            for delivery in deliveries {
                for run in &delivery.runs {
                    self.print_run(run, &mut expander)?;
                }
                self.output.flush()?;
                if self.records_left == 0 {
                    break;
                }
            }
            anyhow::Ok(())
        };
        printing().or_else(|error| unless_pipe_closed(Err(error.downcast()?)))
    }

    fn print_run(&mut self, run: &Run, expander: &mut Expander) -> Result<()> {
        let mut coming_aborts: Vec<_> = run.aborted.iter().collect();
        coming_aborts.sort_by_key(|aborted| -aborted.first_offset);
        let mut aborting = BTreeSet::new();
        for (header, batch) in batches(&run.records) {
            let place = || format!("partition {} of {:?}", run.partition, self.topic);
            let offset = header.base_offset;
            ensure!(crc_is_valid(batch), "{}: the batch at {offset} fails its checksum", place());
            let (body, last_offset) = (&batch[HEADER_BYTES..], header.last_offset().0);
            while let Some(aborted) = coming_aborts.pop_if(|it| it.first_offset <= last_offset) {
                aborting.insert(ProducerId(aborted.producer_id.0));
            }
            if Marker::parse(&header, body).is_some_and(|marker| !marker.commit) {
                aborting.remove(&header.producer_id);
            }
            if header.is_control()
                || (header.is_transactional() && aborting.contains(&header.producer_id))
            {
                continue;
            }
            let mut records = expander.open(&header, body).with_context(place)?;
            while let Some(record) = records.next_whole_record()? {
                if self.records_left == 0 {
                    return Ok(());
                }
                if run.offsets.contains(&record.offset.0) {
                    self.print(run.partition, &record)?;
                    self.records_left -= 1;
                }
            }
        }
        self.progress.iter().for_each(|bar| bar.inc((run.offsets.end - run.offsets.start) as u64));
        Ok(())
    }

    #[inline]
    fn print(&mut self, partition: i32, record: &WholeRecord) -> io::Result<()> {
        let (output, is_on_terminal) = (&mut self.output, self.is_on_terminal);
        if self.style.json {
            let record = JsonRecord::of(&self.topic, partition, record);
            match is_on_terminal {
                true => write!(output, "{}", printable_json(&serde_json::to_string(&record)?))?,
                false => serde_json::to_writer(&mut *output, &record)?,
            }
            return output.write_all(b"\n");
        }
        let mut write = |field: Option<&[u8]>, ending: &str| {
            match is_on_terminal {
                true => write_escaped(field.unwrap_or_default(), output)?,
                false => output.write_all(field.unwrap_or_default())?,
            }
            output.write_all(ending.as_bytes())
        };
        if let Some(separator) = &self.style.key_separator {
            write(record.key, separator)?;
        }
        write(record.value, &self.style.delimiter)
    }
}

fn write_escaped(bytes: &[u8], output: &mut impl Write) -> io::Result<()> {
    bytes.utf8_chunks().try_for_each(|chunk| {
        write!(output, "{}{}", printable(chunk.valid()), chunk.invalid().escape_ascii())
    })
}
