//! The requests that name share groups. `idle` and `doomed` have states for `orders` and `secret`.

use harness::acls::*;
use kafka_protocol::messages::ApiKey::*;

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
