//! Where replicas and preferred leaders will be once the moves under way, and those planned so far,
//! have finished.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use crate::config::{UNPINNED_TOPICS, items};
use crate::metadata::{Image, Partition, Placement, Topic};
use crate::types::{NodeId, PartitionId};

/// Places in [`Layout::members`], the preferred leader first.
pub type Members = SmallVec<[usize; 4]>;

pub enum Step {
    /// A reassignment to these replicas.
    Move(Vec<NodeId>),
    CallOff,
    /// This replica becomes the preferred leader.
    Lead(NodeId),
}

pub struct Layout<'a> {
    pub image: &'a Image,
    /// The registered brokers, then those that are not and still have replicas.
    pub members: Vec<Member>,
    /// One for each partition, topic by topic.
    pub entries: Vec<Entry<'a>>,
    pub steps: Vec<(PartitionId, Step)>,
    places: BTreeMap<NodeId, usize>,
    max_moves: usize,
}

#[derive(Default)]
pub struct Member {
    pub id: NodeId,
    /// Brokers without a rack share one.
    pub rack: usize,
    pub is_up: bool,
    /// It is registered, and not decommissioned.
    pub stays: bool,
    /// A replica of its is out of sync: it is catching up, or its disk is full.
    pub is_behind: bool,
    /// Both are sorted.
    pub held: Vec<Holding>,
    pub led: Vec<Holding>,
    pub is_drained: bool,
    pub is_low_on_room: bool,
    max_replicas: usize,
    /// The balancer's moves to it, and those that copy from it.
    incoming: usize,
    outgoing: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    /// Counts the topics in the order of the entries.
    pub topic: u32,
    pub entry: u32,
}

pub struct Entry<'a> {
    pub id: PartitionId,
    pub topic: &'a Topic,
    pub partition: &'a Partition,
    pub replicas: Members,
    pub is_pinned: bool,
    /// It is being reassigned, or has a step in this plan.
    pub is_busy: bool,
    /// Whether it may be touched for the sake of balance alone.
    pub is_free: bool,
    pub holding: Holding,
}

impl Member {
    /// Whether it would be given a replica while it is up.
    pub fn takes_replicas(&self) -> bool {
        !self.is_drained && !self.is_low_on_room && self.held.len() < self.max_replicas
    }
}

impl<'a> Layout<'a> {
    pub fn of(image: &'a Image, max_moves: usize) -> Self {
        let (members, steps, places) = Default::default();
        let entries = Vec::with_capacity(image.partition_count());
        let mut layout = Self { image, members, entries, steps, places, max_moves };
        let mut racks = BTreeMap::new();
        for broker in image.brokers() {
            let (place, next_rack) = (layout.place_of(broker.id), racks.len());
            let member = &mut layout.members[place];
            (member.is_drained, member.is_low_on_room) =
                (image.is_drained(broker.id), broker.is_low_on_room);
            member.max_replicas = broker.max_replicas as usize;
            member.rack = *racks.entry(&broker.rack).or_insert(next_rack);
            (member.is_up, member.stays) =
                (broker.is_active(), !image.is_decommissioned(broker.id));
        }
        let unpinned = image.cluster_settings().get(UNPINNED_TOPICS);
        let unpinned: BTreeSet<_> = unpinned.into_iter().flat_map(|names| items(names)).collect();
        for (topic, number) in image.topics().zip(0..) {
            let keeps_pins = !unpinned.contains(&*topic.name) && !unpinned.contains("*");
            for index in 0..topic.partitions.len() {
                layout.enter(topic, number, index, keeps_pins);
            }
        }
        layout
    }

    fn place_of(&mut self, id: NodeId) -> usize {
        *self.places.entry(id).or_insert_with(|| {
            self.members.push(Member { id, ..Member::default() });
            self.members.len() - 1
        })
    }

    fn enter(&mut self, topic: &'a Topic, topic_number: u32, index: usize, keeps_pins: bool) {
        let partition = &topic.partitions[index];
        let holding = Holding { topic: topic_number, entry: self.entries.len() as u32 };
        let is_whole = partition.isr.len() == partition.replicas.len();
        let mut replicas = Members::new();
        for &id in &partition.replicas {
            let place = self.place_of(id);
            let member = &mut self.members[place];
            let is_new = partition.adding.contains(&id);
            member.incoming += usize::from(partition.is_balancing && is_new);
            member.outgoing += usize::from(partition.is_balancing && id == partition.leader);
            member.is_behind |= !(is_whole
                || is_new
                || partition.leader == NodeId::NONE
                || partition.isr.contains(&id)
                || partition.offline.contains(&id));
            if !partition.removing.contains(&id) {
                member.held.push(holding);
                replicas.push(place);
            }
        }
        self.members[replicas[0]].led.push(holding);
        let is_pinned = keeps_pins && partition.placement == Placement::Pinned;
        let is_busy = partition.is_reassigning();
        let all_stay = replicas.iter().all(|&place| self.members[place].stays);
        self.entries.push(Entry {
            id: PartitionId { topic: topic.id, index: index as i32 },
            topic,
            partition,
            replicas,
            is_pinned,
            is_busy,
            is_free: is_whole && all_stay && !is_pinned && !is_busy,
            holding,
        });
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.places.get(&id).map(|&place| &self.members[place])
    }

