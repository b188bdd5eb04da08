//! A machine without a broker, for its unit tests: a clock that is moved by hand, and a log in
//! memory that it can be loaded from.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::load::replay_batch;
use super::turn::{Destination, Output};
use super::{Machine, Turn};
use crate::config::BrokerConfig;
use crate::metadata::Image;
use crate::record::{PlainBatch, ValidBatch, plain_records};
use crate::types::{Offset, ProducerId};

const START_MS: i64 = 1_800_000_000_000;
const SHARE_BYTES: usize = 128 << 20;
const MAX_BATCH_BYTES: usize = 1_048_588;

enum Entry {
    Batch(ValidBatch),
    Marker(ProducerId, bool),
}

pub struct Rehearsal<M: Machine> {
    pub machine: M,
    pub config: BrokerConfig,
    pub now: Duration,
    /// The memory that the machine may take.
    pub share_bytes: usize,

    /// Why the log takes no batches.
    pub refusal: Option<ResponseError>,
    /// While this is set, records are written in that producer's transaction.
    pub transaction: Option<ProducerId>,
    image: Arc<Image>,
    log: Vec<Entry>,
    next_offset: Offset,
    uuids_drawn: Cell<u128>,
}

impl<M: Machine> Rehearsal<M> {
    pub fn new(settings: &[(&str, &str)], image: Image) -> Self {
        let settings = settings.iter().map(|&(name, value)| (name.into(), value.into()));
        let (config, _warnings) = BrokerConfig::from_settings(settings).unwrap();
        let (machine, now, refusal, transaction, log, next_offset, uuids_drawn) =
            Default::default();
        let image = Arc::new(image);
        let mut rehearsal = Self {
            machine,
            config,
            now,
            share_bytes: SHARE_BYTES,
            refusal,
            transaction,
            image,
            log,
            next_offset,
            uuids_drawn,
        };
        rehearsal.run(M::resume);
        rehearsal
    }

    pub fn run<T>(&mut self, operation: impl FnOnce(&mut M, &mut Turn<M>) -> T) -> T {
        let mut output = Output::default();
        output.destination = Destination {
            next_offset: self.next_offset,
            max_batch_bytes: MAX_BATCH_BYTES,
            refusal: self.refusal,
            transaction: self.transaction,
        };
        let wall_clock_ms = START_MS + self.now.as_millis() as i64;
        let random_uuid = || {
            self.uuids_drawn.update(|drawn| drawn + 1);
            Uuid::from_u128(self.uuids_drawn.get())
        };
        let mut turn = Turn {
            now: self.now,
            wall_clock_ms,
            image: &self.image,
            config: &self.config,
            room: super::Room {
                share_bytes: self.share_bytes,
                used_bytes: self.machine.memory_bytes(),
            },
            random_uuid: &random_uuid,
            output: &mut output,
        };
        let reply = operation(&mut self.machine, &mut turn);
        turn.replay(&mut self.machine).expect("the driver would drop the machine");
        for batch in output.batches {
            let mut batch = batch.finish(wall_clock_ms, self.transaction.map(|id| (id, 0)));
            batch.header.base_offset = self.next_offset;
            self.next_offset = batch.header.last_offset() + 1;
            self.log.push(Entry::Batch(batch));
        }
        reply
    }

    /// Meets each deadline on the way at its time.
    pub fn advance(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(deadline) = self.machine.next_deadline().filter(|&it| it <= end) {
            self.now = self.now.max(deadline);
            self.run(M::meet_deadline);
        }
        self.now = end;
    }

    pub fn follow_metadata(&mut self, image: Image) {
        let older = std::mem::replace(&mut self.image, Arc::new(image));
        self.run(|machine, turn| machine.follow_metadata(&older, turn));
    }

    pub fn append_marker(&mut self, producer: ProducerId, commit: bool) {
        self.log.push(Entry::Marker(producer, commit));
        self.next_offset = self.next_offset + 1;
        self.machine.replay_marker(producer, commit);
    }

    /// How many records and markers have been appended.
    pub fn log_length(&self) -> i64 {
        self.next_offset.0
    }

    /// Up to the first record of an open transaction, keeps only the last record of each key that
    /// is not aborted, and of those no tombstone.
    pub fn compact(&mut self) {
        let mut outcomes = BTreeMap::new();
        let mut newest_first = Vec::new();
        for entry in std::mem::take(&mut self.log).into_iter().rev() {
            let commits = match entry {
                Entry::Marker(producer, commit) => {
                    Some(*outcomes.entry(producer).insert_entry(commit).get())
                }
                Entry::Batch(ref batch) if !batch.header.is_transactional() => Some(true),
                Entry::Batch(ref batch) => outcomes.get(&batch.header.producer_id).copied(),
            };
            newest_first.push((entry, commits));
        }
        let open = newest_first.iter().rposition(|(_, commits)| commits.is_none());
        let stable = newest_first.split_off(open.map_or(0, |at| at + 1));
        self.log.extend(newest_first.into_iter().map(|(entry, _)| entry));
        let mut keys = BTreeSet::new();
        for (entry, commits) in stable {
            let Entry::Batch(ValidBatch { header, body }) = entry else {
                self.log.push(entry);
                continue;
            };
            for record in plain_records(&header, &body).unwrap().into_iter().rev() {
                if commits == Some(true)
                    && keys.insert(record.key.to_vec())
                    && record.value.is_some()
                {
                    let mut kept = PlainBatch::with_capacity(0);
                    kept.push(record.key, record.value, record.header);
                    let mut kept = kept
                        .finish(0, header.is_transactional().then_some((header.producer_id, 0)));
                    kept.header.base_offset = record.offset;
                    self.log.push(Entry::Batch(kept));
                }
            }
        }
        self.log.reverse();
    }

    /// Drops the machine and loads another from the bytes of the log, as a new leader would.
    pub fn reload(&mut self) {
        self.machine = M::default();
        for entry in &self.log {
            match *entry {
                Entry::Batch(ValidBatch { ref header, ref body }) => {
                    replay_batch(&mut self.machine, header, body).unwrap();
                }
                Entry::Marker(producer, commit) => self.machine.replay_marker(producer, commit),
            }
        }
        self.run(M::resume);
    }
}
