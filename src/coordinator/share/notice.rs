//! Telling another broker something about a share-partition.
//!
//! A notice travels as a ReadShareGroupStateSummary with a tagged field, which says what it means.

use bytes::Bytes;
use kafka_protocol::messages::{
    ReadShareGroupStateSummaryRequest as Request, ReadShareGroupStateSummaryResponse as Response,
};

use super::calls::ENTRY_BYTES;
use super::{SharePartitionKey, Summarize, Summary, Wire};
use crate::coordinator::peers::Question;

pub struct Notice<const TAG: i32>(SharePartitionKey);

/// To a partition's replicas: the state has been reset or deleted.
pub type ResetNotice = Notice<10_000>;

/// To the group's coordinator: the partition's leader has found no state.
pub type LossNotice = Notice<10_001>;

impl<const TAG: i32> Notice<TAG> {
    pub fn about(key: SharePartitionKey) -> Self {
        Self(key)
    }

    pub fn is_in(request: &Request) -> bool {
        request.unknown_tagged_fields.contains_key(&TAG)
    }

    pub fn keys_in(request: &Request) -> impl Iterator<Item = SharePartitionKey> {
        Summarize::calls(request).filter_map(|(_, call)| Some(call?.0))
    }

    pub fn receipt(request: &Request) -> Response {
        Summarize::response(Summarize::calls(request).map(|(it, _)| (it, Ok(Summary::default()))))
    }
}

impl<const TAG: i32> Question for Notice<TAG> {
    type Request = Request;
    /// Whether it was heard.
    type Answer = bool;

    const VERSION: i16 = <Summarize as Wire>::VERSION;

    fn size_bytes(&self) -> usize {
        ENTRY_BYTES + self.0.group().len()
    }

    fn request(questions: Vec<Self>) -> Request {
        Summarize::request(questions.into_iter().map(|Self(key)| (key, Summarize)))
            .with_unknown_tagged_field(TAG, Bytes::new())
    }

    fn answers(response: Response) -> Vec<bool> {
        Summarize::outcomes(response).iter().map(Result::is_ok).collect()
    }
}
