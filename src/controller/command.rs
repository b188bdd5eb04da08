//! Pure: what any node may ask of the active controller, and what it is told.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, TopicName};

use super::brokers::{Registration, Sender};
use super::credentials::{CredentialChange, TokenPlea};
use super::named_partitions::{ByTopic, PartitionOutcomes};
use super::quotas::{Mutator, QuotaChange};
use super::{Election, IsrChange, NameAndId, Outcomes, Resource, Targets};
use crate::config::Alteration;
use crate::metadata::{Acl, DelegationToken, Topic, versioned};
use crate::protocol::ApiError;
use crate::security::acl::Filter;
use crate::types::{BrokerEpoch, NodeId, PartitionId};

versioned! {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Command {
        /// `replaces` keeps a late copy from a dead run from ousting the run that followed it.
        (1, 0) Register { registration: Registration, replaces: Option<BrokerEpoch> }
        (2, 0) Heartbeat { sender: Sender, wish: Wish }
        (3, 0) Unregister { id: NodeId }
        (4, 0) AlterIsr { sender: Sender, changes: Vec<IsrChange> }
        (5, 0) ReportOffline { sender: Sender, partitions: Vec<PartitionId> }
        (6, 0) RebuildReplica { sender: Sender, partition: PartitionId }
        (7, 0) CreateTopics { request: CreateTopicsRequest }
        (8, 0) CreatePartitions { request: CreatePartitionsRequest }
        (9, 0) DeleteTopics { topics: Vec<NameAndId> }
        (10, 0) AlterSettings { changes: Vec<(Resource, Alteration)>, validate_only: bool }
        (11, 0) ReserveProducerIds
        (12, 0) ElectLeaders { election: Election, partitions: Option<ByTopic<()>> }
        (13, 0) Reassign { targets: Targets, may_change_replication_factor: bool }
        (35, 0) ReportRoom { sender: Sender, is_low: bool }
        (20, 0) CreateAcls { acls: Vec<Acl> }
        (21, 0) DeleteAcls { filters: Vec<Filter> }
        (25, 0) AlterCredentials { changes: Vec<CredentialChange> }
        (26, 0) CreateToken { token: Arc<DelegationToken>, lifetime_ms: i64 }
        (27, 0) RenewToken { plea: TokenPlea }
        (28, 0) ExpireToken { plea: TokenPlea }
        (30, 0) AlterQuotas { changes: Vec<QuotaChange> }
        /// Another command, encoded, which counts against the client's `controller_mutation_rate`.
        (31, 0) Metered { mutator: Mutator, command: Bytes }
    }
}

versioned! {
    /// What a broker wants with its heartbeat.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Wish {
        /// To be unfenced, if it has caught up: if its own image shows as many fencings.
        (0, 0) Serve { fencings_seen: Option<u32> }
        /// To be relieved of all that other brokers can take over.
        (1, 0) HandOver
        /// To be fenced.
        (2, 0) Stop
    }
}

versioned! {
    #[derive(Clone, Debug, PartialEq)]
    pub enum Answer {
        /// The whole command, and nothing was changed.
        (1, 0) Refused { error: ApiError }
        (2, 0) Done
        (3, 0) Registered { epoch: BrokerEpoch }
        /// The registration must name this epoch as the one that it replaces.
        (4, 0) MustReplace { epoch: Option<BrokerEpoch> }
        (5, 0) Heard { fenced: bool, session_timeout_ms: u64 }
        (6, 0) TopicsCreated { outcomes: Outcomes<TopicName, Arc<Topic>> }
        (7, 0) PartitionsCreated { outcomes: Outcomes<TopicName, ()> }
        (8, 0) TopicsDeleted { outcomes: Outcomes<NameAndId, ()> }
        (9, 0) SettingsAltered { outcomes: Outcomes<Resource, ()> }
        (10, 0) ProducerIds { first: i64, end: i64 }
        (11, 0) PartitionsChanged { outcomes: PartitionOutcomes }
        (20, 0) AclsDeleted { matches: Vec<Vec<Acl>> }
        (25, 0) CredentialsAltered { outcomes: Outcomes<String, ()> }
        (26, 0) TokenCreated { token: Arc<DelegationToken> }
        (27, 0) TokenExpires { expiry_ms: i64 }
        /// Another answer, encoded, and how long the client has to pause.
        (31, 0) Metered { answer: Bytes, pause_ms: u64 }
    }
}

impl Command {
    /// Whether it may be sent again when it is not known to have failed.
    pub fn is_idempotent(&self) -> bool {
        matches!(
            self,
            Self::Register { .. }
                | Self::Heartbeat { .. }
                | Self::AlterIsr { .. }
                | Self::ReportOffline { .. }
                | Self::RebuildReplica { .. }
                | Self::ReserveProducerIds
        )
    }
}
