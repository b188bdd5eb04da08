//! The level from which each module's lines are logged, which can change while the broker runs.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::Layer;

/// It stands for every logger that has no level of its own.
pub const ROOT: &str = "root";

/// After the root, one for each module that logs.
pub const LOGGERS: [&str; 13] = [
    ROOT,
    "hotspool.api",
    "hotspool.controller",
    "hotspool.coordinator",
    "hotspool.http",
    "hotspool.network",
    "hotspool.quorum",
    "hotspool.raft",
    "hotspool.replication",
    "hotspool.security",
    "hotspool.server",
    "hotspool.shard",
    "hotspool.storage",
];

/// By Kafka's name for it.
#[derive(Clone, Copy)]
pub struct Level(pub &'static str, LevelFilter);

const INFO: Level = Level("INFO", LevelFilter::INFO);

pub const LEVELS: [Level; 6] = [
    // Whatever ends the broker is printed without a logger.
    Level("FATAL", LevelFilter::OFF),
    Level("ERROR", LevelFilter::ERROR),
    Level("WARN", LevelFilter::WARN),
    INFO,
    Level("DEBUG", LevelFilter::DEBUG),
    Level("TRACE", LevelFilter::TRACE),
];

/// A layer of the process's subscriber. Each line of code asks it once, and again after a change.
#[derive(Default)]
pub struct Loggers(RwLock<BTreeMap<&'static str, Level>>);

impl Loggers {
    fn level(&self, logger: &str) -> Level {
        let levels = self.0.read().unwrap_or_else(PoisonError::into_inner);
        levels.get(logger).or(levels.get(ROOT)).copied().unwrap_or(INFO)
    }

    fn filter(&self, target: &str) -> LevelFilter {
        let mut path = target.split("::");
        match (path.next(), path.next()) {
            (Some("hotspool"), Some(module)) => self.level(&format!("hotspool.{module}")).1,
            // It warns about its own buffers, which nothing here uses.
            (Some("glommio_ng"), _) => self.level(ROOT).1.min(LevelFilter::ERROR),
            // The details that libraries log may hold secrets.
            _ => self.level(ROOT).1.min(LevelFilter::INFO),
        }
    }
}

impl<S: Subscriber> Layer<S> for Loggers {
    fn register_callsite(&self, line: &'static Metadata) -> Interest {
        match *line.level() <= self.filter(line.target()) {
            true => Interest::always(),
            false => Interest::never(),
        }
    }

    /// For libraries that use the `log` crate, whose lines are not registered.
    fn enabled(&self, line: &Metadata, _: tracing_subscriber::layer::Context<S>) -> bool {
        *line.level() <= self.filter(line.target())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        LOGGERS.iter().map(|logger| self.level(logger).1).max()
    }
}

fn with_installed<T>(mut work: impl FnMut(&Loggers) -> T) -> Option<T> {
    tracing::dispatcher::get_default(|subscriber| subscriber.downcast_ref().map(&mut work))
}

/// Empty where the process's subscriber has no [`Loggers`], as in the simulator.
pub fn levels() -> Vec<(&'static str, Level)> {
    with_installed(|loggers| LOGGERS.map(|name| (name, loggers.level(name))).into())
        .unwrap_or_default()
}

/// A logger that is given no level follows the root again.
pub fn set_levels(changes: &[(&'static str, Option<Level>)]) {
    with_installed(|loggers| {
        let mut levels = loggers.0.write().unwrap_or_else(PoisonError::into_inner);
        for &(logger, level) in changes {
            match level {
                Some(level) => levels.insert(logger, level),
                None => levels.remove(logger),
            };
        }
    });
    tracing::callsite::rebuild_interest_cache();
}
