//! The two fields in which a reply tells how something went.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::protocol::ApiError;
use crate::types::limits::MAX_ALTERED_ENTITIES_PER_REQUEST;

pub fn code_of(error: Option<ResponseError>) -> i16 {
    error.map_or(0, |error| error.code())
}

pub fn code_and_message(error: Option<ApiError>) -> (i16, Option<StrBytes>) {
    error.map_or((0, None), |error| (error.code.code(), error.message.map(StrBytes::from)))
}

pub fn group_code_and_message(error: ApiError) -> (i16, Option<StrBytes>) {
    let message = "The group's records exceed max.message.bytes of __consumer_offsets.";
    code_and_message(Some(match error.code {
        ResponseError::MessageTooLarge => ApiError::new(ResponseError::InvalidRequest, message),
        _ => error,
    }))
}

/// Older versions of the transactional requests have INVALID_PRODUCER_EPOCH for a fenced producer.
pub fn fencing_code<T>(outcome: Result<T, ResponseError>, knows_producer_fenced: bool) -> i16 {
    match outcome {
        Ok(_) => 0,
        Err(ResponseError::ProducerFenced) if !knows_producer_fenced => {
            ResponseError::InvalidProducerEpoch.code()
        }
        Err(error) => error.code(),
    }
}

/// For a reply that explains its errors.
pub fn denial(code: ResponseError) -> ApiError {
    ApiError::new(code, "The ACLs do not allow this.")
}

pub fn check_entity_count(count: usize) -> Result<(), ApiError> {
    if count <= MAX_ALTERED_ENTITIES_PER_REQUEST {
        return Ok(());
    }
    let message = format!("One request may make {MAX_ALTERED_ENTITIES_PER_REQUEST} changes.");
    Err(ApiError::new(ResponseError::PolicyViolation, message))
}
