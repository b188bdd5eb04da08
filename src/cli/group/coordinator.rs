//! Asking a group's coordinator.

use std::cell::Cell;

use anyhow::Result;
use kafka_protocol::messages::{BrokerId, DeleteGroupsRequest, FindCoordinatorRequest, GroupId};
use kafka_protocol::protocol::Request;

use crate::cli::client::{Cluster, check, sole, text};

pub struct Group<'a> {
    pub cluster: &'a Cluster,
    pub id: GroupId,
    coordinator: Cell<Option<BrokerId>>,
}

impl<'a> Group<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        Self { cluster, id: text(name).into(), coordinator: Cell::new(None) }
    }

    async fn find_coordinator(&self) -> Result<BrokerId> {
        let request = FindCoordinatorRequest::default().with_key(self.id.0.clone());
        let found = self.cluster.call(&request).await?;
        check(found.error_code, &None)?;
        self.cluster.note_broker(found.node_id, &found.host, found.port);
        Ok(found.node_id)
    }

    pub async fn ask<R: Request, T>(
        &self,
        request: &R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        let attempt = async || {
            let coordinator = match self.coordinator.take() {
                Some(known) => known,
                None => self.find_coordinator().await?,
            };
            let answer = read(self.cluster.call_broker(coordinator, request).await?)?;
            self.coordinator.set(Some(coordinator));
            Ok(answer)
        };
        self.cluster.retrying(attempt).await
    }

    pub async fn delete(&self) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![self.id.clone()]);
        self.ask(&request, |response| Ok(check(sole(response.results)?.error_code, &None)?)).await
    }
}
