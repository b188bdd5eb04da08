//! What one frame of the log holds.

use ::raft::eraftpb::{ConfState, Entry, EntryType, HardState, Snapshot};

use crate::metadata::{DecodeError, Field};

/// A change to what Raft keeps durable. It takes effect whole or not at all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Update {
    /// Replaces all that came before.
    pub snapshot: Option<Snapshot>,
    /// Replace any with the same or a higher index.
    pub entries: Vec<Entry>,
    pub hard_state: HardState,
}

impl Update {
    pub fn encode(&self) -> Vec<u8> {
        let mut output = Vec::new();
        self.snapshot.put(&mut output);
        self.entries.put(&mut output);
        let HardState { term, vote, commit, .. } = &self.hard_state;
        [term, vote, commit].iter().for_each(|number| number.put(&mut output));
        output
    }

    pub fn decode(mut input: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut input;
        Ok(Self {
            snapshot: Field::take(input)?,
            entries: Field::take(input)?,
            hard_state: HardState {
                term: Field::take(input)?,
                vote: Field::take(input)?,
                commit: Field::take(input)?,
                ..HardState::default()
            },
        })
    }
}

impl Field for Entry {
    fn put(&self, output: &mut Vec<u8>) {
        (self.entry_type as u8).put(output);
        self.term.put(output);
        self.index.put(output);
        self.context.put(output);
        self.data.put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self {
            entry_type: match u8::take(input)? {
                0 => EntryType::EntryNormal,
                1 => EntryType::EntryConfChange,
                2 => EntryType::EntryConfChangeV2,
                kind => return Err(DecodeError::Unknown { kind, version: 0 }),
            },
            term: Field::take(input)?,
            index: Field::take(input)?,
            context: Field::take(input)?,
            data: Field::take(input)?,
            ..Self::default()
        })
    }
}

impl Field for Snapshot {
    fn put(&self, output: &mut Vec<u8>) {
        let metadata = self.get_metadata();
        metadata.term.put(output);
        metadata.index.put(output);
        let members = metadata.get_conf_state();
        members.voters.put(output);
        members.learners.put(output);
        members.voters_outgoing.put(output);
        members.learners_next.put(output);
        u8::from(members.auto_leave).put(output);
        self.data.put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let mut snapshot = Self::default();
        let metadata = snapshot.mut_metadata();
        metadata.term = Field::take(input)?;
        metadata.index = Field::take(input)?;
        metadata.set_conf_state(ConfState {
            voters: Field::take(input)?,
            learners: Field::take(input)?,
            voters_outgoing: Field::take(input)?,
            learners_next: Field::take(input)?,
            auto_leave: u8::take(input)? != 0,
            ..ConfState::default()
        });
        snapshot.data = Field::take(input)?;
        Ok(snapshot)
    }
}
