//! The shortest retention is a minute, so one scenario has every kind of group wait for it.

use harness::classic::ClassicMember;
use kafka_protocol::messages::ListGroupsRequest;

use super::txn_offset_commit::request as commit_in;
use crate::suite::{Consumer, GROUP_ON_EACH_PARTITION, Scenario, Session};

pub static SCENARIOS: [Scenario; 1] = [Scenario::apart(
    module_path!(),
    "by_kind_of_group",
    &[
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "500"),
        ("group.consumer.max.session.timeout.ms", "600000"),
        ("group.consumer.session.timeout.ms", "600000"),
    ],
    by_kind_of_group,
)];

#[test]
fn same_by_kind_of_group() {
    SCENARIOS[0].check();
}

/// The last that can name a retention.
const VERSION_WITH_RETENTION: i16 = 4;

fn by_kind_of_group(session: &mut Session) {
    session.create("orders", 1, &[]);
    session.create("refunds", 1, &[]);
    session.start_group_coordinator();
    session.start_transaction_coordinator();

    // A check would delete a group without offsets between the two requests of its first join.
    for id in ["reading", "left", "leaving", "workers"] {
        session.ask_at(9, "before joining", &ClassicMember::of(id).commit("orders", [(0, 6)]));
    }
    let [reading, left, leaving] =
        ["reading", "left", "leaving"].map(|id| session.lead(ClassicMember::of(id)));
    let workers = ClassicMember { protocol_type: "connect", ..ClassicMember::of("workers") };
    let workers = session.lead(workers);
    let [(_, new_reading), (departing, new_left)] = ["new-reading", "new-left"].map(|id| {
        let consumer = session.enter("joining", Consumer::of(id, "member"));
        let epoch = consumer.next.member_epoch;
        (consumer, ClassicMember::of(id).with_id("member").in_generation(epoch))
    });
    let [simple, pending, kept] = ["simple", "pending", "kept"].map(ClassicMember::of);
    let all =
        [&reading, &left, &leaving, &workers, &new_reading, &new_left, &simple, &pending, &kept];
    for member in all {
        for topic in ["orders", "refunds"] {
            session.ask_at(9, "committing", &member.commit(topic, [(0, 7)]));
        }
    }
    let for_an_hour = kept.commit("orders", [(0, 8)]).with_retention_time_ms(3_600_000);
    session.ask_at(VERSION_WITH_RETENTION, "for an hour", &for_an_hour);
    let producer = session.transactor("payments");
    session.ask("adding the group", &producer.add_offsets("pending"));
    let in_transaction = commit_in(session, &producer, &pending, &[("orders", &[(0, 9)])]);
    session.ask_at(3, "in a transaction", &in_transaction);
    session.ask("leaving", &left.leave());
    session.beat("leaving", &mut departing.in_epoch(-1));

    let compare = |session: &mut Session, label: &str| {
        all.iter().for_each(|it| session.read_offsets(&format!("{label}: {}", *it.group), it));
        session.ask(label, &ListGroupsRequest::default());
    };
    await_expiry(session, 1);
    compare(session, "after a check");
    await_expiry(session, -1);
    compare(session, "after a minute");
    session.ask("leaving late", &leaving.leave());
    session.end(3, "late", &producer, false);
    await_expiry(session, 1);
    compare(session, "after the last changes");
}

/// Commits in each of the coordinator's partitions, and waits until those groups are gone.
fn await_expiry(session: &mut Session, retention_ms: i64) {
    for id in GROUP_ON_EACH_PARTITION {
        let request = ClassicMember::of(id).commit("orders", [(0, 1)]);
        let request = request.with_retention_time_ms(retention_ms);
        session.ask_at(VERSION_WITH_RETENTION, "a marker", &request);
    }
    GROUP_ON_EACH_PARTITION.iter().for_each(|id| session.await_group(id, "Dead", 0));
}
