//! Our codecs are checked against `kafka-protocol`'s at every version.

mod fetch;
mod framing;
mod produce;

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uuid::Uuid;

use super::{Api, Request, TopicKey};
use crate::types::TopicId;

const CORRELATION_ID: i32 = -7;

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

fn versions(api: ApiKey) -> RangeInclusive<i16> {
    Api::find(api as i16).unwrap().served.clone()
}

fn encoded(message: &impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

/// Without its size prefix.
fn frame(api: ApiKey, version: i16, body: &[u8]) -> Bytes {
    let header = RequestHeader::default()
        .with_request_api_key(api as i16)
        .with_request_api_version(version)
        .with_correlation_id(CORRELATION_ID)
        .with_client_id(Some("client".into()))
        .with_unknown_tagged_field(9, Bytes::from_static(b"ignored"));
    [&encoded(&header, api.request_header_version(version)), body].concat().into()
}

fn request(api: ApiKey, version: i16, body: &[u8]) -> Request {
    Request::parse(frame(api, version, body)).unwrap()
}

/// Checks a response's size prefix and header, and returns the rest.
fn response_body(mut frame: Bytes, api: ApiKey, version: i16) -> Bytes {
    assert_eq!(frame.get_i32() as usize, frame.len());
    let header = ResponseHeader::decode(&mut frame, api.response_header_version(version)).unwrap();
    assert_eq!(header.correlation_id, CORRELATION_ID);
    frame
}

/// Both ways to refer to the topic with this number.
fn topic(number: usize) -> (TopicName, Uuid) {
    let name = StrBytes::from("t".repeat(1 + 70 * number));
    (name.into(), Uuid::from_u128(number as u128 + 1))
}

fn topic_key(number: usize, version: i16) -> TopicKey {
    let (name, id) = topic(number);
    if version >= 13 { TopicKey::Id(TopicId(id)) } else { TopicKey::Name(name.0) }
}

fn any_error() -> impl Strategy<Value = Option<ResponseError>> {
    (-1..5i16).prop_map(ResponseError::try_from_code)
}

fn any_bytes() -> impl Strategy<Value = Bytes> {
    (0..300usize, any::<u8>()).prop_map(|(length, byte)| vec![byte; length].into())
}
