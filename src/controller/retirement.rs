//! Pure: changes to the lists of drained and decommissioned brokers.

use kafka_protocol::ResponseError;

use super::draft::invalid_request;
use super::{Draft, brokers, elections};
use crate::config::{DECOMMISSIONED_BROKERS, DRAINED_BROKERS, Settings, items};
use crate::metadata::{Image, Record, Topic, listed_brokers};
use crate::protocol::ApiError;
use crate::types::NodeId;

const LISTS: [&str; 2] = [DRAINED_BROKERS, DECOMMISSIONED_BROKERS];

/// A mistyped id would otherwise do nothing, until a broker of that id joins.
pub fn check_lists(image: &Image, settings: &Settings) -> Result<(), ApiError> {
    for list in LISTS {
        let listed: Vec<_> = settings.get(list).into_iter().flat_map(|ids| items(ids)).collect();
        for item in &listed {
            let id = item.parse().ok().filter(|id: &i32| id.to_string() == *item);
            let id = id.map(NodeId).ok_or_else(|| {
                invalid_request(format!("{list} takes the ids of brokers, and not {item:.40?}."))
            })?;
            image.last_registration(id).ok_or_else(|| brokers::not_registered(id))?;
        }
        // Each partition is looked up in the lists, so they stay as short as the cluster is small.
        if (1..listed.len()).any(|place| listed[..place].contains(&listed[place])) {
            return Err(invalid_request(format!("{list} names a broker twice.")));
        }
    }
    Ok(())
}

/// A broker that is no longer drained gets its leaderships back at once.
pub fn restore_leaders(draft: &mut Draft, before: &Image) {
    let restored = before.drained_brokers().filter(|&id| !draft.image().is_drained(id));
    let restored: Vec<_> = restored.collect();
    if !restored.is_empty() {
        elections::return_to_preferred(draft, |id| restored.contains(&id));
    }
}

/// Takes an unregistered broker off the lists, so that its id can be used again. One that still has
/// replicas goes on being emptied.
pub fn forget(draft: &mut Draft, id: NodeId) {
    let image = draft.image();
    let holds = |topic: &Topic| topic.partitions.iter().any(|it| it.replicas.contains(&id));
    if !image.is_drained(id) || image.topics().any(|topic| holds(topic)) {
        return;
    }
    let mut settings = image.cluster_settings().clone();
    for list in LISTS {
        let others = listed_brokers(&settings, list).filter(|&listed| listed != id);
        let others: Vec<_> = others.map(|listed| listed.to_string()).collect();
        settings.remove(list);
        settings.extend((!others.is_empty()).then(|| (list.to_owned(), others.join(","))));
    }
    draft.add(Record::BrokerSettings { broker: None, settings });
}

/// Whether these brokers may be given replicas.
pub fn check_receivers(
    image: &Image,
    mut receivers: impl Iterator<Item = NodeId>,
) -> Result<(), ApiError> {
    receivers.find(|&id| image.is_decommissioned(id)).map_or(Ok(()), |id| {
        let message = format!("Broker {id} is decommissioned, and takes no new replicas.");
        Err(ApiError::new(ResponseError::InvalidReplicaAssignment, message))
    })
}
