//! How the room for delegation tokens is shared.

use std::sync::Arc;

use kafka_protocol::ResponseError::PolicyViolation;

use crate::controller::Draft;
use crate::controller::credentials::create_token;
use crate::metadata::{DelegationToken, Image, ScramCredential};
use crate::types::limits::MAX_DELEGATION_TOKENS;

const LIFETIME_MS: i64 = 1_000;

fn token(number: usize, requester: &str, issued_ms: i64) -> Arc<DelegationToken> {
    let (salt, stored_key, server_key) = Default::default();
    let credential = ScramCredential { salt, iterations: 4096, stored_key, server_key };
    Arc::new(DelegationToken {
        id: number.to_string(),
        owner: format!("User:{number}"),
        requester: requester.into(),
        renewers: Vec::new(),
        issued_ms,
        expiry_ms: 0,
        max_expiry_ms: 0,
        fingerprint: number.to_string().into(),
        sha_256: credential.clone(),
        sha_512: credential,
    })
}

#[test]
fn one_requester_leaves_room_for_others_and_expiry_makes_more() {
    let mut draft = Draft::new(Image::default(), super::config(&[]), 0);
    let mut create = |token| create_token(&mut draft, token, LIFETIME_MS).err().map(|it| it.code);
    let half = MAX_DELEGATION_TOKENS / 2;
    assert_eq!((0..half).find_map(|number| create(token(number, "User:alice", 0))), None);
    assert_eq!(create(token(half, "User:alice", 0)), Some(PolicyViolation));
    assert_eq!(create(token(half, "User:bob", 0)), None);
    assert_eq!(create(token(half + 1, "User:alice", 2 * LIFETIME_MS)), None);
}
