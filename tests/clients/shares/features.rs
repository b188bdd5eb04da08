//! Each feature of share groups, through the Java client.

use anyhow::{Context, Result};
use harness::requests::{LAST_VERSION_WITH_NAMES, produce};
use harness::shares::{ShareMember, Verdict};
use harness::{Batch, Record, Transactor, now_ms, wait_for};
use kafka_protocol::ResponseError::InvalidRecordState;

use super::queue::Queue;
use crate::broker::Broker;

const LOCK: &str = "share.record.lock.duration.ms";
/// It outlasts the patience of a test.
const LONG_LOCK: (&str, &str) = (LOCK, "600000");
const LIMIT: &str = "share.delivery.count.limit";
const RESET: &str = "share.auto.offset.reset";
const ONE_AT_A_TIME: &str = " share.acquire.mode=record_limit max.poll.records=1";

const STORIES: [fn(&mut Queue) -> Result<()>; 13] = [
    each_record_has_its_own_verdict,
    releases_end_at_the_limit,
    leaving_releases_what_was_held,
    a_lock_expires,
    a_renewed_lock_outlasts_a_later_one,
    a_group_may_forbid_renewal,
    records_in_flight_are_bounded,
    dead_letters_name_their_origin,
    read_committed_skips_aborts_and_waits_for_the_end,
    read_uncommitted_gets_all_but_markers,
    a_group_begins_at_the_end,
    a_group_begins_some_time_ago,
    an_added_partition_is_read_from_its_first_record,
];

#[test]
fn the_java_client_has_every_feature() -> Result<()> {
    let broker = Broker::start(&super::settings())?;
    let mut queue = Queue::new(broker.process.address())?;
    STORIES.iter().try_for_each(|story| {
        story(&mut queue).and_then(|()| queue.leave_all()).context(queue.name)
    })
}

fn each_record_has_its_own_verdict(queue: &mut Queue) -> Result<()> {
    queue.open("verdicts", &[])?;
    queue.send("a b c d")?;
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "a:1 b:1 c:1 d:1");
    queue.answer(&worker, "accept release reject release")?;
    queue.await_progress(|it| it.lag == 2)?;
    assert_eq!(queue.take(&worker)?, "b:2 d:2");
    queue.answer(&worker, "release accept")?;
    queue.await_progress(|it| (it.start_offset, it.lag) == (1, 1))?;
    assert_eq!(queue.take(&worker)?, "b:3");
    queue.answer(&worker, "accept")?;
    queue.assert_drained(&worker)?;
    queue.await_progress(|it| it.lag == 0)
}

fn releases_end_at_the_limit(queue: &mut Queue) -> Result<()> {
    queue.open("limit", &[(LIMIT, "3")])?;
    queue.send("a")?;
    let worker = queue.join("")?;
    for count in 1..=3 {
        assert_eq!(queue.take(&worker)?, format!("a:{count}"));
        queue.answer(&worker, "release")?;
    }
    queue.assert_drained(&worker)
}

fn leaving_releases_what_was_held(queue: &mut Queue) -> Result<()> {
    queue.open("leaving", &[LONG_LOCK])?;
    queue.send("a")?;
    let [first, second] = [queue.join("")?, queue.join("")?];
    assert_eq!(queue.take(&first)?, "a:1");
    queue.leave(&first)?;
    assert_eq!(queue.take(&second)?, "a:2");
    queue.answer(&second, "accept")
}

fn a_lock_expires(queue: &mut Queue) -> Result<()> {
    queue.open("expiry", &[(LOCK, "1000")])?;
    queue.send("a")?;
    let mut slow = ShareMember::joined(&mut queue.client, queue.name, queue.name)?;
    let held = slow.take(&mut queue.client, 1)?;
    queue.client.set_group(queue.name, &[LONG_LOCK])?;
    let heir = queue.join("")?;
    assert_eq!(queue.take(&heir)?, "a:2");
    let refusal = slow.answer(&mut queue.client, &held, &[Verdict::Accept]).unwrap_err();
    assert_eq!(refusal.downcast_ref(), Some(&InvalidRecordState));
    queue.answer(&heir, "accept")
}

/// The later lock is another group's, on the same record.
fn a_renewed_lock_outlasts_a_later_one(queue: &mut Queue) -> Result<()> {
    const SHORT_LOCK: (&str, &str) = (LOCK, "10000");
    queue.open("renewal", &[SHORT_LOCK])?;
    queue.send("a")?;
    queue.client.set_group("clock", &[SHORT_LOCK])?;
    let mut clock = ShareMember::joined(&mut queue.client, "clock", queue.name)?;
    let busy = queue.join("")?;
    assert_eq!(queue.take(&busy)?, "a:1");
    queue.client.set_group(queue.name, &[LONG_LOCK])?;
    wait_for("the later lock to expire", || {
        queue.answer(&busy, "renew")?;
        assert_eq!(queue.take(&busy)?, "a:1");
        Ok(clock.poll(&mut queue.client)?.into_iter().find(|delivery| delivery.count == 2))
    })?;
    queue.answer(&busy, "accept")?;
    queue.assert_drained(&busy)
}

fn a_group_may_forbid_renewal(queue: &mut Queue) -> Result<()> {
    queue.open("no-renewal", &[("share.renew.acknowledge.enable", "false")])?;
    queue.send("a")?;
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "a:1");
    assert_eq!(queue.workers.ask(&worker, "answer renew")?, "InvalidRecordStateException");
    Ok(())
}

