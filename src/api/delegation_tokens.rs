//! CreateDelegationToken, RenewDelegationToken, ExpireDelegationToken and DescribeDelegationToken.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_delegation_token_response::{
    DescribedDelegationToken, DescribedDelegationTokenRenewer,
};
use kafka_protocol::messages::{
    CreateDelegationTokenRequest, CreateDelegationTokenResponse, DescribeDelegationTokenRequest,
    DescribeDelegationTokenResponse, ExpireDelegationTokenRequest, ExpireDelegationTokenResponse,
    RenewDelegationTokenRequest, RenewDelegationTokenResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use crate::controller::TokenPlea;
use crate::metadata::DelegationToken;
use crate::protocol::AclOperation::{CreateTokens, Describe, DescribeTokens};
use crate::protocol::{ApiError, ResourceType};
use crate::runtime;
use crate::security::Principal;
use crate::security::tokens::{Issuer, fingerprint};
use crate::types::limits::MAX_TOKEN_PRINCIPAL_BYTES;

const FIRST_VERSION_WITH_REQUESTER: i16 = 3;

/// Kafka's brokers give this for a time when they refuse, and its controllers 0.
const NO_TIME: i64 = -1;

/// A token that could beget or prolong tokens would never have to expire.
fn check_login(context: &Context) -> Result<(), ResponseError> {
    let session = &context.session;
    if session.by_token || session.principal == Principal::ANONYMOUS {
        return Err(ResponseError::DelegationTokenRequestNotAllowed);
    }
    Ok(())
}

fn issuer(context: &Context) -> Result<Issuer, ResponseError> {
    Issuer::of(&context.shard.config()).ok_or(ResponseError::DelegationTokenAuthDisabled)
}

fn type_and_name(principal: &str) -> (StrBytes, StrBytes) {
    let (principal_type, name) = principal.split_once(':').unwrap_or_default();
    (principal_type.to_owned().into(), name.to_owned().into())
}

fn requester_at(version: i16, principal: &str) -> (StrBytes, StrBytes) {
    type_and_name(if version >= FIRST_VERSION_WITH_REQUESTER { principal } else { "" })
}

pub async fn create(
    context: &Context,
    request: CreateDelegationTokenRequest,
    version: i16,
) -> CreateDelegationTokenResponse {
    let requester = &context.session.principal;
    let owner = match request.owner_principal_name.as_deref() {
        None | Some("") => requester.clone(),
        Some(name) => Principal::new(request.owner_principal_type.as_deref().unwrap_or(""), name),
    };
    let mut response = CreateDelegationTokenResponse::default();
    (response.principal_type, response.principal_name) = type_and_name(owner.as_str());
    (response.token_requester_principal_type, response.token_requester_principal_name) =
        requester_at(version, requester.as_str());
    if let Err(error) = check_creation(context, &request, &owner) {
        return response
            .with_error_code(error.code())
            .with_issue_timestamp_ms(NO_TIME)
            .with_expiry_timestamp_ms(NO_TIME)
            .with_max_timestamp_ms(NO_TIME);
    }
    match issue(context, &request, &owner).await {
        Err(error) => response.with_error_code(error.code.code()),
        Ok((token, hmac)) => response
            .with_issue_timestamp_ms(token.issued_ms)
            .with_expiry_timestamp_ms(token.expiry_ms)
            .with_max_timestamp_ms(token.max_expiry_ms)
            .with_token_id(token.id.clone().into())
            .with_hmac(hmac),
    }
}

fn check_creation(
    context: &Context,
    request: &CreateDelegationTokenRequest,
    owner: &Principal,
) -> Result<(), ResponseError> {
    check_login(context)?;
    if *owner != context.session.principal {
        context.access().check(CreateTokens, ResourceType::User, owner.as_str())?;
    }
    let are_users = request.renewers.iter().all(|it| it.principal_type.as_str() == "User");
    if !are_users || owner.principal_type().is_empty() {
        return Err(ResponseError::InvalidPrincipalType);
    }
    Ok(())
}

async fn issue(
    context: &Context,
    request: &CreateDelegationTokenRequest,
    owner: &Principal,
) -> Result<(Arc<DelegationToken>, Bytes), ApiError> {
    let issuer = issuer(context)?;
    let [owner, requester] = [owner, &context.session.principal].map(|it| it.as_str().to_owned());
    let renewers = request.renewers.iter().map(|renewer| Principal::user(&renewer.principal_name));
    let renewers: Vec<_> = renewers.map(|renewer| renewer.as_str().to_owned()).collect();
    let name_bytes: usize =
        [&owner, &requester].into_iter().chain(&renewers).map(String::len).sum();
    if name_bytes > MAX_TOKEN_PRINCIPAL_BYTES {
        return Err(ResponseError::PolicyViolation.into());
    }
    let (token, hmac) = issuer.issue(owner, requester, renewers, runtime::wall_clock_ms());
    let controller = context.shard.controller();
    Ok((controller.create_token(token.into(), request.max_lifetime_ms).await?, hmac))
}

pub async fn renew(
    context: &Context,
    request: RenewDelegationTokenRequest,
    _version: i16,
) -> RenewDelegationTokenResponse {
    let renew = async |plea| context.shard.controller().renew_token(plea).await;
    let (code, expiry_ms) = plead(context, &request.hmac, request.renew_period_ms, renew).await;
    RenewDelegationTokenResponse::default()
        .with_error_code(code)
        .with_expiry_timestamp_ms(expiry_ms)
}

pub async fn expire(
    context: &Context,
    request: ExpireDelegationTokenRequest,
    _version: i16,
) -> ExpireDelegationTokenResponse {
    let expire = async |plea| context.shard.controller().expire_token(plea).await;
    let (code, expiry_ms) =
        plead(context, &request.hmac, request.expiry_time_period_ms, expire).await;
    ExpireDelegationTokenResponse::default()
        .with_error_code(code)
        .with_expiry_timestamp_ms(expiry_ms)
}

/// The error code and the new expiry.
async fn plead(
    context: &Context,
    hmac: &[u8],
    period_ms: i64,
    ask: impl AsyncFnOnce(TokenPlea) -> Result<i64, ApiError>,
) -> (i16, i64) {
    if let Err(error) = check_login(context) {
        return (error.code(), NO_TIME);
    }
    if let Err(error) = issuer(context) {
        return (error.code(), 0);
    }
    let principal = context.session.principal.as_str().to_owned();
    let now_ms = runtime::wall_clock_ms();
    let plea = TokenPlea { fingerprint: fingerprint(hmac), principal, period_ms, now_ms };
    ask(plea).await.map_or_else(|error| (error.code.code(), 0), |expiry_ms| (0, expiry_ms))
}

pub async fn describe(
    context: &Context,
    request: DescribeDelegationTokenRequest,
    version: i16,
) -> DescribeDelegationTokenResponse {
    let response = DescribeDelegationTokenResponse::default();
    let issuer = match check_login(context).and_then(|()| issuer(context)) {
        Ok(issuer) => issuer,
        Err(error) => return response.with_error_code(error.code()),
    };
    let wanted: Option<BTreeSet<_>> = request.owners.map(|owners| {
        let named = owners.iter().map(|it| Principal::new(&it.principal_type, &it.principal_name));
        named.map(|principal| principal.as_str().to_owned()).collect()
    });
    let (image, access) = (context.shard.image(), context.access());
    let is_shown = |token: &DelegationToken| {
        wanted.as_ref().is_none_or(|wanted| token.principals().any(|it| wanted.contains(it)))
            && (token.involves(context.session.principal.as_str())
                || access.allows(Describe, ResourceType::DelegationToken, &token.id)
                || access.allows(DescribeTokens, ResourceType::User, &token.owner))
    };
    let shown = image.credentials().tokens().filter(|token| is_shown(token));
    let tokens = shown.filter_map(|token| Some(described(token, issuer.hmac_of(token)?, version)));
    response.with_tokens(tokens.collect())
}

fn described(token: &DelegationToken, hmac: Bytes, version: i16) -> DescribedDelegationToken {
    let renewers = token.renewers.iter().map(|principal| {
        let mut renewer = DescribedDelegationTokenRenewer::default();
        (renewer.principal_type, renewer.principal_name) = type_and_name(principal);
        renewer
    });
    let mut described = DescribedDelegationToken::default();
    (described.principal_type, described.principal_name) = type_and_name(&token.owner);
    (described.token_requester_principal_type, described.token_requester_principal_name) =
        requester_at(version, &token.requester);
    described
        .with_issue_timestamp(token.issued_ms)
        .with_expiry_timestamp(token.expiry_ms)
        .with_max_timestamp(token.max_expiry_ms)
        .with_token_id(token.id.clone().into())
        .with_hmac(hmac)
        .with_renewers(renewers.collect())
}
