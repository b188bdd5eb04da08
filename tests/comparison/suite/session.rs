//! One scenario's conversation with one broker, written down step by step.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use harness::requests::{create_topics, delete_topics, placed, topic_name};
use harness::{Client, decode_response, frame, wait_for};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, DescribeLogDirsRequest, MetadataRequest, MetadataResponse,
};
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use super::mapping::Mapping;
use super::reply::Value;
use super::secured::{Guests, PASSWORD};

const CLOSED: &str = "the connection closes";

/// After these, the set of topics or their settings may have changed.
const CHANGING_APIS: [ApiKey; 5] = [
    ApiKey::CreateTopics,
    ApiKey::DeleteTopics,
    ApiKey::CreatePartitions,
    ApiKey::AlterConfigs,
    ApiKey::IncrementalAlterConfigs,
];

/// A request whose reply can be written down.
pub trait Compared: Request<Response: Debug + Clone + Default + 'static> + 'static {}
impl<R: Request<Response: Debug + Clone + Default + 'static> + 'static> Compared for R {}

pub struct Step {
    pub api: ApiKey,
    pub version: i16,
    pub label: String,
    pub reply: Value,
}

impl Step {
    pub fn heading(&self) -> String {
        format!("{:?} v{} ({})", self.api, self.version, self.label)
    }
}

pub struct Session {
    address: SocketAddr,
    /// Who the compared connections log in as.
    pub(super) user: Option<String>,
    pub(super) guests: Option<Guests>,
    pub(super) client: Client,
    /// The number of `client`, and the scenario's other connections by theirs.
    connection: usize,
    waiting: BTreeMap<usize, Client>,
    /// A second connection, for what prepares a step and is not itself compared.
    pub(super) side: Client,
    pub(super) is_kafka: bool,
    advertised: ApiVersionsResponse,
    pub(super) topic_ids: BTreeMap<String, Uuid>,
    pub(super) mapping: Mapping,
    pub(super) steps: Vec<Step>,
}

impl Session {
    /// Deletes the topics that earlier scenarios left.
    pub(super) fn open(
        address: SocketAddr,
        is_kafka: bool,
        map_cluster: impl FnOnce(&str) -> Mapping,
    ) -> Self {
        let mut side = Client::connect(address).unwrap();
        let metadata = all_topics(&mut side);
        let mut session = Self {
            address,
            user: None,
            guests: None,
            client: Client::connect(address).unwrap(),
            connection: 0,
            waiting: BTreeMap::new(),
            advertised: side.call(3, &super::shortcuts::api_versions()).unwrap(),
            side,
            is_kafka,
            topic_ids: BTreeMap::new(),
            mapping: map_cluster(&metadata.cluster_id.unwrap()),
            steps: vec![],
        };
        let names = metadata.topics.iter().flat_map(|topic| &topic.name).map(|name| name.as_str());
        session.side.call(5, &delete_topics(names)).unwrap();
        session.settle();
        session
    }

    /// The versions that this broker serves. The brokers' lists are themselves compared.
    pub fn versions<R: Request>(&self) -> RangeInclusive<i16> {
        let api = self.advertised.api_keys.iter().find(|api| api.api_key == R::KEY);
        let api = api.unwrap_or_else(|| panic!("API {} is not advertised", R::KEY));
        api.min_version.max(R::VERSIONS.min)..=api.max_version
    }

    /// Compares the reply at the newest version.
    pub fn ask<R: Compared>(&mut self, label: &str, request: &R) -> R::Response {
        self.ask_at(*self.versions::<R>().end(), label, request)
    }

    /// Compares the replies to one request at every version.
    pub fn ask_at_each<R: Compared>(&mut self, label: &str, request: &R) {
        self.ask_from(0, label, request);
    }

    /// Compares the replies to one request at every version from `oldest` on.
    pub fn ask_from<R: Compared>(&mut self, oldest: i16, label: &str, request: &R) {
        for version in self.versions::<R>().filter(|version| *version >= oldest) {
            self.ask_at(version, label, request);
        }
    }

    pub fn ask_at<R: Compared>(&mut self, version: i16, label: &str, request: &R) -> R::Response {
        self.send(version, request);
        self.receive::<R>(version, label)
    }

    pub fn send<R: Compared>(&mut self, version: i16, request: &R) {
        self.mapping.learn_request(request);
        self.client.send(version, request).unwrap();
    }

    pub fn send_unanswered<R: Compared>(&mut self, version: i16, request: &R) {
        self.mapping.learn_request(request);
        self.client.send_unanswered(version, request).unwrap();
    }

    /// Compares the next reply. If the connection closes instead, that is compared, and the
    /// session goes on with a new one.
    pub fn receive<R: Compared>(&mut self, version: i16, label: &str) -> R::Response {
        let api = api_of::<R>();
        let reply = self.client.receive_unless_closed::<R>(version);
        let reply = reply.unwrap_or_else(|error| panic!("{api:?} v{version} ({label}): {error:#}"));
        if CHANGING_APIS.contains(&api) {
            self.settle();
        }
        if api == ApiKey::JoinGroup && self.is_kafka {
            self.await_group_writes();
        }
        let value = reply.as_ref().map(|reply| self.mapping.map(reply));
        self.write_down(api, version, label, value);
        reply.unwrap_or_default()
    }

