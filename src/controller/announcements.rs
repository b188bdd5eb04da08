//! What the active controller logs of a decision: a line for each broker, and one for all leaders.

use super::Draft;
use crate::metadata::{Broker, Image, Record};
use crate::types::NodeId;

pub fn announce(before: &Image, draft: &Draft) {
    let (mut elected, mut leaderless, mut unclean, mut example) = (0, 0, 0, None);
    for record in draft.records() {
        match record {
            Record::RegisterBroker { broker } => {
                tracing::info!("broker {} {}", broker.id, news(before, broker));
            }
            Record::UnregisterBroker { id } => tracing::info!("broker {id} is unregistered"),
            Record::ChangePartitions { topic, changes } => {
                let Some(topic) = before.topic_by_id(*topic) else { continue };
                for (index, new) in changes {
                    let old = &topic.partitions[*index as usize];
                    if new.leader == NodeId::NONE {
                        leaderless += usize::from(old.leader != NodeId::NONE);
                    } else if old.isr.contains(&new.leader) || old.eligible.contains(&new.leader) {
                        elected += usize::from(old.leader != new.leader);
                    } else {
                        unclean += 1;
                        example.get_or_insert((&topic.name, index));
                    }
                }
            }
            _ => {}
        }
    }
    if elected + leaderless > 0 {
        tracing::info!(
            "{elected} partition(s) get a new leader, and {leaderless} are left with none"
        );
    }
    if let Some((topic, index)) = example {
        tracing::warn!(
            "{unclean} partition(s), {topic}-{index} among them, get a leader that may lack \
             acknowledged records"
        );
    }
}

fn news(before: &Image, broker: &Broker) -> &'static str {
    match before.last_registration(broker.id) {
        Some(old) if old.raft_id != broker.raft_id => "registers with a new disk",
        Some(old) if old.epoch == broker.epoch && old.is_low_on_room != broker.is_low_on_room => {
            if broker.is_low_on_room {
                "is low on disk space"
            } else {
                "has disk space again"
            }
        }
        Some(old) if old.epoch == broker.epoch => match (broker.fenced, broker.shutting_down) {
            (true, true) => "has stopped",
            (true, false) => "is fenced",
            (false, true) => "is shutting down",
            (false, false) => "is unfenced",
        },
        _ => "registers",
    }
}