    /// The places of the brokers that may be given replicas.
    pub fn staying(&self) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(|&place| self.members[place].stays)
    }

    /// How many of the replicas that stay are in the member's rack.
    pub fn in_rack_of(&self, place: usize, replicas: &[usize]) -> usize {
        let replicas = replicas.iter().map(|&replica| &self.members[replica]);
        replicas.filter(|it| it.stays && it.rack == self.members[place].rack).count()
    }

    /// Only some brokers name a rack, so nobody can tell which replicas share one.
    pub fn has_unknown_racks(&self) -> bool {
        let staying = self.staying().filter_map(|place| self.image.broker(self.members[place].id));
        BTreeSet::from_iter(staying.map(|broker| broker.rack.is_some())).len() > 1
    }

    pub fn can_receive(&self, place: usize) -> bool {
        let member = &self.members[place];
        member.stays && member.is_up && member.takes_replicas() && member.incoming < self.max_moves
    }

    /// Whether a move of the partition could begin now.
    pub fn can_send(&self, entry: &Entry) -> bool {
        let leader = self.member(entry.partition.leader);
        !entry.is_busy && leader.is_some_and(|leader| leader.outgoing < self.max_moves)
    }

    pub fn has_moves(&self) -> bool {
        self.members.iter().any(|member| member.incoming > 0)
    }

    /// The brokers that could take one more replica of a partition and spread it over the most
    /// racks. Some may be down.
    pub fn best_spread(&self, replicas: &[usize]) -> Vec<usize> {
        let mut others: Vec<_> = self.staying().filter(|it| !replicas.contains(it)).collect();
        let fewest = others.iter().map(|&place| self.in_rack_of(place, replicas)).min();
        others.retain(|&place| Some(self.in_rack_of(place, replicas)) == fewest);
        others
    }

    /// Rather than settle for a worse rack, a partition waits for a broker that is down or busy.
    pub fn choose_receiver(&self, replicas: &[usize]) -> Option<usize> {
        let able = self.best_spread(replicas).into_iter().filter(|&place| self.can_receive(place));
        able.min_by_key(|&place| (self.members[place].is_behind, self.members[place].held.len()))
    }

    pub fn plan_move(&mut self, entry: usize, target: Members) {
        let leader = self.place_of(self.entries[entry].partition.leader);
        self.members[leader].outgoing += 1;
        for &place in target.iter().filter(|it| !self.entries[entry].replicas.contains(it)) {
            self.members[place].incoming += 1;
        }
        let ids = target.iter().map(|&place| self.members[place].id).collect();
        self.plan(entry, Step::Move(ids), target);
    }

    pub fn plan_replacement(&mut self, entry: usize, from: usize, to: usize) {
        let replicas = self.entries[entry].replicas.iter();
        self.plan_move(entry, replicas.map(|&it| if it == from { to } else { it }).collect());
    }

    pub fn plan_leader(&mut self, entry: usize, leader: usize) {
        let mut target = self.entries[entry].replicas.clone();
        target.sort_by_key(|&place| place != leader);
        self.plan(entry, Step::Lead(self.members[leader].id), target);
    }

    fn plan(&mut self, entry: usize, step: Step, target: Members) {
        let entry = &mut self.entries[entry];
        let (holding, members) = (entry.holding, &mut self.members);
        let place_in = |list: &[Holding]| list.partition_point(|&other| other < holding);
        let remove = |list: &mut Vec<Holding>| _ = list.remove(place_in(list));
        let insert = |list: &mut Vec<Holding>| list.insert(place_in(list), holding);
        for &place in entry.replicas.iter().filter(|place| !target.contains(place)) {
            remove(&mut members[place].held);
        }
        for &place in target.iter().filter(|place| !entry.replicas.contains(place)) {
            insert(&mut members[place].held);
        }
        remove(&mut members[entry.replicas[0]].led);
        insert(&mut members[target[0]].led);
        (entry.replicas, entry.is_busy, entry.is_free) = (target, true, false);
        self.steps.push((entry.id, step));
    }
}
