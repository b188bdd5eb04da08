//! A group that changes its protocol while it has members. Its offsets stay as they are.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::ResponseError::{self, GroupIdNotFound};

use super::embedded::{EmbeddedSubscription, PROTOCOL_TYPE, read_assignment, write_assignment};
use super::profile::{ClassicProfile, Profile};
use super::{Change, Holding, Step};
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Partitions, Subscription, Tally};
use crate::coordinator::group::classic::{ClassicGroup, StoredGroup, StoredMember};
use crate::coordinator::group::managed::{FIRST_EPOCH, Held, Progress};
use crate::coordinator::group::membership::Membership;
use crate::coordinator::group::record::GroupRecord;
use crate::metadata::Image;
use crate::protocol::{ApiError, Malformed};

impl Step<'_, '_> {
    /// Turns a classic group that has members into a consumer group, for a member that is joining.
    pub fn upgrade(&mut self, instance_id: Option<&str>) -> Result<(), ApiError> {
        let Some(classic) = self.groups.classic.find(&self.id).filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        let refuse = |reason: &str| {
            let message = format!("The classic group cannot become a consumer group: {reason}.");
            ApiError::new(GroupIdNotFound, message)
        };
        let (stored, config) = (classic.stored(), &self.turn.config.consumer_groups);
        let replaces =
            |it: &StoredMember| instance_id.is_some() && it.instance_id.as_deref() == instance_id;
        if !config.upgrades {
            return Err(refuse("group.consumer.migration.policy forbids it"));
        } else if *stored.protocol_type != *PROTOCOL_TYPE {
            return Err(refuse("its members are no consumers"));
        } else if stored.members.len() + usize::from(!stored.members.iter().any(replaces))
            > config.max_size
        {
            return Err(refuse("it would exceed group.consumer.max.size"));
        }
        let was_stable = classic.listing().state == "Stable";
        let changes = conversion(classic, stored, self.turn.image)
            .map_err(|why| refuse(&format!("a subscription or assignment is unfit, as {why}")))?;
        self.turn.write(GroupRecord::Classic(self.id.clone(), None));
        self.apply(changes)?;
        self.watch_members();
        // The hash of 0 calls for a new target, unless the leader's is complete and in force.
        let (group, image) = (self.group(), self.turn.image);
        let wanted = group.own.subscriptions.existing(image).map(|topic| topic.partitions.len());
        let targeted = group.target.by_member.values().flat_map(Partitions::iter);
        if was_stable && wanted.sum::<usize>() == Partitions::from_iter(targeted).len() {
            let hash = group.own.subscriptions.metadata_hash(image);
            self.apply([Change::Epoch(Some((group.epoch, hash)))])?;
        }
        tracing::info!("the group {:?} has moved to the consumer protocol", self.id);
        Ok(())
    }

    /// Turns the group into a classic one if, but for the leavers, it has only classic members.
    /// Returns whether it did. Without leavers, a group that is at rest stays so.
    pub fn downgrade(&mut self, leavers: &[Id]) -> Result<bool, ResponseError> {
        let (group, config) = (self.group(), self.turn.config);
        let is_classic = |id: &&Id| group.members[*id].profile.classic.is_some();
        let staying = group.members.len() - leavers.len();
        if !config.consumer_groups.downgrades
            || !(1..=config.groups.max_size).contains(&staying)
            || staying != group.own.classic_members - leavers.iter().filter(is_classic).count()
        {
            return Ok(false);
        }
        let Some(stored) = self.as_classic(&leavers.iter().collect()) else { return Ok(false) };
        self.groups.consumer.groups[&self.id].write_tombstones(&self.id, self.turn);
        self.turn.write(GroupRecord::Classic(self.id.clone(), Some(stored)));
        match self.turn.replay(self.groups) {
            // It goes on working as it is.
            Err(ResponseError::MessageTooLarge) => return Ok(false),
            outcome => outcome?,
        }
        self.groups.resume_classic_group(&self.id, self.turn);
        tracing::info!("the group {:?} has moved to the classic protocol", self.id);
        Ok(true)
    }

