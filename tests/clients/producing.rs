//! What a producer or a topic can ask for, seen through kcat.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use harness::{Batch, Codec, Record, now_ms, wait_for};

use crate::broker::{Broker, CODECS};
use crate::text::{assert_same_text, filled_lines};

#[test]
fn every_level_of_acks_delivers() -> Result<()> {
    let broker = Broker::start(&[])?;
    let text = filled_lines(1 << 20);
    for acks in ["0", "1", "all"] {
        let topic = format!("acks-{acks}");
        broker.create_topic(&topic, 1, &[])?;
        broker.produce(&format!("-t {topic} -X acks={acks} -X batch.num.messages=500"), &text)?;
        // Without an acknowledgement kcat may end before the records are durable, and so visible.
        let count = text.lines().count();
        assert_same_text(&broker.kcat(&format!("-C -q -t {topic} -c {count}"))?, &text);
    }
    Ok(())
}

#[test]
fn keys_headers_and_null_values_come_back() -> Result<()> {
    let broker = Broker::start(&[])?;
    broker.produce("-t orders -K : -Z -H trace=7 -H empty=", "paid:12 €\nrefunded:\n")?;
    let records = broker.consume(r"-t orders -f %o/%k/%S/%s/%h\n")?;
    assert_eq!(records, "0/paid/6/12 €/trace=7,empty=\n1/refunded/-1//trace=7,empty=\n");
    Ok(())
}

#[test]
fn a_record_is_refused_above_max_message_bytes_and_whole_below() -> Result<()> {
    let broker = Broker::start(&[])?;
    broker.create_topic("small", 1, &[])?;
    broker.create_topic("large", 1, &[("max.message.bytes", "10000000")])?;
    let line = filled_lines(9_000_000).replace('\n', " ") + "\n";

    let refusal = broker.produce("-t small -X message.max.bytes=10000000", &line).unwrap_err();
    assert!(refusal.to_string().contains("Broker: Message size too large"), "{refusal}");
    broker.produce("-t large -X message.max.bytes=10000000", &line)?;
    assert_same_text(&broker.consume("-t large")?, &line);
    Ok(())
}

#[test]
fn a_topic_stores_every_codec_in_its_own() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    let text = filled_lines(200_000);
    for stored in CODECS {
        let setting = stored.replace("none", "uncompressed");
        broker.create_topic(stored, 1, &[("compression.type", &setting)])?;
        for sent in CODECS {
            broker.produce(&format!("-t {stored} -z {sent}"), &text)?;
        }
        assert_same_text(&broker.consume(&format!("-t {stored}"))?, &text.repeat(CODECS.len()));
    }
    broker.process.stop()?;
    let records = text.lines().count() * CODECS.len();
    CODECS.iter().try_for_each(|codec| broker.assert_stored(&format!("{codec}-0"), records, codec))
}

