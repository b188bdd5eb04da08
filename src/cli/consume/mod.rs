//! `hotspool consume`.
//!
//! One thread keeps a fetch in flight to each leader. Another checks, expands and prints what the
//! earlier ones brought. No group is joined, and no offset committed.

mod fetcher;
mod printer;

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use clap::Args;
use futures::channel::oneshot;
use futures::future::{Either, select};

use self::fetcher::{Cursor, Fetcher};
use self::printer::{Printer, Style};
use super::client::{ClientOptions, Cluster, Isolation, Position};
use super::output::progress_in_items;

#[derive(Args)]
pub struct Consume {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Args)]
struct Selection {
    topic: String,
    /// Where to start in each partition: beginning, end, an offset, -N for the last N, or a time
    /// such as 2026-03-01T12:00:00Z or "2h ago" [default: end, or with --until-end beginning]
    #[arg(short, long, value_name = "POSITION", allow_negative_numbers = true)]
    from: Option<Position>,
    /// Exits at the end that each partition had at the start, rather than wait for more.
    #[arg(short = 'e', long)]
    until_end: bool,
    /// Exits after this many records.
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// With commas between them [default: all]
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    partition: Vec<i32>,
    /// Includes the records of open and aborted transactions.
    #[arg(long)]
    uncommitted: bool,
}

impl Consume {
    pub fn run(self) -> Result<()> {
        let Self { selection, style, client } = self;
        client.run(async move |cluster: &Cluster| selection.consume(cluster, style).await)
    }
}

impl Selection {
    async fn consume(self, cluster: &Cluster, style: Style) -> Result<()> {
        let name = &self.topic;
        let topic = cluster.topic(name).await?;
        let isolation =
            if self.uncommitted { Isolation::Uncommitted } else { Isolation::Committed };
        let usual = if self.until_end { Position::Beginning } else { Position::End };
        let partitions = topic.select(&self.partition)?.into_iter().map(|it| (name.clone(), it));
        let spans =
            cluster.locate(&partitions.collect(), self.from.unwrap_or(usual), isolation).await?;

        let (mut cursors, mut total_offsets) = (Vec::new(), 0);
        for ((_, index), span) in spans {
            // An offset in an open transaction lies past the end that a committed reader is told.
            let is_held = span.offset <= span.end || {
                let partition = [(name.clone(), index)].into();
                cluster.high_watermarks(&partition).await?.into_values().all(|it| span.offset <= it)
            };
            ensure!(
                span.start <= span.offset && is_held,
                "partition {index} of {name:?} begins at offset {} and ends at {}. Choose an offset \
                 between them, or another --partition",
                span.start,
                span.end
            );
            let end = if self.until_end { span.end } else { i64::MAX };
            cursors.push(Cursor::new(cluster, index, span.offset..end));
            total_offsets += (span.end - span.offset).max(0) as u64;
        }
        let shows_progress =
            self.until_end && self.count.is_none() && !std::io::stdout().is_terminal();
        let progress = shows_progress.then(|| progress_in_items("Consuming", total_offsets));

        let printer = Printer::new(name.clone(), style, self.count, progress)?;
        let (deliveries, delivered) = std::sync::mpsc::channel();
        let (report, printed) = oneshot::channel();
        std::thread::spawn(move || report.send(printer.print_all(delivered)));
        let takes_new_partitions = !self.until_end && self.partition.is_empty();
        let fetcher = Fetcher { cluster, topic, isolation, takes_new_partitions, deliveries };
        // What was fetched before a failure is still printed.
        let (fetched, printed) = match select(Box::pin(fetcher.run(cursors)), printed).await {
            Either::Left((fetched, printed)) => (fetched, printed.await),
            Either::Right((printed, _)) => (Ok(()), printed),
        };
        printed.context("the printing thread has panicked")?.and(fetched)
    }
}
