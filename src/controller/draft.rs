//! Pure: the records that an operation has decided on so far, and the image as they would leave it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::Outcomes;
use super::quotas::Mutations;
use crate::config::BrokerConfig;
use crate::metadata::{Image, Record};
use crate::protocol::ApiError;
use crate::types::TopicId;

/// Serves one command, or one tick.
pub struct Draft {
    image: Image,
    records: Vec<Record>,
    config: Arc<BrokerConfig>,
    random: fastrand::Rng,
    pub(super) mutations: Mutations,
}

impl Draft {
    pub fn new(image: Image, config: Arc<BrokerConfig>, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self { image, records: Vec::new(), config, random, mutations: Mutations::default() }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The settings that the broker was started with.
    pub fn config(&self) -> &BrokerConfig {
        &self.config
    }

    pub fn add(&mut self, record: Record) {
        // Better to stop here than to commit a record that no later start could replay.
        self.image.replay(record.clone()).expect("an operation checks what it adds");
        self.records.push(record);
    }

    /// Turns the operation into a dry run.
    pub fn discard(&mut self) {
        self.records.clear();
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    pub fn new_topic_id(&mut self) -> TopicId {
        loop {
            let bytes = self.random.u128(..).to_be_bytes();
            let id = TopicId(uuid::Builder::from_random_bytes(bytes).into_uuid());
            // On a command line, an id that begins with a dash would read as an option.
            let usable = !id.to_string().starts_with('-');
            if usable && self.image.topic_by_id(id).is_none() && !self.image.was_deleted(id) {
                return id;
            }
        }
    }
}

/// Runs `decide` on each item whose key occurs once. A repeated key gets a single refusal.
pub fn each_distinct<Item, Key: Ord + Clone, T>(
    items: &[Item],
    key: impl Fn(&Item) -> Key,
    mut decide: impl FnMut(&Item) -> Result<T, ApiError>,
) -> Outcomes<Key, T> {
    let mut counts = BTreeMap::<Key, usize>::new();
    items.iter().for_each(|item| *counts.entry(key(item)).or_default() += 1);
    let outcomes = items.iter().filter_map(|item| {
        let (key, count) = counts.remove_entry(&key(item))?;
        Some((key, if count == 1 { decide(item) } else { Err(repeated_topic()) }))
    });
    outcomes.collect()
}

pub fn repeated_topic() -> ApiError {
    invalid_request("The request names this topic more than once.")
}

pub fn invalid_request(message: impl Into<String>) -> ApiError {
    ApiError::new(ResponseError::InvalidRequest, message)
}
