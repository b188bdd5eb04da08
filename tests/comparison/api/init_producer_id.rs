use harness::Batch;
use harness::requests::{init_producer_id, text};

use crate::suite::Session;

crate::scenarios![new_ids, earlier_ids];

fn new_ids(session: &mut Session) {
    session.side().producer_id().unwrap();
    session.ask_at_each("each id is new", &init_producer_id());
    session.ask("the timeout is not used", &init_producer_id().with_transaction_timeout_ms(-1));
    session.ask_at_each(
        "an empty transactional id",
        &init_producer_id().with_transactional_id(Some(text("").into())),
    );

    session.create("orders", 1, &[]);
    let producer = session.ask("to produce with", &init_producer_id());
    let batch = Batch::of(["value"]).producer(producer.producer_id.0, producer.producer_epoch, 0);
    session.append("its first batch", "orders", 0, &batch);
    session.read_back("orders", 0);
}

fn earlier_ids(session: &mut Session) {
    let earlier = session.side().producer_id().unwrap();
    for (label, id, epoch) in
        [("an id and its epoch", earlier, 0), ("only an id", earlier, -1), ("only an epoch", -1, 0)]
    {
        session.ask_from(
            3,
            label,
            &init_producer_id().with_producer_id(id.into()).with_producer_epoch(epoch),
        );
    }
}
