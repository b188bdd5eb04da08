//! PLAIN (RFC 4616), against the `user_NAME="password"` options of JAAS.

use std::collections::BTreeMap;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};

use super::jaas::Entry;
use super::{Identity, Refusal};

pub fn message(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into()
}

/// Digests are compared, so that the time taken tells nothing of a password's length.
pub struct Users(BTreeMap<String, Digest>);

impl Users {
    pub fn listed_in(entry: &Entry) -> Self {
        let users = entry.options_under("user_");
        Self(users.map(|(name, password)| (name.to_owned(), digest_of(password))).collect())
    }

    pub fn check(&self, message: &[u8]) -> Result<Identity, Refusal> {
        let parts: Vec<_> = str::from_utf8(message).unwrap_or_default().splitn(4, '\0').collect();
        let [authorization_id, user, password] = parts[..] else {
            return Err(Refusal::open("a PLAIN message is three texts with a NUL between each"));
        };
        if user.is_empty() || password.is_empty() {
            return Err(Refusal::open("the user name or the password is empty"));
        }
        let given = digest_of(password);
        let known = self.0.get(user);
        let is_same = verify_slices_are_equal(given.as_ref(), known.unwrap_or(&given).as_ref());
        if known.is_none() || is_same.is_err() {
            return Err(Refusal::wrong_credentials(known.map(|_| user)));
        }
        Refusal::unless_acting_as_itself(Some(authorization_id).filter(|id| !id.is_empty()), user)?;
        Ok(Identity::user(user, None))
    }
}

fn digest_of(password: &str) -> Digest {
    digest(&SHA256, password.as_bytes())
}
