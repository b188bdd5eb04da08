use super::Anomaly::*;
use super::*;

/// One event to a line or semicolon, all of one producer and one partition.
fn anomalies(story: &str) -> Vec<Anomaly> {
    let mut history = History::default();
    let partition = || "accounts-0".to_owned();
    for line in story.split(['\n', ';']).filter(|line| !line.trim().is_empty()) {
        let words: Vec<_> = line.split_whitespace().collect();
        let word = |place: usize| words[place].to_owned();
        let optional = |place: usize| words.get(place).map(|&word| word.to_owned());
        let number = |place: usize| words[place].parse().unwrap();
        let outcome = || if words[2] == "commit" { Outcome::Commit } else { Outcome::Abort };
        let (consumer, transaction, value) = (word(1), word(1), word(1));
        let partition = partition();
        history.record(match words[0] {
            "begin" => Event::Began { producer: "payer".into(), transaction },
            "send" => Event::Sent { value, partition, transaction: optional(2), key: optional(3) },
            "ack" => Event::Acknowledged { value, offset: optional(2).map(|_| number(2)) },
            "process" => Event::Processed { transaction, value: word(2) },
            "ask" => Event::Ending { transaction, outcome: outcome() },
            "told" => Event::Ended { transaction, outcome: outcome() },
            "seek" => Event::Sought { consumer, partition, offset: number(2) },
            "read" => Event::Read { consumer, partition, offset: number(2), value: word(3) },
            _ => Event::Finished { consumer, partition, position: number(2) },
        });
    }
    history.check().into_iter().map(|finding| finding.anomaly).collect()
}

/// T commits a and b, at 0 and 1.
const COMMITTED: &str =
    "begin T; send a T; ack a 0; send b T; ack b 1; ask T commit; told T commit";

#[test]
fn sound_histories_pass() {
    for story in [
        &format!("{COMMITTED}; read c 0 a; read c 1 b; finish c 3; seek c 1; read c 1 b"),
        // A commit that was never answered may have either outcome.
        "send a T; ack a 0; ask T commit; finish c 2",
        "send a T; ack a 0; ask T commit; read c 0 a; finish c 2",
        "send a T; ack a 0; ask T commit; ask T abort; told T abort; finish c 2",
        "send a; finish c 0",
        "send a T k; ack a 0; send b T k; ack b 1; ask T commit; read c 1 b; finish c 3",
    ] {
        assert_eq!(anomalies(story), [], "{story}");
    }
}

#[test]
fn each_anomaly_is_found() {
    let inputs = "send a; ack a 0; send b; ack b 1; read c 0 a; read c 1 b; finish c 2";
    let commit = |name| format!("ask {name} commit; told {name} commit");
    for (story, expected) in [
        ("send a; ack a 1; read c 0 a; read c 1 a; finish c 2", &[Duplicate][..]),
        ("send a T; ack a 0; send b; read c 0 b; finish c 1", &[InconsistentOffset]),
        ("read c 0 a", &[Phantom]),
        ("send a; read c 0 a; read c 0 a; finish c 1", &[Rewind]),
        ("send a T; read c 0 a; finish c 2", &[AbortedRead]),
        ("send a T; ask T commit; told T abort; read c 0 a; finish c 2", &[AbortedRead]),
        (&format!("{COMMITTED}; finish c 3"), &[LostWrite]),
        ("send a T; send b T; ack b; ask T commit; read c 0 a; finish c 3", &[LostWrite]),
        ("send a T k; ack a 0; ask T commit; told T commit; finish c 2", &[LostWrite]),
        ("send a; ack a 0; finish c 1", &[Undelivered]),
        (&format!("{COMMITTED}; read c 0 a; read c 1 b; finish c 3; read d 1 b"), &[Undelivered]),
        (&format!("{COMMITTED}; read c 0 a; finish c 1"), &[StaleWatermark]),
        (
            &format!("begin S; ask S abort; {COMMITTED}; read c 1 b; finish c 3"),
            &[LostWrite, LateEnd],
        ),
        (&format!("begin S; ask S abort; {COMMITTED}; read c 0 a; finish c 3"), &[LostWrite]),
        (
            "begin S; ask S commit; begin T; send a T; send b T; ack b 2; read c 0 a; finish c 4",
            &[AbortedRead, LateEnd],
        ),
        (
            &format!("{inputs}; process S a; process T a; {}; {}", commit("S"), commit("T")),
            &[ProcessedTwice],
        ),
        (&format!("{inputs}; process S a; process T b; {}", commit("T")), &[NeverProcessed]),
        ("send a; ack a 0; read c 0 a", &[Unchecked]),
    ] {
        assert_eq!(anomalies(story), expected, "{story}");
    }
}