    /// Sends a header and body made by hand, and compares the correlation id and the reply, read
    /// as the reply to an `R` of this version.
    pub fn ask_raw<R: Compared>(&mut self, version: i16, label: &str, payload: &[u8]) {
        self.client.send_raw(&frame(payload)).unwrap();
        let value = self.client.receive_raw().unwrap().map(|reply| {
            let (correlation_id, reply) = decode_response::<R>(version, reply)
                .unwrap_or_else(|error| panic!("v{version} ({label}): {error:#}"));
            let Value::Fields(mut fields) = self.mapping.map(&reply) else { unreachable!() };
            fields.push(("correlation_id".into(), Value::leaf(correlation_id)));
            Value::Fields(fields)
        });
        self.write_down(api_of::<R>(), version, label, value);
    }

    /// Compares something that the scenario saw of the last step, outside its reply.
    pub fn observe(&mut self, label: &str, fact: impl Debug) {
        let last = self.steps.last().expect("an observation follows a step");
        self.write_down(last.api, last.version, label, Some(Value::of(&fact)));
    }

    /// Hangs up without waiting for replies, and goes on with a new connection.
    pub fn reconnect(&mut self) {
        self.client = self.connect();
    }

    fn connect(&self) -> Client {
        match &self.user {
            Some(user) => Client::connect_as(self.address, user, PASSWORD).unwrap(),
            None => Client::connect(self.address).unwrap(),
        }
    }

    /// The same, under another client id.
    pub fn reconnect_as(&mut self, client_id: &str) {
        self.client = Client::connect(self.address).unwrap().named(client_id);
    }

    /// The same, logged in by a delegation token.
    pub fn reconnect_by_token(&mut self, id: &str, hmac: &[u8]) {
        self.client = Client::connect(self.address).unwrap();
        self.client.log_in_by_delegation_token(id, hmac).unwrap();
    }

    /// The same, on the side connection's listener, and without a login.
    pub fn reconnect_like_the_side(&mut self) {
        self.client = Client::connect(self.side.stream().peer_addr().unwrap()).unwrap();
    }

    /// Goes on with another connection, while requests wait on this one. The first is number 0.
    pub fn on(&mut self, connection: usize) -> &mut Self {
        if connection != self.connection {
            let next = self.waiting.remove(&connection);
            let next = next.unwrap_or_else(|| self.connect());
            self.waiting.insert(self.connection, std::mem::replace(&mut self.client, next));
            self.connection = connection;
        }
        self
    }

    /// Goes on with another broker. The side connection stays where it is.
    pub fn turn_to(&mut self, address: SocketAddr) {
        self.address = address;
        self.reconnect();
    }

    /// The connection that is not compared.
    pub fn side(&mut self) -> &mut Client {
        &mut self.side
    }

    /// Waits until the broker has applied every change so far, and learns the topics' ids.
    pub fn settle(&mut self) {
        // Kafka's broker applies a change some time after its controller has confirmed it, but in
        // order. So once a topic has come to the disk and gone again, all before it is complete.
        if self.is_kafka {
            self.side.call(7, &create_topics([placed("marker", &[&[1]], &[])])).unwrap();
            self.await_marker(true);
            self.side.call(5, &delete_topics(["marker"])).unwrap();
            self.await_marker(false);
        }
        for topic in all_topics(&mut self.side).topics {
            let name = topic.name.unwrap().to_string();
            self.mapping.learn_topic(&name, topic.topic_id);
            self.topic_ids.insert(name, topic.topic_id);
        }
    }

    fn await_marker(&mut self, listed: bool) {
        let marker = topic_name("marker");
        wait_for("the marker topic", || {
            let reply = self.side.call(4, &DescribeLogDirsRequest::default().with_topics(None))?;
            let mut topics = reply.results.iter().flat_map(|directory| &directory.topics);
            let found = topics.any(|topic| topic.name == marker);
            Ok((found == listed).then_some(()))
        })
        .unwrap();
    }

    pub(super) fn write_down(
        &mut self,
        api: ApiKey,
        version: i16,
        label: &str,
        reply: Option<Value>,
    ) {
        if reply.is_none() {
            self.reconnect();
        }
        let reply = reply.unwrap_or_else(|| Value::leaf(CLOSED));
        self.steps.push(Step { api, version, label: label.into(), reply });
    }
}

fn api_of<R: Request>() -> ApiKey {
    ApiKey::try_from(R::KEY).expect("every request type has a key")
}

fn all_topics(client: &mut Client) -> MetadataResponse {
    client.call(12, &MetadataRequest::default().with_topics(None)).unwrap()
}
