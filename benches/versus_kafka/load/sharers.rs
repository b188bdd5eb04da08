//! The members of a share group. Each accepts what it got with its next ShareFetch, and checks
//! every offset and CRC.

use std::collections::BTreeSet;
use std::io::IoSlice;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use harness::shares::{Answer, FROM_THE_START, ShareMember, Verdict};
use harness::{Client, encode_request, frame, wait_for};
use kafka_protocol::messages::ShareGroupHeartbeatRequest;
use nix::poll::PollTimeout;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use uuid::Uuid;

use super::connection::Connection;
use super::{STALL_LIMIT, Shape, Tally, batches, wire};

pub struct Sharers {
    group: String,
    epoll: Epoll,
    sharers: Vec<Sharer>,
}

struct Sharer {
    member: ShareMember,
    connection: Connection,
    /// What its request in flight accepts, or else what its next one will.
    answers: Vec<Answer>,
    asked: Instant,
}

impl Sharers {
    /// A new group, which returns once each partition has an equal number of its members.
    pub fn join(address: SocketAddr, topic: &str, topic_id: Uuid, shape: Shape) -> Result<Self> {
        let (mut client, group) = (Client::connect(address)?, format!("{:x}", fastrand::u64(..)));
        client.set_group(&group, &[FROM_THE_START, ("share.assignment.interval.ms", "0")])?;
        let members = (0..shape.consumers).map(|it| ShareMember::new(&group, it, topic, topic_id));
        let mut members = Vec::from_iter(members);
        members[0].join(&mut client)?;
        wait_for("an even assignment", || {
            heartbeat(&mut client, &mut members)?;
            let covered = BTreeSet::from_iter(members.iter().flat_map(|it| &it.assigned));
            let is_even = members.iter().all(|member| member.assigned.len() == 1);
            Ok((is_even && covered.len() == shape.partitions).then_some(()))
        })?;
        let epoll = Epoll::new(EpollCreateFlags::empty())?;
        let sharers = (0..).zip(members).map(|(number, member)| {
            let connection = Connection::open(address, None)?;
            epoll.add(&connection, EpollEvent::new(EpollFlags::EPOLLIN, number))?;
            Ok(Sharer { member, connection, answers: Vec::new(), asked: Instant::now() })
        });
        let sharers = sharers.collect::<Result<_>>()?;
        Ok(Self { group, epoll, sharers })
    }

    /// Adds a pass over the topic to the tally. Fails unless each record was delivered once, and its
    /// acceptance confirmed.
    pub fn drain(&mut self, end_offsets: &[i64], tally: &mut Tally) -> Result<()> {
        let (started, mut left) = (Instant::now(), end_offsets.to_vec());
        let (mut accepted, mut last_delivery) = (Vec::new(), started);
        self.sharers.iter_mut().try_for_each(|sharer| sharer.ask(true))?;
        let mut events = vec![EpollEvent::empty(); self.sharers.len()];
        let mut in_flight = self.sharers.len();
        while in_flight > 0 {
            let ready = self.epoll.wait(&mut events, PollTimeout::try_from(STALL_LIMIT)?)?;
            let is_stalled = ready == 0 || last_delivery.elapsed() > STALL_LIMIT;
            ensure!(!is_stalled, "the broker has stalled, with {left:?} records undelivered");
            for event in &events[..ready] {
                let sharer = &mut self.sharers[event.data() as usize];
                if !sharer.receive(&mut accepted, tally).context("ShareFetch failed")? {
                    continue;
                }
                for (index, offsets, _) in &sharer.answers {
                    left[*index as usize] -= offsets.end() - offsets.start() + 1;
                    last_delivery = Instant::now();
                }
                let expects_more = left[sharer.member.assigned[0] as usize] > 0;
                match expects_more || !sharer.answers.is_empty() {
                    true => sharer.ask(expects_more)?,
                    false => in_flight -= 1,
                }
            }
        }
        // A fetch that came too late for any record has since been waiting out its time.
        tally.elapsed += last_delivery - started;
        accepted.sort_by_key(|(index, offsets, _)| (*index, *offsets.start()));
        let mut ends = vec![0; end_offsets.len()];
        for (index, offsets, _) in accepted {
            let due = std::mem::replace(&mut ends[index as usize], offsets.end() + 1);
            ensure!(due == *offsets.start(), "partition {index} gave {offsets:?} after {due}");
        }
        ensure!(ends == end_offsets, "records up to {ends:?} were accepted, of {end_offsets:?}");
        Ok(())
    }

