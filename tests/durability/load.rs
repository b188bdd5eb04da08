//! Idempotent producers and a consumer, which run until the broker fails them.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;

use anyhow::{Result, ensure};
use harness::requests::{self, LAST_VERSION_WITH_NAMES};
use harness::{Batch, Client};
use kafka_protocol::messages::ProduceRequest;

use crate::ledger::{BatchName, PARTITIONS, Promise, TOPIC};

/// As many requests as a producer may have in flight, and as many batches as a broker remembers.
const WINDOW: usize = 5;

pub struct Producer {
    id: i64,
    acks: i16,
    random: fastrand::Rng,
    next_sequences: [i32; PARTITIONS as usize],
    /// The newest requests, acknowledged or not.
    window: VecDeque<Vec<BatchName>>,
}

impl Producer {
    pub fn new(id: i64, acks: i16) -> Self {
        let random = fastrand::Rng::with_seed(id as u64);
        Self { id, acks, random, next_sequences: Default::default(), window: VecDeque::new() }
    }

    /// Sends the whole window again, as though its acknowledgements had been lost too, and then
    /// up to `requests` new ones.
    pub fn run(
        &mut self,
        mut client: Client,
        requests: usize,
        promises: &Sender<Promise>,
    ) -> Result<()> {
        for names in &self.window {
            self.send(&mut client, names)?;
        }
        let mut in_flight = self.window.len();
        for _ in 0..requests {
            // A varying depth, so that the broker is caught both busy and idle.
            let depth = self.random.usize(..WINDOW);
            self.receive_until(&mut client, &mut in_flight, depth, promises)?;
            if self.window.len() == WINDOW {
                self.window.pop_front();
            }
            let names = self.next_request();
            self.window.push_back(names.clone());
            self.send(&mut client, &names)?;
            in_flight += 1;
        }
        self.receive_until(&mut client, &mut in_flight, 0, promises)
    }

    fn next_request(&mut self) -> Vec<BatchName> {
        let count = self.random.usize(1..=3);
        let partitions = self.random.choose_multiple(0..PARTITIONS, count);
        let name = |partition| {
            let next = &mut self.next_sequences[partition as usize];
            let name = BatchName { partition, producer_id: self.id, base_sequence: *next };
            *next += name.batch().record_count;
            name
        };
        partitions.into_iter().map(name).collect()
    }

    fn send(&self, client: &mut Client, names: &[BatchName]) -> Result<()> {
        let batches = names.iter().map(|name| (name.partition, name.batch().encode()));
        let request = requests::produce(TOPIC, batches).with_acks(self.acks);
        client.send(LAST_VERSION_WITH_NAMES, &request)
    }

    fn receive_until(
        &self,
        client: &mut Client,
        in_flight: &mut usize,
        depth: usize,
        promises: &Sender<Promise>,
    ) -> Result<()> {
        while *in_flight > depth {
            let reply = client.receive::<ProduceRequest>(LAST_VERSION_WITH_NAMES)?;
            let replies = &reply.responses[0].partition_responses;
            let names = &self.window[self.window.len() - *in_flight];
            for reply in replies.iter().filter(|reply| reply.error_code == 0) {
                let name = names.iter().find(|name| name.partition == reply.index);
                promises
                    .send((reply.base_offset, *name.expect("only sent batches are answered")))?;
            }
            let codes: Vec<_> = replies.iter().map(|reply| reply.error_code).collect();
            ensure!(codes == vec![0; names.len()], "lost or refused: {names:?} got {codes:?}");
            *in_flight -= 1;
        }
        Ok(())
    }
}

/// Follows the end of every partition, since what a consumer has seen must outlast a crash too.
pub fn follow(mut client: Client, mut offsets: Vec<i64>, promises: &Sender<Promise>) -> Result<()> {
    loop {
        let request = requests::fetch(TOPIC, (0..).zip(offsets.iter().copied()));
        let reply = client
            .call(LAST_VERSION_WITH_NAMES, &request.with_min_bytes(1).with_max_wait_ms(500))?;
        for fetched in &reply.responses[0].partitions {
            let partition = fetched.partition_index;
            ensure!(fetched.error_code == 0, "a fetch got error {}", fetched.error_code);
            for batch in Batch::parse_all(fetched.records.as_deref().unwrap_or_default())? {
                promises.send((batch.base_offset, BatchName::of(partition, &batch)))?;
                offsets[partition as usize] = batch.next_offset();
            }
        }
    }
}
