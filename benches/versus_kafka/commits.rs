//! The row of offset commits.

use std::time::Duration;

use anyhow::Result;

use crate::broker::Broker;
use crate::load::{Committers, Shape};
use crate::meter;
use crate::sample::{Sample, Work};
use crate::speed::CoordinatorLoad;
use crate::topic::Topic;

/// A topic with its consumers in their groups.
pub struct Commits {
    topic: Topic,
    committers: Committers,
}

impl Commits {
    pub fn begin(broker: &Broker, shape: Shape) -> Result<Self> {
        let topic = Topic::create(broker, shape.partitions)?;
        let id = broker.client()?.topic_id(&topic.name)?;
        let committers = Committers::connect(broker.address_of(1), &topic.name, id, shape)?;
        broker.setup.cgroup.fill_page_cache()?;
        Ok(Self { topic, committers })
    }
}

impl CoordinatorLoad for Commits {
    fn topic(&self) -> &Topic {
        &self.topic
    }

    fn measure(&mut self, broker: &Broker, duration: Duration) -> Result<Sample> {
        let (tally, cost) = meter::measure(&broker.pids(), || self.committers.run(duration))?;
        self.committers.verify(&mut broker.client()?, &self.topic.name)?;
        Ok(Sample::new(Work::from(&tally), &cost))
    }
}
