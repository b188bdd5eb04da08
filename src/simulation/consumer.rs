//! Consumers that follow the tail or jump back, with and without sessions, and look up times.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use harness::requests::list_offsets;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::connection::{Break, Connection};
use super::history::Invariant;
use super::plan::{between, one_in, pick};
use super::stage::{Epochs, Stage, Trouble};
use crate::record::{BatchHeader, crc_is_valid};
use crate::runtime::wall_clock_ms;
use crate::types::{LeaderEpoch, PartitionId, TopicId};

const LATEST: i64 = -1;

type Offsets = BTreeMap<PartitionId, i64>;

pub struct Consumer {
    stage: Rc<Stage>,
    jumps_back: bool,
    positions: RefCell<Offsets>,
}

/// What the broker has been told in a fetch session.
#[derive(Default)]
struct Session {
    id: i32,
    epoch: i32,
    positions: Offsets,
}

impl Consumer {
    pub fn new(stage: Rc<Stage>, jumps_back: bool) -> Self {
        Self { stage, jumps_back, positions: RefCell::default() }
    }

    /// Whether it has read all that is known to be there.
    pub fn has_caught_up(&self) -> bool {
        self.first_behind().is_none()
    }

    fn first_behind(&self) -> Option<PartitionId> {
        let (history, positions) = (self.stage.history.borrow(), self.positions.borrow());
        let position = |partition| positions.get(&partition).copied().unwrap_or_default();
        let mut partitions = history.live_partitions().into_iter();
        partitions.find(|&partition| position(partition) < history.known_end(partition))
    }

    pub async fn run(self: Rc<Self>) {
        let stage = &self.stage;
        Connection::keep_trying(stage, async || {
            let behind = self.first_behind().filter(|_| !one_in(3));
            let leader = behind.and_then(|partition| stage.history.borrow().leader(partition));
            self.work(&mut Connection::open(stage, leader.map(|(_, node)| node)).await?).await
        })
        .await;
    }

    async fn work(&self, connection: &mut Connection) -> Result<(), Break> {
        let mut session = one_in(2).then(Session::default);
        // Now and then it reads from a follower, as it would from one in its rack.
        let led = self.stage.epochs_where(|leader| leader == connection.broker || one_in(4));
        let led = led.as_ref();
        loop {
            let floors = self.choose_partitions(led);
            if led.is_some() && floors.is_empty() {
                return Err(Break::Reconnect);
            }
            if floors.is_empty() {
                self.stage.pause(5).await;
                continue;
            }
            let before = self.positions.borrow().clone();
            let request = self.request(session.as_mut(), &floors, led);
            let reply = connection.call(pick(&[13, 17]), &request).await?;
            connection.check(reply.error_code, Trouble::Failing, "a fetch")?;
            if let Some(session) = &mut session {
                assert_ne!(reply.session_id, 0, "there is room for a session");
                (session.id, session.epoch) = (reply.session_id, session.epoch + 1);
            }
            self.take_reply(connection, reply, &floors, led)?;
            if led.is_some() && one_in(if before == *self.positions.borrow() { 2 } else { 30 }) {
                return Err(Break::Reconnect);
            }
            if self.jumps_back && !self.stage.settling.get() {
                self.look_up(connection, pick(&Vec::from_iter(floors.into_keys())), led).await?;
                self.stage.pause(if led.is_some() { 200 } else { 10 }).await;
            }
        }
    }

    /// Returns the least high watermark that each may have. That of a new leader or a follower lags.
    fn choose_partitions(&self, led: Option<&Epochs>) -> Offsets {
        let (history, mut positions) = (self.stage.history.borrow(), self.positions.borrow_mut());
        // A deleted topic stays until the broker says that it is gone.
        for partition in history.live_partitions() {
            let position = positions.entry(partition).or_default();
            if self.jumps_back && !self.stage.settling.get() && one_in(4) {
                let end = if led.is_some() { *position } else { history.known_end(partition) };
                *position = between(0..=end as usize) as i64;
            }
        }
        let floors = positions.keys().filter_map(|&partition| match led {
            Some(led) => led.get(&partition).map(|_| (partition, 0)),
            None => Some((partition, history.known_end(partition))),
        });
        floors.collect()
    }

