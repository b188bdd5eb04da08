use harness::Transactor;
use harness::classic::ClassicMember;
use harness::requests::text;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{DeleteGroupsRequest, TxnOffsetCommitRequest};

use super::add_to_txn::impostors;
use super::offset_commit::commit;
use super::offset_fetch::fetch_at_each;
use crate::suite::{Consumer, Session};

crate::scenarios![
    pending_until_the_end,
    producers,
    members,
    consumer_members,
    partitions,
    overtaken
];

const FIRST_VERSION_WITH_MEMBERS: i16 = 3;
/// From here on, as in EndTxn, the protocol is KIP-890's.
const FIRST_VERSION_THAT_ADDS: i16 = 5;
const OLDER_END_VERSION: i16 = 3;

pub fn request(
    session: &Session,
    producer: &Transactor,
    member: &ClassicMember,
    topics: &[(&str, &[(i32, i64)])],
) -> TxnOffsetCommitRequest {
    let topics = commit(session, member, topics).topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| {
            TxnOffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(2)
                .with_committed_metadata(Some(text("note")))
        });
        let empty = TxnOffsetCommitRequestTopic::default().with_partitions(partitions.collect());
        empty.with_name(topic.name).with_topic_id(topic.topic_id)
    });
    TxnOffsetCommitRequest::default()
        .with_transactional_id(producer.id.clone())
        .with_producer_id(producer.producer_id.into())
        .with_producer_epoch(producer.epoch)
        .with_group_id(member.group.clone())
        .with_member_id(member.id.clone())
        .with_group_instance_id(member.instance_id.clone())
        .with_generation_id_or_member_epoch(member.generation)
        .with_topics(topics.collect())
}

fn start(session: &mut Session) -> (Transactor, ClassicMember) {
    session.start_group_coordinator();
    session.start_transaction_coordinator();
    session.create("orders", 3, &[]);
    (session.transactor("teller"), ClassicMember::of("readers"))
}

fn pending_until_the_end(session: &mut Session) {
    let (_, client) = start(session);
    for version in session.versions::<TxnOffsetCommitRequest>() {
        let mut producer = session.transactor(&format!("teller-{version}"));
        for commits in [false, true] {
            if version < FIRST_VERSION_THAT_ADDS {
                session.ask("the group", &producer.add_offsets("readers"));
            }
            let offset = i64::from(version) * 10 + i64::from(commits);
            let offsets = request(session, &producer, &client, &[("orders", &[(0, offset)])]);
            session.ask_at(version, "one offset", &offsets);
            session.read_offsets("pending", &client);
            let end_version = if version < FIRST_VERSION_THAT_ADDS { OLDER_END_VERSION } else { 5 };
            producer = session.end(end_version, "with an offset", &producer, commits);
            session.read_offsets("after the end", &client);
        }
    }
    let producer = session.transactor("teller");
    session.ask("two", &request(session, &producer, &client, &[("orders", &[(0, 1), (1, 1)])]));
    fetch_at_each(session, "two are pending", "readers", Some(&[("orders", &[0, 1, 2])]));
    fetch_at_each(session, "all, while two are pending", "readers", None);
}

fn producers(session: &mut Session) {
    let (_, client) = start(session);
    // So that there is an older epoch.
    let producer = session.transactor("teller");
    let offsets = |session: &Session, producer: &Transactor| {
        request(session, producer, &client, &[("orders", &[(0, 1)])])
    };
    for version in 0..FIRST_VERSION_THAT_ADDS {
        session.ask_at(version, "the group was not added", &offsets(session, &producer));
    }
    session.ask("the group", &producer.add_offsets("readers"));
    for (label, impostor) in impostors(&producer) {
        session.ask_at_each(label, &offsets(session, &impostor));
    }
    session.describe_group("none of those made the group", &client);
    session.ask_at(4, "the true producer", &offsets(session, &producer));
    let successor = session.end(OLDER_END_VERSION, "it", &producer, true);
    session.ask_at(4, "after the end", &offsets(session, &successor));
    session.transactor("teller");
    session.ask_at_each("fenced", &offsets(session, &producer));
}

fn members(session: &mut Session) {
    let (producer, client) = start(session);
    session.ask("the group", &producer.add_offsets("readers"));
    let try_all = |session: &mut Session, state: &str, member: &ClassicMember| {
        for (who, member) in [
            ("a member", member.clone()),
            ("another generation", member.in_generation(member.generation + 1)),
            ("an unknown member", ClassicMember::of("readers").with_id("someone").in_generation(1)),
            ("a replaced instance", member.with_id("someone")),
            ("no member", client.clone()),
        ] {
            let offsets = request(session, &producer, &member, &[("orders", &[(0, 1)])]);
            session.ask_from(FIRST_VERSION_WITH_MEMBERS, &format!("{state}, {who}"), &offsets);
        }
    };
    let mut member = client.clone().instance("north");
    try_all(session, "no group", &member.with_id("someone").in_generation(1));
    session.join("the first member", &mut member);
    try_all(session, "completing", &member);
    session.ask("its own assignment", &member.sync(&[]));
    try_all(session, "stable", &member);
}

fn consumer_members(session: &mut Session) {
    let (producer, client) = start(session);
    session.ask("the group", &producer.add_offsets("readers"));
    let mut first = session.enter("the first", Consumer::of("readers", "m"));
    let mut second = session.enter("the second", Consumer::of("readers", "n"));
    session.reconcile("two members", &mut [&mut first, &mut second]);
    for (id, epoch) in [("m", 3), ("m", 2), ("m", 1), ("m", 4), ("n", 2), ("x", 3), ("", -1)] {
        let member = client.with_id(id).in_generation(epoch);
        let offsets = request(session, &producer, &member, &[("orders", &[(0, 1)])]);
        session.ask_from(FIRST_VERSION_WITH_MEMBERS, &format!("{id:?} in epoch {epoch}"), &offsets);
    }
}

fn partitions(session: &mut Session) {
    let (producer, client) = start(session);
    session.ask("the group", &producer.add_offsets("readers"));
    let mixed = [("orders", &[(0, 1), (1, 1), (3, 1)][..]), ("missing", &[(0, 1)])];
    let mut offsets = request(session, &producer, &client, &mixed);
    offsets.topics[0].partitions[1].committed_metadata = Some(text(&"x".repeat(4097)));
    session.ask_at_each("good, too large and unknown", &offsets);
    session.ask_at_each("no group id", &offsets.with_group_id(text("").into()));
    session.ask_at_each("no topics", &request(session, &producer, &client, &[]));
    session.ask_at_each("no partitions", &request(session, &producer, &client, &[("orders", &[])]));
    session.end(OLDER_END_VERSION, "the good one", &producer, true);
    session.read_offsets("the good one", &client);
}

fn overtaken(session: &mut Session) {
    let (producer, client) = start(session);
    session.ask("two", &request(session, &producer, &client, &[("orders", &[(0, 1), (1, 1)])]));
    session.ask("outside the transaction", &commit(session, &client, &[("orders", &[(0, 2)])]));
    session.read_offsets("one is overtaken", &client);
    let producer = session.end(5, "overtaken", &producer, true);
    session.read_offsets("the later record wins", &client);

    session.ask("one", &request(session, &producer, &client, &[("orders", &[(2, 3)])]));
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![client.group.clone()]);
    session.ask("with a pending offset", &deletion);
    session.end(5, "after the deletion", &producer, true);
    session.read_offsets("nothing comes back", &client);
    session.describe_group("nor does the group", &client);
}
