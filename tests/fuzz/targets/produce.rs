//! A version and a Produce's body: whatever our decoder accepts, the protocol library reads alike.

use bytes::Bytes;
use harness::{Batch, requests};
use hotspool::protocol::produce::{PartitionResponse, ProduceRequest};
use hotspool::protocol::{ApiError, Request, TopicKey};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{self, ApiKey};
use kafka_protocol::protocol::Encodable;

const OLDEST_VERSION: i16 = 3;
const VERSIONS: u8 = 11;

pub fn samples() -> Vec<Vec<u8>> {
    let sample = |choice: u8| {
        let batches = (0..2).map(|index| (index, Batch::of(["value"]).encode()));
        let mut input = vec![choice];
        requests::produce("a", batches).encode(&mut input, version(choice)).unwrap();
        input
    };
    (0..VERSIONS).map(sample).collect()
}

fn version(choice: u8) -> i16 {
    OLDEST_VERSION + i16::from(choice % VERSIONS)
}

pub fn check(input: &[u8]) {
    let Some((&choice, body)) = input.split_first() else { return };
    let (version, body) = (version(choice), Bytes::copy_from_slice(body));
    let request = Request {
        api: ApiKey::Produce,
        version,
        correlation_id: 1,
        client_id: None,
        body,
        throttle_time_ms: 0,
    };
    let (ours, theirs) =
        (ProduceRequest::decode(&request), request.decode::<messages::ProduceRequest>());
    let Ok(ours) = ours else { return };

    let refusal = || PartitionResponse::rejected(ApiError::from(ResponseError::CorruptMessage));
    let responses: Vec<_> = ours.partitions.iter().map(|_| refusal()).collect();
    let reply = ours.encode_response(&request, &responses, &[]).unwrap().slice(4..);
    let reply = harness::decode_response::<messages::ProduceRequest>(version, reply).unwrap().1;
    let answered = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
    assert!(answered.map(|it| it.index).eq(ours.partitions.iter().map(|it| it.index)));

    // Kafka mends names that are not UTF-8, as we do. The library refuses them.
    let Ok(theirs) = theirs else { return };
    assert_eq!((ours.acks, ours.timeout_ms), (theirs.acks, theirs.timeout_ms));
    assert_eq!(ours.transactional_id, theirs.transactional_id.map(|id| id.0));
    assert_eq!(ours.topics.len(), theirs.topic_data.len());
    for (topic, expected) in ours.topics.iter().zip(theirs.topic_data) {
        match &topic.topic {
            TopicKey::Name(name) => assert_eq!(*name, expected.name.0),
            TopicKey::Id(id) => assert_eq!(id.0, expected.topic_id),
        }
        let partitions = ours.partitions[topic.partitions.clone()].iter();
        let expected = expected.partition_data.into_iter();
        assert!(
            (partitions.map(|it| (it.index, it.records.clone())))
                .eq(expected.map(|it| (it.index, it.records.unwrap_or_default())))
        );
    }
}
