//! Pure: the brokers of the cluster.

use super::Draft;
use crate::metadata::{Broker, Record};

pub fn register(draft: &mut Draft, broker: Broker) {
    if draft.image().broker(broker.id) != Some(&broker) {
        draft.add(Record::RegisterBroker { broker });
    }
}
