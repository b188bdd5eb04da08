//! Pure: changes to SCRAM credentials and delegation tokens.
//!
//! The broker that was asked derives every key, so no password or HMAC reaches the controller.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;

use super::{Draft, Outcomes};
use crate::metadata::{DelegationToken, Record, ScramCredential, ScramMechanism, structs};
use crate::protocol::ApiError;
use crate::types::limits::MAX_DELEGATION_TOKENS;

#[derive(Clone, Debug, PartialEq)]
pub struct CredentialChange {
    pub user: String,
    pub mechanism: ScramMechanism,
    /// `None` deletes it.
    pub credential: Option<ScramCredential>,
}

/// A request to renew or to expire a token.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenPlea {
    pub fingerprint: Bytes,
    pub principal: String,
    pub period_ms: i64,
    pub now_ms: i64,
}

structs! {
    CredentialChange { user, mechanism, credential }
    TokenPlea { fingerprint, principal, period_ms, now_ms }
}

pub fn alter(draft: &mut Draft, changes: Vec<CredentialChange>) -> Outcomes<String, ()> {
    let alter = |CredentialChange { user, mechanism, credential }| {
        if credential.is_none() && draft.image().credentials().of_user(&user, mechanism).is_none() {
            let message = format!("The user has no {} credential to delete.", mechanism.name());
            return (user, Err(ApiError::new(ResponseError::ResourceNotFound, message)));
        }
        draft.add(Record::ScramCredential { user: user.clone(), mechanism, credential });
        (user, Ok(()))
    };
    changes.into_iter().map(alter).collect()
}

/// A period that is not positive, or is longer, means the longest.
fn after(now_ms: i64, period_ms: i64, longest_ms: i64) -> i64 {
    now_ms.saturating_add(if period_ms > 0 { period_ms.min(longest_ms) } else { longest_ms })
}

/// Gives the token its two deadlines.
pub fn create_token(
    draft: &mut Draft,
    token: Arc<DelegationToken>,
    lifetime_ms: i64,
) -> Result<Arc<DelegationToken>, ApiError> {
    let is_full = |draft: &Draft| {
        let credentials = draft.image().credentials();
        let count = credentials.tokens().len();
        let free = MAX_DELEGATION_TOKENS.saturating_sub(count);
        // No requester takes all. Owners would not do, since without ACLs anyone may name any.
        let own = credentials.tokens().filter(|other| other.requester == token.requester);
        free <= count && own.count() >= free
    };
    if is_full(draft) {
        remove_expired_tokens(draft, token.issued_ms);
    }
    if is_full(draft) {
        return Err(ResponseError::PolicyViolation.into());
    }
    let (config, mut token) = (&draft.config().tokens, Arc::unwrap_or_clone(token));
    token.max_expiry_ms = after(token.issued_ms, lifetime_ms, config.max_lifetime_ms);
    token.expiry_ms = token.issued_ms.saturating_add(config.renewal_ms).min(token.max_expiry_ms);
    let token = Arc::new(token);
    draft.add(Record::DelegationToken { token: token.clone() });
    Ok(token)
}

/// Returns the new expiry.
pub fn renew_token(draft: &mut Draft, plea: &TokenPlea) -> Result<i64, ResponseError> {
    let token = find(draft, plea)?;
    check_alive(&token, plea)?;
    check_renewer(&token, plea)?;
    let expiry_ms = after(plea.now_ms, plea.period_ms, draft.config().tokens.renewal_ms);
    Ok(set_expiry(draft, token, expiry_ms))
}

/// Returns the new expiry. A negative period removes the token at once.
pub fn expire_token(draft: &mut Draft, plea: &TokenPlea) -> Result<i64, ResponseError> {
    let token = find(draft, plea)?;
    check_renewer(&token, plea)?;
    if plea.period_ms < 0 {
        draft.add(Record::RemoveDelegationToken { id: token.id });
        return Ok(plea.now_ms);
    }
    check_alive(&token, plea)?;
    Ok(set_expiry(draft, token, plea.now_ms.saturating_add(plea.period_ms)))
}

pub fn remove_expired_tokens(draft: &mut Draft, now_ms: i64) {
    let credentials = draft.image().credentials().clone();
    for token in credentials.tokens().filter(|token| token.has_expired(now_ms)) {
        draft.add(Record::RemoveDelegationToken { id: token.id.clone() });
    }
}

fn find(draft: &Draft, plea: &TokenPlea) -> Result<DelegationToken, ResponseError> {
    let token = draft.image().credentials().token_by_fingerprint(&plea.fingerprint);
    Ok(DelegationToken::clone(token.ok_or(ResponseError::DelegationTokenNotFound)?))
}

fn check_alive(token: &DelegationToken, plea: &TokenPlea) -> Result<(), ResponseError> {
    if token.has_expired(plea.now_ms) { Err(ResponseError::DelegationTokenExpired) } else { Ok(()) }
}

fn check_renewer(token: &DelegationToken, plea: &TokenPlea) -> Result<(), ResponseError> {
    let may_renew = token.owner == plea.principal || token.renewers.contains(&plea.principal);
    if may_renew { Ok(()) } else { Err(ResponseError::DelegationTokenOwnerMismatch) }
}

fn set_expiry(draft: &mut Draft, token: DelegationToken, wanted_ms: i64) -> i64 {
    let expiry_ms = wanted_ms.min(token.max_expiry_ms);
    draft.add(Record::DelegationToken { token: Arc::new(DelegationToken { expiry_ms, ..token }) });
    expiry_ms
}
