//! The rows over TLS 1.3, for which either broker gets a second listener.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use harness::Layout;
use harness::tls::{Authority, Identity};
use rustls::ClientConfig;

use crate::broker::Broker;
use crate::load::{Bound, Shape};
use crate::meter;
use crate::rows::BULK;
use crate::sample::{Sample, Work};
use crate::topic::Topic;

const PORT: u16 = 19094;

/// What `tls-consume` reads. Either broker has it in memory.
const CONSUMED_BYTES: u64 = 500_000_000;
const CONSUMERS: usize = 4;

pub struct Tls {
    authority: Authority,
    broker: Identity,
    pub client: Arc<ClientConfig>,
}

impl Tls {
    pub fn new() -> Result<Self> {
        let authority = Authority::new("benchmark")?;
        let client = authority.client_config(None, &[&rustls::version::TLS13])?;
        Ok(Self { broker: authority.issue("/CN=broker")?, authority, client })
    }

    pub fn address(plain: SocketAddr) -> SocketAddr {
        (plain.ip(), PORT).into()
    }

    pub fn settings(&self, layout: &Layout, id: i32) -> Vec<(String, String)> {
        let own = Self::address(layout.address(id));
        let more = [
            ("listeners", format!("{},SSL://{own}", layout.settings(id)["listeners"])),
            (
                "listener.security.protocol.map",
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL".into(),
            ),
            ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384".into()),
        ];
        let more = more.map(|(name, value)| (name.to_owned(), value));
        self.authority.settings(Some(&self.broker)).into_iter().chain(more).collect()
    }
}

pub fn filled_topic(broker: &Broker) -> Result<Topic> {
    let topic = Topic::create(broker, BULK.partitions)?;
    topic
        .generator(broker, BULK)?
        .run(Bound::bytes(broker.setup.options.scaled(CONSUMED_BYTES)))?;
    meter::wait_until_idle(&broker.pids())?;
    Ok(topic)
}

/// New consumers read all of the topic, while nothing is produced.
pub fn consume(broker: &Broker, topic: &Topic) -> Result<Sample> {
    let mut generator =
        topic.generator(broker, Shape { producers: 0, consumers: CONSUMERS, ..BULK })?;
    let (tally, cost) = meter::measure(&broker.pids(), || generator.run(Bound::bytes(0)))?;
    Ok(Sample::new(Work::from(&tally), &cost))
}
