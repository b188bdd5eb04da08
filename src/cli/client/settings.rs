//! The settings of topics, brokers and the cluster.

use anyhow::Result;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{BrokerId, DescribeConfigsRequest, IncrementalAlterConfigsRequest};
use kafka_protocol::protocol::StrBytes;

use super::{Cluster, check, sole, text};

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a str),
    Broker(BrokerId),
    Cluster,
}

impl Resource<'_> {
    fn type_and_name(self) -> (i8, StrBytes) {
        match self {
            Self::Topic(name) => (2, text(name)),
            Self::Broker(id) => (4, id.0.to_string().into()),
            Self::Cluster => (4, StrBytes::default()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    Set(&'a str),
    /// Back to the default.
    Delete,
    Append(&'a str),
    Subtract(&'a str),
}

impl Cluster {
    /// In the order of their names: all, or the one that is named if there is such a one.
    pub async fn settings(
        &self,
        of: Resource<'_>,
        only: Option<&str>,
    ) -> Result<Vec<DescribeConfigsResourceResult>> {
        let (kind, name) = of.type_and_name();
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configuration_keys(only.map(|name| vec![text(name)]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        self.retrying(async || {
            let response = match of {
                Resource::Broker(id) => self.call_broker(id, &request).await?,
                _ => self.call(&request).await?,
            };
            let mut result = sole(response.results)?;
            check(result.error_code, &result.error_message)?;
            result.configs.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(result.configs)
        })
        .await
    }

    pub async fn alter_settings(&self, of: Resource<'_>, edits: &[(&str, Edit<'_>)]) -> Result<()> {
        let edits = edits.iter().map(|&(name, edit)| {
            let (operation, value) = match edit {
                Edit::Set(value) => (0, Some(value)),
                Edit::Delete => (1, None),
                Edit::Append(item) => (2, Some(item)),
                Edit::Subtract(item) => (3, Some(item)),
            };
            let edit = AlterableConfig::default().with_name(text(name));
            edit.with_config_operation(operation).with_value(value.map(text))
        });
        let (kind, name) = of.type_and_name();
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_configs(edits.collect());
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        self.ask(&request, |response| {
            let result = sole(response.responses)?;
            Ok(check(result.error_code, &result.error_message)?)
        })
        .await
    }
}
