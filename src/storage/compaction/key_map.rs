//! The latest offset of each key, in a fixed amount of memory.
//!
//! A quarter of it is a table of buckets, each one cache line. The rest holds the keys themselves,
//! one after another, so a hash only ever says where to look.

use std::hash::BuildHasher;
use std::io;

use crate::runtime::{Pages, SeededState, prefetch};
use crate::types::Offset;

/// A tag for each slot, the count of those in use, and from byte 16 on their entries' positions.
type Bucket = [u8; BUCKET_BYTES];
const BUCKET_BYTES: usize = 64;
const SLOTS: usize = 12;
const COUNT_AT: usize = SLOTS;
const POSITIONS_AT: usize = 16;

/// On average. Beyond that, ever more keys overflow into the following buckets.
const MOST_KEYS_PER_BUCKET: usize = 10;
const ROOMY_KEYS_PER_BUCKET: u64 = 6;

/// An entry is an offset, counted from the first, then the key's length, then the key.
const OFFSET_BYTES: usize = 4;
/// In place of a length that needs four more bytes.
const LONG_KEY: u8 = u8::MAX;

/// So that a position fits four bytes.
const MAX_BYTES: usize = u32::MAX as usize;

const BUCKETS_CLEARED_AT_ONCE: usize = 128;

pub struct KeyMap {
    table: Pages,
    entries: Pages,
    hasher: SeededState,
    /// How much of the table is in use. Few records need little of it.
    bucket_count: usize,
    key_count: usize,
    filled_bytes: usize,
    first_offset: Offset,
}

enum Place {
    /// The position of the key's entry.
    Found(usize),
    /// The bucket that has room for it.
    Vacant(usize),
}

impl KeyMap {
    /// It takes no key until it has been cleared.
    pub fn new(bytes: usize) -> io::Result<Self> {
        let bytes = bytes.min(MAX_BYTES);
        Ok(Self {
            table: Pages::new(bytes / 4)?,
            entries: Pages::new(bytes / 4 * 3)?,
            hasher: SeededState::default(),
            bucket_count: 0,
            key_count: 0,
            filled_bytes: 0,
            first_offset: Offset::NONE,
        })
    }

    /// Readies the map for at most so many records, in steps between which the caller may pause.
    pub fn clear(&mut self, most_records: u64) -> impl Iterator<Item = ()> {
        let table = self.table.as_chunks_mut::<BUCKET_BYTES>().0;
        self.bucket_count = table.len().min((most_records / ROOMY_KEYS_PER_BUCKET) as usize + 1);
        (self.key_count, self.filled_bytes) = (0, 0);
        let steps = table[..self.bucket_count].chunks_mut(BUCKETS_CLEARED_AT_ONCE);
        steps.map(|buckets| buckets.as_flattened_mut().fill(0))
    }

    /// Gives the memory back in steps, like [`Self::clear`], which has to precede another use.
    pub fn release(&mut self) -> impl Iterator<Item = ()> {
        self.table.release().chain(self.entries.release())
    }

    pub fn key_count(&self) -> usize {
        self.key_count
    }

