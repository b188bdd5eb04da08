//! Every fixed limit that a client can meet. `docs/limits.md` lists them for users.

// Requests

/// The largest request that lists topics, partitions or settings. Produce is bounded only by
/// `socket.request.max.bytes` and the shard's memory.
pub const MAX_LIST_REQUEST_BYTES: usize = 16 << 20;

/// The largest request of an API that has no such list.
pub const MAX_PLAIN_REQUEST_BYTES: usize = 256 << 10;

/// The most elements in one array of a request other than Produce.
pub const MAX_REQUEST_ARRAY_ELEMENTS: usize = 200_000;

/// The most fields in a request other than Produce, where a string counts for seven. That is a
/// fetch of 140,000 partitions, or the metadata of 100,000 named topics.
pub const MAX_REQUEST_FIELDS: usize = 1 << 20;

/// The most partitions, and the most topics, in one Produce request.
pub const MAX_PRODUCE_PARTITIONS: usize = 100_000;

// Records

/// The most that one compressed batch may expand to, however large the memory budget.
pub const MAX_EXPANDED_BATCH_BYTES: usize = 128 << 20;

/// The most faulty records that one Produce response names. Their batches are refused regardless.
pub const MAX_RECORD_ERRORS: usize = 10_000;

// Topics and settings

/// The longest name or value of a dynamic setting, as in Kafka. A longer one gets INVALID_CONFIG.
pub const MAX_SETTING_BYTES: usize = i16::MAX as usize;

/// The most dynamic settings of one broker, or of the cluster. More get INVALID_CONFIG.
pub const MAX_SETTINGS_PER_RESOURCE: usize = 1_000;

/// How many deleted topics the metadata remembers, so that a broker that was down meanwhile removes
/// their folders. It sets aside the folders of topics deleted before those.
pub const REMEMBERED_TOPIC_DELETIONS: usize = 100_000;

/// The longest topic name, as in Kafka: with a partition's number it must fit a folder's name.
pub const MAX_TOPIC_NAME_BYTES: usize = 249;

/// The most partitions that one request may create, as in Kafka. More get POLICY_VIOLATION.
pub const MAX_NEW_PARTITIONS_PER_REQUEST: usize = 10_000;

/// The most partitions of all topics together. More get POLICY_VIOLATION.
pub const MAX_PARTITIONS: usize = 200_000;

/// Once a snapshot of the metadata, settings included, is this large, additions get
/// POLICY_VIOLATION.
pub const MAX_METADATA_BYTES: u64 = 128 << 20;

/// The most replicas not yet on a broker for which it remembers the log directory that
/// AlterReplicaLogDirs named. With more it forgets one, which then goes to any directory.
pub const MAX_PREFERRED_LOG_DIRS: usize = 100_000;

// Credentials and quotas

/// The most users or entities that one request may alter, as in Kafka. More get POLICY_VIOLATION.
pub const MAX_ALTERED_ENTITIES_PER_REQUEST: usize = 10_000;

/// The longest name of a user or client id with a credential or a quota: what old replies can hold.
pub const MAX_ENTITY_NAME_BYTES: usize = i16::MAX as usize;

/// The iterations that a SCRAM credential may have, as in Kafka.
pub const SCRAM_ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16_384;

/// The longest salt of a SCRAM credential. A longer one gets UNACCEPTABLE_CREDENTIAL.
pub const MAX_SCRAM_SALT_BYTES: usize = 1024;

/// The most delegation tokens that have not expired. More get POLICY_VIOLATION.
pub const MAX_DELEGATION_TOKENS: usize = 20_000;

/// The names of a token's owner, requester and renewers together. More get POLICY_VIOLATION.
pub const MAX_TOKEN_PRINCIPAL_BYTES: usize = 2048;

/// How many accounts of quotas a node keeps for clients that are not connected. With more it forgets
/// those that are not in debt, and then the others.
pub const MAX_QUOTA_ACCOUNTS: usize = 100_000;

/// How long the host names in one request or setting may take to resolve. The rest count as unknown.
pub const HOST_RESOLUTION_TIMEOUT_MS: u64 = 10_000;

/// How many connections that came too fast may be held open before they are closed. More are closed
/// at once.
pub const MAX_HELD_CONNECTIONS: usize = 1_000;

// Groups and their offsets

/// The longest id, protocol name or offset metadata that a record of `__consumer_offsets` can hold.
pub const MAX_GROUP_TEXT_BYTES: usize = i16::MAX as usize;

