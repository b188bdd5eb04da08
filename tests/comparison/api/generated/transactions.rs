//! Transactional producers of both protocols, their zombies, and a committed reader.

use harness::classic::ClassicMember;
use harness::requests::list_offsets;
use harness::{Batch, Transactor};

use super::super::txn_offset_commit::request as commit_in;
use super::Draw;

const PARTITIONS: usize = 2;

struct Producer {
    current: Transactor,
    /// What it was before its epoch last changed.
    zombie: Transactor,
    sequences: [i32; PARTITIONS],
    /// That of KIP-890.
    has_new_protocol: bool,
}

impl Producer {
    fn go_on_as(&mut self, next: Transactor) {
        if next.epoch >= 0 && next.epoch != self.current.epoch {
            self.zombie = std::mem::replace(&mut self.current, next);
            self.sequences = Default::default();
        }
    }
}

pub fn play(draw: &mut Draw) {
    let (topic, group) = (draw.name("ledger"), ClassicMember::of(&draw.name("auditors")));
    draw.session.create(&topic, PARTITIONS as i32, &[]);
    let mut producers = [("old", false), ("new", true)].map(|(id, has_new_protocol)| {
        let current = draw.session.transactor(&draw.name(id));
        Producer { zombie: current.clone(), current, sequences: [0; _], has_new_protocol }
    });
    while draw.goes_on() {
        let producer = &mut producers[draw.random.usize(..2)];
        let (current, is_new) = (producer.current.clone(), producer.has_new_protocol);
        let stranger = current.at(1 << 40, 0);
        let odd = [("a zombie", producer.zombie.clone()), ("a stranger", stranger)];
        let (who, sender) = draw.mostly(("the producer", current.clone()), &odd);
        let index = draw.random.usize(..PARTITIONS);
        let (partition, what) = (index as i32, format!("{who} of {}, at {index}", *current.id));
        match draw.random.u8(..20) {
            0..=5 => {
                if !is_new && draw.mostly(true, &[false]) {
                    draw.ask_within(0..=3, &what, &sender.add(&[(&topic, &[partition])]));
                }
                // A gap before the first batch is an intended difference.
                let next = producer.sequences[index];
                let sequence = next + draw.mostly(0, &[next.min(1)]);
                let batch = sender.claim(Batch::of(["value"]), sequence).encode();
                let request = draw.session.produce(&topic, [(partition, batch)]);
                let request = request.with_transactional_id(Some(sender.id.clone()));
                let reply = draw.ask_within(if is_new { 12..=13 } else { 3..=11 }, &what, &request);
                if reply.responses[0].partition_responses[0].error_code == 0 {
                    producer.sequences[index] = sequence + 1;
                }
            }
            6..=8 => {
                if !is_new && draw.mostly(true, &[false]) {
                    draw.ask(0, &what, &sender.add_offsets(&group.group));
                }
                let offsets = [(partition, draw.step as i64)];
                let request = commit_in(draw.session, &sender, &group, &[(&topic, &offsets)]);
                draw.ask_within(if is_new { 5..=6 } else { 2..=4 }, &what, &request);
            }
            9..=12 => {
                let version = if is_new { 5 } else { draw.random.i16(0..=4) };
                let next =
                    draw.session.end(version, &draw.label(&what), &sender, draw.random.bool());
                if is_new && (next.producer_id, next.epoch) != (sender.producer_id, sender.epoch) {
                    producer.go_on_as(next);
                }
            }
            13 => {
                // Kafka has a successor ask again while a transaction is open.
                let version = if is_new { 5 } else { 4 };
                let ended = draw.session.end(version, &draw.label(&what), &current, false);
                let successor = draw.any(&[ended.clone(), Transactor::named(&current.id)]);
                producer.go_on_as(ended);
                let reply = draw.ask(3, &what, &successor.init());
                producer.go_on_as(current.at(reply.producer_id.0, reply.producer_epoch));
            }
            14 | 15 => {
                let request = draw.session.fetch(&topic, [(partition, 0)]);
                draw.ask(0, "held back, from 0", &request.with_isolation_level(1));
            }
            16 => {
                let request = list_offsets(&topic, [(partition, -1)]).with_isolation_level(1);
                draw.ask(2, "the stable end", &request);
            }
            17 => draw.session.read_offsets(&draw.label("offsets"), &group),
            _ => draw.session.describe(&draw.label(&what), &current),
        }
    }
    for Producer { current, has_new_protocol, .. } in &producers {
        draw.session.end(if *has_new_protocol { 5 } else { 4 }, "at last", current, true);
    }
}
