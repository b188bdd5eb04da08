//! Members of share groups as they fetch and acknowledge.
//!
//! Answers are written as words such as `0-2=1` or `3-5=1,2,3`: offsets, and their acknowledge types.
//! They are for partition 0, unless they begin with another, as in `1/0-2=1`.

use std::collections::BTreeMap;

use harness::shares::ShareMember;
use harness::{Batch, Record, wait_for};
use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::share_acknowledge_request::{AcknowledgePartition, AcknowledgeTopic};
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::*;
use uuid::Uuid;

use super::Session;

/// A fetch that waits this long has missed its records.
const PATIENCE_MS: i32 = 20_000;

/// For a fetch that waits out its time, and must not end before the broker could serve it. Kafka
/// answers a fetch before it lets go of the share-partitions, and meanwhile gives the next nothing.
pub const BRIEF_WAIT_MS: i32 = 1500;

#[derive(Clone)]
pub struct Taker {
    pub member: ShareMember,
    pub topic_id: Uuid,
    pub version: i16,
}

/// By partition.
fn parse<Batch>(
    answers: &str,
    batch: impl Fn(i64, i64, Vec<i8>) -> Batch,
) -> BTreeMap<i32, Vec<Batch>> {
    let mut batches = BTreeMap::<_, Vec<_>>::new();
    for word in answers.split_whitespace() {
        let (index, word) = word.split_once('/').unwrap_or(("0", word));
        let (offsets, types) = word.split_once('=').unwrap();
        let (first, last) = offsets.split_once('-').unwrap_or((offsets, offsets));
        let types = types.split_terminator(',').map(|it| it.parse().unwrap()).collect();
        let batch = batch(first.parse().unwrap(), last.parse().unwrap(), types);
        batches.entry(index.parse().unwrap()).or_default().push(batch);
    }
    batches
}

impl Taker {
    pub fn new(session: &Session, group: &str, number: usize, topic: &str) -> Self {
        let topic_id = session.topic_id(topic);
        let mut member = ShareMember::new(group, number, topic, topic_id);
        member.assigned = vec![0];
        Self { member, topic_id, version: ShareMember::VERSION }
    }

    /// The next of its session, which waits for records.
    pub fn fetch(&mut self, answers: &str) -> ShareFetchRequest {
        let mut request = self.member.fetch(&[]).with_max_wait_ms(PATIENCE_MS);
        let partitions = parse(answers, |first, last, types| {
            let batch = share_fetch_request::AcknowledgementBatch::default();
            batch.with_first_offset(first).with_last_offset(last).with_acknowledge_types(types)
        });
        if !partitions.is_empty() {
            let partitions = partitions.into_iter().map(|(index, batches)| {
                let partition = FetchPartition::default().with_partition_index(index);
                partition.with_acknowledgement_batches(batches)
            });
            let topic = FetchTopic::default().with_topic_id(self.topic_id);
            request.topics = vec![topic.with_partitions(partitions.collect())];
        }
        request
    }

    /// The same, without the wait.
    pub fn glance(&mut self, answers: &str) -> ShareFetchRequest {
        self.fetch(answers).with_max_wait_ms(0)
    }

    pub fn acknowledge(&mut self, answers: &str) -> ShareAcknowledgeRequest {
        let partitions = parse(answers, |first, last, types| {
            let batch = share_acknowledge_request::AcknowledgementBatch::default();
            batch.with_first_offset(first).with_last_offset(last).with_acknowledge_types(types)
        });
        let partitions = partitions.into_iter().map(|(index, batches)| {
            let partition = AcknowledgePartition::default().with_partition_index(index);
            partition.with_acknowledgement_batches(batches)
        });
        let topic = AcknowledgeTopic::default().with_topic_id(self.topic_id);
        self.member.acknowledge(&[]).with_topics(vec![topic.with_partitions(partitions.collect())])
    }

    /// Its next request closes its session.
    pub fn leaving(&mut self) -> &mut Self {
        self.member.session_epoch = ShareMember::LEAVING;
        self
    }
}

/// The first and last offset of each range, in the order of the reply.
pub fn acquired(reply: &ShareFetchResponse) -> Vec<(i64, i64)> {
    let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
    let ranges = partitions.flat_map(|partition| &partition.acquired_records);
    ranges.map(|range| (range.first_offset, range.last_offset)).collect()
}

