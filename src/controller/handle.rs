//! How any shard reaches the controller: a method for each command.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, TopicName};

use super::brokers::{Registration, Sender};
use super::command::{Answer, Command, Wish};
use super::credentials::{CredentialChange, TokenPlea};
use super::named_partitions::{ByTopic, PartitionOutcomes};
use super::producer_id_stock::ProducerIdStock;
use super::quotas::{Mutator, QuotaChange};
use super::submission::{Submitter, decode, encode};
use super::{Election, IsrChange, NameAndId, Outcomes, Resource, Targets};
use crate::config::Alteration;
use crate::metadata::{Acl, DelegationToken, Topic};
use crate::protocol::ApiError;
use crate::runtime;
use crate::security::acl::Filter;
use crate::types::{BrokerEpoch, NodeId, PartitionId, ProducerId};

/// Submits a command and takes its answer apart.
macro_rules! ask {
    ($handle:ident, $command:expr, $($answer:pat => $value:expr),*) => {
        match $handle.submit($command).await {
            $(Ok($answer) => Ok($value),)*
            Ok(Answer::Refused { error }) | Err(error) => Err(error),
            Ok(_) => Err(ApiError::new(
                ResponseError::UnknownServerError,
                "The controller's answer does not fit the command.",
            )),
        }
    };
}

/// A method returns when its change is durable and visible on every shard of this node.
#[derive(Clone)]
pub struct Handle {
    pub(super) submitter: Submitter,
    registered: Arc<OnceLock<Sender>>,
    /// The earliest moment at which the controller could end this broker's session.
    session_end: Arc<Mutex<Option<Instant>>>,
    producer_ids: Arc<ProducerIdStock>,
    /// The client that its one command is charged to, and the pause that this came to.
    metered: Option<Arc<(Mutator, OnceLock<Duration>)>>,
}

/// The controller's answer to a heartbeat.
pub(super) struct Heard {
    pub fenced: bool,
    pub session_timeout_ms: u64,
}

impl Handle {
    pub(super) fn new(submitter: Submitter) -> Self {
        let (registered, session_end, producer_ids, metered) = Default::default();
        Self { submitter, registered, session_end, producer_ids, metered }
    }

    /// Charges the one command of `work` to a client, and returns how long that has to pause.
    pub async fn metered<T>(
        &self,
        mutator: Mutator,
        work: impl AsyncFnOnce(&Self) -> T,
    ) -> (T, Duration) {
        let metered = Arc::new((mutator, OnceLock::new()));
        let output = work(&Self { metered: Some(metered.clone()), ..self.clone() }).await;
        (output, metered.1.get().copied().unwrap_or_default())
    }

    async fn submit(&self, command: Command) -> Result<Answer, ApiError> {
        let Some((mutator, pause)) = self.metered.as_deref() else {
            return self.submitter.submit(command).await;
        };
        let command =
            Command::Metered { mutator: mutator.clone(), command: encode(&command).into() };
        match self.submitter.submit(command).await? {
            Answer::Metered { answer, pause_ms } => {
                pause.get_or_init(|| Duration::from_millis(pause_ms));
                decode(&answer)
            }
            refusal => Ok(refusal),
        }
    }

    /// Of this process's registration.
    pub fn broker_epoch(&self) -> Option<BrokerEpoch> {
        self.registered.get().map(|sender| sender.epoch)
    }

    fn sender(&self) -> Result<Sender, ApiError> {
        Ok(*self.registered.get().ok_or(ResponseError::BrokerIdNotRegistered)?)
    }

    pub(super) async fn register(&self, registration: &Registration) -> Result<Sender, ApiError> {
        let mut replaces = None;
        loop {
            let command = Command::Register { registration: registration.clone(), replaces };
            match ask!(self, command,
                Answer::Registered { epoch } => Ok(epoch),
                Answer::MustReplace { epoch } => Err(epoch))?
            {
                Ok(epoch) => {
                    return Ok(*self
                        .registered
                        .get_or_init(|| Sender { id: registration.id, epoch }));
                }
                Err(current) => replaces = current,
            }
        }
    }

    pub(super) async fn heartbeat(&self, wish: Wish) -> Result<Heard, ApiError> {
        let sent = runtime::now();
        let heard = ask!(self, Command::Heartbeat { sender: self.sender()?, wish },
            Answer::Heard { fenced, session_timeout_ms } => Heard { fenced, session_timeout_ms })?;
        if !heard.fenced {
            // A new controller may leave a silent broker no more than half a session.
            let mut end = self.session_end();
            *end = sent.checked_add(Duration::from_millis(heard.session_timeout_ms / 2)).max(*end);
        }
        Ok(heard)
    }

    /// Whether other brokers may have taken over this one's partitions without its knowing.
    pub fn may_be_deposed(&self) -> bool {
        *self.session_end() <= Some(runtime::now())
    }

