//! What a fetch finds after each pass. Passes come one at a time: a segment is closed only when the
//! scenario says so, and each closed segment makes one due.

use std::sync::LazyLock;

use harness::requests::list_offsets;
use harness::{Batch, Codec, Record, Transactor, now_ms, wait_for};

use crate::suite::Session;

crate::scenarios![
    every_codec,
    tombstones,
    last_batches,
    transactions,
    log_append_time,
    minimum_lag,
    dirty_ratio_and_maximum_lag,
    share_fetches
];

const HOUR_MS: i64 = 3_600_000;
const SEGMENT_MS: i64 = 1000;

/// The same for both brokers. It lies ahead, so that no batch with the broker's time closes a segment.
static BEGINNING_MS: LazyLock<i64> = LazyLock::new(|| now_ms() + 24 * HOUR_MS);

/// A topic that is compacted from its first [`Table::clean`] on.
struct Table {
    name: String,
    delete_retention_ms: i64,
    /// Of the active segment.
    time_ms: i64,
    /// The offset of the batch that began it.
    last_tick: i64,
}

impl Table {
    fn create(session: &mut Session, name: &str, delete_retention_ms: i64) -> Self {
        Self::create_at(*BEGINNING_MS, session, name, delete_retention_ms)
    }

    fn create_at(
        time_ms: i64,
        session: &mut Session,
        name: &str,
        delete_retention_ms: i64,
    ) -> Self {
        let (segment_ms, retention_ms) = (SEGMENT_MS.to_string(), delete_retention_ms.to_string());
        let settings = [
            ("segment.ms", &*segment_ms),
            ("delete.retention.ms", &*retention_ms),
            ("min.cleanable.dirty.ratio", "0"),
            ("message.timestamp.after.max.ms", "999999999"),
        ];
        session.create(name, 1, &settings);
        let mut table = Self { name: name.into(), delete_retention_ms, time_ms, last_tick: 0 };
        table.roll(session);
        table
    }

    /// From words such as `key=value`, `key=` for a tombstone and `=value` for no key.
    fn batch(&self, words: &str) -> Batch {
        let filled = |text: &str| (!text.is_empty()).then(|| text.to_owned().into());
        Batch::new(words.split(' ').zip([5, 9, 1, 7].into_iter().cycle()).map(
            |(word, delay_ms)| {
                let (key, value) = word.split_once('=').unwrap();
                let record =
                    Record::new("").at(self.time_ms + delay_ms).header("word", filled(word));
                Record { key: filled(key), value: filled(value), ..record }
            },
        ))
    }

    fn write(&self, session: &mut Session, batch: &Batch) {
        session.append_aside(&self.name, 0, batch);
    }

    /// Begins a segment with a batch in which a pass must leave a trace.
    fn roll(&mut self, session: &mut Session) {
        self.time_ms += 2 * SEGMENT_MS;
        self.write(session, &self.batch("tick=1 tick=2"));
        self.last_tick = self.batches(session).last().unwrap().base_offset;
    }

    fn batches(&self, session: &mut Session) -> Vec<Batch> {
        // Either broker may fail a fetch whose segment is being replaced.
        wait_for("the log", || Ok(session.side().consume(&self.name, 0, 0).ok())).unwrap()
    }

    /// Closes the active segment, and compares what the pass leaves.
    fn clean(&mut self, session: &mut Session, label: &str) {
        let tick = self.last_tick;
        self.roll(session);
        session.side().set_topic(&self.name, &[("cleanup.policy", "compact")]).unwrap();
        self.await_pass_over(session, tick);
        self.compare(session, label);
    }

    fn await_pass_over(&self, session: &mut Session, tick: i64) {
        let is_untouched = |batch: &Batch| (batch.base_offset, batch.record_count) == (tick, 2);
        wait_for("a pass", || Ok((!self.batches(session).iter().any(is_untouched)).then_some(())))
            .unwrap();
    }

