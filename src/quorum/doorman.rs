//! Who may speak the quorum's protocol. Whoever does can change any metadata, so under access control
//! it takes ClusterAction.

use std::sync::Arc;
use std::time::Duration;

use futures::future::pending;

use crate::config::{AuthorizerConfig, BrokerConfig};
use crate::metadata::Image;
use crate::network::Stream;
use crate::protocol::AclOperation::ClusterAction;
use crate::protocol::CLUSTER_NAME;
use crate::protocol::ResourceType::Cluster;
use crate::runtime;
use crate::security::acl::{Denials, allowed_operations};

/// How long a node keeps its link after it has lost the right.
pub(super) const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

pub struct Doorman {
    authorizer: Option<Arc<AuthorizerConfig>>,
    denials: Denials,
}

impl Doorman {
    pub fn new(config: &BrokerConfig) -> Self {
        Self { authorizer: config.authorizer.clone(), denials: Denials::default() }
    }

    /// `image` is `None` until this node has caught up. Its ACLs may have been revoked since, so only
    /// a super user passes then.
    pub fn admits(&self, caller: &Stream, image: Option<Arc<Image>>) -> bool {
        let Some(config) = &self.authorizer else { return true };
        let Some(requester) = caller.session().map(|it| it.requester()) else { return false };
        let (is_allowed, need) = match image {
            Some(image) => (
                allowed_operations(config, image.acls(), &requester, Cluster, CLUSTER_NAME)
                    .contains(ClusterAction),
                "ClusterAction",
            ),
            None => (
                config.super_users.contains(requester.principal.as_str()),
                "a place in super.users, until this node has the ACLs,",
            ),
        };
        if !is_allowed {
            let what = format_args!("a node's link needs {need} on the Cluster");
            self.denials.log(&requester, what, CLUSTER_NAME);
        }
        is_allowed
    }

    /// Shuts the link of a caller that was admitted, once it no longer would be.
    pub async fn watch<T>(&self, caller: &Stream, image: impl Fn() -> Option<Arc<Image>>) -> T {
        if self.authorizer.is_some() {
            while self.admits(caller, image()) {
                runtime::sleep(REVIEW_INTERVAL).await;
            }
            caller.shut_down();
        }
        pending().await
    }
}