    fn session_end(&self) -> MutexGuard<'_, Option<Instant>> {
        self.session_end.lock().expect("nothing panics under this lock")
    }

    pub async fn unregister_broker(&self, id: NodeId) -> Result<(), ApiError> {
        self.perform(Command::Unregister { id }).await
    }

    /// A change with stale epochs does nothing. Any other raises the partition's epoch, even if it
    /// is refused. Only the image tells which.
    pub async fn alter_isr(&self, changes: Vec<IsrChange>) -> Result<(), ApiError> {
        self.perform(Command::AlterIsr { sender: self.sender()?, changes }).await
    }

    /// This broker's copies of these partitions cannot be used.
    pub async fn report_offline(&self, partitions: Vec<PartitionId>) -> Result<(), ApiError> {
        self.perform(Command::ReportOffline { sender: self.sender()?, partitions }).await
    }

    pub async fn report_room(&self, is_low: bool) -> Result<(), ApiError> {
        self.perform(Command::ReportRoom { sender: self.sender()?, is_low }).await
    }

    /// Success allows this broker to empty its copy. It needs another broker to be the leader.
    pub async fn rebuild_replica(&self, partition: PartitionId) -> Result<(), ApiError> {
        self.perform(Command::RebuildReplica { sender: self.sender()?, partition }).await
    }

    pub async fn create_topics(
        &self,
        request: CreateTopicsRequest,
    ) -> Outcomes<TopicName, Arc<Topic>> {
        let names = request.topics.iter().map(|topic| topic.name.clone()).collect();
        let command = Command::CreateTopics { request };
        for_each(names, ask!(self, command, Answer::TopicsCreated { outcomes } => outcomes))
    }

    pub async fn create_partitions(
        &self,
        request: CreatePartitionsRequest,
    ) -> Outcomes<TopicName, ()> {
        let names = request.topics.iter().map(|topic| topic.name.clone()).collect();
        let command = Command::CreatePartitions { request };
        for_each(names, ask!(self, command, Answer::PartitionsCreated { outcomes } => outcomes))
    }

    pub async fn delete_topics(&self, topics: Vec<NameAndId>) -> Outcomes<NameAndId, ()> {
        let command = Command::DeleteTopics { topics: topics.clone() };
        for_each(topics, ask!(self, command, Answer::TopicsDeleted { outcomes } => outcomes))
    }

    /// The outcomes are in the order of the changes.
    pub async fn alter_settings(
        &self,
        changes: Vec<(Resource, Alteration)>,
        validate_only: bool,
    ) -> Outcomes<Resource, ()> {
        let resources = changes.iter().map(|(resource, _)| resource.clone()).collect();
        let command = Command::AlterSettings { changes, validate_only };
        for_each(resources, ask!(self, command, Answer::SettingsAltered { outcomes } => outcomes))
    }

    pub async fn alter_credentials(&self, changes: Vec<CredentialChange>) -> Outcomes<String, ()> {
        let users = changes.iter().map(|change| change.user.clone()).collect();
        let command = Command::AlterCredentials { changes };
        for_each(users, ask!(self, command, Answer::CredentialsAltered { outcomes } => outcomes))
    }

    /// The controller sets the token's deadlines.
    pub async fn create_token(
        &self,
        token: Arc<DelegationToken>,
        lifetime_ms: i64,
    ) -> Result<Arc<DelegationToken>, ApiError> {
        ask!(self, Command::CreateToken { token, lifetime_ms }, Answer::TokenCreated { token } => token)
    }

    /// Returns the new expiry.
    pub async fn renew_token(&self, plea: TokenPlea) -> Result<i64, ApiError> {
        ask!(self, Command::RenewToken { plea }, Answer::TokenExpires { expiry_ms } => expiry_ms)
    }

    /// Returns the new expiry.
    pub async fn expire_token(&self, plea: TokenPlea) -> Result<i64, ApiError> {
        ask!(self, Command::ExpireToken { plea }, Answer::TokenExpires { expiry_ms } => expiry_ms)
    }

    pub async fn alter_quotas(&self, changes: Vec<QuotaChange>) -> Result<(), ApiError> {
        self.perform(Command::AlterQuotas { changes }).await
    }

    /// All or none.
    pub async fn create_acls(&self, acls: Vec<Acl>) -> Result<(), ApiError> {
        self.perform(Command::CreateAcls { acls }).await
    }

    /// Returns the ACLs that each filter matched.
    pub async fn delete_acls(&self, filters: Vec<Filter>) -> Result<Vec<Vec<Acl>>, ApiError> {
        ask!(self, Command::DeleteAcls { filters }, Answer::AclsDeleted { matches } => matches)
    }

    pub async fn elect_leaders(
        &self,
        election: Election,
        partitions: Option<ByTopic<()>>,
    ) -> Result<PartitionOutcomes, ApiError> {
        self.change_partitions(Command::ElectLeaders { election, partitions }).await
    }

    pub async fn reassign(
        &self,
        targets: Targets,
        may_change_replication_factor: bool,
    ) -> Result<PartitionOutcomes, ApiError> {
        self.change_partitions(Command::Reassign { targets, may_change_replication_factor }).await
    }

    /// An id that no producer has had, or will have after a crash.
    pub async fn allocate_producer_id(&self) -> Result<ProducerId, ApiError> {
        self.producer_ids.take(async || self.reserve_producer_ids().await).await
    }

    /// A failure is made up for by the next call, or by the producer that finds no id.
    pub(super) async fn stock_producer_ids(&self) {
        drop(self.producer_ids.top_up(async || self.reserve_producer_ids().await).await);
    }

    async fn reserve_producer_ids(&self) -> Result<Range<i64>, ApiError> {
        ask!(self, Command::ReserveProducerIds, Answer::ProducerIds { first, end } => first..end)
    }

    async fn perform(&self, command: Command) -> Result<(), ApiError> {
        ask!(self, command, Answer::Done => ())
    }

    async fn change_partitions(&self, command: Command) -> Result<PartitionOutcomes, ApiError> {
        ask!(self, command, Answer::PartitionsChanged { outcomes } => outcomes)
    }
}

/// A refusal of the whole request is the outcome of each of `keys`.
fn for_each<Key, T>(
    keys: Vec<Key>,
    answer: Result<Outcomes<Key, T>, ApiError>,
) -> Outcomes<Key, T> {
    answer.unwrap_or_else(|error| keys.into_iter().map(|key| (key, Err(error.clone()))).collect())
}
