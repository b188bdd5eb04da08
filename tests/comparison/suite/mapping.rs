//! Replaces the values that differ by nature with what they stand for. A value that stands for
//! nothing known stays as it is, and so shows as a difference.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use harness::{Batch, Ports, now_ms};
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatResponse, CreateDelegationTokenResponse, CreateTopicsResponse,
    DescribeQuorumResponse, FetchResponse, InitProducerIdResponse, JoinGroupResponse,
    ProduceRequest, SaslHandshakeResponse, ShareFetchResponse,
};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::reply::Value;

const BATCH_HEADER_BYTES: usize = 61;
const HOUR_MS: i64 = 3_600_000;

pub struct Mapping {
    /// From a field's name and its value on this broker, to its meaning.
    meanings: HashMap<(String, String), String>,
    /// CRCs of the batch bodies that were produced.
    bodies_sent: HashSet<u32>,
    start_ms: i64,
    step: usize,
    /// Of the reply that is being mapped. A batch has a `max_timestamp` too.
    is_about_tokens: bool,
    disk_bytes: i64,
    /// The record sets of the fetch reply that is being mapped.
    fetched: std::vec::IntoIter<Bytes>,
}

impl Mapping {
    pub fn new(cluster_id: &str, data: &Path) -> Self {
        let disk = nix::sys::statvfs::statvfs(data).unwrap();
        let mut mapping = Self {
            meanings: HashMap::new(),
            bodies_sent: HashSet::new(),
            start_ms: now_ms(),
            step: 0,
            is_about_tokens: false,
            disk_bytes: (disk.blocks() * disk.fragment_size()) as i64,
            fetched: Default::default(),
        };
        mapping.learn("cluster_id", cluster_id, "its cluster id");
        mapping.learn("log_dir", data, "its log directory");
        mapping.learn("value", data, "its log directory");
        mapping
    }

    pub fn with_ports(mut self, ports: Ports) -> Self {
        self.learn("port", ports.clients, "its port");
        self.learn("port", ports.controller, "its controller's port");
        for (name, value) in ports.settings().iter().filter(|(_, value)| value.contains(':')) {
            self.learn("value", value, &format!("its {name}"));
        }
        self
    }

    pub fn learn_topic(&mut self, name: &str, id: Uuid) {
        self.learn("topic_id", id, &format!("the id of {name} since step {}", self.step));
    }

    pub fn learn_request(&mut self, request: &dyn Any) {
        let Some(produce) = request.downcast_ref::<ProduceRequest>() else { return };
        let partitions = produce.topic_data.iter().flat_map(|topic| &topic.partition_data);
        let bodies = partitions.filter_map(|data| data.records.as_ref()?.get(BATCH_HEADER_BYTES..));
        self.bodies_sent.extend(bodies.map(crc32c::crc32c));
    }

