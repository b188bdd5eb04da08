//! Every fixed limit that a client can meet. `docs/limits.md` lists them for users.

// Requests

// Records

// Topics and settings

/// How many deleted topics the metadata remembers, so that a broker that was down meanwhile removes
/// their folders. It sets aside the folders of topics deleted before those.
pub const REMEMBERED_TOPIC_DELETIONS: usize = 100_000;

// Connections and fetch sessions