impl Session {
    /// Takes `steps` with three members of a new group, which has these settings meanwhile. The
    /// group has begun at the end of every partition of the topic.
    pub fn share(
        &mut self,
        (group, topic): (&str, &str),
        settings: &[(&str, &str)],
        steps: impl FnOnce(&mut Self, [Taker; 3]),
    ) {
        if !settings.is_empty() {
            self.set_group(group, settings);
        }
        self.found(group, topic);
        let count = self.await_share_partitions(group, topic);
        let takers = [1, 2, 3].map(|number| {
            let mut taker = Taker::new(self, group, number, topic);
            taker.member.assigned = (0..count as i32).collect();
            taker
        });
        steps(self, takers);
        self.unset_group(group);
    }

    /// Kafka leaves a share-partition out of its replies while it loads it in the background, and
    /// while another fetch holds it. Returns the number of partitions, which must all be idle.
    pub fn await_share_partitions(&mut self, group: &str, topic: &str) -> usize {
        let count = self.side().partitions(topic).unwrap().unwrap().len();
        let mut founder = Taker::new(self, group, 0, topic);
        founder.member.assigned = (0..count as i32).collect();
        let opening = founder.glance("");
        let named = wait_for("the share-partitions", || {
            let reply = self.side().call(ShareMember::VERSION, &opening)?;
            assert!(acquired(&reply).is_empty(), "{group} has records to take");
            let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
            Ok((partitions.filter(|it| it.error_code == 0).count() == count).then_some(count))
        });
        named.unwrap()
    }

    /// Has a member join, so that the group has a state for each partition. None is read yet.
    pub fn found(&mut self, group: &str, topic: &str) -> Taker {
        let mut founder = Taker::new(self, group, 0, topic);
        founder.member.assigned.clear();
        founder.member.join(self.side()).unwrap();
        founder
    }

    /// Other scenarios list the groups that have settings.
    pub fn unset_group(&mut self, group: &str) {
        let resource = AlterConfigsResource::default().with_resource_type(32);
        let resource = resource.with_resource_name(harness::requests::text(group));
        self.side()
            .call(2, &AlterConfigsRequest::default().with_resources(vec![resource]))
            .unwrap();
    }

    /// Appends a batch of each of these sizes. Not compared.
    pub fn fill(&mut self, topic: &str, partition: i32, sizes: &[usize]) {
        for &size in sizes {
            let record = |number| Record::new(format!("{number} of {size}")).key("key");
            self.append_aside(topic, partition, &Batch::new((0..size).map(record)));
        }
    }

    /// Compares a fetch that is to bring records.
    pub fn take(&mut self, label: &str, taker: &mut Taker, answers: &str) -> Vec<(i64, i64)> {
        self.take_with(label, taker, answers, |request| request)
    }

    pub fn take_with(
        &mut self,
        label: &str,
        taker: &mut Taker,
        answers: &str,
        change: impl FnOnce(ShareFetchRequest) -> ShareFetchRequest,
    ) -> Vec<(i64, i64)> {
        let ranges = acquired(&self.ask_at(taker.version, label, &change(taker.fetch(answers))));
        assert!(!ranges.is_empty(), "{label}: {}", self.steps.last().unwrap().reply);
        ranges
    }

    /// Compares the first fetch that brings records. Kafka releases them in the background, and may
    /// then leave a waiting fetch to wait out its time.
    pub fn take_released(&mut self, label: &str, taker: &mut Taker) {
        let opens_session = taker.member.session_epoch == 0;
        let reply = wait_for(label, || {
            // Only the reply that opens a session names its idle partitions.
            if opens_session {
                taker.member.session_epoch = 0;
            }
            let reply = self.client.call(taker.version, &taker.glance(""))?;
            Ok((!acquired(&reply).is_empty()).then_some(reply))
        });
        let reply = self.mapping.map(&reply.unwrap());
        self.write_down(ApiKey::ShareFetch, taker.version, label, Some(reply));
    }

    /// Compares a fetch that does not wait.
    pub fn glance(&mut self, label: &str, taker: &mut Taker, answers: &str) -> Vec<(i64, i64)> {
        acquired(&self.ask_at(taker.version, label, &taker.glance(answers)))
    }

    /// Compares a ShareAcknowledge.
    pub fn answer(&mut self, label: &str, taker: &mut Taker, answers: &str) {
        self.ask_at(taker.version, &format!("{label}: {answers}"), &taker.acknowledge(answers));
    }
}