/// The most groups in one partition of `__consumer_offsets`. Beyond it a join gets
/// GROUP_MAX_SIZE_REACHED, and a commit INVALID_COMMIT_OFFSET_SIZE.
pub const MAX_GROUPS_PER_COORDINATOR: usize = 100_000;

/// The most members of a classic group, with those that have only been handed an id.
pub const MAX_CLASSIC_GROUP_MEMBERS: usize = 20_000;

/// The most protocols that a member may offer. More get INVALID_REQUEST.
pub const MAX_MEMBER_PROTOCOLS: usize = 100;

/// How long a new member's first join may wait, as in Kafka. It then gets UNKNOWN_MEMBER_ID.
pub const NEW_MEMBER_JOIN_TIMEOUT_MS: u64 = 5 * 60_000;

// The consumer protocol

/// The most that a regular expression may compile to: a choice of some hundreds of names. A larger
/// one gets INVALID_REGULAR_EXPRESSION.
pub const MAX_COMPILED_PATTERN_BYTES: usize = 2 << 20;

/// How many groups of one coordinator may be in the middle of matching one. Others wait their turn.
pub const MAX_SCANS_PER_COORDINATOR: usize = 8;

/// The most different regular expressions in one group. More get GROUP_MAX_SIZE_REACHED.
pub const MAX_PATTERNS_PER_GROUP: usize = 1_000;

/// The most topics that regular expressions match, summed over a group's different subscriptions. A
/// further subscription gets GROUP_MAX_SIZE_REACHED, and an expression keeps its last matches.
pub const MAX_MATCHES_PER_GROUP: usize = 1_000_000;

/// The most steps that one run of the uniform assignor spends on evening out unequal subscriptions.
/// The assignment is then sound but less even, and the next run goes on from it.
pub const MAX_BALANCING_STEPS: usize = 20_000_000;

/// The longest id of a subtopology or a process in a streams group. Every task repeats both.
pub const MAX_STREAMS_ID_BYTES: usize = 255;

/// The most tasks that a member of a streams group reports: more than its record can hold by default.
pub const MAX_REPORTED_TASKS: usize = 150_000;

/// The longest pause before the internal topics of a streams group are tried again. Pauses double
/// from one second.
pub const MAX_INTERNAL_TOPIC_PAUSE_MS: u64 = 30_000;

/// How often one run of the sticky assignor goes over the standby tasks to even out the members'
/// loads. The next run goes on from there.
pub const MAX_STANDBY_BALANCING_PASSES: usize = 8;

// Connections and fetch sessions

/// The least of `hotspool.memory.bytes` that a shard can work in.
pub const MIN_SHARD_MEMORY_BYTES: usize = 64 << 20;

/// Below this a shard's cache still shrinks, but no limit does, so clients can exceed the budget.
pub const FULL_SHARD_MEMORY_BYTES: usize = 256 << 20;

/// How many of a connection's Produce requests may await their replies. It is not read meanwhile.
pub const MAX_PRODUCES_IN_FLIGHT: usize = 128;

/// A Produce counts as one more in flight for each this many partitions that it names.
pub const PARTITIONS_PER_PRODUCE_IN_FLIGHT: usize = 1000;

/// While unread replies hold too much memory, one must be read this fast, after the grace.
pub const MIN_CROWDED_REPLY_BYTES_PER_SECOND: usize = 4 << 20;
pub const CROWDED_REPLY_GRACE_MS: u64 = 5_000;

/// The grace instead, once unread records would fill a shard's cache or other replies their share.
pub const OVERFLOWING_REPLY_GRACE_MS: u64 = 250;

/// The longest that a fetch waits, whatever it asks for.
pub const MAX_FETCH_WAIT_MS: u64 = 600_000;

/// The longest that DeleteRecords waits for followers, whatever it asks for.
pub const MAX_DELETE_RECORDS_WAIT_MS: u64 = 600_000;

/// Up to this size, requests have memory of their own and never queue behind larger ones.
pub const SMALL_REQUEST_BYTES: usize = 64 << 10;

/// While others wait for memory, a request that holds some must arrive at least this fast.
pub const MIN_CONTENDED_BYTES_PER_SECOND: usize = 256 << 10;
/// And this fast after its first 4 s.
pub const MIN_SUSTAINED_BYTES_PER_SECOND: usize = 4 << 20;

/// The connections that the listener between brokers may have beyond what memory suffices for.
pub const RESERVED_CONNECTIONS: usize = 256;

/// The connections of tools to a controller listener.
pub const MAX_CONTROLLER_TOOLS: usize = 512;

/// When all fetch sessions are taken, one that has been idle this long makes way for a new one.
pub const FETCH_SESSION_EVICTABLE_AFTER_MS: u64 = 120_000;

