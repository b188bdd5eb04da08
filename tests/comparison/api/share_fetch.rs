//! Which records a ShareFetch acquires.

use harness::requests::delete_records;
use harness::{Batch, Codec, Record, now_ms};
use kafka_protocol::messages::ShareFetchRequest;

use crate::suite::{BRIEF_WAIT_MS, Session, Taker};

crate::scenarios![amounts, what_the_log_holds, first_offsets];

const RECORD_LIMIT: i8 = 1;

type Steps = fn(&mut Session, [Taker; 3]);

fn amounts(session: &mut Session) {
    session.start_share_coordinators();
    for version in session.versions::<ShareFetchRequest>() {
        let name = format!("batches-{version}");
        session.create(&name, 1, &[]);
        session.share((&name, &name), &[], |session, [taker, ..]| {
            whole_batches(session, &name, Taker { version, ..taker });
        });
    }
    let parts: [(_, _, Steps); _] = [
        ("exact", 1, exact_numbers),
        ("locks", 1, limit_on_locks),
        ("waits", 1, waits),
        ("spread", 3, several_partitions),
    ];
    for (name, partitions, steps) in parts {
        session.create(name, partitions, &[]);
        session.share((name, name), &[], steps);
    }
}

fn whole_batches(session: &mut Session, topic: &str, mut taker: Taker) {
    session.fill(topic, 0, &[3, 3, 3, 1, 5, 2, 2, 2, 4, 4, 4]);
    session.append_aside(topic, 0, &Batch::of(["packed", "together"]).codec(Codec::Zstd));
    let version = taker.version;
    session.ask_at(version, "no records", &taker.fetch("").with_max_records(0));
    session.ask_at(version, "no bytes", &taker.fetch("").with_max_bytes(0));
    for records in [1, 4] {
        let label = format!("{records} records");
        session.take_with(&label, &mut taker, "", |it| it.with_max_records(records));
    }
    let in_ranges = |it: ShareFetchRequest| it.with_max_records(12).with_batch_size(3);
    session.take_with("in ranges of three", &mut taker, "0-8=1", in_ranges);
    session.take_with("one byte", &mut taker, "", |it| it.with_max_bytes(1));
    session.take_with("a batch and a half", &mut taker, "", |it| it.with_max_bytes(190));
    session.take("the rest", &mut taker, "");
    session.answer("some go back", &mut taker, "9-14=2 15-18=1 19-20=2");
    session.take_with("again as it was", &mut taker, "", |it| it.with_max_records(1));
    session.take("and the other", &mut taker, "");
    session.glance("all are taken", &mut taker, "");
}

fn exact_numbers(session: &mut Session, [mut first, mut second, _]: [Taker; 3]) {
    let exactly = |records| {
        move |it: ShareFetchRequest| {
            it.with_share_acquire_mode(RECORD_LIMIT).with_max_records(records)
        }
    };
    session.fill("exact", 0, &[5, 5, 5, 5]);
    session.take_with("part of a batch", &mut first, "", exactly(2));
    session.take_with("more of it", &mut second, "", exactly(1));
    session.take_with("into the next", &mut first, "", exactly(4));
    session.take_with("its rest, whole", &mut second, "", |it| it.with_max_records(1));
    session.answer("some go back", &mut first, "0-1=2 3-6=2,1,2,2");
    session.take_with("three of those", &mut second, "", exactly(3));
    session.take_with("old and new", &mut first, "", |it| exactly(100)(it).with_batch_size(1));
}

fn limit_on_locks(session: &mut Session, [mut first, mut second, _]: [Taker; 3]) {
    const LOCKS: &str = "share.partition.max.record.locks";
    session.set_group("locks", &[(LOCKS, "100")]);
    session.fill("locks", 0, &[40; 8]);
    session.take("up to the limit", &mut second, "");
    session.glance("no lock is left", &mut second, "");
    session.answer("later ones", &mut second, "1-79=1 80-119=2");
    session.take("only what was released", &mut first, "");
    session.answer("all of it", &mut first, "80-119=1");
    session.glance("the first holds all up", &mut first, "");
    session.set_group("locks", &[(LOCKS, "150")]);
    session.take("a higher limit", &mut first, "");
    session.send(2, &first.fetch(""));
    session.on(1).answer("the first", &mut second, "0=1");
    session.on(0).receive::<ShareFetchRequest>(2, "woken by room");
}

