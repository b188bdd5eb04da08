//! Pure: the balancer. It moves replicas by ordinary reassignments, a few at a time.
//!
//! A plan depends only on the image and on whether the brokers have been steady, so a new controller
//! goes on where the last one stopped. Its steps come in this order, and each lowers a count that no
//! later kind raises, so they come to an end:
//!
//! 1. Replicas leave brokers that are decommissioned or unregistered.
//! 2. Internal topics gain replicas.
//! 3. Replicas that share a rack go to racks that have fewer.
//! 4. Replicas go from brokers that have many to those that have few.
//! 5. So do preferred leaderships, in all and then topic by topic.

mod evening;
mod internal_topics;
mod layout;
mod obstacles;
mod repairs;

use std::collections::BTreeMap;
use std::time::Duration;

use self::layout::{Layout, Step};
pub use self::obstacles::obstacles;
use super::revision::Revision;
use super::{Draft, reassignment};
use crate::config::{BrokerConfig, Settings};
use crate::metadata::{Broker, Image};
use crate::types::NodeId;

/// The rest after a plan grows with the cluster, so that planning takes a fixed share of the time.
const SHORTEST_REST: Duration = Duration::from_millis(200);
const REST_PER_PARTITION: Duration = Duration::from_micros(10);

#[derive(Default)]
pub struct Balancer {
    /// As they have been since `steady_since`. Times are by the controller's clock.
    brokers: Vec<Broker>,
    steady_since: Duration,
    next_plan: Duration,
    /// The last image that called for nothing, and whether the brokers were steady then.
    at_rest: Option<(Image, bool)>,
    /// With the cluster's settings that it was read from.
    config: Option<(Settings, BrokerConfig)>,
    logged_obstacles: BTreeMap<NodeId, String>,
    has_warned_of_racks: bool,
}

impl Balancer {
    pub fn tick(&mut self, draft: &mut Draft, clock: Duration) {
        let image = draft.image().clone();
        if !image.brokers().eq(&self.brokers) {
            (self.brokers, self.steady_since) = (image.brokers().cloned().collect(), clock);
        }
        if clock < self.next_plan {
            return;
        }
        let settings = image.cluster_settings();
        self.config.take_if(|(read_from, _)| read_from != settings);
        let read = || (settings.clone(), draft.config().with_dynamic(settings, &Settings::new()));
        let (_, config) = self.config.get_or_insert_with(read);
        let is_steady = clock - self.steady_since >= config.balancing.delay;
        let is_known = |(known, was_steady): &(Image, bool)| {
            *was_steady == is_steady
                && known.cluster_settings() == settings
                && known.brokers().eq(image.brokers())
                && image.changed_topics(known).is_empty()
        };
        if self.at_rest.as_ref().is_some_and(is_known) {
            return;
        }
        self.next_plan =
            clock + SHORTEST_REST.max(REST_PER_PARTITION * image.partition_count() as u32);

        let mut layout = Layout::of(&image, config.balancing.max_moves);
        let obstacles = layout.obstacles();
        let warns = config.balancing.enabled && layout.has_unknown_racks();
        if !std::mem::replace(&mut self.has_warned_of_racks, warns) && warns {
            tracing::warn!(
                "Replicas are not evened out while only some brokers have a broker.rack."
            );
        }
        plan(&mut layout, config, is_steady);
        carry_out(draft, layout);
        self.at_rest = draft.records().is_empty().then_some((image, is_steady));

        for (id, obstacle) in &obstacles {
            if self.logged_obstacles.get(id) != Some(obstacle) {
                tracing::warn!("{obstacle}");
            }
        }
        self.logged_obstacles = obstacles;
    }
}

fn plan(layout: &mut Layout, config: &BrokerConfig, is_steady: bool) {
    let is_enabled = config.balancing.enabled;
    layout.call_off_moves(is_enabled, is_steady);
    // The counts still include those moves.
    if !layout.steps.is_empty() {
        return;
    }
    layout.empty_brokers(is_enabled && is_steady);
    if !(is_enabled && is_steady) {
        return;
    }
    layout.grow_internal_topics(config);
    if layout.is_ready_for_evening() {
        if !layout.has_unknown_racks() {
            layout.spread_over_racks();
            layout.even_out_replicas();
        }
        if config.auto_leader_rebalance && !layout.has_moves() {
            layout.even_out_leaders();
            layout.even_out_leaders_of_each_topic();
        }
    }
}

fn carry_out(draft: &mut Draft, layout: Layout) {
    let (mut begun, mut called_off, mut revision) = (0, 0, Revision::default());
    for (id, step) in layout.steps {
        revision.change(draft, id, |partition, rules| match step {
            Step::Move(target) => {
                reassignment::begin(partition, &target);
                partition.is_balancing = true;
                begun += 1;
            }
            Step::CallOff => {
                reassignment::call_off(partition);
                called_off += 1;
            }
            Step::Lead(leader) => {
                let place = partition.replicas.iter().position(|&id| id == leader);
                partition.replicas[..=place.expect("a leader is a replica")].rotate_right(1);
                if !rules.image.is_drained(leader) {
                    partition.leader = leader;
                }
            }
        });
    }
    revision.add_to(draft);
    if begun + called_off > 0 {
        tracing::info!("the balancer begins {begun} move(s) and calls off {called_off}");
    }
}