    fn as_classic(&self, leavers: &BTreeSet<&Id>) -> Option<StoredGroup> {
        let group = self.group();
        let staying = || group.members.iter().filter(|(id, _)| !leavers.contains(id));
        let (mut offers, mut votes) = (Tally::default(), Tally::default());
        offers.replace(
            [],
            staying().flat_map(|(_, it)| it.profile.protocols().map(|(name, _)| name)),
        );
        let count = staying().count();
        let preferred = staying().filter_map(|(_, member)| {
            member
                .profile
                .protocols()
                .map(|(name, _)| name)
                .find(|name| offers.count(name) == count)
        });
        votes.replace([], preferred);
        let (&protocol, _) = votes.iter().max_by_key(|(_, count)| *count)?;
        let members = staying().map(|(id, member)| {
            let profile = &member.profile;
            let (_, subscription) = profile.protocols().find(|(name, _)| name == protocol)?;
            let assigned = member.holding.assignment();
            Some(StoredMember {
                id: id.clone(),
                instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.clone(),
                client_host: profile.client_host.clone(),
                rebalance_timeout_ms: profile.rebalance_timeout_ms,
                session_timeout_ms: profile.classic.as_ref()?.session_timeout_ms,
                subscription: subscription.clone(),
                assignment: write_assignment(&assigned, subscription, self.turn.image),
            })
        });
        let is_at_rest = leavers.is_empty() && group.is_stable();
        Some(StoredGroup {
            protocol_type: PROTOCOL_TYPE.into(),
            generation: group.epoch,
            protocol: Some(protocol.clone()),
            leader: staying().next().filter(|_| is_at_rest).map(|(id, _)| id.clone()),
            state_since_ms: self.turn.wall_clock_ms,
            members: members.collect::<Option<_>>()?,
        })
    }
}

/// The records of a consumer group whose members have what they have in the classic one.
fn conversion(
    classic: &ClassicGroup,
    stored: StoredGroup,
    image: &Image,
) -> Result<Vec<Change>, Malformed> {
    let epoch = stored.generation.max(FIRST_EPOCH);
    let mut changes = vec![Change::Epoch(Some((epoch, 0))), Change::TargetEpoch(Some((epoch, 0)))];
    let assignments =
        stored.members.iter().map(|member| read_assignment(&member.assignment, image));
    let assignments = assignments.collect::<Result<Vec<_>, _>>()?;
    let all_assigned = Partitions::from_iter(assignments.iter().flat_map(Partitions::iter));
    for (member, assigned) in stored.members.into_iter().zip(assignments) {
        let EmbeddedSubscription { topics, owned, rack_id } =
            EmbeddedSubscription::read(&member.subscription, image)?;
        // A cooperative assignor gives a partition to nobody while its last owner lets go of it.
        let revoking = owned.iter().filter(|partition| !all_assigned.contains(partition));
        let revoking = Held::from_iter(revoking.map(|partition| (partition, epoch)));
        let holding = Holding {
            epoch,
            previous_epoch: epoch,
            progress: if revoking.is_empty() { Progress::Stable } else { Progress::Revoking },
            assigned: assigned.iter().map(|partition| (partition, epoch)).collect(),
            revoking,
        };
        let profile = Profile {
            instance_id: member.instance_id,
            rack_id,
            client_id: member.client_id,
            client_host: member.client_host,
            subscription: Subscription { names: Arc::new(topics), pattern: Id::default() },
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            assignor: None,
            classic: Some(ClassicProfile {
                session_timeout_ms: member.session_timeout_ms,
                protocols: classic.protocols_of(&member.id),
            }),
        };
        changes.extend([
            Change::Profile(member.id.clone(), Some(profile.into())),
            Change::Target(member.id.clone(), Some(assigned)),
            Change::Holding(member.id, Some(holding)),
        ]);
    }
    Ok(changes)
}
