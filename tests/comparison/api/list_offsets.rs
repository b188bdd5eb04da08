use harness::requests::list_offsets;
use harness::{Batch, Codec, Record};

use crate::suite::{Session, noise};

crate::scenarios![special_timestamps, by_time, across_segments, log_append_time, bad_requests];

const LATEST: i64 = -1;
const MAX_TIMESTAMP: i64 = -3;

fn batch_at(times: &[i64]) -> Batch {
    Batch::new(times.iter().map(|time| Record::new("value").at(*time)))
}

fn look_up(session: &mut Session, topic: &str, times: impl IntoIterator<Item = i64>) {
    for time in times {
        session.ask(&format!("{topic} at {time}"), &list_offsets(topic, [(0, time)]));
    }
}

fn special_timestamps(session: &mut Session) {
    session.create("orders", 3, &[]);
    session.append_aside("orders", 0, &batch_at(&[100, 300, 200]));
    session.append_aside("orders", 0, &batch_at(&[300, 250]));
    session.append_aside("orders", 2, &batch_at(&[-1, -1]));
    for time in (-7..=0).chain([250, 301, i64::MAX, i64::MIN]) {
        let request = list_offsets("orders", (0..3).map(|partition| (partition, time)));
        session.ask_at_each(&format!("time {time}"), &request);
        session.ask(&format!("time {time}, read_committed"), &request.with_isolation_level(1));
    }
}

fn by_time(session: &mut Session) {
    for codec in Codec::ALL {
        let topic = format!("{codec:?}");
        session.create(&topic, 1, &[]);
        for times in [&[20, 10, 30][..], &[5], &[-1, 40, 60, 50, 60], &[35, 60]] {
            // Some clients leave the max timestamp out.
            session.append_aside(
                &topic,
                0,
                &Batch { max_timestamp: -1, ..batch_at(times).codec(codec) },
            );
        }
        look_up(session, &topic, [0, 10, 20, 21, 30, 31, 41, 55, 60, 61, MAX_TIMESTAMP]);
    }
}

fn across_segments(session: &mut Session) {
    session.create("orders", 1, &[("segment.bytes", "1048576")]);
    let mut random = fastrand::Rng::with_seed(1);
    for step in 0..120 {
        // Mostly rising, with the greatest time in a closed segment.
        let time = if step == 70 { 5000 } else { step * 10 + random.i64(0..200) };
        let size = if step % 6 == 0 { 150_000 } else { 1500 };
        let records =
            [time, time + 7, time + 3].map(|time| Record::new(noise(1, size / 3)).at(time));
        session.append_aside("orders", 0, &Batch::new(records));
    }
    let times = (0..1500).step_by(13).chain([5001, 5007, 5008, LATEST, MAX_TIMESTAMP]);
    look_up(session, "orders", times.clone());
    session.fill_memory();
    look_up(session, "orders", times);
}

fn log_append_time(session: &mut Session) {
    session.create("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    for codec in [Codec::None, Codec::Gzip] {
        let request =
            session.produce("stamped", [(0, batch_at(&[10, 30, 20]).codec(codec).encode())]);
        let time =
            session.ask("append", &request).responses[0].partition_responses[0].log_append_time_ms;
        for (label, time) in [
            ("the records' own time", 30),
            ("its time", time),
            ("just after", time + 1),
            ("the greatest", MAX_TIMESTAMP),
        ] {
            session.ask(label, &list_offsets("stamped", [(0, time)]));
        }
    }
}

fn bad_requests(session: &mut Session) {
    session.create("orders", 2, &[]);
    session.append_aside("orders", 0, &batch_at(&[10]));
    let mut request = list_offsets("orders", [(2, LATEST), (0, LATEST), (-1, LATEST)]);
    request
        .topics
        .extend(["missing", ".."].iter().flat_map(|name| list_offsets(name, [(0, LATEST)]).topics));
    session.ask_at_each("unknown among known", &request);
    session.ask_at_each(
        "one partition twice",
        &list_offsets("orders", [(0, LATEST), (1, LATEST), (0, 5)]),
    );
    session.ask("an unknown partition twice", &list_offsets("missing", [(0, LATEST), (0, 5)]));
    session.ask("an unknown partition and time", &list_offsets("missing", [(0, -9)]));
    session.ask("no partitions", &list_offsets("orders", []));
    session.ask("no topics", &request.with_topics(vec![]));
    let mut request = list_offsets("orders", [(0, LATEST)]);
    session.ask("an unknown isolation level", &request.clone().with_isolation_level(2));
    for replica in [-2, 7] {
        session
            .ask(&format!("replica {replica}"), &request.clone().with_replica_id(replica.into()));
    }
    for epoch in [-2, 0, 1] {
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        session.ask_from(4, &format!("current epoch {epoch}"), &request);
    }
}
