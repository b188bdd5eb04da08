//! Groups that move between the two protocols, and classic members inside a consumer group.

use bytes::BufMut;
use harness::classic::ClassicMember;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as Assigned;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition as Owned;
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupRequest, ListGroupsRequest,
};
use kafka_protocol::protocol::Encodable;

use super::consumer_group_heartbeat::prepare;
use super::offset_commit::commit;
use crate::suite::{Consumer, Session};
use harness::requests::{text, topic_name};

crate::scenarios![
    there_and_back,
    during_a_join,
    classic_requests,
    static_members,
    empty_groups,
    unfit_groups
];

fn embedded(message: &impl Encodable) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.put_i16(3);
    message.encode(&mut bytes, 3).unwrap();
    bytes
}

fn all_of_orders() -> ConsumerProtocolAssignment {
    let topic = Assigned::default().with_topic(topic_name("orders"));
    let topics = vec![topic.with_partitions(vec![0, 1, 2, 3])];
    ConsumerProtocolAssignment::default().with_assigned_partitions(topics)
}

/// Makes the member a cooperative one that owns these partitions.
fn own(member: &mut ClassicMember, partitions: &[i32]) {
    let owned =
        Owned::default().with_topic(topic_name("orders")).with_partitions(partitions.into());
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(vec![text("orders")])
        .with_owned_partitions(vec![owned])
        .with_rack_id(Some(text("north")));
    member.metadata = embedded(&subscription).into();
}

fn lead_with(session: &mut Session, mut member: ClassicMember, assignment: &[u8]) -> ClassicMember {
    session.join("the first member", &mut member);
    session.ask("its own assignment", &member.sync(&[(&member, assignment)]));
    member
}

fn rejoin(session: &mut Session, label: &str, member: &mut ClassicMember) {
    session.ask(&format!("before {label}"), &member.heartbeat());
    session.join(label, member);
    session.ask(label, &member.sync(&[]));
}

fn there_and_back(session: &mut Session) {
    prepare(session);
    let mut classic = lead_with(session, ClassicMember::of("readers"), &embedded(&all_of_orders()));
    session.ask("as a classic group", &commit(session, &classic, &[("orders", &[(0, 5)])]));
    let mut consumer = session.enter("the upgrade", Consumer::of("readers", "m"));
    session.describe_consumers("upgraded", "readers");
    session.describe_group("upgraded", &classic);
    session
        .ask_at_each("in its old generation", &commit(session, &classic, &[("orders", &[(3, 6)])]));
    own(&mut classic, &[0, 1, 2, 3]);
    rejoin(session, "owning all", &mut classic);
    session.beat("it waits", &mut consumer);
    own(&mut classic, &[0, 1]);
    rejoin(session, "owning half", &mut classic);
    session.reconcile("mixed", &mut [&mut consumer]);
    session.ask_at_each("at rest", &classic.heartbeat());
    session.beat("the downgrade", &mut consumer.in_epoch(-1));
    session.beat("a member that has not heard of it", &mut consumer);
    session.describe_group("downgraded", &classic);
    session.describe_consumers("downgraded", "readers");
    session.ask("while it prepares", &commit(session, &classic, &[("orders", &[(1, 7)])]));
    rejoin(session, "as the leader", &mut classic);
    session.read_offsets("of all three lives", &classic);
}

fn during_a_join(session: &mut Session) {
    prepare(session);
    let leader = lead_with(session, ClassicMember::of("readers"), &embedded(&all_of_orders()));
    let mut waiting = ClassicMember::of("readers");
    session.on(1).start_join(&mut waiting);
    session.await_group(&leader.group, "PreparingRebalance", 2);
    session.on(0).enter("the upgrade", Consumer::of("readers", "m"));
    session.on(1).finish_join("overtaken", &mut waiting);
}

