//! Getting a decided transaction's markers into all of its partitions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_protocol::protocol::StrBytes;

use super::{Protocol, Transaction, Transactions};
use crate::coordinator::Seat;
use crate::coordinator::peers::{self, Question};
use crate::protocol::TopicKey;
use crate::record::Marker;
use crate::runtime;
use crate::shard::{MarkerWrite, Shard};
use crate::types::NodeId;

/// The pause after a failure doubles from the first to the second. New metadata cuts it short.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A topic's name and a partition's index. Those of one topic stand together.
type Targets = Vec<(StrBytes, i32)>;

/// One marker, for partitions that one broker leads.
#[derive(Clone)]
pub struct Markers {
    marker: Marker,
    protocol: Protocol,
    targets: Targets,
}

/// Goes on until all are written or the seat is lost.
pub(super) fn start(seat: &Rc<Seat<Transactions>>, id: Arc<str>, transaction: &Transaction) {
    let targets = transaction.partitions.iter().flat_map(|(topic, indexes)| {
        let topic = StrBytes::from(topic.to_string());
        indexes.iter().map(move |&index| (topic.clone(), index))
    });
    let marker = Marker {
        producer_id: transaction.producer.id,
        producer_epoch: transaction.producer.epoch,
        coordinator_epoch: seat.replica.epoch().0,
        commit: transaction.state.outcome() == Some(true),
    };
    let markers = Markers { marker, protocol: transaction.protocol, targets: targets.collect() };
    let seat = seat.clone();
    runtime::spawn(async move {
        let finishing = async {
            write_all(&seat, markers).await;
            seat.ready().await?;
            seat.turn(|machine, turn| machine.note_markers_written(id, turn))
        };
        seat.while_held(finishing).await;
    });
}

async fn write_all(seat: &Seat<Transactions>, mut markers: Markers) {
    let (shard, mut pause) = (&seat.shard, SHORTEST_PAUSE);
    loop {
        // No marker may carry a decision that a change of leader could take back.
        if seat.committed().await.is_ok() {
            let by_leader = markers.take_by_leader(shard).into_iter();
            let writes = by_leader.map(|(leader, markers)| markers.write_at(shard, leader));
            markers.targets = join_all(writes).await.concat();
            if markers.targets.is_empty() {
                return;
            }
        }
        runtime::timeout(pause, shard.next_update()).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

impl Markers {
    /// A topic that has been deleted needs none.
    fn take_by_leader(&mut self, shard: &Shard) -> BTreeMap<NodeId, Self> {
        let mut sorted = BTreeMap::new();
        for (topic, index) in std::mem::take(&mut self.targets) {
            let route = shard.route(&TopicKey::Name(topic.clone())).ok();
            if let Some(partition) = route.as_ref().and_then(|route| route.topic.partition(index)) {
                let markers = sorted.entry(partition.leader).or_insert_with(|| self.clone());
                markers.targets.push((topic, index));
            }
        }
        sorted
    }

    /// Returns the partitions that may still lack theirs.
    async fn write_at(mut self, shard: &Rc<Shard>, leader: NodeId) -> Targets {
        let errors = if leader == shard.config().node_id {
            let writes = self.targets.iter().map(|(topic, index)| MarkerWrite {
                topic: TopicKey::Name(topic.clone()),
                index: *index,
                marker: self.marker,
                transaction_version: self.protocol as i8,
            });
            shard.write_markers(writes.collect()).await.into_iter().map(Result::err).collect()
        } else {
            peers::ask(shard, leader, self.clone()).await.unwrap_or_default()
        };
        // A partition that has seen a later epoch has nothing of this transaction open.
        let settled = [Some(None), Some(Some(ResponseError::InvalidProducerEpoch))];
        let mut errors = errors.into_iter();
        self.targets.retain(|_| !settled.contains(&errors.next()));
        self.targets
    }
}

impl Question for Markers {
    type Request = WriteTxnMarkersRequest;
    type Answer = Vec<Option<ResponseError>>;

    const VERSION: i16 = 2;

    fn size_bytes(&self) -> usize {
        size_of::<Self>() + self.targets.iter().map(|(topic, _)| topic.len() + 8).sum::<usize>()
    }

    fn request(questions: Vec<Self>) -> Self::Request {
        let entries = questions.into_iter().map(|Self { marker, protocol, targets }| {
            let topics = targets.chunk_by(|one, next| one.0 == next.0).map(|run| {
                WritableTxnMarkerTopic::default()
                    .with_name(run[0].0.clone().into())
                    .with_partition_indexes(run.iter().map(|&(_, index)| index).collect())
            });
            WritableTxnMarker::default()
                .with_producer_id(marker.producer_id.0.into())
                .with_producer_epoch(marker.producer_epoch)
                .with_coordinator_epoch(marker.coordinator_epoch)
                .with_transaction_result(marker.commit)
                .with_transaction_version(protocol as i8)
                .with_topics(topics.collect())
        });
        WriteTxnMarkersRequest::default().with_markers(entries.collect())
    }

    fn answers(response: WriteTxnMarkersResponse) -> Vec<Self::Answer> {
        let answers = response.markers.into_iter().map(|marker| {
            let partitions = marker.topics.into_iter().flat_map(|topic| topic.partitions);
            partitions.map(|partition| ResponseError::try_from_code(partition.error_code)).collect()
        });
        answers.collect()
    }
}
