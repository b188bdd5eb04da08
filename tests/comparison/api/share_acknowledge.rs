//! Accepting, releasing and rejecting records, and locks that expire or are renewed.

use std::time::{Duration, Instant};

use kafka_protocol::messages::{ShareAcknowledgeRequest, ShareFetchRequest};

use crate::suite::{BRIEF_WAIT_MS, Session, Taker, acquired};

crate::scenarios![verdicts, locks_and_counts];

const LIMIT: &str = "share.delivery.count.limit";
const LOCK: &str = "share.record.lock.duration.ms";

type Steps = fn(&mut Session, &str, [Taker; 3]);

fn verdicts(session: &mut Session) {
    session.start_share_coordinators();
    for version in session.versions::<ShareAcknowledgeRequest>() {
        let name = format!("verdicts-{version}");
        session.create(&name, 2, &[]);
        session.share((&name, &name), &[], |session, takers| {
            let [mut first, mut second, _] = takers.map(|it| Taker { version, ..it });
            session.glance("opening", &mut first, "");
            session.glance("opening", &mut second, "");
            session.answer("before any record", &mut second, "0=1");
            session.fill(&name, 0, &[10, 10]);
            session.take_with("ten", &mut first, "", |it| it.with_max_records(1));
            session.take("ten more", &mut second, "");
            refusals(session, &mut first);

            session.answer("one of each", &mut first, "0-4=0,1,2,3,1");
            for answered in ["2=1", "3=1", "4=2", "4-5=1"] {
                session.answer("again", &mut first, answered);
            }
            session.answer("before the window", &mut first, "0-1=2");
            session.take("only the released", &mut second, "");
            session.glance("in a fetch", &mut first, "5-6=1 7-9=3,0,1");
            session.take("its own release", &mut second, "2=1 10-19=2");
            session.answer("across the window's start", &mut second, "0-19=1");
            session.answer("after the last", &mut second, "20=1");
            session.glance("nothing is left", &mut first, "");
        });
    }
}

/// The member holds offsets 0 to 9, and another 10 to 19. None of these changes anything.
fn refusals(session: &mut Session, taker: &mut Taker) {
    for answers in [
        "3-2=1",
        "4-5=1 0-1=1",
        "0-5=1 3-7=1",
        "0-1=",
        "0-2=1,1",
        "0-1=1,1,1",
        "0=5",
        "0=-1",
        "0=4",
        "10=1",
        "9-10=1",
        "0-1=1 10-11=1",
        "20=1",
        "15-25=1",
        "0-9223372036854775807=1",
        "1/0=1",
        "7/0=1",
    ] {
        session.answer("refused", taker, answers);
        session.glance(&format!("refused: {answers}"), taker, answers);
    }
}

fn locks_and_counts(session: &mut Session) {
    session.start_share_coordinators();
    let parts: [(_, _, Steps); _] = [
        ("renewed", (LOCK, "1000"), renewal),
        ("limit-2", (LIMIT, "2"), up_to_the_limit),
        ("limit-3", (LIMIT, "3"), up_to_the_limit),
        ("limit-5", (LIMIT, "5"), up_to_the_limit),
        ("limit-8", (LIMIT, "8"), up_to_the_limit),
        ("changed", (LIMIT, "2"), changed_limit),
    ];
    for (name, setting, steps) in parts {
        session.create(name, 1, &[]);
        session.share((name, name), &[setting], |session, takers| steps(session, name, takers));
    }
}

fn renewal(session: &mut Session, name: &str, [mut first, mut second, _]: [Taker; 3]) {
    session.fill(name, 0, &[2]);
    let asked = Instant::now();
    session.take("under a short lock", &mut first, "");
    session.set_group(name, &[(LOCK, "60000")]);
    session.take("once it has expired", &mut second, "");
    session.observe("it lasted", asked.elapsed() >= Duration::from_millis(990));
    session.answer("too late", &mut first, "0-1=1");
    session.ask("renewing too late", &first.acknowledge("0-1=4").with_is_renew_ack(true));

    // A renewal sets the lock anew, so here it shortens it.
    session.set_group(name, &[(LOCK, "1000")]);
    session.ask("a renewal", &second.acknowledge("0=4").with_is_renew_ack(true));
    session.set_group(name, &[(LOCK, "60000")]);
    session.take("only the renewed", &mut first, "");

    let renewing = |it: ShareFetchRequest| {
        it.with_is_renew_ack(true).with_max_bytes(0).with_min_bytes(0).with_max_records(0)
    };
    session.fill(name, 0, &[1]);
    session
        .ask("in a fetch that asks for more", &second.clone().fetch("1=4").with_is_renew_ack(true));
    session.ask("in a fetch", &renewing(second.glance("1=4")));
    session.set_group(name, &[("share.renew.acknowledge.enable", "false")]);
    session.ask("turned off", &renewing(second.glance("1=4")));
    session.ask("turned off", &second.acknowledge("1=4").with_is_renew_ack(true));
    session.answer("it is still held", &mut second, "1=1");
}

/// Whatever comes with offset 5 is released, and all else is accepted.
fn up_to_the_limit(session: &mut Session, name: &str, [mut taker, ..]: [Taker; 3]) {
    session.fill(name, 0, &[16]);
    let mut ranges = session.take("at first", &mut taker, "");
    for round in 1.. {
        let is_poisoned = ranges.iter().any(|&(first, last)| (first..=last).contains(&5));
        let verdict = if is_poisoned { 2 } else { 1 };
        let answers = ranges.iter().map(|(first, last)| format!("{first}-{last}={verdict} "));
        session.answer("the round's", &mut taker, &String::from_iter(answers));
        if round == 3 {
            session.fill(name, 0, &[2]);
        }
        let request = taker.fetch("").with_max_wait_ms(BRIEF_WAIT_MS);
        ranges = acquired(&session.ask(&format!("round {round}"), &request));
        if ranges.is_empty() {
            break;
        }
    }
}

fn changed_limit(session: &mut Session, name: &str, [mut taker, ..]: [Taker; 3]) {
    session.fill(name, 0, &[1]);
    session.take("once", &mut taker, "");
    session.take("twice", &mut taker, "0=2");
    session.set_group(name, &[(LIMIT, "5")]);
    session.answer("under a higher limit", &mut taker, "0=2");
    session.take_released("a third time", &mut taker);
    session.set_group(name, &[(LIMIT, "3")]);
    session.answer("under a lower limit", &mut taker, "0=2");
    session.glance("it is given up", &mut taker, "");
}