fn classic_requests(session: &mut Session) {
    prepare(session);
    let mut consumer = session.enter("the first", Consumer::of("readers", "m"));
    let stranger = ClassicMember::of("readers");
    for version in session.versions::<JoinGroupRequest>() {
        let reply = session.ask_at(version, "without an id", &stranger.join());
        session.ask("it leaves", &stranger.with_id(&reply.member_id).leave());
    }
    let mut classic = ClassicMember { protocols: vec!["sticky", "range"], ..stranger.clone() };
    session.join("a classic member", &mut classic);
    session.ask("nothing yet", &classic.sync(&[]));
    session.ask("it waits", &classic.heartbeat());
    session.reconcile("mixed", &mut [&mut consumer]);
    rejoin(session, "its partitions are free", &mut classic);
    for (label, member) in [
        ("another type", ClassicMember { protocol_type: "connect", ..classic.clone() }),
        ("another protocol", ClassicMember { protocols: vec!["fair"], ..classic.clone() }),
        ("an unknown instance", classic.clone().instance("i")),
    ] {
        session.ask(label, &member.join());
        session.ask(label, &member.sync(&[]));
    }
    session
        .ask("no subscription", &ClassicMember { metadata: "x".into(), ..classic.clone() }.join());
    for (label, member) in [
        ("an old generation", classic.in_generation(1)),
        ("a later generation", classic.in_generation(99)),
        ("no member", classic.with_id("x")),
        ("no classic member", classic.with_id("m")),
    ] {
        session.ask(label, &member.heartbeat());
        session.ask(label, &member.sync(&[]));
        session.ask(label, &commit(session, &member, &[("orders", &[(3, 1)])]));
    }
    // Were it to share the same topic, the split would follow the order of ids that are random.
    session.create("refunds", 1, &[]);
    session.enter("a third member", Consumer::of("readers", "n").topics(&["refunds"]));
    session.ask("overtaken by a new target", &classic.sync(&[]));
    session.ask("it leaves", &classic.leave());
    session.describe_consumers("without it", "readers");
}

fn static_members(session: &mut Session) {
    prepare(session);
    let instance = || ClassicMember::of("readers").instance("i");
    let former = lead_with(session, instance(), &embedded(&all_of_orders()));
    let mut consumer = session.enter("it takes over", Consumer::of("readers", "m").instance("i"));
    session.ask("the former self", &former.heartbeat());
    session.reconcile("upgraded", &mut [&mut consumer]);
    session.beat("away", &mut consumer.in_epoch(-2));
    let mut classic = instance();
    session.join("it takes over again", &mut classic);
    session.ask("what the instance had", &classic.sync(&[]));
    session.ask("no rebalance", &classic.heartbeat());
    session.describe_group("downgraded", &classic);
}

fn empty_groups(session: &mut Session) {
    prepare(session);
    let classic = session.lead(ClassicMember::of("readers"));
    session.ask("an offset", &commit(session, &classic, &[("orders", &[(0, 5)])]));
    session.enter("only a join converts", Consumer::of("readers", "m").in_epoch(1));
    session.ask("it leaves", &classic.leave());
    let consumer = session.enter("into an empty classic group", Consumer::of("readers", "m"));
    session.ask("a consumer group", &ListGroupsRequest::default());
    session.beat("it leaves", &mut consumer.in_epoch(-1));
    session.ask("an empty consumer group", &classic.heartbeat());
    session.ask("an empty consumer group", &classic.sync(&[]));
    session.ask("an empty consumer group", &classic.leave());
    session.lead(ClassicMember::of("readers"));
    session.ask("a classic group", &ListGroupsRequest::default());
    session.read_offsets("the offset is kept", &classic);
}

fn unfit_groups(session: &mut Session) {
    prepare(session);
    let (plain, custom) = (all_of_orders(), all_of_orders().with_user_data(Some("state".into())));
    for (member, assignment) in [
        (
            ClassicMember { protocol_type: "connect", ..ClassicMember::of("workers") },
            embedded(&plain),
        ),
        (
            ClassicMember { metadata: "x".into(), ..ClassicMember::of("subscription") },
            embedded(&plain),
        ),
        (ClassicMember::of("assignment"), b"x".into()),
        (ClassicMember::of("custom"), embedded(&custom)),
    ] {
        let member = lead_with(session, member, &assignment);
        session.enter(&member.group, Consumer::of(&member.group, "m"));
        session.describe_group("as it was", &member);
    }
}
