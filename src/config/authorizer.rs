//! The settings of access control.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::layers::Layers;
use super::quoted;

const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[derive(Clone, Debug, Default)]
pub struct AuthorizerConfig {
    /// Such as `User:admin`.
    pub super_users: BTreeSet<String>,
    /// Whether a resource that no ACL covers is open to all.
    pub allows_everyone_without_acls: bool,
}

impl AuthorizerConfig {
    /// `None` if there is no access control.
    pub(super) fn read(layers: &Layers) -> Option<Arc<Self>> {
        layers.optional::<String>("authorizer.class.name")?;
        Some(Arc::new(Self {
            super_users: super_users(layers),
            allows_everyone_without_acls: layers.get("allow.everyone.if.no.acl.found"),
        }))
    }
}

pub(super) fn check(layers: &Layers, warnings: &mut Vec<String>) -> Result<(), String> {
    let Some(class) = layers.optional::<String>("authorizer.class.name") else {
        if !super_users(layers).is_empty() {
            let warning = "super.users has no effect: without authorizer.class.name, every client \
                           may do anything";
            warnings.push(warning.to_owned());
        }
        return Ok(());
    };
    if class != STANDARD_AUTHORIZER {
        return Err(format!(
            "authorizer.class.name cannot be {}: Hotspool cannot load Java classes, and has only \
             {STANDARD_AUTHORIZER}",
            quoted(&class)
        ));
    }
    match super_users(layers).iter().find(|user| !user.contains(':')) {
        Some(user) => Err(format!(
            "super.users holds {}: expected principals such as User:admin, between semicolons",
            quoted(user)
        )),
        None => Ok(()),
    }
}

/// Semicolons part them, because a certificate's name holds commas.
fn super_users(layers: &Layers) -> BTreeSet<String> {
    let list = layers.value("super.users").unwrap_or_default();
    list.split(';').map(str::trim).filter(|user| !user.is_empty()).map(String::from).collect()
}
