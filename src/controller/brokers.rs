//! Pure: brokers register, are fenced and unfenced, shut down and are unregistered.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;

use super::revision::revise_all;
use super::{Draft, leadership, retirement};
use crate::metadata::{Broker, Endpoint, Image, Record};
use crate::protocol::ApiError;
use crate::types::{BrokerEpoch, NodeId, PartitionId};

/// What a broker says of itself when it starts. See [`Broker`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    pub id: NodeId,
    pub raft_id: u64,
    pub run_id: u64,
    pub rack: Option<String>,
    pub endpoints: Vec<Endpoint>,
    pub min_insync_replicas: Option<i32>,
    pub max_replicas: u32,

    /// Its last run did not flush what it acknowledged, and did not stop cleanly.
    pub may_have_lost_data: bool,
    /// Replaces all its earlier marks.
    pub offline: Vec<PartitionId>,
    /// Its copies of these were on a disk that has been given up.
    pub lost: Vec<PartitionId>,
}

/// One run of a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sender {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
}

impl Sender {
    /// STALE_BROKER_EPOCH is final: this run has been replaced or unregistered.
    pub fn find(self, image: &Image) -> Result<&Broker, ApiError> {
        let Self { id, epoch } = self;
        let stale = |message| Err(ApiError::new(ResponseError::StaleBrokerEpoch, message));
        match image.last_registration(id) {
            Some(last) if last.epoch > epoch => {
                stale(format!("Another process has registered as broker {id}{}.", at(last)))
            }
            Some(last) if last.epoch == epoch => match image.broker(id) {
                Some(broker) => Ok(broker),
                None => stale(format!("Broker {id} has been unregistered.")),
            },
            // Only a controller that has been deposed can lack a registration that was committed.
            _ => Err(ResponseError::NotController.into()),
        }
    }
}

pub fn duplicate(holder: &Broker) -> ApiError {
    let message = format!(
        "node.id={} belongs to a broker that is running{}. Give this one an id of its own.",
        holder.id,
        at(holder)
    );
    ApiError::new(ResponseError::DuplicateBrokerRegistration, message)
}

fn at(broker: &Broker) -> String {
    let address = |it: &Endpoint| format!(" at {}:{}", it.host.escape_debug(), it.port);
    broker.endpoints.first().map(address).unwrap_or_default()
}

/// The broker begins fenced, so it never leads in an epoch in which its last run did.
pub fn register(draft: &mut Draft, registration: Registration) -> BrokerEpoch {
    let Registration { id, raft_id, may_have_lost_data, offline, lost, .. } = registration;
    let last = draft.image().last_registration(id);
    let was_wiped = last.is_none_or(|last| last.raft_id != raft_id);
    let epoch = BrokerEpoch(last.map_or(1, |last| last.epoch.0 + 1));
    let broker = Broker {
        id,
        epoch,
        raft_id,
        run_id: registration.run_id,
        fenced: true,
        fencings: 0,
        shutting_down: false,
        rack: registration.rack,
        endpoints: registration.endpoints,
        min_insync_replicas: registration.min_insync_replicas,
        max_replicas: registration.max_replicas,
        is_low_on_room: false,
    };
    draft.add(Record::RegisterBroker { broker });
    let (offline, lost) = (BTreeSet::from_iter(offline), BTreeSet::from_iter(lost));
    revise_all(draft, |partition_id, partition| {
        if was_wiped || lost.contains(&partition_id) {
            leadership::forget(partition, id);
        } else if may_have_lost_data {
            leadership::doubt(partition, id);
        }
        partition.offline.retain(|&replica| replica != id);
        if offline.contains(&partition_id) && partition.replicas.contains(&id) {
            partition.offline.push(id);
        }
    });
    epoch
}

/// Brokers that are fenced together all stay eligible. One by one, the first would not.
pub fn fence(draft: &mut Draft, ids: &[NodeId]) {
    alter(draft, ids, |broker| {
        broker.fencings += u32::from(!broker.fenced);
        broker.fenced = true;
    });
}

pub fn unfence(draft: &mut Draft, id: NodeId) {
    alter(draft, &[id], |broker| broker.fenced &= broker.shutting_down);
}

pub fn begin_shutdown(draft: &mut Draft, id: NodeId) {
    alter(draft, &[id], |broker| broker.shutting_down = true);
}

pub fn report_room(draft: &mut Draft, id: NodeId, is_low: bool) {
    alter(draft, &[id], |broker| broker.is_low_on_room = is_low);
}

fn alter(draft: &mut Draft, ids: &[NodeId], change: impl Fn(&mut Broker)) {
    let altered = ids.iter().filter_map(|&id| {
        let old = draft.image().broker(id)?;
        let mut broker = old.clone();
        change(&mut broker);
        (broker != *old).then_some(Record::RegisterBroker { broker })
    });
    let records: Vec<_> = altered.collect();
    if !records.is_empty() {
        records.into_iter().for_each(|record| draft.add(record));
        revise_all(draft, |_, _| ());
    }
}

/// It stays among the replicas of its partitions until they are reassigned.
pub fn unregister(draft: &mut Draft, id: NodeId) -> Result<(), ApiError> {
    if draft.image().broker(id).is_none() {
        return Err(not_registered(id));
    }
    draft.add(Record::UnregisterBroker { id });
    revise_all(draft, |_, partition| leadership::doubt(partition, id));
    retirement::forget(draft, id);
    Ok(())
}

pub fn not_registered(id: NodeId) -> ApiError {
    ApiError::new(ResponseError::BrokerIdNotRegistered, format!("Broker {id} is not registered."))
}