    /// Also starts loading the key's bucket into the CPU's cache.
    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(key);
        prefetch(&self.bucket(self.home(hash))[0]);
        hash
    }

    /// Follows [`Self::hash`] at a distance, and starts loading the entry that is likely the key's.
    #[inline]
    pub fn warm(&self, key: &[u8], hash: u64) {
        let home = self.home(hash);
        match candidates(self.bucket(home), hash).next() {
            Some(position) => {
                prefetch(&self.entries[position]);
                self.entries.get(position + OFFSET_BYTES + key.len()).into_iter().for_each(prefetch)
            }
            None if usize::from(self.bucket(home)[COUNT_AT]) == SLOTS => {
                prefetch(&self.bucket(self.after(home))[0]);
            }
            None => {}
        }
    }

    #[inline]
    pub fn latest_offset(&self, key: &[u8], hash: u64) -> Option<Offset> {
        let Place::Found(position) = self.find(key, hash) else { return None };
        Some(self.first_offset + read_u32(&self.entries, position) as i64)
    }

    /// Offsets must rise. False if the map is full, which it never is for its first key.
    #[inline]
    pub fn insert(&mut self, key: &[u8], hash: u64, offset: Offset) -> io::Result<bool> {
        if self.key_count == 0 {
            self.begin_with(key, offset)?;
        }
        let Ok(distance) = u32::try_from(offset - self.first_offset) else { return Ok(false) };
        let position = match self.find(key, hash) {
            Place::Found(position) => position,
            Place::Vacant(_) if !self.has_room_for(key) => return Ok(false),
            Place::Vacant(bucket) => self.add(key, hash, bucket),
        };
        self.entries[position..][..OFFSET_BYTES].copy_from_slice(&distance.to_le_bytes());
        Ok(true)
    }

    /// A key that is larger than the whole map gets memory of its own size.
    #[cold]
    fn begin_with(&mut self, key: &[u8], offset: Offset) -> io::Result<()> {
        self.first_offset = offset;
        if !self.has_room_for(key) {
            self.entries = Pages::new(key_start(key) + key.len())?;
        }
        Ok(())
    }

    #[inline]
    fn has_room_for(&self, key: &[u8]) -> bool {
        self.key_count < self.bucket_count * MOST_KEYS_PER_BUCKET
            && self.filled_bytes + key_start(key) + key.len() <= self.entries.len()
    }

    #[inline]
    fn add(&mut self, key: &[u8], hash: u64, bucket: usize) -> usize {
        let position = self.filled_bytes;
        let (head, rest) = self.entries[position..].split_at_mut(key_start(key));
        match &mut head[OFFSET_BYTES..] {
            [length] => *length = key.len() as u8,
            long => {
                long[0] = LONG_KEY;
                long[1..].copy_from_slice(&(key.len() as u32).to_le_bytes());
            }
        }
        rest[..key.len()].copy_from_slice(key);
        self.filled_bytes += head.len() + key.len();
        self.key_count += 1;

        let bucket: &mut Bucket = &mut self.table.as_chunks_mut().0[bucket];
        let slot = usize::from(bucket[COUNT_AT]);
        bucket[COUNT_AT] += 1;
        bucket[slot] = hash as u8;
        bucket[POSITIONS_AT + 4 * slot..][..4].copy_from_slice(&(position as u32).to_le_bytes());
        position
    }

    /// It ends, since the table is never quite full.
    #[inline]
    fn find(&self, key: &[u8], hash: u64) -> Place {
        let mut index = self.home(hash);
        loop {
            let bucket = self.bucket(index);
            if let Some(position) = candidates(bucket, hash).find(|&at| self.key_at(at) == key) {
                return Place::Found(position);
            } else if usize::from(bucket[COUNT_AT]) < SLOTS {
                return Place::Vacant(index);
            }
            index = self.after(index);
        }
    }

    #[inline]
    fn key_at(&self, position: usize) -> &[u8] {
        let entry = &self.entries[position + OFFSET_BYTES..];
        match entry[0] {
            LONG_KEY => &entry[5..][..read_u32(entry, 1)],
            length => &entry[1..][..length.into()],
        }
    }

    /// From the hash's high bits. Its lowest byte is the tag.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.bucket_count as u128) >> 64) as usize
    }

    #[inline]
    fn after(&self, index: usize) -> usize {
        if index + 1 == self.bucket_count { 0 } else { index + 1 }
    }

    #[inline]
    fn bucket(&self, index: usize) -> &Bucket {
        &self.table.as_chunks().0[index]
    }
}

/// Where in its entry a key begins.
#[inline]
fn key_start(key: &[u8]) -> usize {
    OFFSET_BYTES + if key.len() < LONG_KEY.into() { 1 } else { 5 }
}

