//! The requests that name share groups. `idle` and `doomed` have states for `orders` and `secret`.

use harness::acls::*;
use harness::requests::{set_group, text};
use kafka_protocol::messages::AlterConfigsRequest;
use kafka_protocol::messages::ApiKey::*;
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};

use super::{Case, ORDERS, case};
use crate::suite::{Queue, Session};

const BUSY: Resource = group("busy");
const IDLE: Resource = group("idle");

pub const CASES: &[Case] = &[
    case(ShareGroupHeartbeat, &[(READ, BUSY), (DESCRIBE, ORDERS)], |session, label| {
        session.ask(label, &Queue("busy").joining("first", &["orders"]));
    }),
    case(ShareGroupDescribe, &[(DESCRIBE, BUSY), (DESCRIBE, ORDERS)], |session, label| {
        session.ask(label, &Queue("busy").describe().with_include_authorized_operations(true));
    }),
    case(DescribeShareGroupOffsets, &[(DESCRIBE, IDLE), (DESCRIBE, ORDERS)], |session, label| {
        session.ask_at_each(label, &Queue("idle").offsets(Some(&[("orders", &[0])])));
    }),
    case(DescribeShareGroupOffsets, &[(DESCRIBE, IDLE), (DESCRIBE, ORDERS)], |session, label| {
        session.ask_at_each(label, &Queue("idle").offsets(None));
    }),
    case(AlterShareGroupOffsets, &[(READ, IDLE), (READ, ORDERS)], |session, label| {
        session.ask(label, &Queue("idle").reset(&[("orders", &[(0, 1)])]));
    }),
    case(
        DeleteShareGroupOffsets,
        &[(DELETE, group("doomed")), (READ, ORDERS)],
        |session, label| {
            session.ask(label, &Queue("doomed").forget(&["orders"]));
        },
    ),
];

pub fn prepare(session: &mut Session) {
    session.start_share_coordinators();
    for id in ["busy", "idle", "doomed"] {
        session.ask("preparing", &Queue(id).reset(&[("orders", &[(0, 0)]), ("secret", &[(0, 0)])]));
    }
}

pub fn name_a_dead_letter_topic(session: &mut Session) {
    let (name, value) = ("errors.deadletterqueue.topic.name", "dlq.theirs");
    let incremental = set_group("idle", &[(name, value)]).with_validate_only(true);
    let setting = AlterableConfig::default().with_name(text(name)).with_value(Some(text(value)));
    let resource = AlterConfigsResource::default()
        .with_resource_type(incremental.resources[0].resource_type)
        .with_resource_name(text("idle"))
        .with_configs(vec![setting]);
    let whole =
        AlterConfigsRequest::default().with_resources(vec![resource]).with_validate_only(true);
    let rights = [(ALTER_CONFIGS, IDLE), (WRITE, topic(value))];
    for (count, label) in [(1, "letters without Write"), (2, "letters with Write")] {
        session.grant(&rights[..count]);
        session.ask(label, &incremental);
        session.ask(label, &whole);
    }
}
