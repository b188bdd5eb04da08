//! The one list of where Hotspool means to answer differently from Kafka.

pub struct Intended {
    /// Word for word as in `docs/compatibility.md`.
    pub reason: &'static str,
    /// Lines as a failing scenario prints them, with `*` for any text.
    pub patterns: &'static [&'static str],
}

pub const INTENDED: &[Intended] = &[
    Intended {
        reason: "The five APIs of share state (83 to 87) are not advertised, since only brokers \
                 send them.",
        patterns: &[
            "ApiVersions * .api_keys[83]: Kafka *, Hotspool absent",
            "ApiVersions * .api_keys[84]: Kafka *, Hotspool absent",
            "ApiVersions * .api_keys[85]: Kafka *, Hotspool absent",
            "ApiVersions * .api_keys[86]: Kafka *, Hotspool absent",
            "ApiVersions * .api_keys[87]: Kafka *, Hotspool absent",
            r#"* (kafka-broker-api-versions) ."*ShareGroupState*(8*": *, Hotspool "UNSUPPORTED""#,
        ],
    },
    Intended {
        reason: "The fetch that takes a client over its quota gets its records together with the \
                 pause. Kafka drops them, and so never serves a batch that is larger than the \
                 quota's burst.",
        patterns: &[
            "Fetch * (into debt) .responses[0]: Kafka absent, *",
            "ShareFetch * (into debt) .responses[*]: Kafka absent, *",
            "Fetch * (over its share of time) .responses[0]: Kafka absent, *",
        ],
    },
    Intended {
        reason: "A ShareFetch reply ends with a whole batch, and acquires no record before the \
                 log's start. Kafka may add the beginning of the next batch, and delivers the \
                 deleted records of the first.",
        patterns: &[
            "ShareFetch * (a batch and a half) *.records[1]: Kafka * of a cut batch, Hotspool absent",
            "* (from the middle of a batch) [0].first_offset: Kafka 9, Hotspool 10",
        ],
    },
    Intended {
        reason: "A broker that does not lead a partition answers its share acknowledgements with \
                 NOT_LEADER_OR_FOLLOWER and names the leader. Kafka answers \
                 UNKNOWN_TOPIC_OR_PARTITION.",
        patterns: &[
            "ShareAcknowledge * (on a follower: 0=1) .responses[*].partitions[0].*",
            "ShareAcknowledge * (on a follower: 0=1) .node_endpoints[0]: Kafka absent, *",
        ],
    },
    Intended {
        reason: "`kraft.version` is always 1, because voters can be added and removed however the \
                 quorum was configured. So every voter has a directory id.",
        patterns: &[
            "ApiVersions * .finalized_features[kraft.version]: Kafka absent, *",
            r#"* (kafka-features describe) ."kraft.version": *Level: 0", Hotspool *Level: 1""#,
            "DescribeQuorum v2 *.replica_directory_id: Kafka 00000000-0000-0000-0000-000000000000, *",
            "AddRaftVoter * (well formed, the voter) .error_code: Kafka 35, Hotspool 126",
            "AddRaftVoter * (well formed, *) .error_code: Kafka 35, Hotspool 42",
            "RemoveRaftVoter * (well formed, *) .error_code: Kafka 35, Hotspool 127",
        ],
    },
    Intended {
        reason: "Each feature runs only at its highest level. UpdateFeatures confirms that level, and \
                 refuses to lower or disable a feature with INVALID_UPDATE_VERSION.",
        patterns: &["* (a possible downgrade) *"],
    },
    Intended {
        reason: "SCRAM challenges an unknown user or token like any other, and refuses only the \
                 proof. Kafka refuses at once, which tells who exists.",
        patterns: &[
            "SaslAuthenticate v2 (an unknown user) .*",
            "SaslAuthenticate v2 (an unknown token) .*",
        ],
    },
    Intended {
        reason: "SCRAM's last message may repeat the client's nonce, as that of librdkafka before \
                 2.6.1 does.",
        patterns: &["SaslAuthenticate v2 (the * a repeated nonce) *"],
    },
    Intended {
        reason: "A login is told why it failed where Kafka only closes the connection: a renewal \
                 by another mechanism, and an OAUTHBEARER message of another scheme.",
        patterns: &[
            "SaslAuthenticate v2 (another *) : Kafka the connection closes, Hotspool {error_code: 58, *",
            "SaslHandshake v1 (again, by GSSAPI) : Kafka the connection closes, Hotspool {error_code: 33, *",
        ],
    },
    Intended {
        reason: "In the middle of a login, a request that has no part in one is not read, and the \
                 connection closes. Kafka first answers ILLEGAL_SASL_STATE.",
        patterns: &[
            "DescribeAcls v3 (after the handshake alone) : Kafka *error_code: 34, *, Hotspool the connection closes",
        ],
    },
    Intended {
        reason: "A follower that is asked for an offset that it lacks answers \
                 NOT_LEADER_OR_FOLLOWER and names the leader, so that no consumer resets its \
                 position on the word of a replica that lags.",
        patterns: &["Fetch * (past a follower's end) *"],
    },
    Intended {
        reason: "Only a replica that can still be elected is listed as eligible: none that has \
                 been reassigned or unregistered. Only one that may have lost records is listed \
                 as last known, and a partition without a leader gives no epoch as a hint.",
        patterns: &[
            "DescribeTopicPartitions *.last_known_elr[0]: *, Hotspool absent",
            "DescribeTopicPartitions * (one back) .topics[1].partitions[0].eligible_leader_replicas[0]: Kafka 1, Hotspool absent",
            "DescribeTopicPartitions * (one unregistered) *.eligible_leader_replicas[0]: *, Hotspool absent",
            "Produce * (no leader) *.current_leader.leader_epoch: Kafka 1, Hotspool -1",
        ],
    },
    Intended {
        reason: "A member of a consumer group is sent its assignment again for as long as the \
                 partitions that it reports differ from it, or if it reports none on a new \
                 connection. Kafka sends it once, and a member that misses that reply leaves \
                 its partitions unread.",
        patterns: &[
            "ConsumerGroupHeartbeat * (it reports no partitions) .assignment: Kafka None, *",
        ],
    },
    Intended {
        reason: "A member of a streams group is sent its tasks again for as long as those that it \
                 reports differ. Its group hears at once that a leaving member's endpoint is gone.",
        patterns: &[
            "StreamsGroupHeartbeat * (it has not yet) .*_tasks: Kafka None, *",
            "StreamsGroupHeartbeat * (it reports no tasks) .*_tasks: Kafka None, *",
            "StreamsGroupHeartbeat * (its endpoint is gone) .*endpoint*",
        ],
    },
    Intended {
        reason: "A topology that reads a topic twice, or copartitions one that it does not read, gets \
                 STREAMS_INVALID_TOPOLOGY. Kafka Streams builds neither.",
        patterns: &["StreamsGroupHeartbeat * (unworkable: *) *"],
    },
    Intended {
        reason: "StreamsGroupDescribe gives the partition counts of internal topics as soon as the \
                 group is ready. Kafka may give 0 until the group changes again.",
        patterns: &[
            "StreamsGroupDescribe *.state_changelog_topics[0].partitions: Kafka 0, Hotspool 2",
        ],
    },
    Intended {
        reason: "ListGroups finds the state `NotReady` by that name too, which is the one that the \
                 Java client sends. Kafka finds it only as `not_ready`.",
        patterns: &["ListGroups * (NotReady) .groups[idle]: Kafka absent, *"],
    },
    Intended {
        reason: "A member of a share group is told to send its next heartbeat within 250 ms while \
                 its assignment is in the making, and is sent the assignment again if it has \
                 missed a reply.",
        patterns: &[
            "ShareGroupHeartbeat * (before there are states) .heartbeat_interval_ms: Kafka 5000, Hotspool 250",
            "ShareGroupHeartbeat * (after a lost reply) .assignment: Kafka None, *",
        ],
    },
    Intended {
        reason: "`__share_group_state` is compacted like the other internal topics. Kafka's \
                 coordinator deletes the start of its log instead.",
        patterns: &[
            "DescribeConfigs * (its settings) .results[2 __share_group_state].configs[cleanup.policy].*",
            "DescribeConfigs * (its settings) .results[2 __share_group_state].configs[retention.ms].*",
        ],
    },
    Intended {
        reason: "DescribeShareGroupOffsets gives the start offset that the last acknowledgement has \
                 led to. Kafka gives the one from before it, with the same lag.",
        patterns: &[
            "DescribeShareGroupOffsets * (after 0=1) *.start_offset: Kafka 0, Hotspool 1",
            "DescribeShareGroupOffsets * (after all) *.start_offset: Kafka 1, Hotspool 8",
        ],
    },
    Intended {
        reason: "AlterShareGroupOffsets does not give the id of a topic that the client may not \
                 read, which would tell that it exists.",
        patterns: &["AlterShareGroupOffsets * (case *, without right 1) .responses[*]: *"],
    },
    Intended {
        reason: "Naming a group's dead-letter topic takes Write on that topic. In Kafka whoever may \
                 alter a group's settings can have records put into anyone's.",
        patterns: &[
            "*AlterConfigs * (letters without Write) *.error_code: Kafka 0, Hotspool 29",
            "*AlterConfigs * (letters without Write) *.error_message: Kafka None, *",
        ],
    },
    Intended {
        reason: "UnregisterController succeeds for any node that is no voter, because a controller \
                 that has lost its seat is forgotten as soon as it stops.",
        patterns: &[
            "UnregisterController * .error_code: Kafka 136, Hotspool 0",
            "UnregisterController * (controller 2) .error_message: *, Hotspool None",
            "UnregisterController * (controller -1) .error_message: *, Hotspool None",
        ],
    },
    Intended {
        reason: "A subscription to client metrics can be neither made nor described. Kafka stores \
                 one, though it collects nothing without a plugin, and Hotspool loads none.",
        patterns: &["DescribeConfigs * (a client metrics subscription) .results[16 all].error_*"],
    },
    Intended {
        reason: "A committed offset is stored in version 3 of its record, which Burrow can read, \
                 with the id of its topic in a header. Kafka writes version 4.",
        patterns: &["* (the version of an offset) : Kafka 4, Hotspool 3"],
    },
    Intended {
        reason: "DescribeGroups, ConsumerGroupDescribe, StreamsGroupDescribe and OffsetFetch answer \
                 a repeated group or partition once, so that a small request cannot ask for a huge \
                 reply.",
        patterns: &[
            "StreamsGroupDescribe * (one group twice) .groups[app again]: *, Hotspool absent",
            "DescribeGroups * (one group twice) .groups[left again]: *, Hotspool absent",
            "ConsumerGroupDescribe * (one group twice) .groups[readers again]: *, Hotspool absent",
            "OffsetFetch * (repeats) *: Kafka *, Hotspool absent",
        ],
    },
    Intended {
        reason: "A subscription's regular expression is matched before the first reply, unless there \
                 are many topics or the member also names some. A literal `{` in it must be escaped.",
        patterns: &[
            "ConsumerGroupHeartbeat * (a first reply) .member_epoch: Kafka 1, Hotspool 2",
            "ConsumerGroupHeartbeat * (a first reply) .assignment.topic_partitions[*]: Kafka absent, *",
            "ConsumerGroupHeartbeat * (a literal brace) *",
        ],
    },
    Intended {
        reason: "The listeners cannot be changed while the broker runs, and are described as \
                 read-only.",
        patterns: &["DescribeConfigs *.configs[listener*].read_only: Kafka false, Hotspool true"],
    },
    Intended {
        reason: "The `hotspool.` settings are described too, and eight defaults differ: \
                 `listeners` and `log.dir` are safer, `node.id` and `process.roles` need not be \
                 set, the kernel sizes the two socket buffers, and brokers' heartbeats and \
                 sessions are shorter.",
        patterns: &[
            "DescribeConfigs *.configs[hotspool.*]: Kafka absent, *",
            r#"DescribeConfigs *.configs[listeners].synonyms[1].value: *, Hotspool "PLAINTEXT://127.0.0.1:9092""#,
            r#"DescribeConfigs *.configs[log.dir].*value: *, Hotspool "./data""#,
            "DescribeConfigs *.configs[node.id].synonyms[1]: Kafka absent, *",
            "DescribeConfigs *.configs[process.roles].synonyms[1]: Kafka absent, *",
            r#"DescribeConfigs *.configs[socket.*.buffer.bytes].*value: *, Hotspool "-1""#,
            r#"DescribeConfigs *.configs[broker.heartbeat.interval.ms].*value: *, Hotspool "500""#,
            r#"DescribeConfigs *.configs[broker.session.timeout.ms].*value: *, Hotspool "3000""#,
        ],
    },
    Intended {
        reason: "`min.insync.replicas` is a default until someone sets it. A new Kafka cluster \
                 writes it as a cluster-wide dynamic setting, which then cannot be removed.",
        patterns: &[
            "*.configs[min.insync.replicas].*source: Kafka 3, Hotspool 5",
            "DescribeConfigs *.configs[min.insync.replicas].synonyms[1]: *, Hotspool absent",
            "AlterConfigs * (without min.insync.replicas) *.error_*",
        ],
    },
    Intended {
        reason: "A refused batch comes with a message that says why, where Kafka often gives only \
                 the code.",
        patterns: &["Produce *.error_message: Kafka None, Hotspool some text"],
    },
    Intended {
        reason: "A Produce that names a partition twice appends and answers both batches, where \
                 Kafka drops the first without a word. A topic named twice is answered twice.",
        patterns: &[
            "Produce * (one partition twice) *[0 again]: Kafka absent, *",
            "Produce * (one topic twice) * again]: Kafka absent, *",
            "Produce * (one topic twice) *.partition_responses[3]: *, Hotspool absent",
        ],
    },
    Intended {
        reason: "A batch in an unknown format fails its own partition, not the whole request.",
        patterns: &[
            "Produce * (good batches beside magic 3) *.partition_responses[0].*",
            "Produce * (good batches beside magic 3) *.partition_responses[2].*",
        ],
    },
    Intended {
        reason: "A compressed batch whose records misstate their sizes is refused. Kafka stores \
                 it, and consumers then fail on it.",
        patterns: &[
            "Produce * (lz4: a size too *) *.error_code: Kafka 0, Hotspool 87",
            "Produce * (lz4: a size too *) *.base_offset: *",
        ],
    },
    Intended {
        reason: "A few odd requests that make Kafka fail with UNKNOWN_SERVER_ERROR or hang up are \
                 served, or get the error that fits: a timestamp before 1970 in a batch to \
                 recompress, a negative fetch limit, an impossible length in a batch, an unknown \
                 operation on a setting, a null topic name.",
        patterns: &[
            "Produce * (*-lz4, before 1970) *: Kafka -1, Hotspool *",
            "Fetch * (* bytes in all, -1 each) *: Kafka -1, Hotspool *",
            "Fetch * (* bytes in all, -1 each) *[1].records[0]: Kafka absent, *",
            "Produce * (plain: a varint without end) *.error_code: Kafka -1, Hotspool 87",
            "Produce * (sets: the greatest length) *.error_code: Kafka -1, Hotspool 87",
            "IncrementalAlterConfigs * (with (9, *) *.error_*",
            "Metadata * (a null where none may be) : Kafka the connection closes, *error_code: 42*",
        ],
    },
    Intended {
        reason: "A fetch ends with a whole batch where it can, and later partitions may use the \
                 room. Kafka fills the limit with part of a batch, which consumers throw away.",
        patterns: &[
            "Fetch *: Kafka * bytes of a cut batch, Hotspool absent",
            "Fetch * (3000 bytes in all, 1500 each) *[3].records[0]: Kafka absent, *",
        ],
    },
    Intended {
        reason: "A fetch session that knows a deleted topic by its id gets UNKNOWN_TOPIC_ID, as a \
                 fetch without a session does. Like Kafka's two codes, it makes the client ask \
                 for metadata.",
        patterns: &[
            "Fetch v17 (deleted) *.error_code: Kafka 3, Hotspool 100",
            "Fetch v17 (created again) *.error_code: Kafka 103, Hotspool 100",
            "Fetch v17 (created again) *.aborted_transactions: Kafka None, Hotspool []",
        ],
    },
    Intended {
        reason: "The first FindCoordinator waits for its topic to be created, where Kafka has the \
                 client ask again.",
        patterns: &["FindCoordinator * (before its topic exists) .coordinators[0].*"],
    },
    Intended {
        reason: "An internal topic cannot be given more partitions, which would part groups and \
                 transactions from their state.",
        patterns: &["CreatePartitions * (an internal topic) *.error_*"],
    },
    Intended {
        reason: "A transactional request waits for the markers of its id's last transaction, \
                 where Kafka answers CONCURRENT_TRANSACTIONS. So one InitProducerId aborts an \
                 open transaction and gets its epoch.",
        patterns: &["InitProducerId * (while a transaction is open) .*"],
    },
    Intended {
        reason: "An InitProducerId that names a fenced epoch leaves the successor's open \
                 transaction alone. Kafka aborts it, and refuses the request only when it is \
                 repeated.",
        patterns: &[
            "InitProducerId * (the zombie renews in a transaction) .error_code: Kafka 51, Hotspool 90",
        ],
    },
    Intended {
        reason: "Under the older protocol of transactions, a producer whose first batch for a \
                 partition was refused for good may start there at a later sequence. Kafka \
                 remembers the refused one, and answers OUT_OF_ORDER_SEQUENCE_NUMBER.",
        patterns: &["Produce * (going on after a refusal) *"],
    },
    Intended {
        reason: "A fetch lists only the aborted transactions that begin before its records end. \
                 Kafka may add later ones, which clients ignore.",
        patterns: &["Fetch * (held back, from 0) *.aborted_transactions[*]: *, Hotspool absent"],
    },
    Intended {
        reason: "DescribeProducers answers a repeated partition once, and DescribeTransactions a \
                 repeated id, so that a small request cannot ask for a huge reply.",
        patterns: &[
            "DescribeTransactions * (one id twice) .transaction_states[1]: *, Hotspool absent",
            "DescribeProducers * (one partition twice) *.partitions[1]: *, Hotspool absent",
        ],
    },
    Intended {
        reason: "A `read_committed` fetch lists an aborted transaction for as long as compaction \
                 keeps its marker. Kafka stops a pass earlier. Consumers get the same records.",
        patterns: &["* (aborted when markers get horizons) [*]: Kafka absent, *"],
    },
    Intended {
        reason: "A fetch session belongs to the principal that opened it. Any other gets \
                 FETCH_SESSION_ID_NOT_FOUND, where Kafka shows it the session's partitions.",
        patterns: &["Fetch * (another principal's session) *"],
    },
    Intended {
        reason: "An ACL whose operation, permission or types are zero or ANY gets \
                 INVALID_REQUEST, and the others of its request are made. Kafka fails the whole \
                 request, or closes the connection.",
        patterns: &["CreateAcls * (any operation) *", "CreateAcls * (an operation of zero) *"],
    },
];

pub fn is_intended(line: &str) -> bool {
    INTENDED.iter().flat_map(|entry| entry.patterns).any(|pattern| matches(pattern, line))
}

pub fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == line };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = line.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

#[test]
fn a_pattern_must_match_the_whole_line_in_order() {
    assert!(matches("a*c*e", "abcde") && matches("a*", "a") && matches("a", "a"));
    assert!(
        !["a", "b*", "*d", "a*d*c*", "abc*cde"].iter().any(|pattern| matches(pattern, "abcde"))
    );
}
