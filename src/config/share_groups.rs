//! The settings of a share group's membership.

use super::layers::Layers;
use super::{BrokerConfig, GroupTiming, Settings};

#[derive(Clone, Debug)]
pub struct ShareGroupConfig {
    pub max_size: usize,
    timing: GroupTiming,
}

impl ShareGroupConfig {
    pub(super) fn new(layers: &Layers) -> Self {
        let timing = GroupTiming::new(layers, "share", &Settings::new());
        Self { max_size: layers.get("group.share.max.size"), timing }
    }
}

impl BrokerConfig {
    /// A group's own settings, over the broker's defaults.
    pub fn share_group_timing(&self, overrides: &Settings) -> GroupTiming {
        match overrides.is_empty() {
            true => self.share_groups.timing,
            false => GroupTiming::new(&self.layers, "share", overrides),
        }
    }
}
