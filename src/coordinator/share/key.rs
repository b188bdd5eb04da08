//! What names a share-partition.

use std::sync::Arc;

use crate::types::PartitionId;

/// Ordered by partition first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SharePartitionKey {
    pub partition: PartitionId,
    /// `group:topic id:partition`, whose hash chooses the coordinator.
    text: Arc<str>,
    group_bytes: usize,
}

impl SharePartitionKey {
    pub fn new(group: &str, partition: PartitionId) -> Self {
        let text = format!("{group}:{}:{}", partition.topic, partition.index).into();
        Self { partition, text, group_bytes: group.len() }
    }

    /// From the form that FindCoordinator carries. The group may hold colons too.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplitn(3, ':');
        let (index, topic) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let group = parts.next().filter(|group| !group.trim().is_empty())?;
        Some(Self::new(group, PartitionId { topic, index }))
    }

    pub fn group(&self) -> &str {
        &self.text[..self.group_bytes]
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}
