use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;

use super::*;
use crate::protocol::tests::seeded;
use crate::types::Offset;

fn any_batch() -> impl Strategy<Value = Batch> {
    let bytes = || vec(0..4u8, 0..150).prop_map(Bytes::from);
    let headers = vec((bytes(), option::of(bytes())), 0..3);
    let record = (0..NOW_MS, option::of(bytes()), option::of(bytes()), headers).prop_map(
        |(timestamp, key, value, headers)| Record {
            timestamp,
            key,
            value,
            headers,
            ..Record::new("")
        },
    );
    (vec(record, 1..6), prop::sample::select(&Codec::ALL[..]))
        .prop_map(|(records, codec)| Batch::new(records).codec(codec).producer(7, 1, 40))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_good_batch_is_stored_as_it_came_without_a_copy(batch in any_batch()) {
        let sent = batch.encode();
        let valid = validate(sent.clone(), &topic(&[])).unwrap();
        assert_eq!(joined(&valid), sent);
        assert_eq!(valid.body.as_ptr(), sent[HEADER_BYTES..].as_ptr());
    }

    #[test]
    fn the_max_timestamp_is_mended(batch in any_batch(), max_timestamp in any::<i64>()) {
        assert_eq!(stored(&Batch { max_timestamp, ..batch.clone() }, &topic(&[])), batch);
    }

    #[test]
    fn a_batch_is_stored_in_the_codec_of_its_topic(
        batch in any_batch(),
        (name, codec) in prop::sample::select(&TOPIC_CODECS[..]),
    ) {
        let codec = if codec.id() == batch.codec.id() { batch.codec } else { codec };
        assert_eq!(stored(&batch, &topic(&[("compression.type", name)])), batch.codec(codec));
    }

    #[test]
    fn what_passes_despite_damage_can_be_read(
        batch in any_batch(),
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut body = batch.plain_body();
        for (position, byte) in &damage {
            *position.get_mut(&mut body) = *byte;
        }
        if let Ok(valid) = validate(batch.encode_with_body(&batch.codec.compress(&body)), &topic(&[])) {
            let read = Batch::parse(&joined(&valid)).unwrap();
            assert!(read.records.iter().map(|record| record.offset_delta).eq(0..batch.record_count));
        }

        // Damage to the header or to the compressed bytes must at least not panic.
        let mut encoded = batch.encode().to_vec();
        for (position, byte) in &damage {
            *position.get_mut(&mut encoded) = *byte;
        }
        harness::reseal(&mut encoded);
        drop(find_by_timestamp(&encoded, 0, Offset(0)));
        drop(validate(encoded, &topic(&[("compression.type", "lz4")])));
    }

    #[test]
    fn a_search_finds_the_first_record_in_offset_order(
        batch in any_batch(),
        timestamp in 0..NOW_MS,
        first_offset in 99..104i64,
    ) {
        let expected = batch.records.iter().zip(100..)
            .find(|(record, offset)| record.timestamp >= timestamp && *offset >= first_offset)
            .map(|(record, offset)| FoundRecord { offset: Offset(offset), timestamp: record.timestamp });
        let batch = Batch { base_offset: 100, ..batch }.encode();
        assert_eq!(find_by_timestamp(&batch, timestamp, Offset(first_offset)), Ok(expected));
    }
}

#[test]
fn log_append_time_stamps_the_batch_and_every_search_in_it() {
    let batch = Batch::new([Record::new("").at(i64::MAX), Record::new("")]);
    let stamped = stored(&batch, &topic(&[("message.timestamp.type", "LogAppendTime")]));
    assert_eq!(stamped, Batch { flags: Batch::LOG_APPEND_TIME, max_timestamp: NOW_MS, ..batch });
    let found = find_by_timestamp(&stamped.encode(), 0, Offset(0));
    assert_eq!(found, Ok(Some(FoundRecord { offset: Offset(0), timestamp: NOW_MS })));
}

#[test]
fn a_create_time_topic_clears_the_log_append_time_flag() {
    let batch = Batch { flags: Batch::LOG_APPEND_TIME, ..two_records() };
    assert_eq!(stored(&batch, &topic(&[])), two_records());
}

#[test]
fn offsets_out_of_order_are_never_stored() {
    let mut batch = two_records();
    batch.records[1].offset_delta = 7;
    assert_eq!(stored(&batch, &topic(&[])), two_records());
    let compressed = batch.codec(Codec::Gzip);
    assert_eq!(stored(&compressed, &topic(&[("compression.type", "uncompressed")])), two_records());
    assert_eq!(refusal(compressed.encode(), &topic(&[])), Some(UnknownServerError));
}

#[test]
fn the_crc_covers_neither_base_offset_nor_leader_epoch() {
    let good = two_records().encode();
    assert!(!crc_is_valid(&good[..good.len() - 1]));
    for position in 0..good.len() {
        let mut damaged = good.to_vec();
        damaged[position] ^= 1;
        let uncovered = matches!(position, 0..8 | 12..16);
        assert_eq!(crc_is_valid(&damaged), uncovered, "byte {position}");
        assert_eq!(find_by_timestamp(&damaged, 0, Offset(0)).is_ok(), uncovered);
    }
}

#[test]
fn sequences_wrap_inside_a_batch() {
    for (base_sequence, last_sequence) in
        [(-1, -1), (0, 1), (i32::MAX - 1, i32::MAX), (i32::MAX, 0)]
    {
        let header = BatchHeader::parse(&two_records().producer(1, 0, base_sequence).encode());
        assert_eq!(header.unwrap().last_sequence(), last_sequence);
    }
}

#[test]
fn a_compacted_topic_takes_no_delete_horizon_from_a_producer() {
    let sent =
        Batch { flags: Batch::DELETE_HORIZON, ..Batch::new([Record::new("one").key("key")]) };
    let found = stored(&sent, &topic(&[("cleanup.policy", "compact")]));
    assert_eq!((found.flags, found.records), (0, sent.records));
}
