use harness::classic::ClassicMember;
use harness::requests::{text, topic_name};
use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};

use super::offset_commit::commit;
use crate::suite::Session;

crate::scenarios![one_group, several_groups];

const FIRST_BATCHED_VERSION: i16 = 8;

type Topics<'a> = Option<&'a [(&'a str, &'a [i32])]>;

fn of_group(session: &Session, id: &str, topics: Topics) -> OffsetFetchRequestGroup {
    let topics = topics.map(|topics| {
        Vec::from_iter(topics.iter().map(|(name, partitions)| {
            OffsetFetchRequestTopics::default()
                .with_name(topic_name(name))
                .with_topic_id(session.topic_id(name))
                .with_partition_indexes(partitions.to_vec())
        }))
    });
    OffsetFetchRequestGroup::default().with_group_id(text(id).into()).with_topics(topics)
}

/// At every version that can ask it, and from v7 with `require_stable` too.
pub fn fetch_at_each(session: &mut Session, label: &str, id: &str, topics: Topics) {
    let group = of_group(session, id, topics);
    let older_topics = group.topics.clone().map(|topics| {
        Vec::from_iter(topics.into_iter().map(|topic| {
            let older = OffsetFetchRequestTopic::default().with_name(topic.name);
            older.with_partition_indexes(topic.partition_indexes)
        }))
    });
    for version in session.versions::<OffsetFetchRequest>().skip(topics.is_none().into()) {
        let request = OffsetFetchRequest::default();
        let request = match version {
            FIRST_BATCHED_VERSION.. => request.with_groups(vec![group.clone()]),
            _ => request.with_group_id(group.group_id.clone()).with_topics(older_topics.clone()),
        };
        session.ask_at(version, label, &request);
        if version >= 7 {
            session.ask_at(
                version,
                &format!("{label}, stable"),
                &request.with_require_stable(true),
            );
        }
    }
}

fn one_group(session: &mut Session) {
    session.create("orders", 3, &[]);
    session.create("refunds", 1, &[]);
    let named = [("orders", &[2, 1, 0, 3, -1][..]), ("missing", &[0]), ("refunds", &[0])];
    fetch_at_each(session, "before there is a coordinator", "readers", Some(&named));
    fetch_at_each(session, "all, before there is a coordinator", "readers", None);
    session.start_group_coordinator();
    fetch_at_each(session, "an unknown group", "readers", Some(&named));
    fetch_at_each(session, "all of an unknown group", "readers", None);
    fetch_at_each(session, "no group id", "", Some(&named));

    let member = session.lead(ClassicMember::of("readers"));
    let mut request = commit(session, &member, &[("orders", &[(0, 10), (2, 30)])]);
    request.topics[0].partitions[0].committed_metadata = Some(text("note"));
    request.topics[0].partitions[0].committed_leader_epoch = 4;
    session.ask("two partitions", &request);
    fetch_at_each(session, "known and unknown", "readers", Some(&named));
    fetch_at_each(session, "all", "readers", None);
    fetch_at_each(session, "no topics", "readers", Some(&[]));
    fetch_at_each(session, "no partitions", "readers", Some(&[("orders", &[])]));
}

fn several_groups(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 2, &[]);
    for (id, offset) in [("a", 1), ("b", 2), ("c", 3)] {
        session.ask(id, &commit(session, &ClassicMember::of(id), &[("orders", &[(0, offset)])]));
    }
    let groups = vec![
        of_group(session, "c", None),
        of_group(session, "unknown", None),
        of_group(session, "a", Some(&[("orders", &[1, 0])])),
        of_group(session, "b", None).with_member_id(Some(text("someone"))).with_member_epoch(9),
    ];
    let request = OffsetFetchRequest::default();
    let repeating = of_group(session, "a", Some(&[("orders", &[0, 0])]));
    session.ask("repeats", &request.clone().with_groups(vec![repeating; 2]));
    session.ask_from(FIRST_BATCHED_VERSION, "no groups", &request);
    session.ask_from(FIRST_BATCHED_VERSION, "four groups", &request.with_groups(groups));
}
