//! ListTransactions and DescribeTransactions.

use harness::requests::text;
use kafka_protocol::messages::{DescribeTransactionsRequest, ListTransactionsRequest};

use crate::suite::Session;

crate::scenarios![filters, descriptions];

const IDS: [&str; 4] = ["pay-idle", "pay-open", "refund-committed", "refund-aborted"];

/// Leaves each of [`IDS`] in the state that it is named after, and returns their producer ids.
fn prepare(session: &mut Session) -> [i64; 4] {
    session.start_transaction_coordinator();
    session.create("orders", 2, &[]);
    let producers = IDS.map(|id| session.transactor(id));
    for producer in &producers[1..] {
        session.ask_at(3, "beginning", &producer.add(&[("orders", &[0, 1])]));
    }
    session.end(5, "ending", &producers[2], true);
    session.end(4, "ending", &producers[3], false);
    producers.map(|producer| producer.producer_id)
}

fn filters(session: &mut Session) {
    let all = ListTransactionsRequest::default;
    session.ask_at_each("before the topic exists", &all());
    let producer_ids = prepare(session);
    session.ask_at_each("all", &all());
    let states: [&[_]; _] = [
        &["Ongoing"],
        &["Empty", "CompleteAbort", "CompleteCommit"],
        &["Dead", "PrepareEpochFence", "PrepareCommit", "PrepareAbort"],
        &["ongoing", "ongoing"],
        &["", "Ongoing"],
    ];
    for states in states {
        let request = all().with_state_filters(states.iter().map(|it| text(it)).collect());
        session.ask_at_each(&format!("{states:?}"), &request);
    }
    let some = all()
        .with_producer_id_filters([producer_ids[1], producer_ids[2], -5].map(Into::into).into());
    session.ask_at_each("two producers", &some);
    session.ask_at_each("and a state", &some.with_state_filters(vec![text("Ongoing")]));
    for duration_ms in [-2, 3_600_000, i64::MAX] {
        session.ask_from(
            1,
            &format!("older than {duration_ms}"),
            &all().with_duration_filter(duration_ms),
        );
    }
    for pattern in ["", "pay", "pay-.*", ".*ed|pay-idle", "(?i)PAY-\\w+", "(", "(?=a)"] {
        let request = all().with_transactional_id_pattern(Some(text(pattern)));
        session.ask(&format!("the pattern {pattern}"), &request);
    }
}

fn descriptions(session: &mut Session) {
    let named = |ids: &[&str]| {
        let ids = ids.iter().map(|id| text(id).into());
        DescribeTransactionsRequest::default().with_transactional_ids(ids.collect())
    };
    session.ask("before the topic exists", &named(&["pay-open", ""]));
    prepare(session);
    session.ask("each state", &named(&IDS));
    session.ask("none", &named(&[]));
    session.ask("unknown ones", &named(&["nobody", "pay-open", ""]));
    session.ask("one id twice", &named(&["pay-open", "pay-open"]));
}