/// The segments that a shard keeps open for fetches. Others are opened for each fetch.
pub const MAX_OPEN_SEGMENTS: usize = 1024;

/// When a shard remembers too many producers, it forgets those that have been idle this long.
pub const PRODUCER_IDLE_MS_WHEN_CROWDED: i64 = 15 * 60_000;

/// The connections that one thread logs as closed for a fault, in [`LOG_PERIOD_MS`]. More are counted.
pub const MAX_LOGGED_CLOSINGS: usize = 1000;
pub const MAX_LOGGED_CLOSINGS_PER_ADDRESS: usize = 100;

/// Connections to a controller listener that have not yet shown themselves to be a node's or a tool's.
/// One more closes the oldest of the address that has the most.
pub const MAX_UNKNOWN_CALLERS: usize = 256;

// TLS

/// How long a handshake may take. The connection is then closed.
pub const TLS_HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

/// The records that carry one handshake message. A client's largest is its chain of certificates.
pub const MAX_TLS_CLIENT_MESSAGE_BYTES: usize = 20 << 10;
pub const MAX_TLS_SERVER_MESSAGE_BYTES: usize = 80 << 10;

/// The longest chain that a peer may show, as in Java.
pub const MAX_TLS_CHAIN_CERTIFICATES: usize = 10;

/// The largest key store or trust store. Java's own trust store has a twentieth of it.
pub const MAX_TLS_STORE_BYTES: u64 = 4 << 20;

// SASL

/// How long a client has to log in, or to log in again once it has begun. It is then closed.
pub const LOGIN_TIMEOUT_MS: u64 = 30_000;

/// A larger message of a login, which only a long token makes, counts against the next limit.
pub const UNRESERVED_LOGIN_FRAME_BYTES: usize = 4096;

/// The large messages of one listener's logins together. Beyond it the oldest are closed.
pub const MAX_LARGE_LOGIN_FRAMES_BYTES: usize = 16 << 20;

/// A key set, a token or an assertion, from a file or from an identity provider.
pub const MAX_PROVIDER_REPLY_BYTES: usize = 1 << 20;

/// For connecting to an identity provider, and again for its answer, unless a setting says otherwise.
pub const PROVIDER_TIMEOUT_MS: u64 = 10_000;

/// More logins are not held for a key set or a token that is being fetched. They fail.
pub const MAX_LOGINS_AWAITING_PROVIDER: usize = 4096;

/// The least time between two fetches of a key set, which any stranger's token can cause.
pub const JWKS_FETCH_GAP_MS: u64 = 1_000;

/// How long a token that fits no key waits for a fresh key set. It is then refused.
pub const JWKS_FETCH_WAIT_MS: u64 = 5_000;

// The state of share groups

/// The longest id of a share group, which is repeated in the key of each of its share-partitions. A
/// longer one gets INVALID_REQUEST.
pub const MAX_SHARE_GROUP_ID_BYTES: usize = 1_024;

/// The most ranges of offsets in one share-partition's state, which must fit in one record.
pub const MAX_SHARE_STATE_BATCHES: usize = 50_000;

/// How long a deleted state is remembered, so that requests which were sent before are refused.
pub const DELETED_SHARE_STATE_MS: u64 = 900_000;

/// How long a request waits for a group's states to be reset or deleted, and how many may wait.
/// Beyond either it gets an error on which clients try again.
pub const SHARE_STATE_WAIT_MS: u64 = 15_000;
pub const MAX_REQUESTS_AWAITING_SHARE_STATE: usize = 64;

// Coordinators

/// How long a request waits for its coordinator to load. It then gets COORDINATOR_LOAD_IN_PROGRESS.
pub const COORDINATOR_LOAD_WAIT_MS: u64 = 500;

/// How long a transaction marker waits for the followers. It then gets REQUEST_TIMED_OUT.
pub const MARKER_TIMEOUT_MS: u64 = 30_000;

/// The longest group id or transactional id, as in Kafka.
pub const MAX_COORDINATOR_KEY_BYTES: usize = i16::MAX as usize;

/// How long a request waits for the markers of its id's last transaction, and how many may wait.
/// Beyond either it gets CONCURRENT_TRANSACTIONS.
pub const MARKER_WAIT_MS: u64 = 1_000;
pub const MAX_REQUESTS_AWAITING_MARKERS: usize = 256;

/// The partitions of one transaction, at 4 bytes each and 8 for a topic besides its name. More get
/// POLICY_VIOLATION.
pub const MAX_TRANSACTION_PARTITION_LIST_BYTES: usize = 512 << 10;

// Access control

