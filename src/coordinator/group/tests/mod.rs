//! The machine alone, on a clock that is moved by hand.

mod limits;
mod offsets;
mod rebalances;
mod replay;

use std::time::Duration;

use futures::channel::oneshot::Receiver;
use harness::classic::ClassicMember as Member;
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use uuid::Uuid;

use super::{Client, Commit, Committer, Groups, PartitionCommit, Reading};
use crate::coordinator::{Parked, Rehearsal};
use crate::metadata::{Image, Record};
use crate::types::{PartitionId, ProducerId, TopicId};

type Coordinator = Rehearsal<Groups>;

const ORDERS: TopicId = TopicId(Uuid::from_u128(1));
const REFUNDS: TopicId = TopicId(Uuid::from_u128(2));

fn image(topics: &[(TopicId, &str)]) -> Image {
    let mut image = Image::default();
    for &(id, name) in topics {
        image.replay(Record::Topic { id, name: name.into() }).unwrap();
    }
    image
}

fn coordinator(settings: &[(&str, &str)]) -> Coordinator {
    let settings = [&[("group.initial.rebalance.delay.ms", "0")], settings].concat();
    Rehearsal::new(&settings, image(&[(ORDERS, "orders"), (REFUNDS, "refunds")]))
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// With a session of 10 s, and 60 s to join or sync.
fn reader() -> Member {
    Member { session_timeout_ms: 10_000, rebalance_timeout_ms: 60_000, ..Member::of("readers") }
}

fn answer<T>(reply: &mut Receiver<T>) -> Option<T> {
    reply.try_recv().expect("a parked reply was dropped")
}

fn joined(member: &mut Member, mut reply: Receiver<JoinGroupResponse>) -> JoinGroupResponse {
    let response = answer(&mut reply).expect("the join is still parked");
    assert_eq!(response.error_code.err(), None);
    member.learn(&response);
    response
}

impl Coordinator {
    fn join_at(&mut self, version: i16, member: &Member) -> Receiver<JoinGroupResponse> {
        let (parked, reply) = Parked::new();
        let client = Client { id: "client".into(), host: "/10.0.0.1".into() };
        self.run(|groups, turn| groups.join_group(turn, member.join(), version, client, parked));
        self.advance(Duration::ZERO);
        reply
    }

    /// At a version in which a new member need not ask for an id first.
    fn join(&mut self, member: &Member) -> Receiver<JoinGroupResponse> {
        self.join_at(if member.instance_id.is_some() { 9 } else { 3 }, member)
    }

    fn join_error(&mut self, member: &Member) -> Option<ResponseError> {
        answer(&mut self.join(member))?.error_code.err()
    }

    fn sync(&mut self, member: &Member, parts: &[(&Member, &[u8])]) -> Receiver<SyncGroupResponse> {
        let (parked, reply) = Parked::new();
        self.run(|groups, turn| groups.sync_group(turn, member.sync(parts), parked));
        reply
    }

    /// Makes a stable group, led by the first member. Each is assigned its own id.
    fn settle<const COUNT: usize>(&mut self, mut members: [Member; COUNT]) -> [Member; COUNT] {
        let (leader, others) = members.split_first_mut().unwrap();
        joined(leader, self.join(&leader.clone()));
        let joins = Vec::from_iter(others.iter().map(|member| self.join(member)));
        joined(leader, self.join(&leader.clone()));
        others.iter_mut().zip(joins).for_each(|(member, join)| drop(joined(member, join)));
        let parts = Vec::from_iter(members.iter().map(|member| (member, member.id.as_bytes())));
        for member in &members {
            let reply = answer(&mut self.sync(member, &parts)).unwrap();
            assert_eq!(reply.assignment, member.id.as_bytes());
        }
        members
    }

    fn heartbeat(&mut self, member: &Member) -> Result<(), ResponseError> {
        self.run(|groups, turn| groups.heartbeat(turn, member.heartbeat()))
    }

    fn leave(&mut self, member: &Member) -> Result<(), ResponseError> {
        self.run(|groups, turn| groups.leave_group(turn, &member.group, &member.leave().members))[0]
    }

    /// With the number of its members.
    fn state(&self, id: &str) -> (String, usize) {
        let group = self.machine.describe_group(id);
        group.map_or(("Dead".into(), 0), |it| (it.group_state.to_string(), it.members.len()))
    }

    fn submit(&mut self, commit: Commit) -> Result<(), ResponseError> {
        self.run(|groups, turn| groups.commit_offsets(turn, commit))
    }

    /// For partition 0.
    fn commit(
        &mut self,
        member: &Member,
        topic: TopicId,
        offset: i64,
    ) -> Result<(), ResponseError> {
        self.submit(commit(member, topic, [0], offset))
    }

    fn commit_in(&mut self, producer: i64, mut commit: Commit) -> Result<(), ResponseError> {
        commit.committer.is_transactional = true;
        self.transaction = Some(ProducerId(producer));
        let outcome = self.submit(commit);
        self.transaction = None;
        outcome
    }

    /// Of partition 0, for `readers`.
    fn fetch(&mut self, topic: &'static str, require_stable: bool) -> Result<i64, ResponseError> {
        let topic = OffsetFetchRequestTopics::default()
            .with_name(harness::requests::topic_name(topic))
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequestGroup::default().with_group_id(reader().group);
        let (request, topics_by_id) = (request.with_topics(Some(vec![topic])), false);
        let reading = Reading { topics_by_id, require_stable };
        let topics = self.run(|groups, turn| groups.fetch_offsets(turn.image, request, reading))?;
        let partition = &topics[0].partitions[0];
        partition.error_code.err().map_or(Ok(partition.committed_offset), Err)
    }
}

fn commit(
    member: &Member,
    topic: TopicId,
    partitions: impl IntoIterator<Item = i32>,
    offset: i64,
) -> Commit {
    let partitions = partitions.into_iter().map(|index| PartitionCommit {
        partition: PartitionId { topic, index },
        offset,
        leader_epoch: -1,
        metadata: Box::default(),
    });
    let committer = Committer {
        member_id: member.id.clone(),
        instance_id: member.instance_id.clone(),
        generation_or_epoch: member.generation,
        is_transactional: false,
        version: 9,
    };
    let group_id = member.group.0.clone();
    Commit { group_id, committer, retention_ms: None, partitions: partitions.collect() }
}
