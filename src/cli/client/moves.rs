//! The partitions that are being moved.

use std::collections::BTreeMap;

use anyhow::Result;
use kafka_protocol::messages::ListPartitionReassignmentsRequest;
use kafka_protocol::messages::list_partition_reassignments_response::OngoingPartitionReassignment;

use super::{Cluster, PartitionName, REQUEST_TIMEOUT_MS, check};

pub type Moves = BTreeMap<PartitionName, OngoingPartitionReassignment>;

impl Cluster {
    /// One attempt.
    pub async fn moves(&self) -> Result<Moves> {
        let request = ListPartitionReassignmentsRequest::default()
            .with_topics(None)
            .with_timeout_ms(REQUEST_TIMEOUT_MS);
        let response = self.call(&request).await?;
        check(response.error_code, &response.error_message)?;
        let moves = response.topics.into_iter().flat_map(|topic| {
            let name = topic.name.to_string();
            topic.partitions.into_iter().map(move |it| ((name.clone(), it.partition_index), it))
        });
        Ok(moves.collect())
    }
}
