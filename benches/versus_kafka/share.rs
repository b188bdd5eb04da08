//! The row of share groups: one new group after another drains a topic that is in memory.

use std::time::Duration;

use anyhow::Result;

use crate::broker::Broker;
use crate::load::{Bound, Shape, Sharers, Tally};
use crate::meter::{self, Cost};
use crate::sample::{Sample, Work};
use crate::speed::CoordinatorLoad;
use crate::topic::Topic;

const TOPIC_BYTES: u64 = 500_000_000;

pub struct Share {
    topic: Topic,
    shape: Shape,
}

impl Share {
    pub fn begin(broker: &Broker, shape: Shape) -> Result<Self> {
        let topic = Topic::create(broker, shape.partitions)?;
        let mut producers = topic.generator(broker, Shape { consumers: 0, ..shape })?;
        producers.run(Bound::bytes(broker.setup.options.scaled(TOPIC_BYTES)))?;
        meter::wait_until_idle(&broker.pids())?;
        Ok(Self { topic, shape })
    }
}

impl CoordinatorLoad for Share {
    fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Joining and leaving are outside the windows.
    fn measure(&mut self, broker: &Broker, duration: Duration) -> Result<Sample> {
        let (mut client, name) = (broker.client()?, &self.topic.name);
        let (id, end_offsets) = (client.topic_id(name)?, self.topic.end_offsets(broker)?);
        let (mut tally, mut total) = (Tally::new()?, Cost::default());
        while total.window_seconds < duration.as_secs_f64() {
            let mut sharers = Sharers::join(broker.address(), name, id, self.shape)?;
            let draining = || sharers.drain(&end_offsets, &mut tally);
            total.add(meter::measure(&broker.pids(), draining)?.1);
            sharers.leave(&mut client, self.shape.partitions)?;
        }
        // The cores are those of the time in which records flowed.
        total.window_seconds = tally.elapsed.as_secs_f64();
        Ok(Sample::new(Work::from(&tally), &total))
    }
}
