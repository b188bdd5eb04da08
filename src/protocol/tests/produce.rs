use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{self as reference};
use proptest::collection::vec;
use proptest::option;

use super::*;
use crate::protocol::produce::{PartitionResponse, ProduceRequest, RecordError, Rejection};
use crate::protocol::{ApiError, BadRequest};
use crate::types::Offset;
use crate::types::limits::MAX_PRODUCE_PARTITIONS;

type Partitions = Vec<(i32, Option<Bytes>)>;

fn reference_request(topics: &[Partitions]) -> reference::ProduceRequest {
    let tagged = || Bytes::from_static(b"ignored");
    let partition = |(index, records): &(i32, Option<Bytes>)| {
        PartitionProduceData::default()
            .with_index(*index)
            .with_records(records.clone())
            .with_unknown_tagged_field(3, tagged())
    };
    let topics = topics.iter().enumerate().map(|(number, partitions)| {
        TopicProduceData::default()
            .with_name(topic(number).0)
            .with_topic_id(topic(number).1)
            .with_partition_data(partitions.iter().map(partition).collect())
            .with_unknown_tagged_field(200, tagged())
    });
    reference::ProduceRequest::default().with_topic_data(topics.collect())
}

fn decode(body: &[u8], version: i16) -> Result<ProduceRequest, BadRequest> {
    ProduceRequest::decode(&request(ApiKey::Produce, version, body))
}

fn any_topics() -> impl Strategy<Value = Vec<Partitions>> {
    vec(vec((any::<i32>(), option::of(any_bytes())), 0..4), 0..4)
}

fn any_response() -> impl Strategy<Value = PartitionResponse> {
    let record_error = (any::<i32>(), ".{0,60}")
        .prop_map(|(batch_index, message)| RecordError { batch_index, message });
    (any::<[i64; 3]>(), any_error(), option::of(".{0,60}"), vec(record_error, 0..3)).prop_map(
        |(numbers, error, message, record_errors)| PartitionResponse {
            base_offset: Offset(numbers[0]),
            log_append_time_ms: numbers[1],
            log_start_offset: Offset(numbers[2]),
            rejection: error.map(|code| {
                Box::new(Rejection { record_errors, ..ApiError { code, message }.into() })
            }),
        },
    )
}

fn reference_response(index: i32, response: &PartitionResponse) -> PartitionProduceResponse {
    let expected = PartitionProduceResponse::default()
        .with_index(index)
        .with_base_offset(response.base_offset.0)
        .with_log_append_time_ms(response.log_append_time_ms)
        .with_log_start_offset(response.log_start_offset.0);
    let Some(rejection) = response.rejection.clone() else { return expected };
    let record_errors = rejection.record_errors.into_iter().map(|error| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(error.batch_index)
            .with_batch_index_error_message(Some(error.message.into()))
    });
    expected
        .with_error_code(rejection.error.code.code())
        .with_error_message(rejection.error.message.map(Into::into))
        .with_record_errors(record_errors.collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn requests_decode_as_they_were_encoded(
        topics in any_topics(),
        id in option::of(".{0,60}"),
        (acks, timeout_ms) in any::<(i16, i32)>(),
    ) {
        let sent = reference_request(&topics)
            .with_transactional_id(id.clone().map(|id| StrBytes::from(id).into()))
            .with_acks(acks)
            .with_timeout_ms(timeout_ms);
        for version in versions(ApiKey::Produce) {
            let ours = decode(&encoded(&sent, version), version).unwrap();
            assert_eq!(ours.transactional_id.as_deref(), id.as_deref());
            assert_eq!((ours.acks, ours.timeout_ms), (acks, timeout_ms));
            assert_eq!(ours.topics.len(), topics.len());
            for (number, data) in ours.topics.iter().enumerate() {
                assert_eq!(data.topic, topic_key(number, version));
                let partitions = ours.partitions[data.partitions.clone()].iter();
                let expected = topics[number].iter().cloned();
                assert!(partitions.map(|data| (data.index, data.records.clone()))
                    .eq(expected.map(|(index, records)| (index, records.unwrap_or_default()))));
            }
        }
    }

    #[test]
    fn a_cut_request_is_refused_and_a_damaged_one_does_not_panic(
        topics in any_topics(),
        position in any::<prop::sample::Index>(),
        byte in any::<u8>(),
    ) {
        for version in versions(ApiKey::Produce) {
            let mut body = encoded(&reference_request(&topics), version);
            let position = position.index(body.len());
            assert!(matches!(decode(&body[..position], version), Err(BadRequest::Malformed { .. })));
            body[position] = byte;
            drop(decode(&body, version));
        }
    }

    #[test]
    fn responses_are_byte_for_byte_the_reference(
        topics in any_topics(),
        responses in vec(any_response(), 9),
    ) {
        let mut unused = responses.iter();
        let expected = topics.iter().enumerate().filter(|(_, partitions)| !partitions.is_empty());
        let expected = expected.map(|(number, partitions)| {
            let partitions = partitions.iter().zip(&mut unused);
            let partitions = partitions.map(|((index, _), ours)| reference_response(*index, ours));
            TopicProduceResponse::default()
                .with_name(topic(number).0)
                .with_topic_id(topic(number).1)
                .with_partition_responses(partitions.collect())
        });
        let expected = reference::ProduceResponse::default().with_responses(expected.collect());
        for version in versions(ApiKey::Produce) {
            let body = encoded(&reference_request(&topics), version);
            let request = request(ApiKey::Produce, version, &body);
            let produce = ProduceRequest::decode(&request).unwrap();
            let frame = produce.encode_response(&request, &responses[..produce.partitions.len()], &[]);
            let body = response_body(frame.unwrap(), ApiKey::Produce, version);
            assert_eq!(body, encoded(&expected, version));
        }
    }
}

#[test]
fn records_are_slices_of_the_frame() {
    let sent = reference_request(&[vec![(0, Some(Bytes::from_static(b"records")))]]);
    let request = request(ApiKey::Produce, 13, &encoded(&sent, 13));
    let produce = ProduceRequest::decode(&request).unwrap();
    assert!(request.body.as_ptr_range().contains(&produce.partitions[0].records.as_ptr()));
    assert!(!produce.partitions.spilled() && !produce.topics.spilled());
}

#[test]
fn the_partitions_of_all_topics_count_toward_one_limit() {
    let half = vec![(0, None); MAX_PRODUCE_PARTITIONS / 2];
    let at_limit = reference_request(&[half.clone(), half.clone()]);
    assert_eq!(decode(&encoded(&at_limit, 3), 3).unwrap().partitions.len(), MAX_PRODUCE_PARTITIONS);
    let beyond = reference_request(&[half.clone(), half, vec![(0, None)]]);
    assert!(matches!(decode(&encoded(&beyond, 3), 3), Err(BadRequest::TooManyItems { .. })));
}
