use harness::classic::{ClassicMember, subscription};
use kafka_protocol::messages::JoinGroupRequest;

use crate::suite::Session;

crate::scenarios![first_member, refusals, joining_again, vote, full_group, timeouts];

fn first_member(session: &mut Session) {
    session.start_group_coordinator();
    for version in session.versions::<JoinGroupRequest>() {
        let mut member = ClassicMember::of(&format!("readers-{version}"));
        member.learn(&session.ask_at(version, "with no id", &member.join()));
        session.describe_group("after the first request", &member);
        session.ask_at(version, "with its id", &member.join());
        session.describe_group("after the second request", &member);
    }
}

fn refusals(session: &mut Session) {
    session.ask_at_each("before there is a coordinator", &ClassicMember::of("readers").join());
    session.start_group_coordinator();
    let newcomer = ClassicMember::of("readers");
    session.ask_at_each("no group id", &ClassicMember::of("").with_id("someone").join());
    session.ask_at_each("an unknown group", &newcomer.with_id("someone").join());
    session.describe_group("it was not created", &newcomer);
    for session_timeout_ms in [-1, 99, 1_800_001] {
        let member = ClassicMember { session_timeout_ms, ..newcomer.with_id("someone") };
        session.ask_at_each(&format!("a session of {session_timeout_ms} ms"), &member.join());
    }
    session.ask_at_each("no type", &ClassicMember { protocol_type: "", ..newcomer.clone() }.join());
    let offers_nothing = ClassicMember { protocols: vec![], ..newcomer.clone() };
    session.ask_at_each("no protocols", &offers_nothing.join());
    session.describe_group("it was created all the same", &newcomer);

    let leader = session.lead(newcomer.clone());
    for (who, member) in [("new", &newcomer), ("known", &leader)] {
        let other_type = ClassicMember { protocol_type: "connect", ..member.clone() };
        session.ask_at_each(&format!("{who}, of another type"), &other_type.join());
        let other_protocol = ClassicMember { protocols: vec!["sticky"], ..member.clone() };
        session.ask_at_each(&format!("{who}, with another protocol"), &other_protocol.join());
    }
    session.ask_at_each("an unknown member", &newcomer.with_id("someone").join());
    session.ask_from(5, "an unknown instance", &leader.clone().instance("north").join());
    session.describe_group("nothing has changed", &leader);
}

fn joining_again(session: &mut Session) {
    session.start_group_coordinator();
    let member = ClassicMember::of("readers");
    let [mut leader, mut follower] = session.pair(member.clone(), member);
    session.ask_at_each("a follower, unchanged", &follower.join());
    session.ask("no rebalance", &leader.heartbeat());

    session.on(0).start_join(&mut leader);
    session.await_group("readers", "PreparingRebalance", 2);
    session.on(1).join("the leader has begun a rebalance", &mut follower);
    session.on(0).finish_join("the leader, unchanged", &mut leader);
    session.ask_at_each("the leader, before its sync", &leader.join());
    session.ask_at_each("a follower, before the sync", &follower.join());

    for label in ["before the sync", "when stable"] {
        follower.metadata = subscription(&["orders", label]);
        session.on(1).start_join(&mut follower);
        session.await_group("readers", "PreparingRebalance", 2);
        session.on(0).join(&format!("a follower has changed {label}"), &mut leader);
        session.on(1).finish_join("with new metadata", &mut follower);
        session.ask("ending the rebalance", &leader.sync(&[]));
    }
}

fn vote(session: &mut Session) {
    session.start_group_coordinator();
    let offering = |protocols: &[_]| ClassicMember {
        protocols: protocols.to_vec(),
        protocol_type: "connect",
        ..ClassicMember::of("workers")
    };
    let mut leader = session.lead(offering(&["own", "range", "sticky"]));
    let mut others = [offering(&["other", "sticky", "range"]), offering(&["sticky", "range"])];
    for (member, connection) in others.iter_mut().zip(1..) {
        session.on(connection).start_join(member);
        session.await_group("workers", "PreparingRebalance", connection + 1);
    }
    session.on(0).ask("a protocol that only some offer", &offering(&["own", "other"]).join());
    session.join("outvoted", &mut leader);
    for (member, connection) in others.iter_mut().zip(1..) {
        session.on(connection).finish_join("with the majority", member);
    }
}

/// The brokers allow four members.
fn full_group(session: &mut Session) {
    session.start_group_coordinator();
    let newcomer = ClassicMember::of("readers");
    let mut leader = session.lead(newcomer.clone());
    let mut others = [(); 3].map(|()| newcomer.clone());
    for (member, connection) in others.iter_mut().zip(1..) {
        session.on(connection).start_join(member);
        session.await_group("readers", "PreparingRebalance", connection + 1);
    }
    session.on(0).join("the last of four", &mut leader);
    session.ask_at_each("a fifth", &newcomer.join());
    session.ask("a fifth, static", &newcomer.instance("north").join());
    session.ask("one of the four", &others[0].join());
    session.describe_group("still four", &leader);
}

fn timeouts(session: &mut Session) {
    session.start_group_coordinator();
    let mut silent =
        ClassicMember { session_timeout_ms: 100, ..ClassicMember::of("silent").instance("north") };
    session.join("a member that falls silent", &mut silent);
    session.await_group("silent", "Empty", 0);
    session.ask("after its session", &silent.heartbeat());
    session.ask("with its old id", &silent.join());

    let mut hasty = ClassicMember { rebalance_timeout_ms: 100, ..ClassicMember::of("hasty") };
    session.join("a member that never syncs", &mut hasty);
    session.await_group("hasty", "Empty", 0);
    session.ask("after the rebalance timeout", &hasty.sync(&[]));

    // The longest timeout counts, and a static member's restart changes its own with no rebalance.
    let hasty = ClassicMember { rebalance_timeout_ms: 100, ..ClassicMember::of("slow") };
    let [_, slow] = session.pair(ClassicMember::of("slow").instance("north"), hasty.clone());
    let mut leader = hasty.instance("north");
    session.join("with a shorter timeout", &mut leader);
    session.join("the other never joins again", &mut leader);
    session.ask("it has been dropped", &slow.heartbeat());
}
