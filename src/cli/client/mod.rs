//! The Kafka client behind the commands. It asks nothing that only Hotspool would answer.

mod connection;
mod failure;
mod moves;
mod offsets;
mod settings;
mod topics;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};

pub use self::connection::{Connection, REQUEST_TIMEOUT_MS};
pub use self::failure::{
    Patience, Refusal, check, check_partition, if_allowed, is_transient, refused_with,
};
pub use self::moves::Moves;
pub use self::offsets::{Isolation, PartitionName, Position, by_topic};
pub use self::settings::{Edit, Resource};
pub use self::topics::{METADATA_MAX_AGE, Topic};

use self::connection::{Address, Versions};
use super::providers;
use super::start::read_properties;
use crate::network::Connector;
use crate::runtime;
use crate::runtime::linux::task;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ClientOptions {
    /// Brokers to ask first, with commas between them [default: bootstrap.servers of the
    /// properties, or localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT", value_delimiter = ',')]
    bootstrap_server: Vec<Address>,
    /// A Kafka client's properties, for TLS and SASL.
    #[arg(short, long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// How long to try again after an error that may pass, such as a change of leader.
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
}

impl ClientOptions {
    pub fn run(
        self,
        command: impl AsyncFnOnce(&Cluster) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        task::run_beside_shards(async move || command(&self.connect().await?).await)
    }

    /// Fails at once, since a wrong address or password does not pass.
    async fn connect(self) -> Result<Cluster> {
        let properties = read_properties(self.command_config.as_deref())?;
        let in_file = || format!("in {:?}", self.command_config.clone().unwrap_or_default());
        let properties = providers::substitute(properties).with_context(in_file)?;
        let mut bootstrap = self.bootstrap_server;
        if bootstrap.is_empty() {
            let listed = properties.iter().rfind(|(name, _)| name == "bootstrap.servers");
            let listed = listed.map_or("localhost:9092", |(_, value)| value.trim());
            let addresses = listed.split_terminator(',').map(str::parse).collect::<Result<_>>();
            bootstrap = addresses.context("bootstrap.servers").with_context(in_file)?;
        }
        let cluster = Cluster {
            connector: Connector::for_client(properties).await.with_context(in_file)?,
            bootstrap,
            timeout: Duration::from_secs(self.timeout.into()),
            brokers: RefCell::default(),
            idle: RefCell::default(),
            versions: RefCell::default(),
            informant: Cell::new(0),
        };
        match cluster.metadata(Some(&[]), false).await {
            Ok(_) => Ok(cluster),
            Err(error) => Err(anyhow::anyhow!(
                "{error:#}. Check that a broker listens there (--bootstrap-server), and that \
                 --command-config has the TLS and SASL settings that its listener needs"
            )),
        }
    }
}

pub struct Cluster {
    connector: Connector,
    bootstrap: Vec<Address>,
    /// How long an error that may pass is put up with.
    pub timeout: Duration,
    brokers: RefCell<BTreeMap<BrokerId, Address>>,
    idle: RefCell<BTreeMap<Address, Connection>>,
    /// Those of the broker that was reached last.
    versions: RefCell<Versions>,
    /// Who is asked what any broker knows: a place among the bootstrap servers and then the brokers.
    informant: Cell<usize>,
}

impl Cluster {
    /// The version in which an `R` would be sent, if the brokers serve any.
    pub fn version<R: Request>(&self) -> Option<i16> {
        self.versions.borrow().choose::<R>().ok()
    }

    /// Those in service, as of the last Metadata.
    pub fn brokers(&self) -> Vec<BrokerId> {
        self.brokers.borrow().keys().copied().collect()
    }

    pub fn note_broker(&self, id: BrokerId, host: &str, port: i32) {
        self.brokers.borrow_mut().insert(id, Address { host: host.into(), port: port as u16 });
    }

    fn address_of(&self, broker: BrokerId) -> Result<Address> {
        let address = self.brokers.borrow().get(&broker).cloned();
        Ok(address.ok_or(Refusal::from(ResponseError::LeaderNotAvailable))?)
    }

    /// For the caller alone.
    pub async fn connect(&self, broker: BrokerId) -> Result<Connection> {
        self.connect_to(&self.address_of(broker)?).await
    }

    async fn connect_to(&self, address: &Address) -> Result<Connection> {
        if let Some(connection) = self.idle.borrow_mut().remove(address) {
            return Ok(connection);
        }
        let connection = Connection::open(&self.connector, address.clone()).await?;
        self.versions.replace(connection.versions.clone());
        Ok(connection)
    }

    async fn call_address<R: Request>(&self, address: Address, request: &R) -> Result<R::Response> {
        let mut connection = self.connect_to(&address).await?;
        connection.send(request).await?;
        let response = connection.receive::<R>().await?;
        self.idle.borrow_mut().insert(address, connection);
        Ok(response)
    }

    pub async fn call_broker<R: Request>(
        &self,
        broker: BrokerId,
        request: &R,
    ) -> Result<R::Response> {
        self.call_address(self.address_of(broker)?, request).await
    }

    /// Asks whichever broker can be reached. Each passes on what is for the controller.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response> {
        let known: Vec<_> =
            self.bootstrap.iter().chain(self.brokers.borrow().values()).cloned().collect();
        let mut first_error = None;
        for place in (0..known.len()).map(|step| (self.informant.get() + step) % known.len()) {
            match self.call_address(known[place].clone(), request).await {
                Err(error) if is_transient(&error) => first_error = first_error.or(Some(error)),
                outcome => {
                    self.informant.set(place);
                    return outcome;
                }
            }
        }
        Err(first_error.context("no bootstrap server is named")?)
    }

    pub fn patience(&self) -> Patience {
        Patience::new(self.timeout)
    }

    /// After a failure: the broker that was asked may be cut off from the others.
    pub fn ask_another_broker(&self) {
        self.informant.update(|place| place + 1);
    }

    /// Repeats an attempt for as long as its error may pass, up to the timeout.
    pub async fn retrying<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut patience = self.patience();
        loop {
            match attempt().await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => runtime::sleep(patience.endure(error)?).await,
            }
            self.ask_another_broker();
        }
    }

    /// [`Self::call`] and [`Self::retrying`], with `read` to find the errors in the response.
    pub async fn ask<R: Request, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        self.retrying(async || read(self.call(request).await?)).await
    }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn topic_name(name: &str) -> TopicName {
    text(name).into()
}

/// The answer to a request that names one thing.
pub fn sole<T>(answers: Vec<T>) -> Result<T> {
    answers.into_iter().next().context("the broker's reply is empty")
}
