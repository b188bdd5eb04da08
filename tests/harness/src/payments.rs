//! Real clients that send or follow numbered records, and report each one.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::programs::{java, python};
use crate::wait_for;

#[derive(Clone, Copy)]
pub enum Library {
    Java,
    Librdkafka,
}

/// What an idempotent producer sends with `acks=all`, to each partition in turn.
#[derive(Clone, Copy)]
pub struct Orders<'a> {
    pub library: Library,
    /// One word. A value is this name, the record's number in its partition, and padding.
    pub payer: &'a str,
    pub records_per_second: u32,
    pub value_bytes: usize,
    /// The client's own, as `name=value`.
    pub settings: &'a [&'a str],
}

/// A record that was acknowledged to a producer, or delivered to a consumer.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub partition: usize,
    /// librdkafka has none for a record that it knows was written only from a later reply.
    pub offset: Option<usize>,
    pub payer: String,
    pub number: usize,
    /// Rounded down to the millisecond.
    pub sent: SystemTime,
    pub received: SystemTime,
}

impl Receipt {
    fn parse(line: &str, received: SystemTime) -> Option<Self> {
        let [partition, offset, sent_ms, payer, number] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            partition: partition.parse().ok()?,
            offset: offset.parse().ok(),
            payer: payer.into(),
            number: number.parse().ok()?,
            sent: SystemTime::UNIX_EPOCH + Duration::from_millis(sent_ms.parse().ok()?),
            received,
        })
    }
}

/// A client that runs until its input closes. Killed on drop.
pub struct Payments {
    child: Child,
    lines: Receiver<(String, SystemTime)>,
    stderr: NamedTempFile,
}

impl Payments {
    pub fn send(bootstrap: &str, topic: &str, partitions: usize, orders: Orders) -> Result<Self> {
        let mut command = match orders.library {
            Library::Java => java("Payments")?,
            Library::Librdkafka => payments_py("send"),
        };
        command.args([bootstrap, topic, &partitions.to_string(), orders.payer]);
        command.args([orders.records_per_second.to_string(), orders.value_bytes.to_string()]);
        Self::spawn(command.args(orders.settings))
    }

    /// A librdkafka producer that sets keys to its records' numbers, or deletes them. The `payer` of
    /// a receipt is `+KEY` or `-KEY`.
    pub fn update(
        bootstrap: &str,
        topic: &str,
        partitions: usize,
        records_per_second: u32,
        settings: &[&str],
    ) -> Result<Self> {
        let mut command = payments_py("update");
        command.args([bootstrap, topic, &partitions.to_string(), &records_per_second.to_string()]);
        Self::spawn(command.args(settings))
    }

    /// A librdkafka consumer, from the start of each partition. It fails if a log is cut under it.
    pub fn follow(bootstrap: &str, topic: &str, partitions: usize) -> Result<Self> {
        Self::follow_with(bootstrap, topic, partitions, &[])
    }

    pub fn follow_with(
        bootstrap: &str,
        topic: &str,
        partitions: usize,
        settings: &[&str],
    ) -> Result<Self> {
        let mut command = payments_py("follow");
        Self::spawn(command.args([bootstrap, topic, &partitions.to_string()]).args(settings))
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let stderr = NamedTempFile::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let stdout = BufReader::new(child.stdout.take().expect("it was piped"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = stdout.lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send((line, SystemTime::now())))
        });
        Ok(Self { child, lines, stderr })
    }

    /// What has come since the last call. Fails if a send has, or if the client has ended.
    pub fn receipts(&mut self) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        ensure!(!self.gather(&mut receipts)?, "a client ended by itself\n{}", self.log());
        Ok(receipts)
    }

    /// Ends the client. Returns the last receipts, once all that it has sent is acknowledged.
    pub fn finish(mut self) -> Result<Vec<Receipt>> {
        self.child.stdin = None;
        let mut receipts = Vec::new();
        wait_for("a client to finish", || Ok(self.gather(&mut receipts)?.then_some(())))
            .with_context(|| self.log())?;
        let status = self.child.wait()?;
        ensure!(status.success(), "a client ended with {status}\n{}", self.log());
        Ok(receipts)
    }

    /// Returns whether the output has ended.
    fn gather(&self, receipts: &mut Vec<Receipt>) -> Result<bool> {
        loop {
            match self.lines.try_recv() {
                Ok((line, received)) => match Receipt::parse(&line, received) {
                    Some(receipt) => receipts.push(receipt),
                    None => bail!("a client says: {line}\n{}", self.log()),
                },
                Err(error) => return Ok(error == TryRecvError::Disconnected),
            }
        }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).unwrap_or_else(|error| error.to_string())
    }
}

impl Drop for Payments {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn payments_py(verb: &str) -> Command {
    let mut command = python("payments.py");
    command.arg(verb);
    command
}
