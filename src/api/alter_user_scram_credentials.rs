//! AlterUserScramCredentials: sets or deletes one credential of each user named.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};

use super::Context;
use super::error_fields::{check_entity_count, code_and_message};
use crate::controller::CredentialChange;
use crate::metadata::ScramMechanism;
use crate::protocol::ApiError;
use crate::security::sasl::scram;
use crate::types::limits::{MAX_ENTITY_NAME_BYTES, MAX_SCRAM_SALT_BYTES, SCRAM_ITERATIONS};

pub async fn handle(
    context: &Context,
    request: AlterUserScramCredentialsRequest,
    version: i16,
) -> AlterUserScramCredentialsResponse {
    if let Err(error) = check_entity_count(request.deletions.len() + request.upsertions.len()) {
        return refuse(request, error, version);
    }
    let deletions = request.deletions.iter().map(|it| (&it.name, change(&it.name, it.mechanism)));
    let upsertions = request.upsertions.iter().map(|it| (&it.name, upsertion(it)));
    let mut wanted = BTreeMap::<_, Result<_, _>>::new();
    for (user, change) in deletions.chain(upsertions) {
        let repeat = |earlier: &mut Result<_, _>| {
            if earlier.is_ok() {
                let message = "The request alters this user twice. Send one for each mechanism.";
                *earlier = Err(ApiError::new(ResponseError::DuplicateResource, message));
            }
        };
        wanted.entry(user).and_modify(repeat).or_insert(change);
    }
    let (mut changes, mut refusals) = (Vec::new(), Vec::new());
    for (user, change) in wanted {
        match change {
            Ok(change) => changes.push(change),
            Err(error) => refusals.push((user.to_string(), Err(error))),
        }
    }
    respond(context.shard.controller().alter_credentials(changes).await.into_iter().chain(refusals))
}

pub fn refuse(
    request: AlterUserScramCredentialsRequest,
    error: ApiError,
    _version: i16,
) -> AlterUserScramCredentialsResponse {
    let deleted = request.deletions.iter().map(|deletion| &deletion.name);
    let users: BTreeSet<_> = deleted.chain(request.upsertions.iter().map(|it| &it.name)).collect();
    respond(users.into_iter().map(|user| (user.to_string(), Err(error.clone()))))
}

fn respond(
    outcomes: impl Iterator<Item = (String, Result<(), ApiError>)>,
) -> AlterUserScramCredentialsResponse {
    let results = outcomes.map(|(user, outcome)| {
        let (code, message) = code_and_message(outcome.err());
        AlterUserScramCredentialsResult::default()
            .with_user(user.into())
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn unacceptable(message: String) -> ApiError {
    ApiError::new(ResponseError::UnacceptableCredential, message)
}

/// A deletion, until it is given a credential.
fn change(user: &str, mechanism: i8) -> Result<CredentialChange, ApiError> {
    if !(1..=MAX_ENTITY_NAME_BYTES).contains(&user.len()) {
        return Err(unacceptable(format!("A name must have 1 to {MAX_ENTITY_NAME_BYTES} bytes.")));
    }
    let mechanism = ScramMechanism::from_code(mechanism).ok_or_else(|| {
        let message = "The mechanism is neither SCRAM-SHA-256 nor SCRAM-SHA-512.";
        ApiError::new(ResponseError::UnsupportedSaslMechanism, message)
    })?;
    Ok(CredentialChange { user: user.to_owned(), mechanism, credential: None })
}

fn upsertion(wanted: &ScramCredentialUpsertion) -> Result<CredentialChange, ApiError> {
    let ScramCredentialUpsertion { name, mechanism, iterations, salt, salted_password, .. } =
        wanted;
    let change = change(name, *mechanism)?;
    let iterations = u32::try_from(*iterations).unwrap_or_default();
    if !SCRAM_ITERATIONS.contains(&iterations) {
        let (least, most) = SCRAM_ITERATIONS.into_inner();
        return Err(unacceptable(format!("A credential needs {least} to {most} iterations.")));
    }
    if ![salt, salted_password].iter().all(|it| (1..=MAX_SCRAM_SALT_BYTES).contains(&it.len())) {
        return Err(unacceptable(format!(
            "The salt and the salted password must have 1 to {MAX_SCRAM_SALT_BYTES} bytes."
        )));
    }
    let credential =
        scram::credential_from_salted(change.mechanism, salted_password, salt, iterations);
    Ok(CredentialChange { credential: Some(credential), ..change })
}