/// The positions of the entries that have the hash's tag. All tags are compared at once.
#[inline]
fn candidates(bucket: &Bucket, hash: u64) -> impl Iterator<Item = usize> {
    const ONES: u128 = u128::MAX / 0xff;
    const LOW_BITS: u128 = ONES * 0x7f;
    let tags = u128::from_le_bytes(*bucket.first_chunk().expect("a bucket is longer"));
    let differences = tags ^ (ONES * u128::from(hash as u8));
    let in_use = (1 << (8 * u32::from(bucket[COUNT_AT]))) - 1;
    // The high bit of each byte that is zero.
    let mut matches = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS) & in_use;
    std::iter::from_fn(move || {
        let slot = (matches != 0).then(|| matches.trailing_zeros() as usize / 8)?;
        matches &= matches - 1;
        Some(read_u32(bucket, POSITIONS_AT + 4 * slot))
    })
}

#[inline]
fn read_u32(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("it was written whole")) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::runtime::simulated;

    fn cleared(bytes: usize, most_records: u64) -> KeyMap {
        let mut map = KeyMap::new(bytes).unwrap();
        map.clear(most_records).for_each(drop);
        map
    }

    /// Among them the empty key, keys that begin alike, and lengths on both sides of `LONG_KEY`.
    fn any_key(random: &mut fastrand::Rng) -> Vec<u8> {
        let length = if random.u8(..20) == 0 { random.usize(253..258) } else { random.usize(..9) };
        (0..length).map(|place| if place < 6 { random.u8(..3) } else { 0 }).collect()
    }

    #[test]
    fn it_agrees_with_a_tree_until_it_is_full_however_hashes_collide() {
        for (seed, hash_mask) in (0..60).zip([u64::MAX, 0xff << 56, 0xff, 0].into_iter().cycle()) {
            simulated::run(seed, async move || {
                let mut random = fastrand::Rng::with_seed(seed);
                let bytes = random.usize(256..8000);
                let mut map = cleared(bytes, 0);
                for _pass in 0..3 {
                    map.clear(100_000).for_each(drop);
                    let hash = |map: &KeyMap, key: &[u8]| map.hash(key) | !hash_mask;
                    let mut model = BTreeMap::new();
                    for offset in (random.i64(0..1 << 50)..).step_by(3).map(Offset) {
                        let key = any_key(&mut random);
                        map.warm(&key, hash(&map, &key));
                        if !map.insert(&key, hash(&map, &key), offset).unwrap() {
                            assert!(!model.contains_key(&key), "a known key takes no room");
                            break;
                        }
                        model.insert(key, offset);
                    }
                    assert_eq!(map.key_count(), model.len());
                    let known = model.keys().cloned().collect::<Vec<_>>();
                    for key in known.into_iter().chain((0..200).map(|_| any_key(&mut random))) {
                        let found = map.latest_offset(&key, hash(&map, &key));
                        assert_eq!(found, model.get(&key).copied(), "{key:?} with seed {seed}");
                    }
                }
            });
        }
    }

    #[test]
    fn a_short_key_takes_under_26_bytes() {
        simulated::run(0, async || {
            let mut map = cleared(26 * 10_000, u64::MAX);
            for number in 0..10_000 {
                let key = format!("user-{number:07}").into_bytes();
                assert!(map.insert(&key, map.hash(&key), Offset(number)).unwrap());
            }
        });
    }

    #[test]
    fn the_first_key_always_fits_and_a_distant_offset_does_not() {
        simulated::run(0, async || {
            let (mut map, huge) = (cleared(1024, 10), vec![7; 100_000]);
            let mut insert = |key: &[u8], at| map.insert(key, map.hash(key), Offset(at)).unwrap();
            assert!(insert(&huge, 5));
            assert!(!insert(b"next", 6));
            assert!(insert(&huge, 5 + i64::from(u32::MAX)));
            assert!(!insert(&huge, 6 + i64::from(u32::MAX)));
            assert_eq!(map.latest_offset(&huge, map.hash(&huge)).unwrap().0, 5 + 0xffff_ffff);
        });
    }
}
