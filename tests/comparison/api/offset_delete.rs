use harness::classic::ClassicMember;
use harness::requests::topic_name;
use kafka_protocol::messages::OffsetDeleteRequest;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};

use super::offset_commit::commit;
use crate::suite::Session;

crate::scenarios![by_kind_of_group];

fn request(member: &ClassicMember) -> OffsetDeleteRequest {
    deletion(member, &[("orders", &[0, 2]), ("refunds", &[0, 1, 7]), ("missing", &[0])])
}

pub fn deletion(member: &ClassicMember, topics: &[(&str, &[i32])]) -> OffsetDeleteRequest {
    let topics = topics.iter().map(|(name, indexes)| {
        let partition =
            |&index| OffsetDeleteRequestPartition::default().with_partition_index(index);
        let topic = OffsetDeleteRequestTopic::default().with_name(topic_name(name));
        topic.with_partitions(indexes.iter().map(partition).collect())
    });
    OffsetDeleteRequest::default().with_group_id(member.group.clone()).with_topics(topics.collect())
}

fn by_kind_of_group(session: &mut Session) {
    session.create("orders", 2, &[]);
    session.create("refunds", 2, &[]);
    session.ask("before there is a coordinator", &request(&ClassicMember::of("readers")));
    session.start_group_coordinator();
    session.ask("an unknown group", &request(&ClassicMember::of("readers")));
    session.ask("no group id", &request(&ClassicMember::of("")));

    let workers = ClassicMember { protocol_type: "connect", ..ClassicMember::of("workers") };
    let garbled = ClassicMember { metadata: "?".into(), ..ClassicMember::of("garbled") };
    let members = [ClassicMember::of("readers"), workers, garbled].map(|it| session.lead(it));
    for member in members.iter().chain([&ClassicMember::of("memberless")]) {
        let label = member.group.to_string();
        let offsets = [("orders", &[(0, 1), (1, 2)][..]), ("refunds", &[(0, 3)])];
        session.ask(&label, &commit(session, member, &offsets));
        session.ask(&label, &request(member));
        session.ask(&format!("{label}, no topics"), &request(member).with_topics(vec![]));
        session.read_offsets(&label, member);
        session.ask(&label, &member.leave());
        session.ask(&format!("{label}, once empty"), &request(member));
        session.read_offsets(&label, member);
    }
}
