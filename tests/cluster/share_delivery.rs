//! What share groups' delivery does that Kafka's does not, or that takes several brokers.

use anyhow::{Result, ensure};
use harness::shares::{BRISK, FROM_THE_START, ShareMember, Verdict};
use harness::{Batch, Client, Cluster, Record, wait_for};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ShareFetchRequest, ShareFetchResponse};

use crate::{BINARY, THREE_AND_A_CONTROLLER, topics};

const VERSION: i16 = ShareMember::VERSION;
const LETTERS: &str = "errors.deadletterqueue.topic.name";
const ENABLED: &str = "errors.deadletterqueue.group.enable";

/// It leads every topic but those of dead letters.
const LEADER: i32 = 1;

struct Worker {
    member: ShareMember,
    client: Client,
}

/// Its first and last offset, and its count.
type Range = (i64, i64, i16);

fn ranges(reply: &ShareFetchResponse) -> Vec<Range> {
    let partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
    let acquired = partitions.flat_map(|partition| &partition.acquired_records);
    acquired.map(|it| (it.first_offset, it.last_offset, it.delivery_count)).collect()
}

impl Worker {
    /// The first of a group that reads a new topic of its own name.
    fn found(cluster: &mut Cluster, name: &str, settings: &[(&str, &str)]) -> Result<Self> {
        topics::create(cluster, name, &[&[LEADER]])?;
        let mut worker = Self::new(cluster, name, 0)?;
        worker.client.set_group(name, &[settings, &[FROM_THE_START]].concat())?;
        let coordinator = wait_for("a coordinator", || worker.client.coordinator(name))?;
        worker.member.assigned.clear();
        worker.member.join(&mut cluster.client(coordinator)?)?;
        Ok(worker)
    }

    fn new(cluster: &Cluster, name: &str, number: usize) -> Result<Self> {
        let mut client = cluster.client(LEADER)?;
        let mut member = ShareMember::new(name, number, name, client.topic_id(name)?);
        member.assigned = vec![0];
        Ok(Self { member, client })
    }

    fn take(&mut self) -> Result<Vec<Range>> {
        wait_for("records", || {
            let taken = ranges(&self.client.call(VERSION, &self.member.fetch(&[]))?);
            Ok(Some(taken).filter(|taken| !taken.is_empty()))
        })
    }

    fn answer(&mut self, (first, last, _): Range, verdict: Verdict) -> Result<()> {
        let request = self.member.acknowledge(&[(0, first..=last, verdict)]);
        let reply = self.client.call(VERSION, &request)?;
        ensure!(reply.responses[0].partitions[0].error_code == 0, "{reply:?}");
        Ok(())
    }
}

#[test]
fn turns_letters_and_counts_on_three_brokers() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, THREE_AND_A_CONTROLLER)?;
    BRISK.into_iter().for_each(|(name, value)| cluster.set(name, value));
    cluster.set("offsets.topic.num.partitions", 1);
    cluster.set("group.share.max.share.sessions", 8);
    cluster.start_all()?;
    a_busy_member_does_not_overtake_one_that_waits(&mut cluster)?;
    a_hang_up_ends_a_fetch_that_waits(&mut cluster)?;
    letters_wait_for_their_topic_on_another_broker(&mut cluster)?;
    a_record_stops_at_its_limit_though_its_broker_dies_each_time(&mut cluster)?;
    a_closed_session_makes_room_for_another(&cluster)
}

fn a_busy_member_does_not_overtake_one_that_waits(cluster: &mut Cluster) -> Result<()> {
    let mut busy = Worker::found(cluster, "turns", &[("share.partition.max.record.locks", "100")])?;
    let mut waiting = Worker::new(cluster, "turns", 1)?;
    for _ in 0..5 {
        busy.client.produce("turns", 0, &Batch::of(["value"; 100]))?;
    }
    let mut held = busy.take()?[0];
    let opening = waiting.member.fetch(&[]).with_max_wait_ms(0);
    assert_eq!(ranges(&waiting.client.call(VERSION, &opening)?), []);
    for first in (100..500).step_by(100) {
        waiting.client.send(VERSION, &waiting.member.fetch(&[]).with_max_wait_ms(600_000))?;
        // The session takes the next epoch only once that fetch has arrived.
        let probe = waiting.member.acknowledge(&[]);
        wait_for("the wait", || {
            Ok((busy.client.call(VERSION, &probe)?.error_code == 0).then_some(()))
        })?;
        let asking_for_more = busy.member.fetch(&[(0, held.0..=held.1, Verdict::Accept)]);
        assert_eq!(ranges(&busy.client.call(VERSION, &asking_for_more.with_max_wait_ms(0))?), []);
        held = ranges(&waiting.client.receive::<ShareFetchRequest>(VERSION)?)[0];
        assert_eq!(held, (first, first + 99, 1));
        std::mem::swap(&mut busy, &mut waiting);
    }
    Ok(())
}

