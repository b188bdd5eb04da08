//! `hotspool produce`.
//!
//! One thread reads the input. Another makes batches of all that has arrived, and keeps several
//! requests in flight to each leader. Nothing lingers: batches grow while the pipeline is full.

mod input;
mod partitioner;
mod queue;
mod sender;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Args;
use futures::{FutureExt, StreamExt};
use memchr::memmem::Finder;

use self::input::{Input, lines};
use self::sender::Sender;
use super::client::{ClientOptions, Cluster};
use super::output::{count, progress_in_bytes, remark};
use super::record_json::JsonRecord;
use super::{parse_separator, parse_setting};

#[derive(Args)]
pub struct Produce {
    topic: String,
    /// [default: standard input]
    file: Option<PathBuf>,
    /// What precedes its first occurrence in a line is the key. \t and \0 are understood.
    #[arg(short = 's', long, group = "keys", value_name = "TEXT", value_parser = parse_separator)]
    key_separator: Option<String>,
    /// The key of every record.
    #[arg(short, long, group = "keys")]
    key: Option<String>,
    /// A header of every record. May be repeated.
    #[arg(short = 'H', long, value_name = "KEY=VALUE", value_parser = parse_setting)]
    header: Vec<(String, String)>,
    /// [default: by the key, as Kafka's Java client chooses]
    #[arg(short, long, value_name = "N")]
    partition: Option<i32>,
    /// Each line is a record as `consume --json` prints it.
    #[arg(long, conflicts_with = "keys")]
    json: bool,
    /// The whole input is one value, byte for byte.
    #[arg(long, conflicts_with_all = ["json", "key_separator"])]
    whole: bool,
    #[command(flatten)]
    client: ClientOptions,
}

/// How a line becomes a record.
struct Layout {
    key_separator: Option<Finder<'static>>,
    key: Option<String>,
    headers: Vec<(String, String)>,
    is_json: bool,
    is_whole: bool,
    lines_read: u64,
}

impl Produce {
    pub fn run(self) -> Result<()> {
        let Self { topic, file, key_separator, key, header, partition, json, whole, client } = self;
        let is_typed = file.is_none() && std::io::stdin().is_terminal();
        let input = Input::open(file, whole)?;
        let layout = Layout {
            key_separator: key_separator.map(|text| Finder::new(&text).into_owned()),
            key,
            headers: header,
            is_json: json,
            is_whole: whole,
            lines_read: 0,
        };
        client.run(async move |cluster: &Cluster| {
            let mut sender = Sender::new(cluster, &topic, partition).await?;
            if is_typed {
                remark("Each line is a record. End with Ctrl-D.");
            }
            let outcome = pump(input, layout, &mut sender, is_typed).await;
            let stored = count(sender.acknowledged_records(), "record");
            if outcome.is_ok() && std::io::stderr().is_terminal() {
                remark(format!("Produced {stored}."));
            }
            outcome.map_err(|error| match sender.unacknowledged_records() {
                0 => anyhow!("{error:#}. Stopped after {stored}, all acknowledged"),
                doubtful => anyhow!(
                    "{error:#}. Stopped with {stored} acknowledged; {doubtful} more may not be \
                     stored, and the rest of the input was not sent"
                ),
            })
        })
    }
}

/// Returns once all is acknowledged. After bad input, that is all that came before it.
async fn pump(
    input: Input,
    mut layout: Layout,
    sender: &mut Sender<'_>,
    is_typed: bool,
) -> Result<()> {
    let progress = (!is_typed).then(|| progress_in_bytes("Producing", input.size_bytes));
    let mut chunks = input.read();
    let ending = 'reading: loop {
        while sender.has_room() {
            let next = match sender.is_idle() {
                true => Some(chunks.next().await),
                false => chunks.next().now_or_never(),
            };
            let chunk = match next {
                None => break,
                Some(None) => break 'reading Ok(()),
                Some(Some(Err(error))) => break 'reading Err(error),
                Some(Some(Ok(chunk))) => chunk,
            };
            sender.look_for_new_partitions().await?;
            if let Err(error) = layout.add_records(&chunk.bytes, sender) {
                break 'reading Err(error);
            }
            progress.iter().for_each(|progress| progress.inc(chunk.bytes.len() as u64));
        }
        sender.advance().await?;
    };
    while !sender.is_idle() {
        sender.advance().await?;
    }
    ending
}

impl Layout {
    fn add_records(&mut self, chunk: &[u8], sender: &mut Sender) -> Result<()> {
        let shared: Vec<_> = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())))
            .collect();
        let key = self.key.as_deref().map(str::as_bytes);
        if self.is_whole {
            sender.add(key, Some(chunk), &shared);
            return Ok(());
        }
        for line in lines(chunk, self.lines_read == 0) {
            self.lines_read += 1;
            let number = self.lines_read;
            if self.is_json {
                add_json(line, &shared, sender).with_context(|| format!("line {number}"))?;
            } else if let Some(separator) = &self.key_separator {
                let found = separator.find(line);
                let at = found.with_context(|| format!("line {number} lacks the key separator"))?;
                sender.add(
                    Some(&line[..at]),
                    Some(&line[at + separator.needle().len()..]),
                    &shared,
                );
            } else {
                sender.add(key, Some(line), &shared);
            }
        }
        Ok(())
    }
}

fn add_json(line: &[u8], shared: &[queue::Header], sender: &mut Sender) -> Result<()> {
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    let JsonRecord { key, value, headers, .. } = &serde_json::from_slice(line)?;
    let own = headers.iter().map(|it| (&*it.key.0, it.value.as_ref().map(|value| &*value.0)));
    let headers: Vec<_> = own.chain(shared.iter().copied()).collect();
    sender.add(key.as_ref().map(|key| &*key.0), value.as_ref().map(|value| &*value.0), &headers);
    Ok(())
}
