//! One broker or three, of either product, with the settings that the suites expect.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use harness::Role::{Broker, Combined};
use harness::acls::AUTHORIZER;
use harness::requests::{text, topic_name};
use harness::sasl::{OAUTHBEARER, SCRAM_SHA_256, Scram, jaas};
use harness::{Client, Hotspool, Kafka, Layout, ScratchDirectory, wait_for};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, MetadataRequest};

use crate::BINARY;

pub const USER: &str = "alice";
pub const PASSWORD: &str = "secret";
const LOGIN_PORT: u16 = 19094;

const SETTINGS: &[(&str, &str)] = &[
    AUTHORIZER,
    ("allow.everyone.if.no.acl.found", "true"),
    ("num.partitions", "4"),
    ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
    ("group.share.min.record.lock.duration.ms", "1000"),
    ("offsets.topic.num.partitions", "5"),
    ("transaction.state.log.num.partitions", "5"),
    ("share.coordinator.state.topic.num.partitions", "5"),
    // Longer than a crowded machine can starve a broker.
    ("broker.session.timeout.ms", "60000"),
    ("sasl.enabled.mechanisms", "SCRAM-SHA-256,OAUTHBEARER"),
];
const REPLICATION_FACTORS: [&str; 4] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "share.coordinator.state.topic.replication.factor",
];
const MINIMUM_ISRS: [&str; 2] =
    ["transaction.state.log.min.isr", "share.coordinator.state.topic.min.isr"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    Kafka,
    Hotspool,
}

#[derive(Clone, Copy)]
pub struct Target {
    pub product: Product,
    pub broker_count: usize,
}

impl Target {
    pub const ALL: [Self; 4] = [
        Self { product: Product::Kafka, broker_count: 3 },
        Self { product: Product::Hotspool, broker_count: 3 },
        Self { product: Product::Kafka, broker_count: 1 },
        Self { product: Product::Hotspool, broker_count: 1 },
    ];
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.product {
            Product::Kafka => write!(out, "kafka-{}", self.broker_count),
            Product::Hotspool => write!(out, "hotspool-{}", self.broker_count),
        }
    }
}

enum Node {
    Kafka(Kafka),
    Hotspool(Hotspool),
}

/// The first is the controller too.
pub struct Brokers {
    layout: Layout,
    creates_topics: bool,
    nodes: Vec<Node>,
    data: ScratchDirectory,
}

impl Brokers {
    pub fn start(Target { product, broker_count }: Target, creates_topics: bool) -> Result<Self> {
        let layout = Layout::new([127, 0, 0], &[Combined, Broker, Broker][..broker_count]);
        let mut brokers =
            Self { layout, creates_topics, nodes: Vec::new(), data: ScratchDirectory::new()? };
        for id in brokers.layout.ids() {
            brokers.nodes.push(brokers.start_node(product, id)?);
        }
        add_user(&mut Client::connect(brokers.layout.address(1))?)?;
        for id in brokers.layout.ids() {
            wait_for("every broker to know the others and the user", || {
                let mut client = Client::connect(brokers.login_address(id))?;
                let is_known = client.log_in(SCRAM_SHA_256, USER, PASSWORD).is_ok();
                Ok((is_known && client.brokers()?.len() == broker_count).then_some(()))
            })?;
        }
        if creates_topics {
            create_internal_topics(&mut Client::connect(brokers.layout.address(1))?)?;
        }
        Ok(brokers)
    }

    fn start_node(&self, product: Product, id: i32) -> Result<Node> {
        let (data, settings) = (self.data.path().join(id.to_string()), self.settings(id));
        Ok(match product {
            Product::Kafka => {
                let kafka = Kafka::builder(data).heap_flags("-Xmx1g");
                let kafka = settings.iter().fold(kafka, |kafka, (name, to)| kafka.set(name, to));
                Node::Kafka(kafka.start_in_cluster(self.layout.address(id))?)
            }
            Product::Hotspool => {
                let hotspool = Hotspool::builder(BINARY, data).set("hotspool.shards", 2);
                let hotspool = hotspool.set("hotspool.memory.bytes", 1 << 30);
                Node::Hotspool(hotspool.set_all(settings).start()?)
            }
        })
    }

    fn settings(&self, id: i32) -> BTreeMap<String, String> {
        let mut settings = self.layout.settings(id);
        let listeners =
            format!("{},SASL_PLAINTEXT://{}", settings["listeners"], self.login_address(id));
        let protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT";
        let unsigned_tokens = jaas(OAUTHBEARER, &[("unsecuredLoginStringClaim_sub", USER)]);
        let own = [
            ("listeners", listeners),
            ("listener.security.protocol.map", protocols.into()),
            ("listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config", unsigned_tokens),
            (
                "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config",
                jaas(SCRAM_SHA_256, &[]),
            ),
            ("auto.create.topics.enable", self.creates_topics.to_string()),
            ("broker.rack", format!("RACK{id}")),
        ];
        let all = (SETTINGS.iter().map(|&(name, value)| (name, value.to_owned())).chain(own))
            .chain(REPLICATION_FACTORS.map(|name| (name, self.count().to_string())))
            .chain(MINIMUM_ISRS.map(|name| (name, self.count().min(2).to_string())));
        settings.extend(all.map(|(name, value)| (name.to_owned(), value)));
        settings
    }

    pub fn count(&self) -> usize {
        self.layout.ids().len()
    }

    pub fn bootstrap(&self) -> String {
        let ids = self.layout.ids().into_iter();
        Vec::from_iter(ids.map(|id| self.layout.address(id).to_string())).join(",")
    }

    /// For SCRAM and unsigned bearer tokens.
    pub fn login_address(&self, id: i32) -> SocketAddr {
        (self.layout.host(id), LOGIN_PORT).into()
    }

    pub fn log(&self) -> String {
        String::from_iter(self.nodes.iter().map(|node| match node {
            Node::Kafka(kafka) => kafka.log(),
            Node::Hotspool(hotspool) => hotspool.stderr(),
        }))
    }

    pub fn check_alive(&self) -> Result<()> {
        self.layout.ids().into_iter().try_for_each(|id| {
            let answer = Client::connect(self.layout.address(id)).and_then(|mut it| it.brokers());
            answer.map(drop).with_context(|| format!("broker {id} is gone:\n{}", self.log()))
        })
    }
}

/// A Kafka that has just started takes longer over them than some tests wait.
fn create_internal_topics(client: &mut Client) -> Result<()> {
    let names = ["__consumer_offsets", "__transaction_state", "__share_group_state"];
    let topics =
        names.map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name))));
    let request = MetadataRequest::default().with_topics(Some(topics.into()));
    wait_for("the internal topics", || {
        let reply = client.call(12, &request)?;
        Ok(reply.topics.iter().all(|topic| topic.error_code == 0).then_some(()))
    })
}

fn add_user(client: &mut Client) -> Result<()> {
    const SHA_256: i8 = 1;
    const ITERATIONS: u32 = 4096;
    let salted = Scram::new(SCRAM_SHA_256, USER, "").salted(PASSWORD, b"salt", ITERATIONS)?;
    let credential = ScramCredentialUpsertion::default()
        .with_name(text(USER))
        .with_mechanism(SHA_256)
        .with_iterations(ITERATIONS as i32)
        .with_salt("salt".into())
        .with_salted_password(salted.into());
    let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
    let reply = client.call(0, &request)?;
    ensure!(reply.results[0].error_code == 0, "{reply:?}");
    Ok(())
}
