//! Every fixed limit that a client can meet. `docs/limits.md` lists them for users.

// Requests

// Records

// Topics and settings

// Connections and fetch sessions