fn waits(session: &mut Session, [mut first, mut second, _]: [Taker; 3]) {
    session.ask("in vain", &first.fetch("").with_max_wait_ms(30));
    session.ask("for no bytes", &first.fetch("").with_min_bytes(0));
    session.send(2, &first.fetch(""));
    session.fill("waits", 0, &[2]);
    session.receive::<ShareFetchRequest>(2, "woken by records");
    session.on(1).send(2, &second.fetch(""));
    session.on(0).answer("one goes back", &mut first, "0-1=1,2");
    session.on(1).receive::<ShareFetchRequest>(2, "woken by a release");

    session.on(0).send(2, &first.fetch("").with_min_bytes(250));
    session.fill("waits", 0, &[1, 1, 5]);
    session.receive::<ShareFetchRequest>(2, "woken by enough");
    session.fill("waits", 0, &[1]);
    let briefly = |it: ShareFetchRequest| it.with_min_bytes(250).with_max_wait_ms(BRIEF_WAIT_MS);
    session.take_with("too few", &mut first, "", briefly);
}

fn several_partitions(session: &mut Session, [mut first, mut second, _]: [Taker; 3]) {
    (0..3).for_each(|partition| session.fill("spread", partition, &[2]));
    session.take("from all", &mut first, "");
    session.answer("each its own way", &mut first, "0-1=1 1/0-1=2 2/0-5=1");
    session.take("from one", &mut second, "");
    session.glance("answers in a fetch", &mut first, "1/0=1 2/0-1=1");

    // The brokers take the partitions in different orders, and neither leaves one out.
    (0..3).for_each(|partition| session.fill("spread", partition, &[1; 4]));
    let mut served = Vec::from_iter((0..9).map(|_| {
        let reply = session.side().call(2, &second.fetch("").with_max_records(1)).unwrap();
        let mut partitions = reply.responses[0].partitions.iter();
        partitions.find(|it| !it.acquired_records.is_empty()).unwrap().partition_index
    }));
    served.sort();
    served.dedup();
    session.observe("the partitions that were served", served);
}

fn what_the_log_holds(session: &mut Session) {
    session.start_share_coordinators();
    session.start_transaction_coordinator();
    session.create("orders", 1, &[("segment.ms", &i64::MAX.to_string())]);
    let committed = [("share.isolation.level", "read_committed")];
    session.share(("careful", "orders"), &committed, |session, [careful, ..]| {
        session.share(("eager", "orders"), &[], |session, [eager, ..]| {
            transactions(session, careful, eager);
        });
    });
    session.create("trimmed", 1, &[]);
    session.share(("trimmed", "trimmed"), &[], moving_start);
    session.create("old", 1, &[("index.interval.bytes", "200")]);
    session.share(("old", "old"), &[], |session, [mut taker, ..]| {
        session.fill("old", 0, &[60; 12]);
        session.fill_memory();
        session.take_with("from the disk", &mut taker, "", |it| it.with_max_records(70));
        session.take_with("up to a size", &mut taker, "", |it| it.with_max_bytes(3000));
        session.take_with("in ranges", &mut taker, "", |it| it.with_batch_size(100));
    });
}