    fn compare(&self, session: &mut Session, label: &str) {
        let label = format!("{}, {label}", self.name);
        for time in [-2, -1] {
            session.ask(&format!("{label}, at {time}"), &list_offsets(&self.name, [(0, time)]));
        }
        let mut batches = self.batches(session);
        for batch in &mut batches {
            if batch.flags & Batch::DELETE_HORIZON != 0 {
                let pass_ms = batch.base_timestamp - self.delete_retention_ms;
                batch.base_timestamp = (now_ms() - pass_ms) / HOUR_MS;
            }
            // Each broker hands out its own ids, and stamps batches with its own time.
            batch.producer_id = batch.producer_id.min(0);
            if batch.flags & (Batch::LOG_APPEND_TIME | Batch::CONTROL) != 0 {
                let stamp_ms = std::mem::take(&mut batch.max_timestamp);
                batch.base_timestamp = (batch.base_timestamp == stamp_ms).into();
                for record in &mut batch.records {
                    record.timestamp = (record.timestamp == stamp_ms).into();
                }
            }
        }
        session.observe(&format!("{label}, the batches"), batches);
    }
}

fn share_fetches(session: &mut Session) {
    session.start_share_coordinators();
    let mut table = Table::create(session, "table", HOUR_MS);
    session.share(("gaps", "table"), &[], |session, [mut taker, ..]| {
        for words in ["A=1", "B=1 B=2", "C=1 D=1 C=2", "A=2", "E=1", "F=1 B=3", "A=3"] {
            table.write(session, &table.batch(words));
        }
        session.take_with("before the pass", &mut taker, "", |it| it.with_max_records(1));
        session.answer("it goes back", &mut taker, "2=2");
        table.clean(session, "the pass");
        session.take("past a gap, and with gaps within", &mut taker, "");
        session.answer("the gaps as such", &mut taker, "5-14=0,1,1,0,1,1,1,1,1,1");
        session.glance("none is left", &mut taker, "");
    });
}

fn every_codec(session: &mut Session) {
    let mut table = Table::create(session, "table", HOUR_MS);
    for codec in Codec::ALL {
        for words in ["A=1 B=1", "C=1 D=1 C=2 =keyless E=1", "A=2 F=1", "B=2 E=2"] {
            let words =
                words.replace('=', &format!("{codec:?}=")).replace(&format!(" {codec:?}="), " =");
            table.write(session, &table.batch(&words).codec(codec));
        }
        table.roll(session);
    }
    table.clean(session, "the first pass");
    table.write(session, &table.batch("DGzip=2 FZstd=2 ANone=3"));
    table.clean(session, "the second pass");

    let end = table.last_tick + 2;
    for offset in 0..=end {
        session.ask(&format!("from offset {offset}"), &session.fetch("table", [(0, offset)]));
    }
    let times = (*BEGINNING_MS..table.time_ms + SEGMENT_MS).step_by(SEGMENT_MS as usize);
    for time in times.flat_map(|time| [time, time + 6, time + 8]).chain([-3]) {
        session.ask(&format!("time {time}"), &list_offsets("table", [(0, time)]));
    }
}

fn tombstones(session: &mut Session) {
    for (name, delete_retention_ms) in [("brief", 0), ("lasting", 5 * HOUR_MS)] {
        let mut table = Table::create(session, name, delete_retention_ms);
        table.write(session, &table.batch("a=1 b=1 c=1 d=1"));
        table.write(session, &table.batch("a= e=1").codec(Codec::Lz4));
        table.write(session, &table.batch("b= never="));
        table.write(session, &table.batch("c= c=2 f=1"));
        table.clean(session, "horizons are set");
        table.write(session, &table.batch("never=1 d="));
        table.clean(session, "the first have passed or not");
        table.write(session, &table.batch("e=2"));
        table.clean(session, "all have passed or not");
    }
}

fn last_batches(session: &mut Session) {
    let mut table = Table::create(session, "table", 0);
    let producer = session.side().producer_id().unwrap();
    let sequenced = |table: &Table, words, sequence| {
        table.batch(words).codec(Codec::Gzip).producer(producer, 0, sequence)
    };
    let last = sequenced(&table, "c=1 d=1", 2);
    table.write(session, &sequenced(&table, "a=1 b=1", 0));
    table.write(session, &last);
    table.write(session, &table.batch("a=2 b=2 c=2 d=2"));
    table.write(session, &table.batch("=keyless =keyless"));
    table.clean(session, "a producer's last stays");
    for time in [-3, *BEGINNING_MS, last.max_timestamp, last.max_timestamp + 1] {
        session.ask(&format!("time {time}"), &list_offsets("table", [(0, time)]));
    }
    session.append("a retry of the emptied batch", "table", 0, &last);
    table.write(session, &sequenced(&table, "e=1", 4));
    table.clean(session, "the producer has another last");
}

