//! Pure: elections that are asked for, and the periodic return to preferred leaders.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::named_partitions::{ByTopic, PartitionOutcomes, revise_named};
use super::revision::revise_all;
use super::rules::Rules;
use super::{Draft, leadership};
use crate::metadata::{Partition, Topic, versioned};
use crate::protocol::ApiError;
use crate::types::NodeId;

versioned! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Election {
        /// Of the first replica, if it is in sync.
        (0, 0) Preferred
        /// Of any replica, if there is no leader.
        (1, 0) Unclean
    }
}

/// With no partitions named it tries all, and is silent about those that needed no election.
pub fn elect_leaders(
    draft: &mut Draft,
    election: Election,
    wanted: Option<ByTopic<()>>,
) -> PartitionOutcomes {
    let in_need = |topic: &Topic| {
        let partitions = topic.partitions.iter().zip(0..);
        let indexes = partitions.filter(|it| is_needed(it.0, election)).map(|it| (it.1, ()));
        (StrBytes::from(topic.name.to_string()).into(), indexes.collect())
    };
    let wanted = wanted.unwrap_or_else(|| draft.image().topics().map(|it| in_need(it)).collect());
    revise_named(draft, &wanted, |partition, rules, ()| elect(partition, rules, election))
}

/// Gives each partition back to its preferred leader, where that is in sync and `is_wanted`.
pub fn return_to_preferred(draft: &mut Draft, is_wanted: impl Fn(NodeId) -> bool) {
    let image = draft.image().clone();
    revise_all(draft, |_, partition| {
        let preferred = partition.replicas[0];
        if partition.isr.contains(&preferred)
            && is_wanted(preferred)
            && !image.is_drained(preferred)
        {
            partition.leader = preferred;
        }
    });
}

fn is_needed(partition: &Partition, election: Election) -> bool {
    match election {
        Election::Preferred => partition.leader != partition.replicas[0],
        Election::Unclean => partition.leader == NodeId::NONE,
    }
}

fn elect(partition: &mut Partition, rules: &Rules, election: Election) -> Result<(), ApiError> {
    if !is_needed(partition, election) {
        return Err(ApiError::new(
            ResponseError::ElectionNotNeeded,
            "The partition needs no election.",
        ));
    }
    let preferred = partition.replicas[0];
    match election {
        Election::Preferred if rules.image.is_drained(preferred) => {
            return Err(ApiError::new(
                ResponseError::PreferredLeaderNotAvailable,
                format!("The preferred leader, broker {preferred}, is drained."),
            ));
        }
        Election::Preferred
            if partition.isr.contains(&preferred) && rules.is_available(partition, preferred) =>
        {
            partition.leader = preferred;
        }
        Election::Preferred => {
            return Err(ApiError::new(
                ResponseError::PreferredLeaderNotAvailable,
                format!("The preferred leader, broker {preferred}, is not in sync."),
            ));
        }
        Election::Unclean if leadership::unclean_candidate(partition, rules).is_some() => {
            leadership::elect_uncleanly(partition, rules);
        }
        Election::Unclean => {
            return Err(ApiError::new(
                ResponseError::EligibleLeadersNotAvailable,
                "Every replica is offline.",
            ));
        }
    }
    Ok(())
}
