//! A connection to one broker, in the versions that both sides know.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};
use kafka_protocol::protocol::{Request, VersionRange};

use super::failure::{Unreachable, check};
use crate::network::{Client, Connector};

/// How long a broker may take over a request that waits for others.
pub const REQUEST_TIMEOUT_MS: i32 = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    /// Kafka's clients also take a listener's name before the host.
    fn from_str(text: &str) -> Result<Self> {
        let plain = text.split_once("://").map_or(text, |(_, rest)| rest).trim();
        let parsed = plain.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_matches(['[', ']']);
            Some(Self { host: host.into(), port: port.parse().ok()? }).filter(|_| !host.is_empty())
        });
        parsed.with_context(|| format!("write {text:?} as host:port"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(formatter, "[{}]:{}", self.host, self.port),
            false => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

/// What a broker serves, by API key.
#[derive(Clone, Default)]
pub struct Versions(BTreeMap<i16, VersionRange>);

impl Versions {
    pub fn choose<R: Request>(&self) -> Result<i16> {
        let api = ApiKey::try_from(R::KEY).expect("each request has a key");
        // Later versions name topics by id, or lay the request out anew.
        let (min, max) = match api {
            ApiKey::Produce | ApiKey::Fetch => (3, 12),
            ApiKey::ListOffsets => (2, 9),
            ApiKey::Metadata => (4, 12),
            ApiKey::OffsetCommit => (2, 9),
            ApiKey::OffsetFetch => (2, 7),
            ApiKey::FindCoordinator => (0, 3),
            ApiKey::DeleteTopics => (1, 5),
            _ => (0, i16::MAX),
        };
        let ours = R::VERSIONS.intersect(&VersionRange { min, max });
        let shared = self.0.get(&R::KEY).map(|theirs| theirs.intersect(&ours));
        shared.filter(|shared| !shared.is_empty()).map(|shared| shared.max).with_context(|| {
            format!("this listener does not serve {api:?}. Use a newer broker, and no controller")
        })
    }
}

/// After an error or a dropped future it must not be used again.
pub struct Connection {
    client: Client,
    address: Address,
    pub(super) versions: Versions,
}

impl Connection {
    pub(super) async fn open(connector: &Connector, address: Address) -> Result<Self> {
        let connecting = Client::connect(connector, &address.host, address.port).await;
        let client = connecting.with_context(|| Unreachable(address.clone()))?;
        // Every broker answers version 0.
        let versions =
            Versions([(ApiVersionsRequest::KEY, VersionRange { min: 0, max: 0 })].into());
        let mut connection = Self { client, address, versions };
        connection.send(&ApiVersionsRequest::default()).await?;
        let served = connection.receive::<ApiVersionsRequest>().await?;
        check(served.error_code, &None)?;
        ensure!(!served.api_keys.is_empty(), "{} serves nothing", connection.address);
        connection.versions.0.extend(
            served.api_keys.iter().map(|api| {
                (api.api_key, VersionRange { min: api.min_version, max: api.max_version })
            }),
        );
        Ok(connection)
    }

    /// Several may be sent before their replies are received.
    pub async fn send<R: Request>(&mut self, request: &R) -> Result<()> {
        let sending = self.client.send(self.versions.choose::<R>()?, request).await;
        sending.with_context(|| Unreachable(self.address.clone()))
    }

    pub async fn receive<R: Request>(&mut self) -> Result<R::Response> {
        let version = self.versions.choose::<R>()?;
        let receiving = async {
            self.client.reply_begins(Duration::from_millis(REQUEST_TIMEOUT_MS as u64)).await?;
            self.client.receive::<R>(version).await
        };
        receiving.await.with_context(|| Unreachable(self.address.clone()))
    }
}