fn transactions(session: &mut Session) {
    const KIP_890_END: i16 = 5;
    session.start_transaction_coordinator();
    let mut table = Table::create(session, "table", 0);
    let write = |session: &mut Session, producer: &Transactor, batch, sequence| {
        let request = session.produce("table", [(0, producer.claim(batch, sequence).encode())]);
        let request = request.with_transactional_id(Some(producer.id.clone()));
        assert_eq!(
            session.ask("a write", &request).responses[0].partition_responses[0].error_code,
            0
        );
    };
    let (mut payer, mut idler) = (session.transactor("payer"), session.transactor("idler"));
    table.write(session, &table.batch("a=0 b=0 c=0"));
    for (words, commit) in [("a=1 d=1", true), ("b=2 c=", false), ("a=3 d=3", true)] {
        write(session, &payer, table.batch(words).codec(Codec::Zstd), 0);
        payer = session.end(KIP_890_END, words, &payer, commit);
    }
    write(session, &idler, table.batch("e=1"), 0);
    idler = session.end(KIP_890_END, "its last", &idler, false);
    for label in ["records go", "markers get horizons", "markers go"] {
        table.clean(session, label);
        let request = session.fetch("table", [(0, 0)]).with_isolation_level(1);
        let mut reply = session.side().call(12, &request).unwrap();
        let aborted = reply.responses[0].partitions.remove(0).aborted_transactions.unwrap();
        let first_offsets = Vec::from_iter(aborted.iter().map(|it| it.first_offset));
        session.observe(&format!("aborted when {label}"), first_offsets);
    }

    // The pass stops before the segment of the open transaction.
    let tick = table.last_tick;
    table.roll(session);
    table.await_pass_over(session, tick);
    write(session, &idler, table.batch("a=4 a=5"), 0);
    let tick = table.last_tick;
    table.roll(session);
    table.compare(session, "a transaction is open");
    session.end(KIP_890_END, "at last", &idler, true);
    table.await_pass_over(session, tick);
    table.compare(session, "it has ended");
}

fn log_append_time(session: &mut Session) {
    let mut table = Table::create(session, "table", 5 * HOUR_MS);
    session.side().set_topic("table", &[("message.timestamp.type", "LogAppendTime")]).unwrap();
    session.settle();
    for words in ["a=1 b=1", "a=2 c=", "d=1"] {
        table.write(session, &table.batch(words).codec(Codec::Snappy));
    }
    session.side().set_topic("table", &[("message.timestamp.type", "CreateTime")]).unwrap();
    session.settle();
    table.clean(session, "stamped batches");
}

fn minimum_lag(session: &mut Session) {
    let mut table = Table::create_at(*BEGINNING_MS - 26 * HOUR_MS, session, "table", 0);
    let first_tick = table.last_tick;
    table.write(session, &table.batch("a=1 a=2 b=1"));
    table.time_ms += 2 * HOUR_MS;
    for _ in 0..2 {
        table.roll(session);
        table.write(session, &table.batch("a=3 a=4 b="));
    }
    // The first segment is two hours old, and the others are new.
    let settings = [("min.compaction.lag.ms", "3600000"), ("cleanup.policy", "compact,delete")];
    session.side().set_topic("table", &settings).unwrap();
    table.await_pass_over(session, first_tick);
    table.compare(session, "the young are spared");
}

fn dirty_ratio_and_maximum_lag(session: &mut Session) {
    let mut table = Table::create_at(*BEGINNING_MS - 26 * HOUR_MS, session, "table", 0);
    table.write(session, &table.batch("a=1 b=1 c=1 d=1"));
    table.clean(session, "the first pass");
    session.side().set_topic("table", &[("min.cleanable.dirty.ratio", "0.99")]).unwrap();
    session.settle();
    let tick = table.last_tick;
    table.write(session, &table.batch("a=2"));
    // The next segment is new, so that only the one before it is ever overdue.
    table.time_ms += 2 * HOUR_MS;
    table.roll(session);
    Table::create(session, "control", 0).clean(session, "a pass over another");
    table.compare(session, "too little is dirty");

    session.side().set_topic("table", &[("max.compaction.lag.ms", "3600000")]).unwrap();
    table.await_pass_over(session, tick);
    table.compare(session, "it is overdue");
}