fn records_in_flight_are_bounded(queue: &mut Queue) -> Result<()> {
    queue.open("bounded", &[("share.partition.max.record.locks", "100")])?;
    (0..3).try_for_each(|_| queue.send(&["a"; 50].join(" ")))?;
    let worker = queue.join("")?;
    for count in [100, 50] {
        assert_eq!(queue.take(&worker)?.split(' ').count(), count);
        queue.answer(&worker, &vec!["accept"; count].join(" "))?;
    }
    Ok(())
}

fn dead_letters_name_their_origin(queue: &mut Queue) -> Result<()> {
    const DEAD: &str = "dlq.letters";
    let allowed = [("errors.deadletterqueue.group.enable", "true"), ("retention.ms", "-1")];
    queue.client.create_topic(DEAD, 1, &allowed)?;
    let copied = ("errors.deadletterqueue.copy.record.enable", "true");
    queue.open("letters", &[("errors.deadletterqueue.topic.name", DEAD), copied, (LIMIT, "2")])?;
    queue.send("fine rejected exhausted")?;
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "fine:1 rejected:1 exhausted:1");
    queue.answer(&worker, "accept reject release")?;
    assert_eq!(queue.take(&worker)?, "exhausted:2");
    queue.answer(&worker, "release")?;
    queue.assert_drained(&worker)?;
    queue.await_progress(|it| it.lag == 0)?;

    let records = queue.client.consume(DEAD, 0, 0)?.into_iter().flat_map(|batch| batch.records);
    let letters = records.map(|record| {
        let header = |name: &str| {
            let found = record.headers.iter().find(|it| it.0 == format!("__dlq.errors.{name}"));
            found.and_then(|(_, value)| value.clone()).unwrap_or_default()
        };
        let origin = ["group", "topic", "partition", "offset", "delivery.count"].map(header);
        let words = [&[record.value.clone().unwrap_or_default()][..], &origin].concat();
        String::from_utf8_lossy(&words.join(&b' ')).into_owned()
    });
    let mut letters = Vec::from_iter(letters);
    letters.sort();
    assert_eq!(letters, ["exhausted letters letters 0 2 2", "rejected letters letters 0 1 1"]);
    Ok(())
}

/// One transaction aborts, and one commits. Returns the producer, in the middle of a third.
fn transact(queue: &mut Queue) -> Result<Transactor> {
    let client = &mut queue.client;
    let mut producer = Transactor::start(client, queue.name)?;
    for (value, commits) in [("aborted", Some(false)), ("committed", Some(true)), ("open", None)] {
        let batch = producer.claim(Batch::of([value]), 0).encode();
        let request = produce(queue.name, [(0, batch)]);
        let request = request.with_transactional_id(Some(producer.id.clone()));
        let reply = client.call(LAST_VERSION_WITH_NAMES, &request)?;
        assert_eq!(reply.responses[0].partition_responses[0].error_code, 0);
        if let Some(commits) = commits {
            let reply = client.call(5, &producer.end(commits))?;
            producer = producer.at(reply.producer_id.0, reply.producer_epoch);
            producer.await_state(client, |it| it.transaction_state.starts_with("Complete"))?;
        }
    }
    queue.send("plain").map(|()| producer)
}

fn read_committed_skips_aborts_and_waits_for_the_end(queue: &mut Queue) -> Result<()> {
    queue.open("committed", &[("share.isolation.level", "read_committed")])?;
    let producer = transact(queue)?;
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "committed:1");
    queue.answer(&worker, "accept")?;
    queue.client.call(5, &producer.end(false))?;
    assert_eq!(queue.take(&worker)?, "plain:1");
    queue.answer(&worker, "accept")?;
    queue.assert_drained(&worker)?;
    queue.await_progress(|it| it.lag == 0)
}

fn read_uncommitted_gets_all_but_markers(queue: &mut Queue) -> Result<()> {
    queue.open("uncommitted", &[])?;
    transact(queue)?;
    let worker = queue.join("")?;
    queue.workers.order(&worker, "work")?;
    queue.await_progress(|it| it.lag == 0)?;
    assert_eq!(queue.workers.news(&worker), "aborted:1 committed:1 open:1 plain:1");
    Ok(())
}

fn a_group_begins_at_the_end(queue: &mut Queue) -> Result<()> {
    queue.open("latest", &[(RESET, "latest")])?;
    queue.send("old")?;
    let worker = queue.join(ONE_AT_A_TIME)?;
    queue.workers.order(&worker, "take")?;
    queue.workers.wait_for("a new record", |workers| {
        queue.client.produce(queue.name, 0, &Batch::of(["new"]))?;
        Ok(workers.outcome(&worker))
    })?;
    assert_eq!(queue.workers.news(&worker), "new:1");
    Ok(())
}

fn a_group_begins_some_time_ago(queue: &mut Queue) -> Result<()> {
    queue.open("recent", &[(RESET, "by_duration:PT1H")])?;
    let now_ms = now_ms();
    for (value, minutes_ago) in [("old", 90), ("recent", 30)] {
        let record = Record::new(value).at(now_ms - minutes_ago * 60_000);
        queue.client.produce(queue.name, 0, &Batch::new([record]))?;
    }
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "recent:1");
    Ok(())
}

fn an_added_partition_is_read_from_its_first_record(queue: &mut Queue) -> Result<()> {
    queue.open("grown", &[(RESET, "latest")])?;
    let worker = queue.join("")?;
    queue.workers.order(&worker, "work")?;
    queue.await_progress(|it| it.lag == 0)?;
    queue.leave(&worker)?;
    queue.client.grow_topic(queue.name, 2)?;
    queue.client.produce(queue.name, 1, &Batch::of(["early"]))?;
    let worker = queue.join("")?;
    assert_eq!(queue.take(&worker)?, "early:1");
    Ok(())
}
