//! Pure: our own forms of the library's types, for the disk and for other nodes. Its protobuf
//! parser is never handed their bytes.

use std::io;

use ::raft::eraftpb::{self, EntryType, HardState, MessageType};
use borsh::{BorshDeserialize, BorshSerialize};

use super::{Charter, Members, RaftId};

/// An entry's place in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Position {
    pub index: u64,
    pub term: u64,
}

pub fn encode(value: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("the metadata is limited to far less than 4 GiB")
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    position: Position,
    changes_members: bool,
    data: Vec<u8>,
}

impl From<&eraftpb::Entry> for Entry {
    fn from(entry: &eraftpb::Entry) -> Self {
        let changes_members = entry.entry_type != EntryType::EntryNormal;
        // The library parses the data of such an entry, so ours travels as its context.
        let data = if changes_members { &entry.context } else { &entry.data };
        let position = Position { index: entry.index, term: entry.term };
        Self { position, changes_members, data: data.to_vec() }
    }
}

impl From<Entry> for eraftpb::Entry {
    fn from(Entry { position: Position { index, term }, changes_members, data }: Entry) -> Self {
        let entry = Self { index, term, ..Self::default() };
        if changes_members {
            Self { entry_type: EntryType::EntryConfChange, context: data.into(), ..entry }
        } else {
            Self { data: data.into(), ..entry }
        }
    }
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Snapshot {
    position: Position,
    /// The members, and then the replicated state.
    data: Vec<u8>,
}

impl Snapshot {
    pub fn new(position: Position, members: &Members, state: &[u8]) -> Self {
        Self { position, data: [&encode(members), state].concat() }
    }

    pub fn split(mut data: &[u8]) -> io::Result<(Members, &[u8])> {
        Ok((Members::deserialize(&mut data)?, data))
    }
}

impl From<&eraftpb::Snapshot> for Snapshot {
    fn from(snapshot: &eraftpb::Snapshot) -> Self {
        let metadata = snapshot.get_metadata();
        let position = Position { index: metadata.index, term: metadata.term };
        Self { position, data: snapshot.data.to_vec() }
    }
}

impl TryFrom<Snapshot> for eraftpb::Snapshot {
    type Error = io::Error;

    fn try_from(Snapshot { position, data }: Snapshot) -> io::Result<Self> {
        let members = Snapshot::split(&data)?.0.conf_state();
        let mut snapshot = Self { data: data.into(), ..Self::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (position.index, position.term);
        metadata.set_conf_state(members);
        Ok(snapshot)
    }
}

/// What one frame of the log holds. It takes effect whole or not at all.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Update {
    pub owner: RaftId,
    /// Replaces all that came before.
    pub snapshot: Option<Snapshot>,
    /// Replace any with the same or a higher index.
    pub entries: Vec<Entry>,
    pub term: u64,
    pub vote: RaftId,
    pub commit: u64,
}

impl Update {
    pub fn founding(owner: RaftId, charter: Charter, state: &[u8]) -> Self {
        let members = Members::founded_by(charter);
        let snapshot = Some(Snapshot::new(Position { index: 1, term: 1 }, &members, state));
        Self { owner, snapshot, entries: Vec::new(), term: 1, vote: 0, commit: 1 }
    }

    pub fn hard_state(&self) -> HardState {
        HardState { term: self.term, vote: self.vote, commit: self.commit, ..HardState::default() }
    }
}

/// The kinds that travel between nodes. A kind's place here is its number on the wire.
const KINDS: [MessageType; 10] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgSnapshot,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgTimeoutNow,
];

/// What one member tells another. The link that carries it knows which they are.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Message {
    kind: u8,
    term: u64,
    log: Position,
    commit: Position,
    entries: Vec<Entry>,
    snapshot: Option<Snapshot>,
    reject: bool,
    reject_hint: u64,
    context: Vec<u8>,
}

impl Message {
    pub(super) fn from_library(message: &eraftpb::Message) -> Option<Self> {
        Some(Self {
            kind: KINDS.iter().position(|&kind| kind == message.msg_type)? as u8,
            term: message.term,
            log: Position { index: message.index, term: message.log_term },
            commit: Position { index: message.commit, term: message.commit_term },
            entries: message.entries.iter().map(Entry::from).collect(),
            snapshot: message.snapshot.as_ref().map(Snapshot::from),
            reject: message.reject,
            reject_hint: message.reject_hint,
            context: message.context.to_vec(),
        })
    }

    /// `None` if it is malformed.
    pub(super) fn into_library(self, from: RaftId, to: RaftId) -> Option<eraftpb::Message> {
        let follows = |(entry, distance): (&Entry, u64)| {
            self.log.index.checked_add(distance) == Some(entry.position.index)
        };
        // The library takes a message without a term for one of its own.
        if self.term == 0 || !self.entries.iter().zip(1..).all(follows) {
            return None;
        }
        Some(eraftpb::Message {
            msg_type: *KINDS.get(usize::from(self.kind))?,
            from,
            to,
            term: self.term,
            index: self.log.index,
            log_term: self.log.term,
            commit: self.commit.index,
            commit_term: self.commit.term,
            entries: self.entries.into_iter().map(eraftpb::Entry::from).collect(),
            snapshot: self.snapshot.map(eraftpb::Snapshot::try_from).transpose().ok()?.into(),
            reject: self.reject,
            reject_hint: self.reject_hint,
            context: self.context.into(),
            ..eraftpb::Message::default()
        })
    }
}
