use harness::classic::ClassicMember;
use kafka_protocol::messages::SyncGroupRequest;

use crate::suite::{Session, noise};

crate::scenarios![assignments, refusals, large_assignments];

fn assignments(session: &mut Session) {
    session.start_group_coordinator();
    let member = ClassicMember { protocol_type: "connect", ..ClassicMember::of("workers") };
    let [mut leader, mut follower] = session.pair(member.clone(), member.clone());
    for version in session.versions::<SyncGroupRequest>() {
        session.on(0).start_join(&mut leader);
        session.await_group("workers", "PreparingRebalance", 2);
        session.on(1).ask_at(version, "while members join", &follower.sync(&[]));
        session.join("again", &mut follower);
        session.on(0).finish_join("again", &mut leader);

        session.on(1).send(version, &follower.sync(&[(&leader, b"not the leader's word")]));
        let (bytes, stranger) = (noise(version as u64, 40), member.with_id("stranger"));
        let mut parts = vec![(&leader, &b"replaced"[..]), (&leader, &bytes), (&stranger, b"lost")];
        // In every other round the follower is left out.
        parts.extend((version % 2 == 0).then_some((&follower, &b"\0\xff"[..])));
        session.on(0).ask_at(version, "the leader", &leader.sync(&parts));
        session.on(1).receive::<SyncGroupRequest>(version, "a follower");
        session.ask_at(version, "too late to assign", &leader.sync(&[(&leader, b"late")]));
    }
}

fn refusals(session: &mut Session) {
    let unknown = ClassicMember::of("readers").with_id("someone");
    session.ask_at_each("before there is a coordinator", &unknown.sync(&[]));
    session.start_group_coordinator();
    session.ask_at_each("an unknown group", &unknown.sync(&[]));
    session.ask_at_each("no group id", &ClassicMember::of("").sync(&[]));
    let leader = session.lead(ClassicMember::of("readers"));
    session.ask_at_each("an unknown member", &leader.with_id("someone").sync(&[]));
    session.ask_at_each("another generation", &leader.in_generation(2).sync(&[]));
    session.ask_from(3, "an unknown instance", &leader.clone().instance("north").sync(&[]));
    let sync = leader.sync(&[]);
    session.ask_at_each("another type", &sync.clone().with_protocol_type(Some("connect".into())));
    session
        .ask_at_each("another protocol", &sync.clone().with_protocol_name(Some("sticky".into())));
    session.ask_at_each("no type", &sync.clone().with_protocol_type(None));
    session.ask_at_each("no protocol", &sync.with_protocol_name(None));
}

fn large_assignments(session: &mut Session) {
    session.start_group_coordinator();
    let metadata = vec![b'm'; 300_000].into();
    let mut leader = ClassicMember { metadata, ..ClassicMember::of("readers") };
    for (label, bytes) in [("more than a record holds", 800_000), ("less", 300_000)] {
        session.join("with much metadata", &mut leader);
        session.ask(label, &leader.sync(&[(&leader, &vec![b'a'; bytes])]));
        session.ask(label, &leader.heartbeat());
    }
}
