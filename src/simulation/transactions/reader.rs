//! A `read_committed` consumer, which drops aborted records as the protocol asks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use harness::Batch;
use harness::requests::{LAST_VERSION_WITH_NAMES, fetch};
use harness::transactions::Event;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_response::PartitionData;

use super::{Ledger, Partition};
use crate::runtime::{self, sleep};
use crate::simulation::client::{Client, Target};
use crate::simulation::connection::{Break, Connection};
use crate::simulation::coverage::State;
use crate::simulation::history::{Invariant, Violation, require};
use crate::simulation::plan::{one_in, pick, up_to_ms};
use crate::simulation::stage::Trouble;
use crate::types::NodeId;

const ABORT_KEY: &[u8] = &[0; 4];

pub struct Reader {
    name: String,
    positions: RefCell<BTreeMap<Partition, i64>>,
}

impl Reader {
    pub fn new(ledger: &Ledger) -> Self {
        Self { name: ledger.name("consumer"), positions: RefCell::default() }
    }

    pub fn position(&self, partition: Partition) -> i64 {
        self.positions.borrow().get(&partition).copied().unwrap_or_default()
    }

    pub fn seek(&self, ledger: &Ledger, partition: Partition, offset: i64) {
        self.positions.borrow_mut().insert(partition, offset);
        let (consumer, partition) = (self.name.clone(), partition.name());
        ledger.record(Event::Sought { consumer, partition, offset });
    }

    pub fn finish(&self, ledger: &Ledger, partition: Partition) {
        let (consumer, position) = (self.name.clone(), self.position(partition));
        ledger.record(Event::Finished { consumer, partition: partition.name(), position });
    }

    /// With the epoch, a deposed leader's short log is no reason to doubt an offset.
    fn request(&self, ledger: &Ledger, partitions: &[Partition]) -> FetchRequest {
        let topics = partitions.iter().map(|&partition| {
            let wanted = [(partition.id.index, self.position(partition))];
            let mut topic = fetch(partition.topic, wanted).topics.remove(0);
            topic.partitions[0].partition_max_bytes = pick(&[300, 1 << 20, 1 << 20]);
            let leader = ledger.stage.history.borrow().leader(partition.id);
            topic.partitions[0].current_leader_epoch = leader.map_or(-1, |(epoch, _)| epoch.0);
            topic
        });
        FetchRequest::default().with_isolation_level(1).with_topics(topics.collect())
    }

    /// Follows every partition for ever, in sessions with long polls, on leaders and followers.
    pub async fn follow(&self, ledger: &Ledger) {
        let stage = &ledger.stage;
        Connection::keep_trying(stage, async || {
            let leader = |it: &Partition| Some(stage.history.borrow().leader(it.id)?.1);
            let broker = leader(&pick(&ledger.partitions())).filter(|_| !one_in(4));
            let mut connection = Connection::open(stage, broker).await?;
            let mut partitions = ledger.partitions();
            partitions.retain(|it| broker.is_none() || leader(it) == broker);
            if partitions.is_empty() {
                return Err(Break::Reconnect);
            }
            let (mut session_id, mut moved) = (0, partitions.clone());
            for epoch in 0..pick(&[2, 6]) {
                let request = self.request(ledger, &std::mem::take(&mut moved));
                let request = request.with_session_id(session_id).with_session_epoch(epoch);
                let request = request.with_min_bytes(1).with_max_wait_ms(500);
                let reply = connection.call(LAST_VERSION_WITH_NAMES, &request).await?;
                connection.check(reply.error_code, Trouble::Failing, "a fetch")?;
                session_id = reply.session_id;
                for topic in reply.responses {
                    for data in topic.partitions {
                        let is_meant = |it: &&Partition| {
                            (it.topic, it.id.index) == (&topic.topic, data.partition_index)
                        };
                        let partition =
                            *partitions.iter().find(is_meant).expect("it was asked for");
                        connection.check(data.error_code, Trouble::Failing, partition.name())?;
                        self.take(ledger, partition, &data)?;
                        moved.push(partition);
                    }
                }
            }
            Err(Break::Reconnect)
        })
        .await;
    }