    fn request(
        &self,
        session: Option<&mut Session>,
        chosen: &Offsets,
        led: Option<&Epochs>,
    ) -> FetchRequest {
        let mut positions = self.positions.borrow().clone();
        positions.retain(|partition, _| chosen.contains_key(partition));
        let request = FetchRequest::default()
            .with_max_wait_ms(if self.jumps_back { 10 } else { pick(&[5, 500]) })
            .with_min_bytes(pick(&[1, 1, 1, 5000]))
            .with_max_bytes(pick(&[1000, 30_000, 1 << 20, 1 << 20]));
        let (request, told) = match session {
            None => (request, Offsets::new()),
            Some(session) => (
                request.with_session_id(session.id).with_session_epoch(session.epoch),
                std::mem::replace(&mut session.positions, positions.clone()),
            ),
        };
        let moved: Vec<_> =
            positions.iter().filter(|(partition, at)| told.get(partition) != Some(at)).collect();
        let topics = moved.chunk_by(|a, b| a.0.topic == b.0.topic).map(|moved| {
            let partitions = moved.iter().map(|&(partition, &offset)| {
                FetchPartition::default()
                    .with_partition(partition.index)
                    .with_current_leader_epoch(led.map_or(-1, |led| led[partition].0))
                    .with_fetch_offset(offset)
                    .with_partition_max_bytes(pick(&[100, 10_000, 1 << 20, 1 << 20]))
            });
            FetchTopic::default()
                .with_topic_id(moved[0].0.topic.0)
                .with_partitions(partitions.collect())
        });
        let gone = told.keys().filter(|partition| !positions.contains_key(partition)).map(|gone| {
            ForgottenTopic::default().with_topic_id(gone.topic.0).with_partitions(vec![gone.index])
        });
        request.with_topics(topics.collect()).with_forgotten_topics_data(gone.collect())
    }

    fn take_reply(
        &self,
        connection: &Connection,
        reply: FetchResponse,
        floors: &Offsets,
        led: Option<&Epochs>,
    ) -> Result<(), Break> {
        let (mut history, mut positions) =
            (self.stage.history.borrow_mut(), self.positions.borrow_mut());
        for topic in reply.responses {
            for data in topic.partitions {
                let partition =
                    PartitionId { topic: TopicId(topic.topic_id), index: data.partition_index };
                if data.error_code != 0 && history.topic(partition).doomed {
                    positions.remove(&partition);
                    continue;
                }
                let (name, position) = (history.name(partition), positions[&partition]);
                connection.check(
                    data.error_code,
                    Trouble::Failing,
                    format!("{name} at {position}"),
                )?;
                history.note_end(partition, data.high_watermark, floors[&partition])?;
                if let Some(led) = led {
                    history.note_end_in_epoch(partition, led[&partition], data.high_watermark);
                }
                let records = data.records.expect("records are never null");
                if history.has_decayed && fails_checksum(&records) {
                    return Err(Break::Reconnect);
                }
                let Some(last) = history.note_read(partition, position, &records)?.pop() else {
                    continue;
                };
                if last.last_offset().0 >= data.high_watermark {
                    let what = format!("{name} served {last:?} above {}", data.high_watermark);
                    return Err(Invariant::NothingInvented.broken(what).into());
                }
                positions.insert(partition, last.last_offset().0 + 1);
            }
        }
        Ok(())
    }

    async fn look_up(
        &self,
        connection: &mut Connection,
        partition: PartitionId,
        led: Option<&Epochs>,
    ) -> Result<(), Break> {
        let (name, floor, some_time) = {
            let history = self.stage.history.borrow();
            let sent = history.sent().get(between(0..=history.sent().len()));
            let some_time = sent.map_or(wall_clock_ms(), |batch| pick(&batch.timestamps));
            let floor = match led {
                Some(led) => history.end_as_of(partition, led[&partition]),
                None => history.known_end(partition),
            };
            (history.topic(partition).name, floor, some_time)
        };
        let target = pick(&[LATEST, some_time, some_time, some_time + 1]);
        let mut request = list_offsets(name, [(partition.index, target)]);
        request.topics[0].partitions[0].current_leader_epoch =
            led.map_or(-1, |led| led[&partition].0);
        let reply = connection.call(7, &request).await?;
        let (found, mut history) =
            (&reply.topics[0].partitions[0], self.stage.history.borrow_mut());
        // The name may have passed to another topic.
        if history.topic(partition).doomed {
            return Ok(());
        }
        connection.check(found.error_code, Trouble::Failing, "ListOffsets")?;
        match (target, found.offset) {
            (LATEST, end) => {
                history.note_leader(
                    partition,
                    LeaderEpoch(found.leader_epoch),
                    connection.broker,
                )?;
                history.note_end(partition, end, floor)?;
            }
            (_, -1) => history.note_lookup(partition, target, Err(floor)),
            (_, offset) => {
                history.note_end(partition, offset + 1, 0)?;
                history.note_lookup(partition, target, Ok((offset, found.timestamp)));
            }
        }
        Ok(())
    }
}

pub fn fails_checksum(mut records: &[u8]) -> bool {
    while let Some(header) = BatchHeader::parse(records)
        && let Some((batch, rest)) = records.split_at_checked(header.size())
    {
        if !crc_is_valid(batch) {
            return true;
        }
        records = rest;
    }
    false
}
