//! The root is the only logger that both brokers have.

use kafka_protocol::messages::IncrementalAlterConfigsRequest;

use super::alter_configs::replace;
use super::describe_configs::{Resource, describe};
use super::incremental_alter_configs::{APPEND, DELETE, SET, SUBTRACT, alter};
use crate::suite::Session;

crate::scenarios![levels, refusals];

pub const LOGGERS: Resource = (8, "1");

pub fn set_root(level: &str) -> IncrementalAlterConfigsRequest {
    alter(&[LOGGERS], &[(SET, "root", Some(level))])
}

/// Kafka and Hotspool begin with different levels.
fn restoring(session: &mut Session, steps: impl FnOnce(&mut Session)) {
    let before = session.side().call(4, &describe(&[LOGGERS], &["root"])).unwrap();
    steps(session);
    let level = before.results[0].configs[0].value.as_ref().unwrap();
    session.ask("as before", &set_root(level));
}

fn levels(session: &mut Session) {
    restoring(session, |session| {
        for level in ["FATAL", "ERROR"] {
            session.ask_at_each(level, &set_root(level));
            session.ask_at_each(level, &describe(&[LOGGERS], &["root"]));
        }
        for level in ["WARN", "INFO", "DEBUG", "TRACE"] {
            session.ask(level, &set_root(level).with_validate_only(true));
        }
        let request = describe(&[LOGGERS], &["root", "no.such.logger"]);
        session.ask("after validation", &request.with_include_documentation(true));
    });
}

fn refusals(session: &mut Session) {
    for change in [
        (SET, "root", Some("OFF")),
        (SET, "root", Some("warn")),
        (SET, "root", None),
        (SET, "no.such.logger", Some("WARN")),
        (DELETE, "no.such.logger", None),
        (DELETE, "root", None),
        (APPEND, "root", Some("WARN")),
        (SUBTRACT, "root", Some("WARN")),
    ] {
        session.ask(&format!("{change:?}"), &alter(&[LOGGERS], &[change]));
    }
    for resource in [(8, "2"), (8, ""), (8, "one")] {
        let label = format!("{resource:?}");
        session.ask(&label, &alter(&[resource], &[(SET, "root", Some("WARN"))]));
        session.ask(&label, &describe(&[resource], &["root"]));
    }
    session.ask_at_each("replacing", &replace(&[LOGGERS], &[("root", Some("WARN"))]));
}
