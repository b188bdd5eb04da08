//! This broker's loggers, as a resource with settings. Their levels last until it stops.

use kafka_protocol::ResponseError;

use super::config_resources::invalid;
use crate::config::{Alteration, Described, Kind, Operation, Source};
use crate::loggers::{self, LEVELS, LOGGERS, Level, ROOT};
use crate::protocol::ApiError;
use crate::types::NodeId;

pub fn describe(this_broker: NodeId, name: &str) -> Result<Vec<Described>, ApiError> {
    check_broker(this_broker, name)?;
    let described = loggers::levels().into_iter().map(|(logger, level)| Described {
        name: logger.into(),
        value: Some(level.0.into()),
        source: Source::Logger,
        read_only: false,
        sensitive: false,
        kind: Kind::Unknown,
        synonyms: Vec::new(),
    });
    Ok(described.collect())
}

pub fn alter(
    this_broker: NodeId,
    name: &str,
    alteration: &Alteration,
    validate_only: bool,
) -> Result<(), ApiError> {
    let Alteration::Incremental(operations) = alteration else {
        return Err(invalid("Only IncrementalAlterConfigs changes loggers."));
    };
    check_broker(this_broker, name)?;
    let changes = operations.iter().map(change).collect::<Result<Vec<_>, _>>()?;
    if !validate_only {
        // Beforehand, since the change may silence this line.
        for (logger, level) in &changes {
            let level = level.map_or("the root's level", |level| level.0);
            tracing::warn!("a client sets the logger {logger} to {level}");
        }
        loggers::set_levels(&changes);
    }
    Ok(())
}

fn check_broker(this_broker: NodeId, name: &str) -> Result<(), ApiError> {
    if name.parse() == Ok(this_broker.0) {
        return Ok(());
    }
    Err(invalid(format!("This is broker {this_broker}, which has only its own loggers.")))
}

fn change(
    (name, operation): &(String, Operation),
) -> Result<(&'static str, Option<Level>), ApiError> {
    let unknown = |what: &str, given: &str, known: &[&str]| {
        let message = format!("There is no {what} {given:.200}. There are {}.", known.join(", "));
        ApiError::new(ResponseError::InvalidConfig, message)
    };
    let logger = LOGGERS.into_iter().find(|logger| logger == name);
    let logger = logger.ok_or_else(|| unknown("logger", name, &LOGGERS));
    match operation {
        Operation::Set(wanted) => {
            let level = LEVELS.into_iter().find(|level| level.0 == wanted);
            let level = level.ok_or_else(|| unknown("level", wanted, &LEVELS.map(|it| it.0)));
            Ok((logger?, Some(level?)))
        }
        Operation::Delete if name == ROOT => Err(invalid("The root logger must have a level.")),
        Operation::Delete => Ok((logger?, None)),
        Operation::Append(_) | Operation::Subtract(_) => Err(invalid("A level is not a list.")),
    }
}
