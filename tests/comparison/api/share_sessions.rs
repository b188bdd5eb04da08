//! Opening, resuming and ending share sessions.

use harness::requests::{delete_topics, text};
use kafka_protocol::messages::ShareFetchRequest;
use kafka_protocol::messages::share_fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};

use crate::suite::{NO_SUCH_TOPIC_ID, Session, Taker};

crate::scenarios![from_opening_to_end];

fn from_opening_to_end(session: &mut Session) {
    session.start_share_coordinators();
    session.create("orders", 2, &[]);
    for version in session.versions::<ShareFetchRequest>() {
        let group = format!("sessions {version}");
        session.share((&group, "orders"), &[], |session, takers| {
            let [mut first, mut second, third] = takers.map(|it| Taker { version, ..it });
            refusals(session, &first);
            epochs(session, &mut first);
            partitions(session, &mut first);
            // Kafka answers a fetch before it lets go of the share-partitions.
            session.await_share_partitions(&group, "orders");
            ends(session, &mut first, &mut second, third);
        });
    }
    session.share(("bereaved", "orders"), &[], |session, [mut taker, ..]| {
        session.glance("before the topic goes", &mut taker, "");
        session.side().call(5, &delete_topics(["orders"])).unwrap();
        session.settle();
        session.answer("the topic is gone", &mut taker, "0=1");
    });
    let mut stranger = Taker::new(session, "no such group", 1, "no such topic");
    session.ask_at_each("no such topic", &stranger.glance(""));
    session.create("unread", 1, &[]);
    // The error comes from the share coordinator, and a fetch that ends before that names nothing.
    let request = Taker::new(session, "no such group", 1, "unread").fetch("");
    session.ask("no such group", &request.with_max_wait_ms(5000));
}

fn refusals(session: &mut Session, taker: &Taker) {
    let (version, long) = (taker.version, "x".repeat(37));
    let (fetch, acknowledge) = (taker.clone().glance(""), taker.clone().acknowledge("0=1"));
    session.ask_at(version, "no group", &fetch.clone().with_group_id(None));
    session.ask_at(version, "no group", &acknowledge.clone().with_group_id(None));
    for id in [None, Some(""), Some(&long)] {
        let label = format!("member {id:?}");
        session.ask_at(version, &label, &fetch.clone().with_member_id(id.map(text)));
        session.ask_at(version, &label, &acknowledge.clone().with_member_id(id.map(text)));
    }
    for epoch in [-2, -1, 1] {
        let label = format!("epoch {epoch} of no session");
        session.ask_at(version, &label, &fetch.clone().with_share_session_epoch(epoch));
        session.ask_at(version, &label, &acknowledge.clone().with_share_session_epoch(epoch));
    }
    session.ask_at(version, "it cannot open one", &acknowledge);
    session.glance("opening with an answer", &mut taker.clone(), "0=1");
}

fn epochs(session: &mut Session, taker: &mut Taker) {
    session.glance("opening", taker, "");
    let mut stale = taker.clone();
    session.glance("nothing new", taker, "");
    session.glance("the last epoch again", &mut stale.clone(), "");
    session.answer("the last epoch again", &mut stale, "");
    let mut early = taker.clone();
    early.member.session_epoch += 1;
    session.glance("an epoch too far", &mut early, "");
    session.answer("it counts too", taker, "");
    session.on(1).glance("on another connection", taker, "");
    session.on(0);
}

fn partitions(session: &mut Session, taker: &mut Taker) {
    let (version, orders) = (taker.version, taker.topic_id);
    let naming = |id, index| {
        let partition = FetchPartition::default().with_partition_index(index);
        FetchTopic::default().with_topic_id(id).with_partitions(vec![partition])
    };
    let forgetting =
        |id, index| ForgottenTopic::default().with_topic_id(id).with_partitions(vec![index]);
    let unknown = [(NO_SUCH_TOPIC_ID, 0), (orders, 7)];
    let request = taker.glance("").with_topics(unknown.map(|(id, at)| naming(id, at)).into());
    session.ask_at(version, "unknown ones", &request);
    session.glance("they are still unknown", taker, "");
    let forgotten = unknown.into_iter().chain([(orders, 1)]).map(|(id, at)| forgetting(id, at));
    let request = taker.glance("").with_forgotten_topics_data(forgotten.collect());
    session.ask_at(version, "forgetting three", &request);
    session.fill("orders", 1, &[2]);
    session.glance("records in a forgotten one", taker, "");
    session.take_with("it is back", taker, "", |it| it.with_topics(vec![naming(orders, 1)]));
}

/// `first` holds two records of partition 1.
fn ends(session: &mut Session, first: &mut Taker, second: &mut Taker, mut third: Taker) {
    let version = first.version;
    let offset = 2 * (i64::from(version) - 1);
    first.member.session_epoch = 0;
    session.glance("opened anew", first, "");
    session.glance("it has kept its locks", second, "");
    session.glance("closing with an answer", first.leaving(), &format!("1/{offset}=1"));
    session.glance("closing again", first.leaving(), "");
    session.take_released("what the closed one held", second);
    session.answer("closing", second.leaving(), "");
    session.on(2).take_released("released by ShareAcknowledge", &mut third);
    session.reconnect();
    second.member.session_epoch = 0;
    session.on(0).take_released("released by a lost connection", second);
    session.glance("its session went too", &mut third, "");
}