fn a_hang_up_ends_a_fetch_that_waits(cluster: &mut Cluster) -> Result<()> {
    let mut dying = Worker::found(cluster, "deserted", &[])?;
    let mut heir = Worker::new(cluster, "deserted", 1)?;
    heir.client.produce("deserted", 0, &Batch::of(["held"]))?;
    assert_eq!(dying.take()?, [(0, 0, 1)]);
    dying.client.send(VERSION, &dying.member.fetch(&[]).with_max_wait_ms(600_000))?;
    let probe = dying.member.acknowledge(&[]);
    let mut await_code = |what, code: i16| {
        wait_for(what, || Ok((heir.client.call(VERSION, &probe)?.error_code == code).then_some(())))
    };
    await_code("the wait", 0)?;
    drop(dying);
    await_code("the session's end", ResponseError::ShareSessionNotFound.code())?;
    assert_eq!(heir.take()?, [(0, 0, 2)]);
    Ok(())
}

fn letters_wait_for_their_topic_on_another_broker(cluster: &mut Cluster) -> Result<()> {
    let settings = [(LETTERS, "dlq.far"), ("errors.deadletterqueue.copy.record.enable", "true")];
    let mut worker = Worker::found(cluster, "letters", &settings)?;
    let records = [Record::new("small").key("first"), Record::new("x".repeat(5000)).key("second")];
    worker.client.produce("letters", 0, &Batch::new(records))?;
    let taken = worker.take()?[0];
    worker.answer(taken, Verdict::Reject)?;
    let await_warning = |cluster: &Cluster, cause: &str| {
        wait_for("a warning", || Ok(cluster.stderr(LEADER).contains(cause).then_some(())))
    };
    await_warning(cluster, "its dead-letter topic \"dlq.far\": it does not exist")?;

    // The next leader must learn from the stored state that the letters are owed.
    cluster.kill(&[LEADER])?;
    cluster.start(&[LEADER])?;
    topics::create_with(cluster, "dlq.far", &[&[2, 3]], &[("max.message.bytes", "1000")])?;
    cluster.await_in_sync("letters")?;
    let mut worker = Worker::new(cluster, "letters", 0)?;
    worker.client.produce("letters", 0, &Batch::of(["later"]))?;
    assert_eq!(worker.take()?, [(2, 2, 1)]);
    await_warning(cluster, &format!("it lacks {ENABLED}=true"))?;
    let mut far = cluster.client(2)?;
    assert!(far.consume("dlq.far", 0, 0)?.is_empty());

    far.set_topic("dlq.far", &[(ENABLED, "true")])?;
    let letters = wait_for("the letters", || {
        let letters = far.consume("dlq.far", 0, 0)?.into_iter().flat_map(|batch| batch.records);
        Ok(Some(Vec::from_iter(letters)).filter(|letters| letters.len() >= 2))
    })?;
    let letters = letters.iter().map(|it| (it.headers[2].1.as_deref(), it.value.as_deref()));
    let too_large_to_copy = (Some(&b"1"[..]), None);
    assert_eq!(
        Vec::from_iter(letters),
        [(Some(&b"0"[..]), Some(&b"small"[..])), too_large_to_copy]
    );
    Ok(())
}

fn a_record_stops_at_its_limit_though_its_broker_dies_each_time(
    cluster: &mut Cluster,
) -> Result<()> {
    let mut worker = Worker::found(cluster, "deadly", &[("share.delivery.count.limit", "2")])?;
    worker.client.produce("deadly", 0, &Batch::of(["poison"]))?;
    for count in 1..=2 {
        assert_eq!(worker.take()?, [(0, 0, count)]);
        cluster.kill(&[LEADER])?;
        cluster.start(&[LEADER])?;
        cluster.await_in_sync("deadly")?;
        worker = Worker::new(cluster, "deadly", 0)?;
    }
    worker.client.produce("deadly", 0, &Batch::of(["sound"]))?;
    assert_eq!(worker.take()?, [(1, 1, 1)]);
    Ok(())
}

fn a_closed_session_makes_room_for_another(cluster: &Cluster) -> Result<()> {
    let open = |number| {
        let mut worker = Worker::new(cluster, "deadly", number)?;
        let request = worker.member.fetch(&[]).with_max_wait_ms(0);
        let code = worker.client.call(VERSION, &request)?.error_code;
        anyhow::Ok((code, worker))
    };
    // The first replaces the last test's session, whose connection may not yet be known to be closed.
    let mut workers = (0..8).map(open).collect::<Result<Vec<_>>>()?;
    assert!(workers.iter().all(|(code, _)| *code == 0));
    assert_eq!(open(8)?.0, ResponseError::ShareSessionLimitReached.code());
    workers.pop();
    wait_for("room for a session", || Ok((open(8)?.0 == 0).then_some(())))
}
