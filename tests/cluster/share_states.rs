//! The states of share-partitions, with their coordinators, their leaders and the group's
//! coordinator on different brokers.

use anyhow::{Context, Result};
use harness::requests::{text, topic_name};
use harness::shares::{BRISK, FROM_THE_START, Progress, ShareMember, Verdict};
use harness::{Batch, Client, Cluster, wait_for};
use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, DeleteGroupsRequest, MetadataRequest,
};

use crate::{BINARY, THREE_COMBINED, topics};

const GROUP: &str = "workers";
const TOPIC: &str = "jobs";

/// A share session with the leader of one partition.
struct Session {
    member: ShareMember,
    client: Client,
    index: i32,
}

impl Session {
    /// Accepts the next records. Returns the first one's offset and delivery count.
    fn work(&mut self) -> Result<(i64, i16)> {
        let acquired = wait_for("records", || {
            let reply = self.client.call(ShareMember::VERSION, &self.member.fetch(&[]))?;
            let partitions = reply.responses.into_iter().flat_map(|topic| topic.partitions);
            Ok(partitions.flat_map(|partition| partition.acquired_records).next())
        })?;
        let answer = (self.index, acquired.first_offset..=acquired.last_offset, Verdict::Accept);
        let reply = self.client.call(ShareMember::VERSION, &self.member.acknowledge(&[answer]))?;
        assert_eq!(reply.responses[0].partitions[0].error_code, 0);
        Ok((acquired.first_offset, acquired.delivery_count))
    }
}

fn coordinator(cluster: &mut Cluster) -> Result<i32> {
    cluster.wait_for("the group's coordinator", |cluster| {
        Ok(cluster.any_client()?.coordinator(GROUP)?.filter(|id| cluster.running().contains(id)))
    })
}

/// Repeats a request until its code is zero.
fn until_done(cluster: &mut Cluster, send: impl Fn(&mut Client) -> Result<i16>) -> Result<()> {
    wait_for("the request to succeed", || {
        let id = coordinator(cluster)?;
        Ok((send(&mut cluster.client(id)?)? == 0).then_some(()))
    })
}

fn await_progress(cluster: &mut Cluster, start_offset: i64, lag: i64) -> Result<()> {
    until_done(cluster, |client| {
        let found = Vec::from_iter(client.share_progress(GROUP)?.into_values());
        Ok((found != [Progress { start_offset, lag }; 3]).into())
    })
}

fn join(cluster: &mut Cluster, member: &mut ShareMember) -> Result<()> {
    (member.epoch, member.assigned) = (0, Vec::new());
    wait_for("all partitions", || {
        let id = coordinator(cluster)?;
        member.follow(cluster.client(id)?.call(1, &member.heartbeat())?);
        Ok((member.assigned.len() == 3).then_some(()))
    })
}

fn leave(cluster: &mut Cluster, member: &ShareMember) -> Result<()> {
    let leaving = member.heartbeat().with_member_epoch(ShareMember::LEAVING);
    until_done(cluster, |client| Ok(client.call(1, &leaving)?.error_code))
}

#[test]
fn resets_and_deletions_reach_leaders_that_have_nothing_to_write() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    BRISK.into_iter().for_each(|(name, value)| cluster.set(name, value));
    cluster.set("offsets.topic.num.partitions", 1);
    cluster.set("share.coordinator.state.topic.num.partitions", 3);
    cluster.start_all()?;
    topics::create(&mut cluster, TOPIC, &[&[1], &[2], &[3]])?;
    cluster.any_client()?.set_group(GROUP, &[FROM_THE_START])?;
    let all = cluster.any_client()?.call(12, &MetadataRequest::default().with_topics(None))?.topics;
    let topic = all.iter().find(|it| it.name == Some(topic_name(TOPIC))).context("no topic")?;
    let mut member = ShareMember::new(GROUP, 1, TOPIC, topic.topic_id);
    join(&mut cluster, &mut member)?;
    let states = cluster.await_in_sync("__share_group_state")?;
    assert!(states.iter().all(|partition| partition.replicas.len() == 3));

    let mut sessions = Vec::new();
    for index in 0..3 {
        let (mut member, mut client) = (member.clone(), cluster.client(index + 1)?);
        client.produce(TOPIC, index, &Batch::of(["a", "b", "c"]))?;
        member.assigned = vec![index];
        sessions.push(Session { member, client, index });
    }
    // The sessions stay open throughout, and so do the leaders' share-partitions.
    let mut work_from = |offset| {
        sessions.iter_mut().try_for_each(|it| it.work().map(|got| assert_eq!(got, (offset, 1))))
    };
    work_from(0)?;
    await_progress(&mut cluster, 3, 0)?;

    leave(&mut cluster, &member)?;
    let partition = AlterShareGroupOffsetsRequestPartition::default().with_start_offset(1);
    let partitions = (0..3).map(|index| partition.clone().with_partition_index(index));
    let topic = AlterShareGroupOffsetsRequestTopic::default().with_topic_name(topic_name(TOPIC));
    let reset = AlterShareGroupOffsetsRequest::default()
        .with_group_id(text(GROUP).into())
        .with_topics(vec![topic.with_partitions(partitions.collect())]);
    until_done(&mut cluster, |client| Ok(client.call(0, &reset)?.error_code))?;
    await_progress(&mut cluster, 1, 2)?;
    join(&mut cluster, &mut member)?;
    work_from(1)?;

    leave(&mut cluster, &member)?;
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP).into()]);
    until_done(&mut cluster, |client| Ok(client.call(2, &deletion)?.results[0].error_code))?;
    join(&mut cluster, &mut member)?;
    work_from(0)?;

    let victim = coordinator(&mut cluster)?;
    cluster.kill(&[victim])?;
    cluster.start(&[victim])?;
    await_progress(&mut cluster, 3, 0)
}