    /// Fails unless the broker too has every record as accepted.
    pub fn leave(self, client: &mut Client, partitions: usize) -> Result<()> {
        let lags = Vec::from_iter(client.share_progress(&self.group)?.values().map(|it| it.lag));
        ensure!(lags == vec![0; partitions], "the group's lags are {lags:?}");
        let mut members = Vec::from_iter(self.sharers.into_iter().map(|sharer| sharer.member));
        members.iter_mut().for_each(|member| member.epoch = ShareMember::LEAVING);
        heartbeat(client, &mut members)
    }
}

fn heartbeat(client: &mut Client, members: &mut [ShareMember]) -> Result<()> {
    for member in &*members {
        client.send(ShareMember::HEARTBEAT_VERSION, &member.heartbeat())?;
    }
    members.iter_mut().try_for_each(|member| {
        let reply = client.receive::<ShareGroupHeartbeatRequest>(ShareMember::HEARTBEAT_VERSION);
        reply.map(|reply| member.follow(reply))
    })
}

impl Sharer {
    fn ask(&mut self, waits: bool) -> Result<()> {
        let mut request = self.member.fetch(&self.answers);
        request.max_wait_ms *= i32::from(waits);
        let correlation_id = self.member.session_epoch;
        let request = frame(&encode_request(ShareMember::VERSION, correlation_id, &request)?);
        self.asked = Instant::now();
        let sent = self.connection.send(&[IoSlice::new(&request)])?;
        ensure!(sent == request.len(), "an idle socket did not take a small request");
        Ok(())
    }

    /// Returns whether the reply has come.
    fn receive(&mut self, accepted: &mut Vec<Answer>, tally: &mut Tally) -> Result<bool> {
        self.connection.mark_readable();
        let Some(mut reply) = self.connection.next_reply()? else { return Ok(false) };
        let (reply, arrived) = (&mut reply, Instant::now());
        wire::check_header(reply, self.member.session_epoch)?;
        reply.try_get_i32()?; // Throttle time.
        check_error(reply)?;
        reply.try_get_i32()?; // The locks' duration.
        let mut is_confirmed = self.answers.is_empty();
        accepted.append(&mut self.answers);
        for _ in 0..wire::get_length(reply)? {
            wire::take(reply, size_of::<Uuid>())?;
            for _ in 0..wire::get_length(reply)? {
                read_partition(reply, self.member.assigned[0], &mut self.answers, tally)?;
                is_confirmed = true;
            }
            wire::skip_tags(reply)?;
        }
        ensure!(is_confirmed, "the reply says nothing of the acknowledgement");
        if !self.answers.is_empty() {
            tally.record_latency(arrived - self.asked);
        }
        Ok(true)
    }
}

fn check_error(reply: &mut &[u8]) -> Result<()> {
    wire::check_error_code(reply)?;
    wire::get_bytes(reply).map(drop) // Its message.
}

fn read_partition(
    reply: &mut &[u8],
    index: i32,
    answers: &mut Vec<Answer>,
    tally: &mut Tally,
) -> Result<()> {
    ensure!(reply.try_get_i32()? == index, "the reply names another partition");
    check_error(reply)?;
    check_error(reply).context("an acceptance was refused")?;
    wire::take(reply, 8)?; // The current leader.
    wire::skip_tags(reply)?;
    let (mut records, mut held) = (wire::get_bytes(reply)?, None);
    while let Some(batch) = batches::take_checked(&mut records)? {
        let (_, end) = held.get_or_insert((batch.base_offset, batch.base_offset));
        ensure!(batch.base_offset == *end, "offset {} came where {end} was due", batch.base_offset);
        *end += i64::from(batch.records);
        tally.delivered_bytes += batch.bytes as u64;
    }
    for _ in 0..wire::get_length(reply)? {
        let (first, last, count) =
            (reply.try_get_i64()?, reply.try_get_i64()?, reply.try_get_i16()?);
        wire::skip_tags(reply)?;
        let is_held = held.is_some_and(|(start, end)| start <= first && last < end);
        ensure!(is_held && count == 1, "{first} to {last} came {count} times, in {held:?}");
        tally.delivered_records += (last - first + 1) as u64;
        answers.push((index, first..=last, Verdict::Accept));
    }
    wire::skip_tags(reply)
}