    /// Returns the values of one fetch, or `None` if it fails.
    pub async fn read_once(
        &self,
        ledger: &Ledger,
        client: &mut Client,
        partition: Partition,
        replica: Option<NodeId>,
    ) -> Result<Option<Vec<String>>, Violation> {
        let leader = client.locate(Target::Leader(partition.id)).await;
        let Some(broker) = replica.or(leader) else { return Ok(None) };
        let request = self.request(ledger, &[partition]);
        let reply = client.call(broker, LAST_VERSION_WITH_NAMES, &request).await;
        let data = reply.map(|mut reply| reply.responses.remove(0).partitions.remove(0));
        let data = data.filter(|data| data.error_code == 0);
        data.map(|data| self.take(ledger, partition, &data)).transpose()
    }

    /// From this replica, unless it is moved away meanwhile. Gives up at the deadline.
    pub async fn read_to(
        &self,
        ledger: &Ledger,
        partition: Partition,
        end: i64,
        replica: NodeId,
        deadline: Instant,
    ) -> Result<(), Violation> {
        let mut client = Client::new(&ledger.stage);
        while self.position(partition) < end {
            let before = self.position(partition);
            if self.read_once(ledger, &mut client, partition, Some(replica)).await?.is_none() {
                self.read_once(ledger, &mut client, partition, None).await?;
            }
            if self.position(partition) == before {
                if runtime::now() > deadline {
                    break;
                }
                sleep(up_to_ms(300)).await;
            }
        }
        Ok(())
    }

    fn take(
        &self,
        ledger: &Ledger,
        partition: Partition,
        data: &PartitionData,
    ) -> Result<Vec<String>, Violation> {
        let name = partition.name();
        let batches = Batch::parse_all(data.records.as_ref().expect("records are never null"))
            .map_err(|error| Invariant::NothingInvented.broken(format!("{name}: {error}")))?;
        let mut listed = data.aborted_transactions.clone().expect("it asked for committed records");
        let (mut aborting, mut values) = (BTreeSet::new(), Vec::new());
        for batch in batches {
            let (end, stable) = (batch.next_offset(), data.last_stable_offset);
            require!(
                NothingInvented,
                stable <= data.high_watermark && end <= data.high_watermark,
                "{name} served offset {end} with {stable} stable, below {}",
                data.high_watermark
            );
            let begun = listed.extract_if(.., |aborted| aborted.first_offset < end);
            aborting.extend(begun.map(|aborted| aborted.producer_id.0));
            let position = self.positions.borrow_mut().insert(partition, end).unwrap_or_default();
            if batch.flags & Batch::CONTROL != 0 {
                let has_horizon = batch.flags & Batch::DELETE_HORIZON != 0;
                ledger.coverage.note(State::MarkerCompacted, has_horizon);
                if batch.records.first().is_some_and(|it| it.key.as_deref() == Some(ABORT_KEY)) {
                    aborting.remove(&batch.producer_id);
                }
                continue;
            } else if batch.flags & Batch::TRANSACTIONAL != 0
                && aborting.contains(&batch.producer_id)
            {
                ledger.coverage.note(State::AbortedBatchFetched, true);
                continue;
            }
            for record in &batch.records {
                let offset = batch.base_offset + i64::from(record.offset_delta);
                let value = String::from_utf8_lossy(record.value.as_deref().unwrap_or_default());
                if offset >= position {
                    let (consumer, partition) = (self.name.clone(), name.clone());
                    values.push(value.to_string());
                    ledger.record(Event::Read { consumer, partition, offset, value: value.into() });
                }
            }
        }
        Ok(values)
    }
}
