//! The group machine with topics that come, grow and go, for the tests of managed groups.

use std::time::Duration;

use uuid::Uuid;

use super::Groups;
use crate::coordinator::Rehearsal;
use crate::metadata::{Image, Partition, Record};
use crate::types::{NodeId, TopicId};

pub struct Stage {
    pub rehearsal: Rehearsal<Groups>,
    pub image: Image,
    ids: fastrand::Rng,
}

impl Stage {
    /// Unless the settings say otherwise, targets are made at once.
    pub fn new(settings: &[(&str, &str)], topics: &[(&str, usize)]) -> Self {
        let at_once = [
            ("group.consumer.assignment.interval.ms", "0"),
            ("group.streams.assignment.interval.ms", "0"),
            ("group.streams.initial.rebalance.delay.ms", "0"),
        ];
        let settings = [&at_once, settings].concat();
        let rehearsal = Rehearsal::new(&settings, Image::default());
        let mut stage =
            Self { rehearsal, image: Image::default(), ids: fastrand::Rng::with_seed(1) };
        topics.iter().for_each(|&(name, partitions)| stage.grow(name, partitions));
        stage
    }

    pub fn publish(&mut self, record: Record) {
        self.image.replay(record).unwrap();
        self.rehearsal.follow_metadata(self.image.clone());
    }

    /// Creates the topic if need be.
    pub fn grow(&mut self, name: &str, added: usize) {
        if self.image.topic(name).is_none() {
            let id = TopicId(Uuid::from_u128(self.ids.u128(..)));
            self.publish(Record::Topic { id, name: name.into() });
        }
        let topic = self.image.topic(name).unwrap();
        let (topic, first_index) = (topic.id, topic.partitions.len() as u32);
        let partitions = vec![Partition::new(vec![NodeId(1)]); added];
        self.publish(Record::Partitions { topic, first_index, partitions });
    }

    pub fn delete(&mut self, name: &str) {
        if let Some(id) = self.image.topic(name).map(|topic| topic.id) {
            self.publish(Record::RemoveTopic { id });
        }
    }

    pub fn wait_ms(&mut self, milliseconds: u64) {
        self.rehearsal.advance(Duration::from_millis(milliseconds));
    }
}

pub fn seeds() -> std::ops::Range<u64> {
    0..crate::runtime::simulated::seed_count("HOTSPOOL_SEEDS", 40)
}
