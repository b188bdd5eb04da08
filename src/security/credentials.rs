//! Users' SCRAM credentials, and the first ones of a cluster.
//!
//! The first ones come from a controller's settings, and count only while the cluster has never had
//! any. So a user who was deleted, or given another password, stays so.

use super::sasl::scram;
use crate::config::{BrokerConfig, FirstCredential};
use crate::metadata::{Image, Record, ScramCredential, ScramMechanism};

/// Bytes that nobody can guess.
pub(super) fn unguessable<const COUNT: usize>() -> [u8; COUNT] {
    let mut bytes = [0; COUNT];
    aws_lc_rs::rand::fill(&mut bytes).expect("the kernel has random bytes once it has booted");
    bytes
}

/// Like those of Kafka's tools and of unknown users, so that its form gives no user away.
pub fn new_salt() -> Vec<u8> {
    scram::server::salt_as_from_java(&unguessable::<64>())
}

/// Controllers that log in to each other have no metadata yet, so they go by their settings.
pub fn of_user(
    image: &Image,
    config: &BrokerConfig,
    user: &str,
    mechanism: ScramMechanism,
) -> Option<ScramCredential> {
    image.credentials().of_user(user, mechanism).cloned().or_else(|| {
        let is_meant = |it: &&FirstCredential| it.user == user && it.mechanism == mechanism.name();
        Some(derive(first(image, config).iter().find(is_meant)?, mechanism))
    })
}

/// What the active controller has to add to this image.
pub fn first_records(image: &Image, config: &BrokerConfig) -> Vec<Record> {
    let record = |first: &FirstCredential| {
        let mechanism = ScramMechanism::from_name(first.mechanism)?;
        let credential = Some(derive(first, mechanism));
        Some(Record::ScramCredential { user: first.user.clone(), mechanism, credential })
    };
    first(image, config).iter().filter_map(record).collect()
}

fn first<'a>(image: &Image, config: &'a BrokerConfig) -> &'a [FirstCredential] {
    let are_due = config.quorum.is_controller && !image.credentials().has_had_users();
    if are_due { &config.first_credentials } else { &[] }
}

fn derive(first: &FirstCredential, mechanism: ScramMechanism) -> ScramCredential {
    let salt = first.salt.clone().unwrap_or_else(new_salt);
    let derive = if first.is_salted { scram::credential_from_salted } else { scram::credential };
    derive(mechanism, &first.password.0, &salt, first.iterations)
}
