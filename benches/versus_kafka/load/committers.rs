//! Consumers that commit offsets back to back, each as the one member of its group.

use std::io::IoSlice;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::classic::ClassicMember;
use harness::{Client, decode_response, encode_request, frame};
use kafka_protocol::messages::OffsetCommitRequest;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use uuid::Uuid;

use super::connection::Connection;
use super::{STALL_LIMIT, Shape, Tally};

const VERSION: i16 = 10;
/// Stands in a request wherever an offset is to go.
const PLACEHOLDER: i64 = 0x0123_4567_89ab_cdef;

/// Their tallies count requests as records.
pub struct Committers {
    epoll: Epoll,
    committers: Vec<Committer>,
    partitions: i32,
}

struct Committer {
    member: ClassicMember,
    connection: Connection,
    request: Vec<u8>,
    offset_places: Vec<usize>,
    offset: i64,
    sent_at: Instant,
    /// A reply that was decoded and found free of errors.
    good_reply: Vec<u8>,
}

impl Committers {
    pub fn connect(address: SocketAddr, topic: &str, topic_id: Uuid, shape: Shape) -> Result<Self> {
        let (epoll, partitions) = (Epoll::new(EpollCreateFlags::empty())?, shape.partitions as i32);
        let join = |number| {
            let (mut client, group) = (Client::connect(address)?, format!("{topic}-{number}"));
            client.await_group(&group, |_| true)?;
            ClassicMember::of(&group).lead(&mut client, b"all")
        };
        // All at once, because each first join waits for further members.
        let members: Result<Vec<_>> = std::thread::scope(|scope| {
            let threads = (0..shape.consumers).map(|number| scope.spawn(move || join(number)));
            Vec::from_iter(threads)
                .into_iter()
                .map(|it| it.join().expect("it cannot panic"))
                .collect()
        });
        let mut committers = Vec::new();
        for (number, member) in members?.into_iter().enumerate() {
            let mut request = member.commit(topic, (0..partitions).map(|at| (at, PLACEHOLDER)));
            request.topics[0].topic_id = topic_id;
            let request = frame(&encode_request(VERSION, 0, &request)?);
            let is_place = |at: &usize| request[*at..].starts_with(&PLACEHOLDER.to_be_bytes());
            let offset_places = (0..request.len()).filter(is_place).collect();
            let connection = Connection::open(address, None)?;
            epoll.add(&connection, EpollEvent::new(EpollFlags::EPOLLIN, number as u64))?;
            committers.push(Committer {
                member,
                connection,
                request,
                offset_places,
                offset: 0,
                sent_at: Instant::now(),
                good_reply: Vec::new(),
            });
        }
        Ok(Self { epoll, committers, partitions })
    }

    pub fn run(&mut self, duration: Duration) -> Result<Tally> {
        let (started, mut tally) = (Instant::now(), Tally::new()?);
        self.committers.iter_mut().try_for_each(|committer| committer.send(&mut tally))?;
        let mut events = vec![EpollEvent::empty(); self.committers.len()];
        let mut in_flight = self.committers.len();
        while in_flight > 0 {
            let ready = self.epoll.wait(&mut events, PollTimeout::try_from(STALL_LIMIT)?)?;
            ensure!(ready > 0, "the broker has stopped answering commits");
            for event in &events[..ready] {
                let committer = &mut self.committers[event.data() as usize];
                match committer.receive(&mut tally)? {
                    true if started.elapsed() < duration => committer.send(&mut tally)?,
                    is_answered => in_flight -= usize::from(is_answered),
                }
            }
        }
        tally.elapsed = started.elapsed();
        Ok(tally)
    }

    /// Fails unless every group has the offsets that it committed last.
    pub fn verify(&self, client: &mut Client, topic: &str) -> Result<()> {
        for Committer { member, offset, .. } in &self.committers {
            let committed = client.committed(&member.group, topic, self.partitions)?;
            ensure!(committed.iter().all(|it| it == offset), "{committed:?} are not {offset}");
        }
        Ok(())
    }
}

impl Committer {
    fn send(&mut self, tally: &mut Tally) -> Result<()> {
        self.offset += 1;
        for &at in &self.offset_places {
            self.request[at..][..8].copy_from_slice(&self.offset.to_be_bytes());
        }
        self.sent_at = Instant::now();
        let sent = self.connection.send(&[IoSlice::new(&self.request)])?;
        ensure!(sent == self.request.len(), "an idle socket did not take a small request");
        tally.produced_bytes += sent as u64;
        Ok(())
    }

    /// Returns whether the reply has come.
    fn receive(&mut self, tally: &mut Tally) -> Result<bool> {
        self.connection.mark_readable();
        let Some(reply) = self.connection.next_reply()? else { return Ok(false) };
        if reply != self.good_reply {
            let (_, decoded) =
                decode_response::<OffsetCommitRequest>(VERSION, reply.to_vec().into())?;
            let partitions = decoded.topics.iter().flat_map(|topic| &topic.partitions);
            let committed = partitions.filter(|partition| partition.error_code == 0).count();
            ensure!(committed == self.offset_places.len(), "a commit failed: {decoded:?}");
            self.good_reply = reply.to_vec();
        }
        tally.acknowledged_records += 1;
        tally.record_latency(self.sent_at.elapsed());
        Ok(true)
    }
}
