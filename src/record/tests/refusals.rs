use super::*;
use crate::types::limits::MAX_RECORD_ERRORS;

fn changed(batch: &Batch, position: usize, bytes: &[u8]) -> Vec<u8> {
    let mut encoded = batch.encode().to_vec();
    encoded[position..position + bytes.len()].copy_from_slice(bytes);
    encoded
}

#[test]
fn a_partition_takes_exactly_one_whole_batch_of_format_2() {
    let good = two_records().encode();
    let with_length = |length: i32| changed(&two_records(), 8, &length.to_be_bytes());
    let with_magic = |magic| Batch { magic, ..two_records() }.encode().to_vec();
    for (records, code) in [
        (vec![], InvalidRecord),
        (good[..good.len() - 1].to_vec(), InvalidRecord),
        (good.repeat(2), InvalidRecord),
        ([&good[..], &[0; 20]].concat(), CorruptMessage),
        (with_length(-1), CorruptMessage),
        (with_length(13), CorruptMessage),
        (with_length(30), CorruptMessage),
        (with_magic(0), InvalidRecord),
        (with_magic(1), InvalidRecord),
        (with_magic(3), CorruptMessage),
        (with_magic(-1), CorruptMessage),
    ] {
        let rejection = validate(records.clone(), &topic(&[])).unwrap_err();
        assert_eq!(
            (rejection.error.code, rejection.reports_log_start),
            (code, false),
            "{records:?}"
        );
    }
    let with_a_cut_second = validate([&good[..], &good[..30]].concat(), &topic(&[])).unwrap();
    assert_eq!(joined(&with_a_cut_second), good);
}

#[test]
fn a_header_must_agree_with_itself_and_its_records() {
    for codec in Codec::ALL {
        let good = || two_records().codec(codec);
        for batch in [
            Batch { base_offset: 5, ..good() },
            Batch::new([]).codec(codec),
            Batch { last_offset_delta: 5, ..good() },
            Batch { record_count: 1, last_offset_delta: 0, ..good() },
            Batch { record_count: i32::MAX, last_offset_delta: i32::MAX - 1, ..good() },
            Batch { record_count: i32::MIN, last_offset_delta: i32::MAX, ..good() },
            Batch { flags: Batch::CONTROL, ..good() },
            good().producer(4, 0, -1),
        ] {
            let rejection = validate(batch.encode(), &topic(&[])).unwrap_err();
            assert_eq!((rejection.error.code, rejection.reports_log_start), (InvalidRecord, true));
        }
    }
    let unknown_codec = Batch { flags: 5, ..two_records() };
    assert_eq!(refusal(unknown_codec.encode(), &topic(&[])), Some(UnknownServerError));
}

#[test]
fn base_offset_is_checked_before_size_and_size_before_crc() {
    let size = two_records().encode().len();
    let limited = |bytes: usize| topic(&[("max.message.bytes", &bytes.to_string())]);
    let bad_crc = |batch| changed(&batch, HEADER_BYTES + 6, b"?");
    let moved = Batch { base_offset: 5, ..two_records() };
    assert_eq!(refusal(bad_crc(moved), &limited(size - 1)), Some(InvalidRecord));
    assert_eq!(refusal(bad_crc(two_records()), &limited(size - 1)), Some(MessageTooLarge));
    assert_eq!(refusal(bad_crc(two_records()), &limited(size)), Some(CorruptMessage));
}

#[test]
fn lengths_inside_a_record_must_not_lie() {
    let good: &[u8] = &[12, 0, 0, 0, 1, 1, 0];
    let bad: [&[u8]; 9] = [
        &[14, 0, 0, 0, 1, 1, 0],                            // longer than the batch
        &[10, 0, 0, 0, 1, 1, 0],                            // shorter than its fields
        &[1, 0, 0, 0, 1, 1, 0],                             // of negative length
        &[14, 0, 0, 0, 1, 1, 0, 0],                         // a byte after the headers
        &[12, 0, 0, 0, 100, 1, 0],                          // a key beyond the record
        &[12, 0, 0, 0, 1, 1, 1],                            // a negative count of headers
        &[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f], // two billion headers
        &[16, 0, 0, 0, 1, 1, 2, 1, 1],                      // a null header key
        &[22, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0], // a varint of six bytes
    ];
    for codec in Codec::ALL {
        let batch = |record| Batch::of([""]).codec(codec).encode_with_body(&codec.compress(record));
        assert_eq!(refusal(batch(good), &topic(&[])), None);
        for record in bad {
            assert_eq!(refusal(batch(record), &topic(&[])), Some(InvalidRecord), "{record:?}");
        }
    }
}

#[test]
fn zstd_needs_produce_v7() {
    let at = |version| {
        let records = two_records().codec(Codec::Zstd).encode();
        Validator::default().validate(
            records,
            &topic(&[]),
            version,
            NOW_MS,
            &mut Default::default(),
        )
    };
    assert_eq!(at(6).unwrap_err().error.code, UnsupportedCompressionType);
    assert!(at(7).is_ok());
}

#[test]
fn faulty_records_are_named_and_a_bad_timestamp_outranks_a_missing_key() {
    let topic = topic(&[
        ("cleanup.policy", "compact"),
        ("message.timestamp.before.max.ms", "2000"),
        ("message.timestamp.after.max.ms", "10"),
    ]);
    let at = |timestamp| Record::new("").key("").at(timestamp);
    let faults = |records: Vec<Record>| {
        let rejection = validate(Batch::new(records).encode(), &topic).unwrap_err();
        let indexes = rejection.record_errors.iter().map(|error| error.batch_index);
        (rejection.error.code, indexes.collect::<Vec<_>>())
    };
    let keyless = || Record::new("");
    assert_eq!(faults(vec![at(NOW_MS), keyless(), keyless()]), (InvalidRecord, vec![1, 2]));
    assert_eq!(
        faults(vec![keyless(), at(NOW_MS + 11), keyless()]),
        (InvalidTimestamp, vec![0, 1, 2])
    );
    let times = [NOW_MS - 2001, NOW_MS - 2000, -1, NOW_MS + 10, NOW_MS + 11, i64::MIN, i64::MAX];
    assert_eq!(faults(times.map(at).to_vec()), (InvalidTimestamp, vec![0, 4, 5, 6]));
    assert_eq!(faults(vec![keyless(); MAX_RECORD_ERRORS + 1]).1.len(), MAX_RECORD_ERRORS);
}

#[test]
fn a_client_may_not_set_log_append_time_on_such_a_topic() {
    let batch = Batch { flags: Batch::LOG_APPEND_TIME, ..two_records() };
    let topic = topic(&[("message.timestamp.type", "LogAppendTime")]);
    assert_eq!(refusal(batch.encode(), &topic), Some(InvalidTimestamp));
}

#[test]
fn a_batch_must_fit_a_segment() {
    let topic = topic(&[("segment.bytes", "1048576"), ("max.message.bytes", "3000000")]);
    assert_eq!(refusal(Batch::of([vec![0; 1 << 20]]).encode(), &topic), Some(RecordListTooLarge));
}

#[test]
fn only_compressed_records_are_held_to_the_decompressed_limit() {
    let topic = topic(&[("max.decompressed.message.bytes", "20")]);
    let batch = |value_bytes, codec| Batch::of([vec![0; value_bytes]]).codec(codec).encode();
    assert_eq!(refusal(batch(14, Codec::Gzip), &topic), None);
    assert_eq!(refusal(batch(15, Codec::Gzip), &topic), Some(InvalidRecord));
    assert_eq!(refusal(batch(15, Codec::None), &topic), None);
}
