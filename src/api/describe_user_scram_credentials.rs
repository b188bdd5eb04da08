//! DescribeUserScramCredentials: the mechanisms that users have, and nothing secret.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use super::Context;
use crate::metadata::{Credentials, ScramMechanism};
use crate::protocol::ApiError;

pub async fn handle(
    context: &Context,
    request: DescribeUserScramCredentialsRequest,
    _version: i16,
) -> DescribeUserScramCredentialsResponse {
    let image = context.shard.image();
    let mut mentions = BTreeMap::<&str, usize>::new();
    for user in request.users.iter().flatten() {
        *mentions.entry(&user.name).or_default() += 1;
    }
    if mentions.is_empty() {
        mentions.extend(image.credentials().users().map(|(user, ..)| (user.as_str(), 1)));
    }
    let results = mentions.into_iter().map(|(user, count)| {
        let result =
            DescribeUserScramCredentialsResult::default().with_user(user.to_owned().into());
        let (error, message) = match (count, describe(image.credentials(), user)) {
            (2.., _) => (ResponseError::DuplicateResource, "The request names this user twice."),
            (_, found) if !found.is_empty() => return result.with_credential_infos(found),
            _ => (ResponseError::ResourceNotFound, "The user has no SCRAM credential."),
        };
        result.with_error_code(error.code()).with_error_message(Some(message.into()))
    });
    DescribeUserScramCredentialsResponse::default().with_results(results.collect())
}

pub fn refuse(
    request: DescribeUserScramCredentialsRequest,
    error: ApiError,
    _version: i16,
) -> DescribeUserScramCredentialsResponse {
    let code = error.code.code();
    // As in Kafka, each user gets the error, and none is named.
    let result = DescribeUserScramCredentialsResult::default().with_error_code(code);
    let results = vec![result.with_error_message(None); request.users.iter().flatten().count()];
    DescribeUserScramCredentialsResponse::default()
        .with_error_code(code)
        .with_error_message(None)
        .with_results(results)
}

fn describe(credentials: &Credentials, user: &str) -> Vec<CredentialInfo> {
    let describe = |mechanism: ScramMechanism| {
        let iterations = credentials.of_user(user, mechanism)?.iterations as i32;
        Some(CredentialInfo::default().with_mechanism(mechanism.code()).with_iterations(iterations))
    };
    ScramMechanism::ALL.into_iter().filter_map(describe).collect()
}
