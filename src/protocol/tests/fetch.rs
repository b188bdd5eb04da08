use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{self as reference};
use proptest::collection::vec;
use proptest::option;

use super::*;
use crate::protocol::fetch::{FetchResponse, FetchedPartition, Part};
use crate::protocol::{BadRequest, CurrentLeader, LeaderEndpoint};
use crate::types::{LeaderEpoch, NodeId, Offset, ProducerId};

type Partition = FetchedPartition<Vec<Bytes>>;

fn partition_of(records: Vec<Bytes>) -> Partition {
    FetchedPartition {
        topic: topic_key(0, 13),
        index: 0,
        error: None,
        high_watermark: Offset(0),
        last_stable_offset: Offset(0),
        log_start_offset: Offset(0),
        compaction_bounds: None,
        diverging_epoch: None,
        current_leader: None,
        preferred_replica: None,
        aborted_transactions: None,
        records_bytes: records.iter().map(Bytes::len).sum(),
        records,
    }
}

fn any_partition() -> impl Strategy<Value = Partition> {
    let diverging = option::of((0..9, any::<i64>()));
    (
        any::<(i32, [i64; 3], Option<Vec<(i64, i64)>>)>(),
        any_error(),
        diverging,
        vec(any_bytes(), 0..3),
    )
        .prop_map(|((index, offsets, aborted), error, diverging, records)| Partition {
            index,
            error,
            high_watermark: Offset(offsets[0]),
            last_stable_offset: Offset(offsets[1]),
            log_start_offset: Offset(offsets[2]),
            compaction_bounds: None,
            diverging_epoch: diverging.map(|(epoch, end)| (LeaderEpoch(epoch), Offset(end))),
            aborted_transactions: aborted.map(|all| {
                all.iter().take(3).map(|&(id, first)| (ProducerId(id), Offset(first))).collect()
            }),
            ..partition_of(records)
        })
}

fn code(error: Option<ResponseError>) -> i16 {
    error.map_or(0, |error| error.code())
}

fn reference_partition(ours: &Partition) -> PartitionData {
    let diverging = ours.diverging_epoch.map(|(epoch, end_offset)| {
        EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end_offset.0)
    });
    let aborted = |&(producer_id, first_offset): &(ProducerId, Offset)| {
        let transaction = AbortedTransaction::default().with_producer_id(producer_id.0.into());
        transaction.with_first_offset(first_offset.0)
    };
    PartitionData::default()
        .with_partition_index(ours.index)
        .with_error_code(code(ours.error))
        .with_high_watermark(ours.high_watermark.0)
        .with_last_stable_offset(ours.last_stable_offset.0)
        .with_log_start_offset(ours.log_start_offset.0)
        .with_diverging_epoch(diverging.unwrap_or_default())
        .with_aborted_transactions(
            ours.aborted_transactions.as_ref().map(|all| all.iter().map(aborted).collect()),
        )
        .with_records(Some(ours.records.concat().into()))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn responses_are_byte_for_byte_the_reference(
        topics in vec(vec(any_partition(), 1..4), 0..4),
        error in any_error(),
        session_id in any::<i32>(),
    ) {
        for version in versions(ApiKey::Fetch) {
            let mut ours = FetchResponse { error, session_id, partitions: Vec::new() };
            let mut expected = reference::FetchResponse::default()
                .with_error_code(code(error))
                .with_session_id(if version >= 7 { session_id } else { 0 });
            for (number, partitions) in topics.iter().enumerate() {
                let keyed = |partition| Partition { topic: topic_key(number, version), ..partition };
                ours.partitions.extend(partitions.iter().cloned().map(keyed));
                expected.responses.push(
                    FetchableTopicResponse::default()
                        .with_topic(topic(number).0)
                        .with_topic_id(topic(number).1)
                        .with_partitions(partitions.iter().map(reference_partition).collect()),
                );
            }
            let mut frame = Vec::new();
            ours.encode(&request(ApiKey::Fetch, version, &[]), &[], |part| {
                let (Part::Encoded(bytes) | Part::Records(bytes)) = part;
                frame.extend_from_slice(&bytes);
            })
            .unwrap();
            let body = response_body(frame.into(), ApiKey::Fetch, version);
            assert_eq!(body, encoded(&expected, version));
        }
    }
}

#[test]
fn a_response_too_large_for_its_size_prefix_sends_nothing() {
    let partition = Partition { records_bytes: 1 << 30, ..partition_of(Vec::new()) };
    let response = FetchResponse { error: None, session_id: 0, partitions: vec![partition; 2] };
    let outcome =
        response.encode(&request(ApiKey::Fetch, 13, &[]), &[], |part| panic!("sent {part:?}"));
    assert!(matches!(outcome, Err(BadRequest::Unencodable { .. })));
}

#[test]
fn hints_and_the_preferred_replica_are_read_back_by_the_reference() {
    let leader = CurrentLeader { id: NodeId(3), epoch: LeaderEpoch(8) };
    let endpoint =
        LeaderEndpoint { id: leader.id, host: "b3".into(), port: 9094, rack: Some("r".into()) };
    let partition = Partition {
        current_leader: Some(leader),
        preferred_replica: Some(NodeId(2)),
        diverging_epoch: Some((LeaderEpoch(1), Offset(5))),
        ..partition_of(Vec::new())
    };
    let mut frame = Vec::new();
    let response = FetchResponse { error: None, session_id: 0, partitions: vec![partition] };
    response
        .encode(&request(ApiKey::Fetch, 16, &[]), &[endpoint], |part| {
            let (Part::Encoded(bytes) | Part::Records(bytes)) = part;
            frame.extend_from_slice(&bytes);
        })
        .unwrap();
    let mut body = Bytes::from(response_body(frame.into(), ApiKey::Fetch, 16).to_vec());
    let read: reference::FetchResponse =
        kafka_protocol::protocol::Decodable::decode(&mut body, 16).unwrap();
    let (partition, node) = (&read.responses[0].partitions[0], &read.node_endpoints[0]);
    assert_eq!(
        (partition.current_leader.leader_id.0, partition.current_leader.leader_epoch),
        (3, 8)
    );
    assert_eq!((partition.preferred_read_replica.0, partition.diverging_epoch.end_offset), (2, 5));
    assert_eq!(
        (node.node_id.0, &*node.host, node.port, node.rack.as_deref()),
        (3, "b3", 9094, Some("r"))
    );
}
