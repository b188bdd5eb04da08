//! Where in a log's list each producer is.
//!
//! With many partitions every look-up misses the CPU's cache. No library's table lets a caller
//! prefetch a slot, or learn a place without reading the key.

use std::hash::BuildHasher;

use crate::runtime::{SeededState, prefetch};
use crate::types::ProducerId;

const FEWEST_SLOTS: usize = 4;

/// Open addressing, at most three quarters full. Nothing is removed.
#[derive(Default)]
pub struct Places {
    slots: Box<[Slot]>,
    hasher: SeededState,
}

#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    place: u32,
}

const VACANT: Slot = Slot { hash: 0, place: u32::MAX };

impl Places {
    #[inline]
    fn hash(&self, id: ProducerId) -> u32 {
        self.hasher.hash_one(id) as u32
    }

    /// The slots in which a hash may be, in order.
    #[inline]
    fn probe(&self, hash: u32) -> impl Iterator<Item = usize> + use<> {
        let count = self.slots.len();
        (0..count).map(move |step| (hash as usize + step) & (count - 1))
    }

    #[inline]
    pub fn warm(&self, id: ProducerId) {
        self.probe(self.hash(id)).take(1).for_each(|slot| prefetch(&self.slots[slot]));
    }

    /// The producer's place is among them if it has one, and others seldom are.
    #[inline]
    pub fn candidates(&self, id: ProducerId) -> impl Iterator<Item = u32> {
        let hash = self.hash(id);
        let slots = self.probe(hash).map(|slot| self.slots[slot]);
        let taken = slots.take_while(|slot| slot.place != VACANT.place);
        taken.filter(move |slot| slot.hash == hash).map(|slot| slot.place)
    }

    /// Places are given in order, from zero.
    pub fn add(&mut self, id: ProducerId, place: u32) {
        if place as usize >= self.slots.len() / 4 * 3 {
            let larger = vec![VACANT; (2 * self.slots.len()).max(FEWEST_SLOTS)].into();
            let old = std::mem::replace(&mut self.slots, larger);
            old.iter().filter(|slot| slot.place != VACANT.place).for_each(|&slot| self.fill(slot));
        }
        self.fill(Slot { hash: self.hash(id), place });
    }

    fn fill(&mut self, new: Slot) {
        let vacant = self.probe(new.hash).find(|&slot| self.slots[slot].place == VACANT.place);
        self.slots[vacant.expect("the table is never full")] = new;
    }
}

#[test]
fn every_place_is_found_through_each_growth() {
    crate::runtime::simulated::run(1, async || {
        let (mut places, id) = (Places::default(), |place| ProducerId(i64::from(place) * 1000));
        for added in 0..500 {
            assert_eq!(places.candidates(id(added)).next(), None);
            places.add(id(added), added);
            assert!((0..=added).all(|place| places.candidates(id(place)).eq([place])));
        }
    });
}