    pub fn map<Reply: Debug + Clone + 'static>(&mut self, reply: &Reply) -> Value {
        self.step += 1;
        self.is_about_tokens = std::any::type_name::<Reply>().contains("DelegationToken");
        let mut reply = reply.clone();
        let any: &mut dyn Any = &mut reply;
        if let Some(fetch) = any.downcast_mut::<FetchResponse>() {
            if fetch.session_id > 0 {
                self.learn(
                    "session_id",
                    fetch.session_id,
                    &format!("the session of step {}", self.step),
                );
            }
            let partitions = fetch.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            let records = partitions.filter_map(|data| data.records.as_mut().map(std::mem::take));
            self.fetched = Vec::from_iter(records).into_iter();
        } else if let Some(ShareFetchResponse { responses, .. }) = any.downcast_mut() {
            let partitions = responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            let records = partitions.filter_map(|data| data.records.as_mut().map(std::mem::take));
            self.fetched = Vec::from_iter(records).into_iter();
        } else if let Some(SaslHandshakeResponse { mechanisms, .. }) = any.downcast_mut() {
            // Kafka lists them from a hash table.
            mechanisms.sort();
        } else if let Some(login) = any.downcast_mut() {
            super::logins::make_steady(login);
        } else if let Some(CreateTopicsResponse { topics, .. }) = any.downcast_ref() {
            // Topics that were only validated have ids too, which no Metadata reply shows.
            let with_ids = topics.iter().filter(|topic| !topic.topic_id.is_nil());
            with_ids.for_each(|topic| {
                self.learn("topic_id", topic.topic_id, "an id that was never used")
            });
        } else if let Some(DescribeQuorumResponse { topics, .. }) = any.downcast_ref() {
            let partitions = topics.iter().flat_map(|topic| &topic.partitions);
            for partition in partitions.filter(|partition| partition.leader_epoch > 0) {
                self.learn("leader_epoch", partition.leader_epoch, "an epoch of the quorum");
                let ends = partition.current_voters.iter().map(|voter| voter.log_end_offset);
                for offset in ends.chain([partition.high_watermark]).filter(|&offset| offset > 0) {
                    self.learn("high_watermark", offset, "a metadata offset");
                    self.learn("log_end_offset", offset, "a metadata offset");
                }
            }
        } else if let Some(JoinGroupResponse { member_id, .. }) = any.downcast_ref()
            && let Some(name) = before_uuid(member_id)
        {
            let meaning = format!("{name}the UUID of step {}", self.step);
            ["member_id", "leader"].iter().for_each(|field| self.learn(field, member_id, &meaning));
        } else if let Some(member_id) = made_up_member_id(any) {
            let meaning = format!("the member id of step {}", self.step);
            ["member_id", "leader"].iter().for_each(|field| self.learn(field, member_id, &meaning));
        } else if let Some(CreateDelegationTokenResponse { token_id, hmac, .. }) =
            any.downcast_ref()
            && !hmac.is_empty()
        {
            self.learn("token_id", token_id, &format!("the token of step {}", self.step));
            self.learn("hmac", hmac, &format!("the {} bytes of step {}", hmac.len(), self.step));
        } else if let Some(InitProducerIdResponse { producer_id, .. }) = any.downcast_ref()
            && producer_id.0 >= 0
        {
            self.learn(
                "producer_id",
                producer_id.0,
                &format!("the producer of step {}", self.step),
            );
        }
        let mut value = Value::of(&reply);
        self.map_field("", &mut value);
        value
    }

    /// The first meaning stays, so a value that should be new and is not shows as a difference.
    pub(super) fn learn(&mut self, field: &str, value: impl Debug, meaning: &str) {
        self.meanings.entry((field.into(), format!("{value:?}"))).or_insert_with(|| meaning.into());
    }

    fn map_field(&mut self, name: &str, value: &mut Value) {
        match value {
            Value::Fields(fields) => {
                fields.iter_mut().for_each(|(name, field)| self.map_field(name, field))
            }
            Value::List(items) => items.iter_mut().for_each(|item| self.map_field(name, item)),
            Value::Leaf(text) if name == "records" && text != "None" => {
                let records = self.fetched.next().expect("only fetch replies hold records");
                *value = self.map_records(&records);
            }
            Value::Leaf(text) => {
                if let Some(meaning) = self.meaning(name, text) {
                    *text = meaning;
                }
            }
        }
    }

    fn meaning(&mut self, name: &str, text: &str) -> Option<String> {
        let number = text.parse::<i64>().ok();
        let within = |low, high| number.is_some_and(|number| (low..=high).contains(&number));
        let meaning = match name {
            // The wording is our own; whether there is any is Kafka's.
            "status_detail"
            | "error_message"
            | "acknowledge_error_message"
            | "batch_index_error_message"
            | "documentation"
                if !matches!(text, "None" | "\"\"") =>
            {
                "some text"
            }
            "finalized_features_epoch" if within(0, i64::MAX) => "a metadata offset",
            "transaction_start_time_ms" if within(self.start_ms, now_ms()) => "a recent time",
            "throttle_time_ms" if within(1, i64::MAX) => "a pause",
            "usable_bytes" if within(1, self.disk_bytes - 1) => "part of the disk",
            _ if self.is_about_tokens
                && is_time_of_token(name)
                && within(self.start_ms, i64::MAX) =>
            {
                return Some(format!("in {} hours", (number? - self.start_ms) / HOUR_MS));
            }
            // Until its own JoinGroup is answered, a member's id is known only by its form.
            "member_id"
                if !self.meanings.contains_key(&(name.into(), text.into()))
                    && let Some(start) = before_uuid(text.trim_matches('"')) =>
            {
                return Some(format!("{start}a UUID"));
            }
            _ if (name.ends_with("timestamp") || name == "log_append_time_ms")
                && within(self.start_ms, now_ms()) =>
            {
                return Some(self.clock_time(text));
            }
            _ => return self.meanings.get(&(name.to_owned(), text.to_owned())).cloned(),
        };
        Some(meaning.into())
    }

    fn clock_time(&mut self, text: &str) -> String {
        let meaning = self.meanings.entry(("clock".into(), text.into())).or_insert_with(|| {
            // No later step may be given the same millisecond.
            std::thread::sleep(Duration::from_millis(2));
            format!("the time of step {}", self.step)
        });
        meaning.clone()
    }

    fn map_records(&mut self, mut records: &[u8]) -> Value {
        let mut batches = Vec::new();
        for mut batch in Batch::parse_all(records).expect("fetched batches are well-formed") {
            let size = 12 + u32::from_be_bytes(records[8..12].try_into().unwrap()) as usize;
            let body_crc = crc32c::crc32c(&records[BATCH_HEADER_BYTES..size]);
            records = &records[size..];
            // Two compressors give different bytes for the same records.
            let origin = if self.bodies_sent.contains(&body_crc) { "as sent" } else { "rewritten" };
            let content_crc = crc32c::crc32c(&batch.plain_body());
            batch.records.clear();
            let mut value = Value::of(&batch);
            if let Value::Fields(fields) = &mut value {
                fields.pop();
                fields.push(("body".into(), Value::leaf(origin)));
                fields.push(("content_crc".into(), Value::leaf(content_crc)));
            }
            self.map_field("", &mut value);
            batches.push(value);
        }
        if !records.is_empty() {
            batches.push(Value::leaf(format!("{} bytes of a cut batch", records.len())));
        }
        Value::List(batches)
    }
}

fn is_time_of_token(field: &str) -> bool {
    matches!(
        field.trim_end_matches("_ms"),
        "issue_timestamp" | "expiry_timestamp" | "max_timestamp"
    )
}

fn before_uuid(member_id: &str) -> Option<&str> {
    let (name, uuid) = member_id.split_at_checked(member_id.len().checked_sub(36)?)?;
    uuid.parse::<Uuid>().is_ok().then_some(name)
}

/// An id that a consumer group has drawn: a UUID in base64.
fn made_up_member_id(reply: &dyn Any) -> Option<&StrBytes> {
    let joined = reply.downcast_ref::<JoinGroupResponse>().map(|reply| &reply.member_id);
    let id = joined
        .or_else(|| reply.downcast_ref::<ConsumerGroupHeartbeatResponse>()?.member_id.as_ref());
    id.filter(|id| hotspool::types::parse_uuid(id).is_ok())
}
