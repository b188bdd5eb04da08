//! Producers, idempotent or not, and all that reads or cuts their partitions.

use harness::requests::{delete_records, list_offsets};
use harness::{Batch, Codec, Record};

use super::super::{describe_producers, offset_for_leader_epoch};
use super::Draw;

const PARTITIONS: i32 = 2;

/// What a producer would send next to a partition.
#[derive(Clone, Copy, Default)]
struct Position {
    epoch: i16,
    sequence: i32,
}

pub fn play(draw: &mut Draw) {
    let topics = ["plain", "compacted"].map(|name| draw.name(name));
    draw.session.create(&topics[0], PARTITIONS, &[("max.message.bytes", "600")]);
    draw.session.create(&topics[1], PARTITIONS, &[("cleanup.policy", "compact")]);
    let mut positions = std::collections::BTreeMap::<_, Position>::new();
    let mut sent = Vec::new();
    while draw.goes_on() {
        let topic = if draw.random.u8(..4) == 0 { &topics[1] } else { &topics[0] };
        let topic = draw.mostly(topic.as_str(), &[topic, "missing"]);
        let partition = draw.random.i32(0..PARTITIONS);
        let partition = draw.mostly(partition, &[partition, -1, PARTITIONS]);
        let place = format!("{topic}/{partition}");
        let offset = draw.random.i64(-2..=draw.step as i64 / 3);
        match draw.random.u8(..16) {
            0..=6 => {
                let mut batch = batch(draw);
                if draw.random.bool() {
                    let id = draw.random.i64(1..=2);
                    let position = positions.entry((place.clone(), id)).or_default();
                    batch = claim(draw, batch, id, position);
                }
                sent.push((topic, partition, batch));
                produce(draw, &sent[sent.len() - 1]);
            }
            7 if !sent.is_empty() => {
                let repeated = draw.any(&sent[sent.len().saturating_sub(12)..]);
                produce(draw, &repeated);
            }
            7..=10 => {
                let mut request = draw.session.fetch(topic, [(partition, offset)]);
                request.isolation_level = draw.any(&[0, 1]);
                let wanted = &mut request.topics[0].partitions[0];
                wanted.partition_max_bytes = draw.mostly(1 << 20, &[0, 1, 300]);
                wanted.current_leader_epoch = draw.mostly(-1, &[0, 1]);
                draw.ask(0, &format!("{place} at {offset}"), &request);
            }
            11 | 12 => {
                let time = Record::TIMESTAMP + draw.random.i64(0..1100);
                let time = draw.any(&[time, time, time, 0, -1, -2, -3, -4]);
                draw.ask(
                    0,
                    &format!("{place} at {time}"),
                    &list_offsets(topic, [(partition, time)]),
                );
            }
            13 => {
                let request = delete_records(topic, [(partition, offset)]);
                draw.ask(0, &format!("{place} before {offset}"), &request);
            }
            14 => drop(draw.ask(0, &place, &describe_producers::request(&[(topic, &[partition])]))),
            _ => {
                let (current, epoch) = (draw.mostly(-1, &[0, 1]), draw.mostly(0, &[-1, 1]));
                let request = offset_for_leader_epoch::request(topic, &[partition], current, epoch);
                draw.ask(0, &format!("{place} in {current} for {epoch}"), &request);
            }
        }
    }
}

fn batch(draw: &mut Draw) -> Batch {
    let records = Vec::from_iter((0..draw.random.usize(1..=4)).map(|_| {
        let value = vec![draw.random.u8(..); draw.mostly(20, &[0, 1, 300])];
        let record = Record::new(value).at(Record::TIMESTAMP + draw.random.i64(0..1000));
        draw.mostly(record.clone().key("key"), &[record.clone().key(""), record])
    }));
    let codec = draw.any(&[Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]);
    let mut batch = Batch::new(records).codec(codec);
    match draw.random.u8(..40) {
        0 => batch.record_count += 1,
        1 => batch.last_offset_delta += 1,
        2 => batch.base_offset = 5,
        3 => batch.max_timestamp = -1,
        4 => batch.max_timestamp += 5000,
        5 => batch.leader_epoch = 3,
        _ => {}
    }
    batch
}

/// The position moves on even if the batch is refused, which leaves a gap until the next epoch.
fn claim(draw: &mut Draw, batch: Batch, id: i64, position: &mut Position) -> Batch {
    if draw.random.u8(..5) == 0 {
        *position = Position { epoch: position.epoch + 1, sequence: 0 };
    }
    let Position { epoch, sequence } = *position;
    position.sequence += batch.records.len() as i32;
    let epoch = draw.mostly(epoch, &[(epoch - 1).max(0), epoch + 1]);
    batch.producer(id, epoch, draw.mostly(sequence, &[0, sequence + 1, i32::MAX, -1]))
}

fn produce(draw: &mut Draw, (topic, partition, batch): &(&str, i32, Batch)) {
    let request = draw.session.produce(topic, [(*partition, batch.encode())]);
    // Kafka's high watermark may lag behind a reply to `acks=1`.
    let request = request.with_acks(draw.mostly(-1, &[-1, -1, 2]));
    let Batch { producer_id, producer_epoch, base_sequence, record_count, .. } = batch;
    let what = format!(
        "{record_count} to {topic}/{partition} by {producer_id}.{producer_epoch} at {base_sequence}"
    );
    draw.ask(0, &what, &request);
}
