use harness::Batch;
use harness::classic::ClassicMember;
use harness::requests::{delete_topics, text};
use kafka_protocol::messages::{DeleteGroupsRequest, OffsetCommitRequest};

use crate::suite::{INTERNAL_PARTITIONS, Session};

crate::scenarios![offsets_and_metadata, refusals, deleted_topics, records];

/// Holds both the topic's name and its id, so that it suits every version.
pub fn commit(
    session: &Session,
    member: &ClassicMember,
    topics: &[(&str, &[(i32, i64)])],
) -> OffsetCommitRequest {
    let topics = topics.iter().map(|(name, offsets)| {
        let topic = member.commit(name, offsets.iter().copied()).topics.remove(0);
        topic.with_topic_id(session.topic_id(name))
    });
    member.commit("", []).with_topics(topics.collect())
}

fn offsets_and_metadata(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 6, &[]);
    session.create("refunds", 1, &[]);
    for version in session.versions::<OffsetCommitRequest>() {
        let client = ClassicMember::of(&format!("readers-{version}"));
        let orders = [(0, 7), (1, -1), (2, i64::MAX), (3, 3), (4, 4), (5, 5), (0, 8)];
        let mut request = commit(session, &client, &[("orders", &orders), ("refunds", &[(0, -5)])]);
        let partitions = &mut request.topics[0].partitions;
        partitions[1].committed_metadata = None;
        partitions[2].committed_metadata = Some(text("höchstens"));
        partitions[2].committed_leader_epoch = 12;
        partitions[3].committed_metadata = Some(text(&"é".repeat(4096)));
        partitions[4].committed_metadata = Some(text(&"x".repeat(4097)));
        partitions[5].committed_leader_epoch = -7;
        session.ask_at(version, "by no member", &request.with_retention_time_ms(3_600_000));
        session.read_offsets("what was committed", &client);
        session.describe_group("a group without members", &client);
    }
}

fn refusals(session: &mut Session) {
    session.create("orders", 2, &[]);
    let client = ClassicMember::of("readers");
    let mixed = [("orders", &[(2, 1), (1, 1), (-1, 1)][..]), ("missing", &[(0, 1)])];
    session.ask_at_each("before there is a coordinator", &commit(session, &client, &mixed));
    session.start_group_coordinator();
    let former_member = client.with_id("someone").in_generation(0);
    session.ask_at_each("a member of no group", &commit(session, &former_member, &mixed));
    session.ask_at_each("no topics", &commit(session, &client, &[]));
    session.ask_at_each("no partitions", &commit(session, &client, &[("orders", &[])]));
    session.ask_at_each("only unknown ones", &commit(session, &client, &mixed[1..]));
    session.describe_group("not created by those", &client);
    session.ask_at_each("known and unknown", &commit(session, &client, &mixed));
    session.read_offsets("the known one", &client);
    let nameless = ClassicMember::of("");
    session.ask_at_each("no group id", &commit(session, &nameless, &mixed));
    session.read_offsets("no group id", &nameless);
}

fn deleted_topics(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 1, &[]);
    session.create("refunds", 1, &[]);
    let member = session.lead(ClassicMember::of("readers"));
    let request = commit(session, &member, &[("orders", &[(0, 4)]), ("refunds", &[(0, 5)])]);
    session.ask("both topics", &request);
    session.side().call(5, &delete_topics(["orders"])).unwrap();
    session.settle();
    session.create("orders", 1, &[]);
    session.read_offsets("one has been made anew", &member);
    session.ask("with its old id", &request);
    session.ask("with its new id", &commit(session, &member, &[("orders", &[(0, 1)])]));
    session.read_offsets("committed again", &member);
}

fn records(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 2, &[]);
    for name in ["readers", "größe", "auditors"] {
        let member = session.lead(ClassicMember::of(name).instance("north"));
        let mut request = commit(session, &member, &[("orders", &[(1, 77)])]);
        request.topics[0].partitions[0].committed_leader_epoch = 3;
        session.ask("with an epoch", &request);
        session.ask("the only member", &member.leave());
        let request = commit(session, &ClassicMember::of(name), &[("orders", &[(1, 78)])]);
        session.ask_at(2, "with a retention", &request.with_retention_time_ms(3_600_000));
        session.ask("it", &DeleteGroupsRequest::default().with_groups_names(vec![member.group]));
    }
    for partition in 0..INTERNAL_PARTITIONS {
        let request = session.fetch("__consumer_offsets", [(partition, 0)]);
        let mut reply = session.side().call(12, &request).unwrap();
        let bytes = reply.responses[0].partitions[0].records.take().unwrap();
        for record in Batch::parse_all(&bytes).unwrap().into_iter().flat_map(|it| it.records) {
            let key = record.key.unwrap();
            session.observe(&format!("a key in partition {partition}"), &key);
            let Some(value) = record.value else { continue };
            let (label, value) = comparable(key[1], value.to_vec());
            session.observe(&format!("the version of {label}"), value[1]);
            session.observe(label, value[2..].escape_ascii().to_string());
        }
    }
}

/// Blanks the times and the members' UUIDs.
fn comparable(key_type: u8, mut value: Vec<u8>) -> (&'static str, Vec<u8>) {
    const UUID_BYTES: usize = 36;
    const VERSION_OFFSET_AND_EPOCH_BYTES: usize = 14;
    // Those of the years 2004 to 2039, in milliseconds.
    const START_OF_A_TIME: [u8; 3] = [0, 0, 1];
    if key_type == 1 && value[1] >= 3 {
        value.truncate(VERSION_OFFSET_AND_EPOCH_BYTES);
        return ("an offset", value);
    }
    for at in 0..value.len() {
        match &mut value[at..] {
            [b'n', b'o', b'r', b't', b'h', b'-', rest @ ..] => rest[..UUID_BYTES].fill(b'u'),
            time if time.starts_with(&START_OF_A_TIME) && time.get(3) > Some(&0x80) => {
                time[..8].fill(b't');
            }
            _ => {}
        }
    }
    (if key_type == 1 { "an expiring offset" } else { "a group" }, value)
}
