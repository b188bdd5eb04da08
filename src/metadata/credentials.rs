//! What SCRAM checks a login against: users' credentials, and delegation tokens.
//!
//! Neither a password nor a token's HMAC is kept, and nothing here is enough to log in with.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;

use super::{DecodeError, Field, Record, structs};

/// The numbers are those of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScramMechanism {
    Sha256 = 1,
    Sha512 = 2,
}

impl ScramMechanism {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub fn code(self) -> i8 {
        self as i8
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.code() == code)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct ScramCredential {
    pub salt: Bytes,
    pub iterations: u32,
    pub stored_key: Bytes,
    pub server_key: Bytes,
}

/// Prints nothing, because the keys would let their reader guess the password at leisure.
impl fmt::Debug for ScramCredential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScramCredential").finish_non_exhaustive()
    }
}

/// Its principals are written as `User:alice`, and its times are of the wall clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DelegationToken {
    pub id: String,
    pub owner: String,
    pub requester: String,
    pub renewers: Vec<String>,
    pub issued_ms: i64,
    pub expiry_ms: i64,
    /// No renewal takes the expiry past this.
    pub max_expiry_ms: i64,
    /// The digest of its HMAC, by which renewers name it.
    pub fingerprint: Bytes,
    pub sha_256: ScramCredential,
    pub sha_512: ScramCredential,
}

impl DelegationToken {
    pub fn credential(&self, mechanism: ScramMechanism) -> &ScramCredential {
        match mechanism {
            ScramMechanism::Sha256 => &self.sha_256,
            ScramMechanism::Sha512 => &self.sha_512,
        }
    }

    pub fn has_expired(&self, now_ms: i64) -> bool {
        self.expiry_ms < now_ms
    }

    /// Whether the principal is its owner, its requester or one of its renewers.
    pub fn involves(&self, principal: &str) -> bool {
        self.principals().any(|own| own == principal)
    }

    pub fn principals(&self) -> impl Iterator<Item = &str> {
        [&self.owner, &self.requester].into_iter().chain(&self.renewers).map(String::as_str)
    }
}

structs! {
    ScramCredential { salt, iterations, stored_key, server_key }
    DelegationToken {
        id, owner, requester, renewers, issued_ms, expiry_ms, max_expiry_ms, fingerprint, sha_256,
        sha_512
    }
}

impl Field for ScramMechanism {
    fn put(&self, output: &mut Vec<u8>) {
        (*self as u8).put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let kind = u8::take(input)?;
        Self::from_code(kind as i8).ok_or(DecodeError::Unknown { kind, version: 0 })
    }
}

impl Field for Arc<DelegationToken> {
    fn put(&self, output: &mut Vec<u8>) {
        DelegationToken::put(self, output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        DelegationToken::take(input).map(Self::new)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    by_mechanism: [OrdMap<String, ScramCredential>; 2],
    has_had_users: bool,
    tokens: OrdMap<String, Arc<DelegationToken>>,
    token_ids_by_fingerprint: OrdMap<Bytes, String>,
}

impl Credentials {
    pub fn of_user(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.by_mechanism[mechanism as usize - 1].get(user)
    }

    pub fn first_of(&self, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.by_mechanism[mechanism as usize - 1].values().next()
    }

    /// A user comes once for each mechanism.
    pub fn users(&self) -> impl Iterator<Item = (&String, ScramMechanism, &ScramCredential)> {
        let maps = ScramMechanism::ALL.into_iter().zip(&self.by_mechanism);
        maps.flat_map(|(mechanism, users)| {
            users.iter().map(move |(user, credential)| (user, mechanism, credential))
        })
    }

    /// Stays true when the last one is deleted, so that the first credentials never come back.
    pub fn has_had_users(&self) -> bool {
        self.has_had_users
    }

    pub fn token(&self, id: &str) -> Option<&Arc<DelegationToken>> {
        self.tokens.get(id)
    }

    pub fn token_by_fingerprint(&self, fingerprint: &Bytes) -> Option<&Arc<DelegationToken>> {
        self.token(self.token_ids_by_fingerprint.get(fingerprint)?)
    }

    pub fn tokens(&self) -> impl ExactSizeIterator<Item = &Arc<DelegationToken>> {
        self.tokens.values()
    }

    pub(super) fn set_user(
        &mut self,
        user: String,
        mechanism: ScramMechanism,
        credential: Option<ScramCredential>,
    ) {
        self.has_had_users = true;
        let users = &mut self.by_mechanism[mechanism as usize - 1];
        match credential {
            Some(credential) => users.insert(user, credential),
            None => users.remove(&user),
        };
    }

    pub(super) fn set_token(&mut self, token: Arc<DelegationToken>) {
        self.remove_token(&token.id);
        self.token_ids_by_fingerprint.insert(token.fingerprint.clone(), token.id.clone());
        self.tokens.insert(token.id.clone(), token);
    }

    pub(super) fn remove_token(&mut self, id: &str) {
        if let Some(token) = self.tokens.remove(id) {
            self.token_ids_by_fingerprint.remove(&token.fingerprint);
        }
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = Record> {
        // No user has the empty name, so its removal only tells that there have been users.
        let trace = self.has_had_users.then(|| Record::ScramCredential {
            user: String::new(),
            mechanism: ScramMechanism::Sha256,
            credential: None,
        });
        let users = self.users().map(|(user, mechanism, credential)| Record::ScramCredential {
            user: user.clone(),
            mechanism,
            credential: Some(credential.clone()),
        });
        let tokens = self.tokens().map(|token| Record::DelegationToken { token: token.clone() });
        trace.into_iter().chain(users).chain(tokens)
    }
}
