use super::*;
use crate::types::Offset;

const HORIZON_MS: i64 = NOW_MS + 86_400_000;

fn any_batch(random: &mut fastrand::Rng, codec: Codec) -> Batch {
    let count = random.usize(1..40);
    let records = (0..count).map(|_| {
        let mut bytes = |longest| Bytes::from(vec![random.u8(..); random.usize(..longest)]);
        let record = Record::new(bytes(3000)).key(bytes(200)).header("name", Some(bytes(5)));
        Record {
            timestamp: [-1, random.i64(0..NOW_MS), NOW_MS - random.i64(0..99)][random.usize(..3)],
            key: record.key.filter(|_| random.u8(..8) > 0),
            value: record.value.filter(|_| random.u8(..4) > 0),
            ..record
        }
    });
    let batch = Batch::new(records).codec(codec).producer(7, 2, i32::MAX - 3);
    Batch { base_offset: 1 << 40, leader_epoch: 5, flags: Batch::TRANSACTIONAL, ..batch }
}

/// The offset and key of each record, and whether it is a tombstone.
type Listing = Vec<(i64, Option<Bytes>, bool)>;

fn list(expander: &mut Expander, bytes: &[u8]) -> Result<Listing, UnreadableBatch> {
    let header = BatchHeader::parse(bytes).unwrap();
    let (mut batch, mut found) = (expander.open(&header, &bytes[HEADER_BYTES..])?, Vec::new());
    while let Some(StoredRecord { offset: Offset(offset), key, is_tombstone }) =
        batch.next_record()?
    {
        found.push((offset, key.map(Bytes::copy_from_slice), is_tombstone));
    }
    Ok(found)
}

fn rebuilt(bytes: &[u8], is_kept: impl Fn(usize) -> bool, horizon_ms: Option<i64>) -> Vec<u8> {
    let (header, mut expander) = (BatchHeader::parse(bytes).unwrap(), Expander::default());
    let batch = expander.open(&header, &bytes[HEADER_BYTES..]).unwrap();
    // What was accepted once stays, however the limit has changed.
    let topic = topic(&[("max.message.bytes", "10")]);
    let (header, body) = Rebuilder::default().rebuild(&batch, is_kept, horizon_ms, &topic).unwrap();
    [&header.to_bytes()[..], &body].concat()
}

#[test]
fn filtering_again_and_again_keeps_all_else_in_every_codec() {
    let (mut random, mut expander) = (fastrand::Rng::with_seed(1), Expander::default());
    for codec in Codec::ALL.into_iter().cycle().take(60) {
        let mut expected = any_batch(&mut random, codec);
        let mut bytes = expected.encode().to_vec();
        for horizon_ms in [None, Some([HORIZON_MS, i64::MAX][random.usize(..2)])] {
            let listing = expected.records.iter().map(|it| {
                let offset = expected.base_offset + i64::from(it.offset_delta);
                (offset, it.key.clone(), it.value.is_none())
            });
            assert_eq!(list(&mut expander, &bytes).unwrap(), Vec::from_iter(listing));

            let mut kept = Vec::from_iter(expected.records.iter().map(|_| random.bool()));
            kept[random.usize(..expected.records.len())] = true;
            bytes = rebuilt(&bytes, |place| kept[place], horizon_ms);
            let mut kept = kept.into_iter();
            expected.records.retain(|_| kept.next().unwrap());
            expected.record_count = expected.records.len() as i32;
            expected.base_timestamp = horizon_ms.unwrap_or(expected.records[0].timestamp);
            expected.max_timestamp = expected.records.iter().map(|it| it.timestamp).max().unwrap();
            expected.flags |= horizon_ms.map_or(0, |_| Batch::DELETE_HORIZON);
            let found = Batch::parse(&bytes).unwrap();
            assert_eq!(found.codec.id(), codec.id());
            assert_eq!(Batch { codec, ..found }, expected);
            assert_eq!(BatchHeader::parse(&bytes).unwrap().delete_horizon_ms(), horizon_ms);
        }
    }
}

#[test]
fn a_batch_stamped_by_the_broker_keeps_its_time() {
    let batch = Batch { flags: Batch::LOG_APPEND_TIME, max_timestamp: NOW_MS, ..two_records() };
    let found =
        Batch::parse(&rebuilt(&batch.encode(), |place| place == 1, Some(HORIZON_MS))).unwrap();
    assert_eq!((found.max_timestamp, found.records[0].timestamp), (NOW_MS, NOW_MS));
    assert_eq!(found.flags, Batch::LOG_APPEND_TIME | Batch::DELETE_HORIZON);
}

#[test]
fn an_emptied_batch_keeps_its_offsets_and_its_producer() {
    let batch = any_batch(&mut fastrand::Rng::with_seed(2), Codec::Zstd);
    let with_horizon = rebuilt(&batch.encode(), |_| true, Some(HORIZON_MS));
    let emptied = BatchHeader::parse(&with_horizon).unwrap().emptied().to_bytes();
    let (codec, records) = (Codec::None, vec![]);
    let expected = Batch { codec, records, record_count: 0, base_timestamp: -1, ..batch };
    assert_eq!(Batch::parse(&emptied).unwrap(), expected);
    assert_eq!(list(&mut Expander::default(), &emptied).unwrap(), []);
}

#[test]
fn records_that_disagree_with_their_header_are_unreadable() {
    let sound = two_records();
    for bytes in [
        Batch { record_count: 1, ..sound.clone() }.encode(),
        Batch { record_count: 3, ..sound.clone() }.encode(),
        Batch { last_offset_delta: 0, ..sound.clone() }.encode(),
        sound.clone().codec(Codec::Lz4).encode_with_body(b"no frame"),
    ] {
        let error = list(&mut Expander::default(), &bytes).unwrap_err();
        assert!(error.to_string().starts_with("the batch at offset 0 is unreadable"), "{error}");
    }
}
