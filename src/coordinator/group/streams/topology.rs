//! An application's topology, and the partition counts that it gives its repartition topics.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::streams_group_heartbeat_request as request;

use crate::coordinator::group::Id;
use crate::types::limits::MAX_STREAMS_ID_BYTES;

#[derive(Debug, PartialEq, Eq)]
pub struct Topology {
    pub epoch: i32,
    pub subtopologies: BTreeMap<Id, Subtopology>,
    inputs: BTreeSet<Id>,
    /// With that of a layout.
    pub weight_bytes: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Subtopology {
    pub sources: Vec<Id>,
    pub changelogs: Vec<InternalTopic>,
    pub repartition_sinks: Vec<Id>,
    pub repartition_sources: Vec<InternalTopic>,
    pub copartitions: Vec<Copartition>,
}

/// One that the broker creates for the application.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InternalTopic {
    pub name: Id,
    /// 0 leaves it to the broker, here and in the next.
    pub partitions: i32,
    pub replication_factor: i16,
    pub settings: Vec<(Id, Id)>,
}

/// Inputs that are joined, and so need equal partition counts, by their places in the subtopology.
#[derive(Debug, PartialEq, Eq)]
pub struct Copartition {
    pub sources: Vec<i16>,
    pub repartition_sources: Vec<i16>,
}

pub type Counts<'a> = BTreeMap<&'a str, i32>;

impl Subtopology {
    pub fn inputs(&self) -> impl Iterator<Item = &Id> {
        self.sources.iter().chain(self.repartition_sources.iter().map(|topic| &topic.name))
    }

    pub fn internal_topics(&self) -> impl Iterator<Item = &InternalTopic> {
        self.repartition_sources.iter().chain(&self.changelogs)
    }

    fn weight_bytes(&self, id: &str) -> usize {
        const PER_SUBTOPOLOGY: usize = 512;
        const PER_ENTRY: usize = 192;
        let internal = self.internal_topics().flat_map(|topic| {
            topic.settings.iter().flat_map(|(key, value)| [key, value]).chain([&topic.name])
        });
        let texts = self.sources.iter().chain(&self.repartition_sinks).chain(internal);
        let joins =
            self.copartitions.iter().map(|it| it.sources.len() + it.repartition_sources.len());
        let entries = texts.map(|text| text.len()).chain(joins.map(|places| places * 2));
        PER_SUBTOPOLOGY + id.len() + entries.map(|bytes| PER_ENTRY + bytes).sum::<usize>()
    }

    fn check(&self) -> Result<(), &'static str> {
        let within = |places: &[i16], length: usize| {
            places.iter().all(|&place| usize::try_from(place).is_ok_and(|place| place < length))
        };
        let is_sound = |it: &Copartition| {
            within(&it.sources, self.sources.len())
                && within(&it.repartition_sources, self.repartition_sources.len())
        };
        if self.inputs().next().is_none() {
            Err("reads no topic")
        } else if self.changelogs.iter().any(|topic| topic.partitions != 0) {
            Err("sets a changelog's partition count, which follows from its inputs")
        } else if self.repartition_sources.iter().any(|topic| topic.partitions < 0) {
            Err("gives a topic a negative partition count")
        } else if !self.copartitions.iter().all(is_sound) {
            Err("copartitions a topic that it does not read")
        } else {
            Ok(())
        }
    }
}

impl From<&request::Subtopology> for Subtopology {
    fn from(sent: &request::Subtopology) -> Self {
        let internal = |topic: &request::TopicInfo| InternalTopic {
            name: topic.name.as_str().into(),
            partitions: topic.partitions,
            replication_factor: topic.replication_factor,
            settings: pairs(&topic.topic_configs).collect(),
        };
        let copartition = |group: &request::CopartitionGroup| Copartition {
            sources: group.source_topics.clone(),
            repartition_sources: group.repartition_source_topics.clone(),
        };
        let [sources, repartition_sinks] = [&sent.source_topics, &sent.repartition_sink_topics]
            .map(|names| names.iter().map(|name| name.as_str().into()).collect());
        Self {
            sources,
            changelogs: sent.state_changelog_topics.iter().map(internal).collect(),
            repartition_sinks,
            repartition_sources: sent.repartition_source_topics.iter().map(internal).collect(),
            copartitions: sent.copartition_groups.iter().map(copartition).collect(),
        }
    }
}