/// The memory of all ACLs, which is about 300,000 of them. Additions then get POLICY_VIOLATION.
pub const MAX_ACL_BYTES: usize = 64 << 20;

/// An ACL's name, principal or host: the longest that every version of a reply can hold.
pub const MAX_ACL_TEXT_BYTES: usize = i16::MAX as usize;

/// The memory of the ACLs that one DeleteAcls matches, which is about 80,000 of them, and how many
/// its filters look at. Beyond either it gets INVALID_REQUEST and deletes none.
pub const MAX_DELETED_ACL_BYTES: usize = 16 << 20;
pub const MAX_ACL_VISITS_PER_DELETION: usize = 2_000_000;

/// The decisions that a shard remembers. When they fill this, it starts afresh.
pub const MAX_ACL_DECISION_BYTES_PER_SHARD: usize = 8 << 20;

/// The period in which the lines that clients cause in the log are rationed.
pub const LOG_PERIOD_MS: u64 = 10_000;

/// How many denials a shard logs in one period, in all and of one principal and address. The rest
/// are counted.
pub const MAX_LOGGED_DENIALS: usize = 100;
pub const MAX_LOGGED_DENIALS_PER_CLIENT: usize = 10;

/// Of a principal or a resource, in the log of a denial.
pub const MAX_LOGGED_NAME_BYTES: usize = 256;

// Delivery to share groups

/// The longest member id in a ShareFetch or ShareAcknowledge, as in Kafka. A longer one gets
/// INVALID_REQUEST.
pub const MAX_SHARE_MEMBER_ID_CHARS: usize = 36;

/// How far the end of a batch may carry a share-partition's window past its limit on locks. The rest
/// of such a batch is delivered later.
pub const MAX_SHARE_WINDOW_RECORDS: i64 = 40_000;

/// How long a request waits for its acknowledgements and acquisitions to be committed. The first then
/// get COORDINATOR_NOT_AVAILABLE, and the second are undone.
pub const SHARE_COMMIT_TIMEOUT_MS: u64 = 10_000;

/// A leader forgets a share-partition that has had no request and no lock for this long, and reads it
/// again when it is asked for.
pub const IDLE_SHARE_PARTITION_MS: u64 = 300_000;

// Metrics and the console

/// Beyond it, the oldest HTTP connection is closed for the newest.
pub const MAX_HTTP_CONNECTIONS: usize = 64;

/// The request line and headers of an HTTP request. More gets status 431.
pub const MAX_HTTP_HEAD_BYTES: usize = 16 << 10;

/// How long an HTTP connection may wait for a request's head, and how long it takes new requests.
/// It is closed after twice that.
pub const HTTP_HEAD_TIMEOUT_MS: u64 = 10_000;
pub const HTTP_CONNECTION_LIFE_MS: u64 = 30_000;

/// How many texts of `/metrics` slow readers may hold in memory. A further one gets status 503.
pub const MAX_SCRAPES_IN_MEMORY: usize = 4;

/// The groups, members and committed offsets that one broker reads in one survey.
pub const MAX_SURVEYED_GROUP_ENTRIES: usize = 100_000;

/// The topics, the groups, their pairs, and the groups' partitions that get series of their own.
pub const MAX_SERIES_PER_METRIC: usize = 10_000;

/// The members of one group that the console lists.
pub const MAX_SHOWN_MEMBERS: usize = 100;

/// A longer name of a group, member or client is shown as its start and a hash.
pub const MAX_SHOWN_NAME_BYTES: usize = 255;

// The metadata quorum

/// How long a request waits for there to be an active controller. It then gets NOT_CONTROLLER.
pub const CONTROLLER_SEARCH_TIMEOUT_MS: u64 = 5_000;

/// How long a request waits for the active controller's answer. It then gets REQUEST_TIMED_OUT.
pub const CONTROLLER_CALL_TIMEOUT_MS: u64 = 30_000;

/// The most that a node may say of itself when it connects to a controller.
pub const MAX_GREETING_BYTES: usize = 256 << 10;

/// The largest message between two members, which is a snapshot. Upkeep may take that past
/// [`MAX_METADATA_BYTES`].
pub const MAX_QUORUM_FRAME_BYTES: usize = 4 * MAX_METADATA_BYTES as usize;

// The command line

/// The longest line, or whole input, that `hotspool produce` makes a record of. With a little
/// besides it still fits the default `socket.request.max.bytes`.
pub const MAX_INPUT_RECORD_BYTES: usize = 96 << 20;

/// The most that `hotspool user set` reads for a password.
pub const MAX_PASSWORD_FILE_BYTES: usize = 64 << 10;
