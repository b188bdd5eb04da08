//! When a voter stands for election. The library would draw its timeouts from a generator that the
//! simulator cannot seed, and knows nothing of slow disks or refused connections.

use ::raft::StateRole;

use crate::runtime::random_u64;

/// An election timeout is this many ticks. The leader sends heartbeats at each.
pub const ELECTION_TICKS: usize = 10;

/// A pre-vote disturbs nobody, so it is soon repeated.
const PRE_VOTE_TICKS: usize = 2;

/// How many election timeouts a candidate waits at most, after votes that came too late.
const LONGEST_CANDIDACY: usize = 8;

#[derive(Default)]
pub struct Patience {
    /// Adds up to half to a timeout, so that voters seldom stand together.
    jitter: usize,
    /// Replaces a follower's timeout while it is known that nobody leads in this term.
    hurry: Option<(u64, usize)>,
    failed_candidacies: usize,
}

impl Patience {
    pub fn hurry(&mut self, term: u64, ticks: usize) {
        self.hurry = Some((term, ticks));
    }

    pub fn note_leader(&mut self) {
        (self.hurry, self.failed_candidacies) = (None, 0);
    }

    pub fn has_run_out(&mut self, role: StateRole, term: u64, silent_ticks: usize) -> bool {
        if silent_ticks <= 1 {
            self.jitter = random_u64() as usize % (ELECTION_TICKS / 2 + 1);
        }
        let ticks = match (role, self.hurry) {
            (StateRole::Leader, _) => return false,
            (StateRole::PreCandidate, _) => PRE_VOTE_TICKS + self.jitter / 2,
            (StateRole::Follower, Some((hurried, ticks))) if hurried == term => ticks,
            (StateRole::Follower, _) => ELECTION_TICKS + self.jitter,
            (StateRole::Candidate, _) => {
                (ELECTION_TICKS + self.jitter) * LONGEST_CANDIDACY.min(1 + self.failed_candidacies)
            }
        };
        if silent_ticks >= ticks {
            self.hurry = None;
            self.failed_candidacies += usize::from(role == StateRole::Candidate);
        }
        silent_ticks >= ticks
    }
}
