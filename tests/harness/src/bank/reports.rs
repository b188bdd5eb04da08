//! What the bank's programs print, as a history for the checkers.
//!
//! Most lines are an [`Event`]. A program prints `stalled TRANSACTION` when it has stopped as it was
//! told to, `failed TRANSACTION ERROR...` before it tries to abort for an error, and `fatal ERROR...`
//! before it gives up.

use anyhow::{Context, Result, bail};

use super::program::Program;
use crate::transactions::{Event, History, Outcome};

pub fn history<'a>(programs: impl IntoIterator<Item = &'a Program>) -> Result<History> {
    let mut history = History::default();
    for program in programs {
        for line in program.reports() {
            let event = event(&program.name, line);
            let event = event.with_context(|| format!("{} says: {line}", program.name))?;
            event.into_iter().for_each(|event| history.record(event));
        }
    }
    Ok(history)
}

fn event(consumer: &str, line: &str) -> Result<Option<Event>> {
    let consumer = consumer.into();
    Ok(Some(match line.split(' ').collect::<Vec<_>>()[..] {
        ["began", producer, transaction] => {
            Event::Began { producer: producer.into(), transaction: transaction.into() }
        }
        ["sent", value, partition, transaction] => Event::Sent {
            value: value.into(),
            partition: partition.into(),
            key: None,
            transaction: Some(transaction.into()),
        },
        ["acknowledged", value, offset] => {
            Event::Acknowledged { value: value.into(), offset: offset.parse().ok() }
        }
        ["processed", transaction, value] => {
            Event::Processed { transaction: transaction.into(), value: value.into() }
        }
        ["ending", transaction, word] => {
            Event::Ending { transaction: transaction.into(), outcome: outcome(word)? }
        }
        ["ended", transaction, word] => {
            Event::Ended { transaction: transaction.into(), outcome: outcome(word)? }
        }
        ["sought", partition, offset] => {
            Event::Sought { consumer, partition: partition.into(), offset: offset.parse()? }
        }
        ["read", partition, offset, value] => Event::Read {
            consumer,
            partition: partition.into(),
            offset: offset.parse()?,
            value: value.into(),
        },
        ["finished", partition, position] => {
            Event::Finished { consumer, partition: partition.into(), position: position.parse()? }
        }
        ["stalled" | "failed" | "fatal", ..] => return Ok(None),
        _ => bail!("it is no report"),
    }))
}

fn outcome(word: &str) -> Result<Outcome> {
    match word {
        "commit" => Ok(Outcome::Commit),
        "abort" => Ok(Outcome::Abort),
        _ => bail!("{word} is no outcome"),
    }
}
