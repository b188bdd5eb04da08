//! Producers that commit small transactions back to back, as the Java client does under KIP-890.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use harness::requests::{LAST_VERSION_WITH_NAMES, produce};
use harness::{Batch, Client, Transactor, wait_for};
use kafka_protocol::ResponseError::ConcurrentTransactions;

use crate::broker::Broker;
use crate::load::Shape;
use crate::meter;
use crate::sample::{Sample, Work};
use crate::speed::CoordinatorLoad;
use crate::topic::Topic;

const END_TXN_VERSION: i16 = 5;

/// A topic with its producers connected. Its samples count transactions as records.
pub struct Transactions {
    topic: Topic,
    shape: Shape,
    producers: Vec<(Client, Transactor)>,
    committed: usize,
}

impl Transactions {
    pub fn begin(broker: &Broker, shape: Shape) -> Result<Self> {
        let topic = Topic::create(broker, shape.partitions)?;
        let producers = (0..shape.producers).map(|number| {
            let mut client = broker.client()?;
            let producer = Transactor::start(&mut client, &format!("{}-{number}", topic.name))?;
            Ok((client, producer))
        });
        let producers = producers.collect::<Result<_>>()?;
        broker.setup.cgroup.fill_page_cache()?;
        Ok(Self { topic, shape, producers, committed: 0 })
    }

    /// Returns how long each transaction took, and all together.
    fn run(&mut self, duration: Duration) -> Result<(Vec<Duration>, Duration)> {
        let (started, topic, shape) = (Instant::now(), &self.topic.name, self.shape);
        let latencies: Result<Vec<_>> = std::thread::scope(|scope| {
            let threads = self.producers.iter_mut().map(|(client, producer)| {
                scope.spawn(move || {
                    let mut latencies = Vec::new();
                    while started.elapsed() < duration {
                        let began = Instant::now();
                        transact(client, producer, topic, shape)?;
                        latencies.push(began.elapsed());
                    }
                    Ok(latencies)
                })
            });
            let threads: Vec<_> = threads.collect();
            threads.into_iter().map(|it| it.join().expect("it cannot panic")).collect()
        });
        Ok((latencies?.concat(), started.elapsed()))
    }
}

impl CoordinatorLoad for Transactions {
    fn topic(&self) -> &Topic {
        &self.topic
    }

    fn measure(&mut self, broker: &Broker, duration: Duration) -> Result<Sample> {
        let ((mut latencies, elapsed), cost) =
            meter::measure(&broker.pids(), || self.run(duration))?;
        self.committed += latencies.len();
        let records_and_markers = (2 * self.shape.batches_per_request * self.committed) as i64;
        wait_for("a record and a marker from each transaction in each of its partitions", || {
            let ends = self.topic.end_offsets(broker)?;
            Ok((ends.iter().sum::<i64>() == records_and_markers).then_some(()))
        })?;
        latencies.sort_unstable();
        let quantile_ms =
            |share| latencies[(latencies.len() as f64 * share) as usize].as_secs_f64() * 1e3;
        let work = Work {
            records: latencies.len() as u64,
            bytes: (latencies.len() * self.shape.batches_per_request * self.shape.value_bytes)
                as u64,
            produced_bytes: 0,
            seconds: elapsed.as_secs_f64(),
            latency_ms: [0.5, 0.99, 0.999].map(quantile_ms),
        };
        Ok(Sample::new(work, &cost))
    }
}

fn transact(
    client: &mut Client,
    producer: &mut Transactor,
    topic: &str,
    shape: Shape,
) -> Result<()> {
    let batch = producer.claim(Batch::of([vec![b'x'; shape.value_bytes]]), 0).encode();
    let first = fastrand::usize(..shape.partitions);
    let partitions = (first..).take(shape.batches_per_request).map(|it| it % shape.partitions);
    let request = produce(topic, partitions.map(|index| (index as i32, batch.clone())))
        .with_transactional_id(Some(producer.id.clone()));
    until_accepted(|| {
        let reply = client.call(LAST_VERSION_WITH_NAMES, &request)?;
        let codes = reply.responses[0].partition_responses.iter().map(|it| it.error_code);
        Ok(codes.max_by_key(|&code| code != 0).unwrap_or_default())
    })?;
    until_accepted(|| {
        let reply = client.call(END_TXN_VERSION, &producer.end(true))?;
        if reply.error_code == 0 {
            (producer.producer_id, producer.epoch) = (reply.producer_id.0, reply.producer_epoch);
        }
        Ok(reply.error_code)
    })
}

fn until_accepted(mut ask: impl FnMut() -> Result<i16>) -> Result<()> {
    loop {
        match ask()? {
            0 => return Ok(()),
            code if code == ConcurrentTransactions.code() => {}
            code => bail!("a transaction failed with error {code}"),
        }
    }
}