pub fn pairs(sent: &[request::KeyValue]) -> impl Iterator<Item = (Id, Id)> {
    sent.iter().map(|pair| (pair.key.as_str().into(), pair.value.as_str().into()))
}

impl Topology {
    pub fn new(epoch: i32, subtopologies: BTreeMap<Id, Subtopology>) -> Self {
        let inputs = subtopologies.values().flat_map(Subtopology::inputs).cloned().collect();
        let weight_bytes = subtopologies.iter().map(|(id, it)| it.weight_bytes(id)).sum();
        Self { epoch, subtopologies, inputs, weight_bytes }
    }

    /// Refuses one that no set of topics could make work.
    pub fn checked(sent: &request::Topology) -> Result<Self, String> {
        let mut subtopologies = BTreeMap::new();
        for sent in &sent.subtopologies {
            let (id, subtopology) =
                (Id::from(sent.subtopology_id.as_str()), Subtopology::from(sent));
            if id.len() > MAX_STREAMS_ID_BYTES {
                return Err(format!("A subtopology's id exceeds {MAX_STREAMS_ID_BYTES} bytes."));
            }
            subtopology.check().map_err(|fault| format!("The subtopology {id:?} {fault}."))?;
            if subtopologies.insert(id.clone(), subtopology).is_some() {
                return Err(format!("Two subtopologies have the id {id:?}."));
            }
        }
        let topology = Self::new(sent.epoch, subtopologies);
        let parts = || topology.subtopologies.values();
        // Two tasks would commit the offsets of one partition.
        if parts().flat_map(Subtopology::inputs).count() > topology.inputs.len() {
            return Err("The topology reads a topic twice.".into());
        }
        let counts = topology.repartition_counts(|_| 1);
        let read = parts().flat_map(|it| &it.repartition_sources).map(|topic| &topic.name);
        let mut repartitions = read.chain(parts().flat_map(|it| &it.repartition_sinks));
        if let Some(name) = repartitions.find(|name| !counts.contains_key(&***name)) {
            return Err(format!("No source topic leads to the repartition topic {name}."));
        }
        drop(repartitions);
        Ok(topology)
    }

    pub fn reads(&self, topic: &str) -> bool {
        self.inputs.contains(topic)
    }

    /// A repartition topic without a count of its own gets the highest among the inputs of the
    /// first subtopology that writes it.
    ///
    /// Kafka Streams settles this in rounds over the subtopologies, in each of which one counts
    /// what is known by its turn. The queue keeps that order, so that topics which an application
    /// made under the classic protocol are found right.
    pub fn repartition_counts(&self, source_count: impl Fn(&str) -> i32) -> Counts<'_> {
        let mut parts = Vec::from_iter(&self.subtopologies);
        // The ids are numbers.
        parts.sort_by_key(|(id, _)| id.len());
        let (mut counts, mut readers, mut queue) =
            (Counts::new(), BTreeMap::new(), BTreeSet::new());
        for (place, (_, part)) in parts.iter().enumerate() {
            let fixed = part.repartition_sources.iter().filter(|topic| topic.partitions > 0);
            counts.extend(fixed.map(|topic| (&*topic.name, topic.partitions)));
            readers.extend(part.repartition_sources.iter().map(|topic| (&topic.name, place)));
            queue.insert((0, place));
        }
        let mut is_settled = vec![false; parts.len()];
        while let Some((round, place)) = queue.pop_first() {
            if is_settled[place] {
                continue;
            }
            let (_, part) = parts[place];
            let known = part.repartition_sources.iter().filter_map(|it| counts.get(&*it.name));
            let sources = part.sources.iter().map(|name| source_count(name));
            let Some(count) = known.copied().chain(sources).max() else { continue };
            is_settled[place] = true;
            for sink in &part.repartition_sinks {
                counts.entry(sink).or_insert(count);
                queue.extend(
                    readers.get(sink).map(|&next| (round + usize::from(next < place), next)),
                );
            }
        }
        counts
    }
}