fn transactions(session: &mut Session, mut careful: Taker, mut eager: Taker) {
    let [long, mut short] = ["long", "short"].map(|id| session.transactor(&format!("{id} sharer")));
    let write = |session: &mut Session, producer: &harness::Transactor, sequence| {
        let batch = producer.claim(Batch::of(["one", "two"]), sequence);
        session.write("in a transaction", 12, producer, 0, batch);
    };
    session.fill("orders", 0, &[1]);
    write(session, &long, 0);
    for commit in [false, true] {
        write(session, &short, 0);
        short = session.end(5, "a short one", &short, commit);
    }
    write(session, &long, 2);
    session.take("up to the open one", &mut careful, "");
    session.glance("held back", &mut careful, "0=1");
    session.take("all, with the markers", &mut eager, "");
    session.answer("markers are gaps", &mut eager, "0-10=1,1,1,1,1,0,1,1,0,1,1");
    session.end(5, "the long one", &long, false);
    session.take("around the aborted", &mut careful, "");
    session.answer("an aborted one", &mut careful, "9=1");
    session.answer("the others", &mut careful, "5-8=0,1,1,0 11=0");

    write(session, &short, 0);
    session.glance("another is open", &mut careful, "");
    session.set_group("careful", &[("share.isolation.level", "read_uncommitted")]);
    session.take("no longer careful", &mut careful, "");
    session.end(5, "the last", &short, true);
}

fn moving_start(session: &mut Session, [mut first, mut second, _]: [Taker; 3]) {
    let trim = |session: &mut Session, offset| {
        session.side().call(2, &delete_records("trimmed", [(0, offset)])).unwrap();
    };
    // Kafka learns of the new start from a fetch that then yields nothing.
    let take = |session: &mut Session, label, taker: &mut Taker| {
        let mut replies = std::iter::repeat_with(|| {
            session.side().call(2, &taker.fetch("").with_max_records(1)).unwrap()
        });
        let reply = replies.by_ref().take(3).find(|it| !crate::suite::acquired(it).is_empty());
        session.observe(label, &reply.unwrap().responses[0].partitions[0].acquired_records);
    };
    session.fill("trimmed", 0, &[3; 5]);
    session.take_with("the first two batches", &mut first, "", |it| it.with_max_records(6));
    session.answer("some go back", &mut first, "0-1=2 4=2");
    trim(session, 3);
    take(session, "what is left of those", &mut second);
    session.answer("held, and deleted in part", &mut first, "2-3=1 5=1");
    trim(session, 10);
    take(session, "from the middle of a batch", &mut first);
    session.answer("held and deleted", &mut second, "4=1");
}

fn first_offsets(session: &mut Session) {
    const HOUR_MS: i64 = 3_600_000;
    // The same for both brokers.
    static NOW_MS: std::sync::LazyLock<i64> = std::sync::LazyLock::new(now_ms);
    session.start_share_coordinators();
    session.create("orders", 1, &[]);
    let aged = |hours| Record::new("value").at(*NOW_MS - hours * HOUR_MS);
    for ages in [[100, 99], [50, 30], [3, 1]] {
        session.append_aside("orders", 0, &Batch::new(ages.map(aged)));
    }
    session.side().call(2, &delete_records("orders", [(0, 1)])).unwrap();
    for reset in ["earliest", "by_duration:P1DT12H", "by_duration:PT7200.5S", "by_duration:P999D"] {
        session.set_group(reset, &[("share.auto.offset.reset", reset)]);
        let mut taker = session.found(reset, "orders");
        session.take(reset, &mut taker, "");
        session.unset_group(reset);
    }
    session.share(("latest", "orders"), &[], |session, [mut taker, ..]| {
        session.fill("orders", 0, &[1]);
        session.take("latest", &mut taker, "");
        session.side().grow_topic("orders", 2).unwrap();
        session.fill("orders", 1, &[2]);
        let mut late = Taker::new(session, "latest", 0, "orders");
        let assigned = harness::wait_for("the added partition", || {
            let reply = session.side().call(1, &late.member.heartbeat())?;
            late.member.follow(reply);
            Ok(late.member.assigned.contains(&1).then_some(()))
        });
        assigned.unwrap();
        late.member.assigned = vec![1];
        session.take("an added partition", &mut late, "");
    });
    let name = "share.auto.offset.reset";
    for text in ["P", "PT", "P1", "P1W", "P1M", "P1Y", "PT-1H", "PT0S", "PT1h", "P2DT3H4M5.6S"] {
        let request = harness::requests::set_group("g", &[(name, &format!("by_duration:{text}"))]);
        session.ask(text, &request.with_validate_only(true));
    }
}
