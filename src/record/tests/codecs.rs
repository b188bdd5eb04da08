use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::*;
use crate::record::codec::RETAINED_BYTES;
use crate::types::limits::MAX_EXPANDED_BATCH_BYTES;

fn compressing_codecs() -> impl Iterator<Item = Codec> {
    Codec::ALL.into_iter().filter(|&codec| codec != Codec::None)
}

/// About 400 KB that compress as text does.
fn text_batch() -> Batch {
    let mut random = fastrand::Rng::with_seed(1);
    let line =
        |_| format!("{{\"user\":{},\"page\":\"/{}\"}}", random.u32(..), random.u8(..)).repeat(3);
    Batch::of((0..4000).map(line))
}

/// The outcome for `two_records` with `body` for its compressed form, which must have taken next
/// to no memory.
fn refusal_of_body(codec: Codec, body: &[u8]) -> Option<ResponseError> {
    let mut validator = Validator::default();
    let records = two_records().codec(codec).encode_with_body(body);
    let outcome = validate_with(&mut validator, records, &topic(&[]));
    assert!(validator.decompressor.buffer.len() <= 64 << 10);
    outcome.err().map(|rejection| rejection.error.code)
}

fn lz4(frame: FrameInfo) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(&two_records().plain_body()).unwrap();
    encoder.finish().unwrap()
}

/// One uncompressed block, in a frame that claims a window of `2^window_log` bytes.
fn zstd_frame(window_log: u8) -> Vec<u8> {
    let plain = two_records().plain_body();
    let block_header = ((plain.len() as u32) << 3 | 1).to_le_bytes();
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3], &block_header[..3], &plain].concat()
}

#[test]
fn the_buffer_grows_and_a_context_outlives_a_broken_stream() {
    for codec in compressing_codecs() {
        let (batch, mut validator) = (text_batch().codec(codec), Validator::default());
        let body = codec.compress(&batch.plain_body());
        for broken in [&body[..body.len() / 2], &body[..body.len() - 1], b"junkjunkjunkjunk"] {
            let outcome =
                validate_with(&mut validator, batch.encode_with_body(broken), &topic(&[]));
            assert_eq!(outcome.unwrap_err().error.code, UnknownServerError, "{codec:?}");
            assert!(
                validate_with(&mut validator, batch.encode(), &topic(&[])).is_ok(),
                "{codec:?}"
            );
        }
    }
}

#[test]
fn streams_may_follow_one_another() {
    let plain = two_records().plain_body();
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Zstd] {
        let body = [codec.compress(&plain[..5]), codec.compress(&plain[5..])].concat();
        assert_eq!(refusal_of_body(codec, &body), None, "{codec:?}");
    }
}

#[test]
fn gzip_may_have_optional_header_fields_and_must_have_its_checksum() {
    let builder = flate2::GzBuilder::new().extra([0, 1]).filename("name").comment("comment");
    let mut encoder = builder.write(Vec::new(), Default::default());
    encoder.write_all(&two_records().plain_body()).unwrap();
    let mut body = encoder.finish().unwrap();
    assert_eq!(refusal_of_body(Codec::Gzip, &body), None);
    let checksum_position = body.len() - 8;
    body[checksum_position] ^= 1;
    assert_eq!(refusal_of_body(Codec::Gzip, &body), Some(UnknownServerError));
}

#[test]
fn lz4_frames_are_read_as_java_reads_them() {
    let mut with_everything = lz4(FrameInfo::new()
        .block_size(BlockSize::Max4MB)
        .block_checksums(true)
        .content_checksum(true)
        .content_size(Some(two_records().plain_body().len() as u64)));
    assert_eq!(refusal_of_body(Codec::Lz4, &with_everything), None);
    let (header_checksum, block_checksum) = (14, with_everything.len() - 9);
    for position in [header_checksum, block_checksum] {
        with_everything[position] ^= 1;
        assert_eq!(refusal_of_body(Codec::Lz4, &with_everything), Some(UnknownServerError));
        with_everything[position] ^= 1;
    }
    let linked = lz4(FrameInfo::new().block_mode(BlockMode::Linked));
    assert_eq!(refusal_of_body(Codec::Lz4, &linked), Some(UnknownServerError));
}

#[test]
fn claimed_sizes_allocate_nothing() {
    assert_eq!(refusal_of_body(Codec::Zstd, &zstd_frame(27)), None);
    assert_eq!(refusal_of_body(Codec::Zstd, &zstd_frame(28)), Some(UnknownServerError));
    let two_mebibytes = [0x80, 0x80, 0x80, 0x01, 0, 0];
    assert_eq!(refusal_of_body(Codec::BareSnappy, &two_mebibytes), Some(UnknownServerError));
}

