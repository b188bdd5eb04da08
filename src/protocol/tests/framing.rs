use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiVersionsResponse, CreateTopicsRequest, FetchRequest, FetchResponse, MetadataRequest,
};
use proptest::collection::vec;

use super::*;
use crate::protocol::{APIS, BadRequest, SHARE_STATE_APIS, check_frame_start};
use crate::types::limits::{
    MAX_LIST_REQUEST_BYTES, MAX_REQUEST_ARRAY_ELEMENTS, MAX_REQUEST_FIELDS,
};

const MAX_BYTES: usize = 100 << 20;

fn check(size: usize, key: i16) -> Result<(), BadRequest> {
    check_frame_start(&[&(size as i32).to_be_bytes()[..], &key.to_be_bytes()].concat(), MAX_BYTES)
}

#[test]
fn a_frame_is_judged_by_its_first_bytes() {
    assert_eq!(check(MAX_BYTES, 0), Ok(()));
    assert_eq!(check(MAX_LIST_REQUEST_BYTES, 3), Ok(()));
    assert_eq!(check_frame_start(&[0x7f; 3], MAX_BYTES), Ok(()));
    assert!(matches!(check(MAX_BYTES + 1, 0), Err(BadRequest::FrameTooLarge { .. })));
    assert!(matches!(check(MAX_BYTES, 3), Err(BadRequest::FrameTooLargeForApi { .. })));
    assert_eq!(check(usize::MAX, 0), Err(BadRequest::FrameTooShort { bytes: -1 }));
    assert_eq!(check(0, 0), Err(BadRequest::FrameTooShort { bytes: 0 }));
    assert_eq!(check(100, 999), Err(BadRequest::UnknownApi { key: 999 }));
}

#[test]
fn other_protocols_are_named_whatever_the_size_limit() {
    for max_bytes in [MAX_BYTES, i32::MAX as usize] {
        assert_eq!(check_frame_start(b"GET / HTTP/1.1", max_bytes), Err(BadRequest::Http));
        assert_eq!(check_frame_start(&[0x16, 3, 1, 2, 0, 1], max_bytes), Err(BadRequest::Tls));
    }
}

#[test]
fn headers_are_read_at_every_served_version_and_no_other() {
    for api in APIS.iter().chain(SHARE_STATE_APIS) {
        let known = api.key.valid_versions();
        let oldest = api.served.start().max(api.advertised.start());
        assert!(known.min <= *oldest && *api.served.end() <= known.max, "{api:?}");
        for version in -1..20 {
            let parsed = Request::parse(frame(api.key, version, b"body"));
            if !api.served.contains(&version) && api.key != ApiKey::ApiVersions {
                let expected = BadRequest::UnsupportedVersion { api: api.key, version };
                assert_eq!(parsed.unwrap_err(), expected);
                continue;
            }
            let request = parsed.unwrap();
            assert_eq!((request.api, request.version), (api.key, version));
            assert_eq!(request.correlation_id, CORRELATION_ID);
            assert_eq!(request.client_id.as_deref(), Some("client"));
            assert_eq!(request.body, b"body"[..]);
        }
    }
}

#[test]
fn a_client_id_may_be_null_or_not_utf8() {
    let client_id = |field: &[u8]| {
        Request::parse([b"\0\x03\0\0\0\0\0\0", field].concat().into()).unwrap().client_id
    };
    assert_eq!(client_id(b"\xff\xff"), None);
    assert_eq!(client_id(b"\0\x02a\xff").as_deref(), Some("a\u{fffd}"));
}

#[test]
fn a_too_new_api_versions_request_is_answered_in_the_layout_of_v0() {
    let response = ApiVersionsResponse::default().with_error_code(35);
    for (version, layout) in [(4, 4), (99, 0)] {
        let request = request(ApiKey::ApiVersions, version, &[]);
        assert_eq!(request.version_is_served(), version == layout);
        let body = response_body(request.encode(&response).unwrap(), ApiKey::ApiVersions, 0);
        assert_eq!(body, encoded(&response, layout));
    }
}

#[test]
fn a_field_that_the_version_lacks_fails_the_encoding_unless_it_is_ignorable() {
    let request = request(ApiKey::Fetch, 4, &[]);
    assert!(request.encode(&FetchResponse::default().with_error_code(1)).is_ok());
    let outcome = request.encode(&FetchResponse::default().with_session_id(1));
    assert!(matches!(outcome, Err(BadRequest::Unencodable { .. })));
}

fn round_trip<T: Encodable + Decodable>(
    api: ApiKey,
    version: i16,
    sent: &T,
) -> Result<T, BadRequest> {
    request(api, version, &encoded(sent, version)).decode()
}

#[test]
fn large_requests_of_real_users_fit() {
    let topic = FetchTopic::default().with_partitions(vec![FetchPartition::default()]);
    let many_topics = vec![topic; 50_000];
    let one_topic = vec![FetchTopic::default().with_partitions(vec![Default::default(); 140_000])];
    for topics in [many_topics, one_topic] {
        let fetch = FetchRequest::default().with_topics(topics);
        assert!(round_trip(ApiKey::Fetch, 12, &fetch).unwrap() == fetch);
    }
    let topics = vec![MetadataRequestTopic::default(); 100_000];
    let metadata = MetadataRequest::default().with_topics(Some(topics));
    assert!(round_trip(ApiKey::Metadata, 13, &metadata).unwrap() == metadata);
}

#[test]
fn an_array_count_reserves_no_more_than_the_limit() {
    let decode = |count: usize, bytes: usize| {
        let body = [&(count as i32).to_be_bytes()[..], &vec![0; bytes]].concat();
        request(ApiKey::Metadata, 1, &body).decode::<MetadataRequest>().unwrap_err()
    };
    assert!(matches!(decode(i32::MAX as usize, 10), BadRequest::Malformed { .. }));
    assert!(matches!(
        decode(MAX_REQUEST_ARRAY_ELEMENTS + 1, 1 << 20),
        BadRequest::TooManyItems { limit: MAX_REQUEST_ARRAY_ELEMENTS, .. }
    ));
}

#[test]
fn tiny_elements_in_nested_arrays_are_counted_together() {
    let topic = CreatableTopic::default().with_configs(vec![CreatableTopicConfig::default(); 1000]);
    let create = CreateTopicsRequest::default().with_topics(vec![topic; 100]);
    assert!(matches!(
        round_trip(ApiKey::CreateTopics, 7, &create),
        Err(BadRequest::TooManyItems { limit: MAX_REQUEST_FIELDS, .. })
    ));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_header_is_refused(position in any::<prop::sample::Index>(), version in 0..=13i16) {
        let frame = frame(ApiKey::Metadata, version, &[]);
        let outcome = Request::parse(frame.slice(..position.index(frame.len())));
        assert!(matches!(outcome, Err(BadRequest::MalformedHeader(_))));
    }

    /// Small bytes make plausible counts, so that decoding gets some way in.
    #[test]
    fn the_bounds_change_nothing_for_a_small_body(body in vec(prop_oneof![5 => 0..3u8, 1 => any::<u8>()], 0..80)) {
        for version in versions(ApiKey::Fetch) {
            let bounded = request(ApiKey::Fetch, version, &body).decode::<FetchRequest>();
            assert_eq!(bounded.ok(), FetchRequest::decode(&mut &body[..], version).ok());
        }
    }
}
