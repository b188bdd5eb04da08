//! One file's bytes: as reads see them, and as a power cut may leave them.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use fastrand::Rng;

use super::disk::Activity;
use crate::runtime::BLOCK_BYTES;

pub const BLOCK: u64 = BLOCK_BYTES as u64;
const SECTOR_BYTES: usize = 512;
static ZEROS: [u8; BLOCK_BYTES] = [0; BLOCK_BYTES];

pub fn blocks_of(bytes: Range<u64>) -> Range<u64> {
    bytes.start / BLOCK..bytes.end.div_ceil(BLOCK)
}

/// The part of a write that falls into one block.
#[derive(Clone)]
pub struct Part {
    pub position: u64,
    pub bytes: Bytes,
}

impl Part {
    /// Copies the pieces, so that the disk pins none of the writer's memory. Zeros are shared.
    pub fn split(mut position: u64, pieces: &[Bytes]) -> Vec<Self> {
        let mut parts = Vec::new();
        for mut piece in pieces.iter().map(|piece| &piece[..]) {
            while !piece.is_empty() {
                let length = piece.len().min((BLOCK - position % BLOCK) as usize);
                let (head, zeros) = (&piece[..length], &ZEROS[..length]);
                let bytes = if head == zeros { zeros.into() } else { Bytes::copy_from_slice(head) };
                parts.push(Self { position, bytes });
                position += length as u64;
                piece = &piece[length..];
            }
        }
        parts
    }

    pub fn end(&self) -> u64 {
        self.position + self.bytes.len() as u64
    }
}

#[derive(Clone, Default)]
struct Version {
    /// `None` is a hole.
    blocks: Vec<Option<Bytes>>,
    size: u64,
}

impl Version {
    fn block(&self, index: u64) -> Option<&[u8]> {
        self.blocks.get(index as usize)?.as_deref()
    }

    fn put(&mut self, Part { position, bytes }: &Part) {
        let index = (position / BLOCK) as usize;
        if self.blocks.len() <= index {
            self.blocks.resize(index + 1, None);
        }
        self.blocks[index] = Some(if bytes.len() == BLOCK_BYTES {
            bytes.clone()
        } else {
            let mut block = self.block(index as u64).unwrap_or(&ZEROS).to_vec();
            block[(position % BLOCK) as usize..][..bytes.len()].copy_from_slice(bytes);
            block.into()
        });
    }

    fn resize(&mut self, size: u64) {
        self.size = size;
        self.blocks.truncate(size.div_ceil(BLOCK) as usize);
        if self.block(size / BLOCK).is_some() {
            self.put(&Part { position: size, bytes: ZEROS[(size % BLOCK) as usize..].into() });
        }
    }

    fn apply(&mut self, edit: &Edit) {
        match edit {
            Edit::Resize(size) => self.resize(*size),
            Edit::Write { parts, .. } => {
                for part in parts {
                    self.put(part);
                    self.size = self.size.max(part.end());
                }
            }
        }
    }

    /// Each block is lost, lands, is torn or is garbled. The size is a matter of its own.
    fn apply_badly(&mut self, parts: &[Part], luck: f32, random: &mut Rng, seen: &mut Activity) {
        for part in parts {
            if random.f32() < luck {
                self.put(part);
                continue;
            }
            match random.u32(..8) {
                0 => {
                    seen.garbled_blocks += 1;
                    let mut noise = vec![0; BLOCK_BYTES];
                    random.fill(&mut noise);
                    self.put(&Part {
                        position: part.position / BLOCK * BLOCK,
                        bytes: noise.into(),
                    });
                }
                1 | 2 => {
                    seen.torn_blocks += 1;
                    let Part { mut position, mut bytes } = part.clone();
                    while !bytes.is_empty() {
                        let length = SECTOR_BYTES - position as usize % SECTOR_BYTES;
                        let bytes = bytes.split_to(length.min(bytes.len()));
                        if random.bool() {
                            self.put(&Part { position, bytes });
                        }
                        position += length as u64;
                    }
                }
                _ => seen.lost_blocks += 1,
            }
        }
        let reached = if random.f32() < luck || random.bool() {
            parts.last()
        } else {
            parts.get(random.usize(..=2 * parts.len()))
        };
        self.size = self.size.max(reached.map_or(0, Part::end));
    }
}

pub enum Edit {
    Write { parts: Vec<Part>, direct: bool },
    Resize(u64),
}

struct Change {
    serial: u64,
    edit: Edit,
    flushed: bool,
}

#[derive(Default)]
pub struct Contents {
    visible: Version,
    /// With the changes applied it is `visible`, unless a failed flush has dropped some.
    durable: Version,
    changes: VecDeque<Change>,
    reserved_blocks: u64,
}

impl Contents {
    pub fn size(&self) -> u64 {
        self.visible.size
    }

    pub fn read(&self, range: Range<u64>) -> Bytes {
        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        for index in blocks_of(range.clone()) {
            let start = range.start.saturating_sub(index * BLOCK) as usize;
            let end = (range.end - index * BLOCK).min(BLOCK) as usize;
            bytes.extend_from_slice(&self.visible.block(index).unwrap_or(&ZEROS)[start..end]);
        }
        bytes.into()
    }

    pub fn occupies(&self, block: u64) -> bool {
        block < self.reserved_blocks || self.visible.block(block).is_some()
    }

    pub fn occupied_blocks(&self) -> u64 {
        let beyond = self.visible.blocks.iter().skip(self.reserved_blocks as usize);
        self.reserved_blocks + beyond.flatten().count() as u64
    }

    pub fn reserve(&mut self, blocks: u64) {
        self.reserved_blocks = self.reserved_blocks.max(blocks);
    }

    pub fn change(&mut self, serial: u64, edit: Edit) {
        self.visible.apply(&edit);
        self.reserved_blocks = self.reserved_blocks.min(self.size().div_ceil(BLOCK));
        self.changes.push_back(Change { serial, edit, flushed: false });
    }

    pub fn flush(&mut self, serials: Range<u64>) {
        for change in &mut self.changes {
            change.flushed |= serials.contains(&change.serial);
        }
        while let Some(change) = self.changes.pop_front_if(|change| change.flushed) {
            self.durable.apply(&change.edit);
        }
    }

    /// Linux marks pages clean when their write-back fails, so no later flush writes them.
    pub fn fail_flush(&mut self, serials: Range<u64>, random: &mut Rng) {
        self.changes.retain(|change| {
            let buffered = matches!(change.edit, Edit::Write { direct: false, .. });
            change.flushed || !buffered || !serials.contains(&change.serial) || random.bool()
        });
    }

    pub fn cut_power(&mut self, random: &mut Rng, seen: &mut Activity) {
        let luck = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        for Change { edit, flushed, .. } in self.changes.drain(..) {
            match &edit {
                Edit::Write { parts, .. } if !flushed => {
                    self.durable.apply_badly(parts, luck, random, seen);
                }
                Edit::Resize(_) if !flushed && random.bool() => {}
                _ => self.durable.apply(&edit),
            }
        }
        self.durable.resize(self.durable.size);
        self.visible = self.durable.clone();
        self.reserved_blocks = self.reserved_blocks.min(self.size().div_ceil(BLOCK));
    }
}