#[test]
fn the_batches_of_a_request_share_a_budget() {
    for codec in compressing_codecs() {
        let (batch, mut validator) = (text_batch().codec(codec), Validator::default());
        let mut budget = RequestBudget::default();
        budget.expanded_bytes = 2 * batch.plain_body().len() - 1;
        let mut next = || validator.validate(batch.encode(), &topic(&[]), 13, NOW_MS, &mut budget);
        assert!(next().is_ok());
        assert_eq!(next().unwrap_err().error.code, MessageTooLarge, "{codec:?}");
        assert_eq!(budget.expanded_bytes, 0);
    }
}

#[test]
fn a_batch_that_expands_without_end_is_refused_and_its_memory_given_back() {
    let mebibyte = Codec::Zstd.compress(&vec![0; 1 << 20]);
    let body = mebibyte.repeat((MAX_EXPANDED_BATCH_BYTES >> 20) + 1);
    let records = two_records().codec(Codec::Zstd).encode_with_body(&body);
    let mut validator = Validator::default();
    let rejection = validate_with(&mut validator, records, &topic(&[])).unwrap_err();
    assert_eq!(rejection.error.code, MessageTooLarge);
    assert!(validator.decompressor.buffer.len() <= RETAINED_BYTES);
}

#[test]
fn the_size_limit_holds_after_recompression_and_the_next_batch_is_unharmed() {
    for (name, codec) in TOPIC_CODECS {
        let other = if codec == Codec::Zstd { Codec::Gzip } else { Codec::Zstd };
        let sent = text_batch().codec(other).encode();
        let limit = sent.len().to_string();
        let topic = topic(&[
            ("compression.type", name),
            ("max.message.bytes", &limit),
            ("compression.gzip.level", "1"),
            ("compression.zstd.level", "-1000"),
        ]);
        let mut validator = Validator::default();
        let rejection = validate_with(&mut validator, sent, &topic).unwrap_err();
        assert_eq!(rejection.error.code, MessageTooLarge, "{name}");
        let valid = validate_with(&mut validator, two_records().codec(other).encode(), &topic);
        assert_eq!(Batch::parse(&joined(&valid.unwrap())).unwrap(), two_records().codec(codec));
    }
}

#[test]
fn bytes_that_do_not_compress_can_be_recompressed() {
    let mut noise = vec![0; 300_000];
    fastrand::Rng::with_seed(2).fill(&mut noise);
    let batch = Batch::of([noise]);
    for (name, codec) in TOPIC_CODECS {
        let topic = topic(&[("compression.type", name), ("compression.gzip.level", "1")]);
        assert!(stored(&batch, &topic) == batch.clone().codec(codec), "{name}");
    }
}

#[test]
fn levels_take_effect_on_one_validator() {
    let mut validator = Validator::default();
    for (codec, low, high) in [("gzip", "1", "9"), ("zstd", "-50", "9")] {
        let mut size_at = |level| {
            let setting = format!("compression.{codec}.level");
            let topic = topic(&[("compression.type", codec), (&setting, level)]);
            validate_with(&mut validator, text_batch().encode(), &topic).unwrap().body.len()
        };
        assert!(size_at(high) < size_at(low), "{codec}");
    }
}

#[test]
fn a_reused_compressor_writes_every_batch_whole() {
    let text = text_batch();
    for (name, codec) in TOPIC_CODECS {
        let mut validator = Validator::default();
        for level in ["1", "-1", "9"] {
            let topic = topic(&[("compression.type", name), ("compression.gzip.level", level)]);
            for records in [4000, 1, 700, 3, 50] {
                let batch = Batch::new(text.records[..records].to_vec());
                let valid = validate_with(&mut validator, batch.encode(), &topic).unwrap();
                assert!(Batch::parse(&joined(&valid)).unwrap() == batch.codec(codec), "{name}");
            }
        }
    }
}

#[test]
fn a_batch_that_compaction_could_grow_past_the_limit_is_refused() {
    let filler = Record::new(vec![0; MAX_EXPANDED_BATCH_BYTES - 9000]);
    let records = (0..1000).map(|_| Record::new("")).chain([filler]);
    let rejection =
        validate(Batch::new(records).codec(Codec::Zstd).encode(), &topic(&[])).unwrap_err();
    assert_eq!(rejection.error.code, MessageTooLarge);
    assert!(rejection.error.message.unwrap().contains("once compacted"));
}
