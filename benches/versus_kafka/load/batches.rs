//! Record batches: prebuilt ones whose header is stamped for each send, and fetched ones.

use std::rc::Rc;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use crc32c::{crc32c, crc32c_combine};
use fastrand::Rng;
use harness::{Batch, Record};

use super::Shape;
use super::wire::patch;

const LENGTH_AT: usize = 8;
const LENGTH_END: usize = 12;
const CRC_AT: usize = 17;
const CRC_END: usize = 21;
const BASE_TIMESTAMP_AT: usize = 27;
const MAX_TIMESTAMP_AT: usize = 35;
const PRODUCER_ID_AT: usize = 43;
const BASE_SEQUENCE_AT: usize = 53;
const RECORD_COUNT_AT: usize = 57;
const HEADER_BYTES: usize = 61;

/// Enough different batches that a branch predictor cannot learn a decompression by heart.
const TEMPLATES: usize = 32;
const TEMPLATES_MAX_BYTES: usize = 2 << 20;

pub struct Stamp {
    pub timestamp_ms: i64,
    pub producer_id: i64,
    pub base_sequence: i32,
}

pub struct Template {
    bytes: Bytes,
    body_crc: u32,
    /// A CRC is linear, so each bit of the header's CRC has a fixed effect on the whole batch's.
    /// `crc32c_combine` works those out anew at each call, which costs more than a request.
    header_bit_effects: [u32; 32],
}

impl Template {
    fn new(bytes: Bytes) -> Self {
        let body = &bytes[HEADER_BYTES..];
        let header_bit_effects = std::array::from_fn(|bit| crc32c_combine(1 << bit, 0, body.len()));
        Self { body_crc: crc32c(body), header_bit_effects, bytes }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Rewrites the header of a copy of this batch, without reading its body.
    pub fn stamp(&self, batch: &mut [u8], stamp: Stamp) {
        patch(batch, BASE_TIMESTAMP_AT, stamp.timestamp_ms.to_be_bytes());
        patch(batch, MAX_TIMESTAMP_AT, stamp.timestamp_ms.to_be_bytes());
        patch(batch, PRODUCER_ID_AT, stamp.producer_id.to_be_bytes());
        patch(batch, BASE_SEQUENCE_AT, stamp.base_sequence.to_be_bytes());
        let header_crc = crc32c(&batch[CRC_END..HEADER_BYTES]);
        let crc = (0..32).fold(self.body_crc, |crc, bit| {
            crc ^ (self.header_bit_effects[bit] * ((header_crc >> bit) & 1))
        });
        patch(batch, CRC_AT, crc.to_be_bytes());
    }
}

pub fn templates(shape: &Shape, random: &mut Rng) -> Vec<Rc<Template>> {
    let count = TEMPLATES_MAX_BYTES / (shape.records_per_batch * shape.value_bytes);
    let mut record = || {
        let record = Record::new(json_like(shape.value_bytes, random));
        if shape.keyed {
            record.key(format!("user-{:07}", random.u32(..10_000_000)))
        } else {
            record
        }
    };
    (0..count.clamp(1, TEMPLATES))
        .map(|_| Batch::new((0..shape.records_per_batch).map(|_| record())))
        .map(|batch| Rc::new(Template::new(batch.codec(shape.codec).producer(0, 0, 0).encode())))
        .collect()
}

pub fn json_like(bytes: usize, random: &mut Rng) -> String {
    const EVENTS: [&str; 5] = ["created", "authorized", "captured", "refunded", "declined"];
    const COUNTRIES: [&str; 6] = ["BR", "DE", "IN", "JP", "NG", "US"];
    let mut text = String::new();
    while text.len() < bytes {
        text += &format!(
            concat!(
                r#"{{"id":"{:012x}","event":"payment.{}","account":{},"amount":{}.{:02},"#,
                r#""currency":"USD","country":"{}","channel":"web","retry":{},"#,
                r#""page":"/checkout/confirm?cart={}","agent":"Mozilla/5.0 (X11; Linux)"}}"#,
            ),
            random.u64(..1 << 48),
            EVENTS[random.usize(..EVENTS.len())],
            random.u32(..1_000_000),
            random.u32(..1000),
            random.u32(..100),
            COUNTRIES[random.usize(..COUNTRIES.len())],
            random.bool(),
            random.u32(..100_000),
        );
    }
    text.truncate(bytes);
    text
}

/// The header of a batch that a consumer received.
pub struct Fetched {
    pub base_offset: i64,
    pub producer_id: i64,
    pub base_sequence: i32,
    pub records: i32,
    pub bytes: usize,
}

/// Takes the first batch and checks its CRC. A fetch may end in a cut batch, which gives `None`.
pub fn take_checked(records: &mut &[u8]) -> Result<Option<Fetched>> {
    let Some(mut length) = records.get(LENGTH_AT..LENGTH_END) else { return Ok(None) };
    let bytes = LENGTH_END + length.get_u32() as usize;
    ensure!(bytes >= HEADER_BYTES, "a batch is shorter than its header");
    let Some(batch) = records.split_off(..bytes) else { return Ok(None) };
    let field = |at: usize| &batch[at..];
    let base_offset = field(0).get_i64();
    let intact = field(CRC_AT).get_u32() == crc32c(field(CRC_END));
    ensure!(intact, "the batch at offset {base_offset} has a wrong CRC");
    Ok(Some(Fetched {
        base_offset,
        producer_id: field(PRODUCER_ID_AT).get_i64(),
        base_sequence: field(BASE_SEQUENCE_AT).get_i32(),
        records: field(RECORD_COUNT_AT).get_i32(),
        bytes,
    }))
}
