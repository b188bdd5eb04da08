//! Read, process and write: outputs and the offset of their inputs, in one transaction.

use harness::requests::{text, topic_name};
use harness::transactions::{Event, Outcome};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse, TxnOffsetCommitRequest};

use super::instance::{Instance, Protocol};
use super::reader::Reader;
use super::{BALANCES, Partition};
use crate::simulation::client::{Stop, Target};
use crate::simulation::coverage::State;
use crate::simulation::plan::{one_in, pick};

const GROUP: &str = "processors";
const GROUP_COORDINATOR: Target = Target::GroupCoordinator(GROUP);
const OFFSET_FETCH_VERSION: i16 = 7;

impl Instance {
    pub async fn process(&mut self) -> Result<Outcome, Stop> {
        let (outputs, inputs): (Vec<_>, Vec<_>) =
            self.ledger.partitions().into_iter().partition(|it| it.topic == BALANCES);
        let (input, output) = (pick(&inputs), pick(&outputs));
        let request = offset_request(input).with_require_stable(true);
        let fetching =
            self.client.ask(GROUP_COORDINATOR, OFFSET_FETCH_VERSION, &request, error_code);
        let from = committed_offset(&fetching.await?);

        self.ledger.coverage.note(State::OffsetsCommitted, from > 0);
        let reader = Reader::new(&self.ledger);
        reader.seek(&self.ledger, input, from);
        let values = reader.read_once(&self.ledger, &mut self.client, input, None).await;
        for value in values.map_err(Stop::Violation)?.unwrap_or_default() {
            self.ledger.record(Event::Processed { transaction: self.transaction.clone(), value });
        }
        // An output that compaction leaves tells the checkers how the transaction ended.
        self.write(output, false).await?;
        if one_in(2) {
            self.write(output, true).await?;
        }
        self.commit_offset(input, reader.position(input)).await?;

        // A deposed coordinator may have named an old offset, which a member of a group would learn
        // from its generation. The one that has just taken a write knows better.
        let request = offset_request(input);
        let confirmed = match self.client.locate(GROUP_COORDINATOR).await {
            Some(coordinator) => {
                self.client.call(coordinator, OFFSET_FETCH_VERSION, &request).await
            }
            None => None,
        };
        let is_current =
            confirmed.is_some_and(|it| error_code(&it) == 0 && committed_offset(&it) == from);
        self.meddle().await;
        Ok(if is_current { Outcome::Commit } else { Outcome::Abort })
    }

    async fn commit_offset(&mut self, input: Partition, offset: i64) -> Result<(), Stop> {
        if self.protocol == Protocol::Older {
            let request = self.transactor.add_offsets(GROUP);
            self.client.ask(self.coordinator(), 3, &request, |it| it.error_code).await?;
        }
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(input.id.index)
            .with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic_name(input.topic))
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactor.id.clone())
            .with_group_id(text(GROUP).into())
            .with_producer_id(self.transactor.producer_id.into())
            .with_producer_epoch(self.transactor.epoch)
            .with_topics(vec![topic]);
        let version = self.version(&[3, 4], 5);
        let committing = self.client.ask(GROUP_COORDINATOR, version, &request, |reply| {
            reply.topics[0].partitions[0].error_code
        });
        committing.await.map(drop)
    }
}

fn offset_request(input: Partition) -> OffsetFetchRequest {
    let topic = OffsetFetchRequestTopic::default()
        .with_name(topic_name(input.topic))
        .with_partition_indexes(vec![input.id.index]);
    OffsetFetchRequest::default().with_group_id(text(GROUP).into()).with_topics(Some(vec![topic]))
}

fn error_code(reply: &OffsetFetchResponse) -> i16 {
    if reply.error_code == 0 { reply.topics[0].partitions[0].error_code } else { reply.error_code }
}

fn committed_offset(reply: &OffsetFetchResponse) -> i64 {
    reply.topics[0].partitions[0].committed_offset.max(0)
}