#[test]
fn a_topic_keeps_the_producers_time_or_sets_its_own() -> Result<()> {
    let broker = Broker::start(&[])?;
    let before = now_ms();
    for topic in ["CreateTime", "LogAppendTime"] {
        broker.create_topic(topic, 1, &[("message.timestamp.type", topic)])?;
        // kcat cannot choose a record's time.
        broker.process.client()?.produce(topic, 0, &Batch::of(["old"]).codec(Codec::Gzip))?;
    }
    let after = now_ms();

    let kept = broker.consume("-t CreateTime -J")?;
    assert!(kept.contains(&format!(r#""tstype":"create","ts":{},"#, Record::TIMESTAMP)), "{kept}");
    let set = broker.consume("-t LogAppendTime -J")?;
    assert!(set.contains(r#""tstype":"logappend""#), "{set}");
    assert!((before..=after).contains(&broker.consume("-t LogAppendTime -f %T")?.parse()?));
    Ok(())
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    broker.create_topic("times", 1, &[("segment.bytes", "1048576")])?;
    // Rising by 10 ms a record over several segments, but for one record far ahead of its time.
    let time_of =
        |offset: i64| Record::TIMESTAMP + if offset == 2550 { 90_000 } else { offset * 10 };
    let mut client = broker.process.client()?;
    for first in (0..3000).step_by(100) {
        let record = |offset| Record::new(format!("{offset:1000}")).at(time_of(offset));
        let codec = if first == 1200 { Codec::Zstd } else { Codec::None };
        client.produce("times", 0, &Batch::new((first..first + 100).map(record)).codec(codec))?;
    }

    for _before_and_after_a_restart in 0..2 {
        for (after_ms, offset) in [(-5, 0), (12_341, 1235), (20_000, 2000), (29_000, 2550)] {
            let found = broker.kcat(&format!("-Q -t times:0:{}", Record::TIMESTAMP + after_ms))?;
            assert_eq!(found, format!("times [0] offset {offset}\n"));
        }
        let none = broker.kcat(&format!("-Q -t times:0:{}", Record::TIMESTAMP + 90_001))?;
        assert_eq!(none, "times [0] offset -1\n");
        let from_a_time = format!("-t times -o s@{} -c 1 -f %o", time_of(777));
        assert_eq!(broker.consume(&from_a_time)?, "777");
        broker.process.restart()?;
    }
    for (time, offset) in [("earliest", 0), ("latest", 3000), ("max-timestamp", 2550)] {
        let found = broker.tool(&format!("kafka-get-offsets @ --topic times --time {time}"))?;
        assert_eq!(found, format!("times:0:{offset}\n"));
    }
    Ok(())
}

#[test]
fn segments_roll_by_size() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    broker.create_topic("sized", 1, &[("segment.bytes", "1048576")])?;
    let text = filled_lines(5 << 20);
    broker.produce("-t sized -X batch.size=50000", &text)?;
    assert_same_text(&broker.consume("-t sized")?, &text);

    broker.process.stop()?;
    let segments = broker.files("sized-0", "log")?;
    assert!(segments.len() > 5, "{segments:?}");
    for closed in &segments[..segments.len() - 1] {
        let size = closed.metadata()?.len();
        assert!(((1 << 20) - 50_000..=1 << 20).contains(&size), "{closed:?} has {size} bytes");
    }
    Ok(())
}

#[test]
fn segments_roll_by_age() -> Result<()> {
    let mut broker = Broker::start(&[])?;
    broker.create_topic("aged", 1, &[("segment.ms", "200")])?;
    broker.create_topic("unaged", 1, &[])?;
    for line in ["one\n", "two\n", "three\n"] {
        broker.produce("-t aged", line)?;
        broker.produce("-t unaged", line)?;
        sleep(Duration::from_millis(250));
    }
    assert_eq!(broker.consume("-t aged")?, "one\ntwo\nthree\n");

    broker.process.stop()?;
    let name = |offset: u8| broker.data().join(format!("aged-0/{offset:020}.log"));
    assert_eq!(broker.files("aged-0", "log")?, [0, 1, 2].map(name));
    assert_eq!(broker.files("unaged-0", "log")?.len(), 1);
    Ok(())
}

#[test]
fn producing_creates_a_topic_only_if_the_broker_allows_it() -> Result<()> {
    let mut broker = Broker::start(&[("num.partitions", "3")])?;
    broker.produce("-t new -p 2", "first\n")?;
    assert!(broker.kcat("-L")?.contains(r#"topic "new" with 3 partitions"#));
    assert_eq!(broker.consume("-t new")?, "first\n");

    broker.process.restart_with(|same| same.set("auto.create.topics.enable", false))?;
    let refusal =
        broker.produce("-t newer -X topic.metadata.propagation.max.ms=100", "lost\n").unwrap_err();
    assert!(refusal.to_string().contains("Unknown topic or partition"), "{refusal}");
    assert!(!broker.kcat("-L")?.contains("newer"));
    Ok(())
}

#[test]
fn a_waiting_consumer_is_woken_by_a_record() -> Result<()> {
    let broker = Broker::start(&[])?;
    broker.create_topic("quiet", 4, &[])?;
    // The fetch would outlast this test's patience, were it not ended by the record.
    let mut consumer = broker
        .kcat_command("-C -q -t quiet -o end -c 1 -X fetch.wait.max.ms=290000")
        .args(["-X", "socket.timeout.ms=300000"])
        .stdout(std::process::Stdio::piped())
        .spawn()?;
    let woken = wait_for("the consumer to be woken", || {
        for partition in 0..4 {
            broker.produce(&format!("-t quiet -p {partition}"), "news\n")?;
        }
        Ok(consumer.try_wait()?)
    });
    consumer.kill()?;
    woken?;
    assert_eq!(consumer.wait_with_output()?.stdout, b"news\n");
    Ok(())
}
