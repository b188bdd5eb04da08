use harness::requests::{delete_topics, grow_topic, text};
use harness::wait_for;
use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;

use crate::suite::{Consumer, Session, describe_consumer_groups};

crate::scenarios![
    missed_assignment,
    refusals,
    rebalances,
    epochs,
    range,
    changes_of_topics,
    patterns,
    static_members,
    rebalance_timeout,
    session_timeout,
];

pub fn prepare(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 4, &[]);
}

fn refusals(session: &mut Session) {
    let join = || Consumer::of("readers", "m").next;
    session.ask_at_each("before there is a coordinator", &join());
    prepare(session);
    let mut owning = join().with_topic_partitions(Some(vec![Default::default()]));
    owning.topic_partitions.as_mut().unwrap()[0].topic_id = session.topic_id("orders");
    for (label, request) in [
        ("no group id", join().with_group_id(text("").into())),
        ("a blank group id", join().with_group_id(text(" ").into())),
        ("no member id", join().with_member_id(text("")).with_member_epoch(1)),
        ("a blank leaver", join().with_member_id(text(" ")).with_member_epoch(-1)),
        ("an empty instance id", join().with_instance_id(Some(text("")))),
        ("an empty rack", join().with_rack_id(Some(text("")))),
        ("no rebalance timeout", join().with_rebalance_timeout_ms(-1)),
        ("no list of partitions", join().with_topic_partitions(None)),
        ("partitions already", owning),
        ("no subscription", join().with_subscribed_topic_names(None)),
        ("away, and not static", join().with_member_epoch(-2)),
        ("epoch -3", join().with_member_epoch(-3)),
        ("an unknown assignor", join().with_server_assignor(Some(text("fair")))),
        ("in no group", join().with_member_epoch(1)),
        ("leaving no group", join().with_member_epoch(-1)),
    ] {
        session.ask_at_each(label, &request);
    }
    for pattern in ["(", "a)(b", "(?=a)", r"(a)\1", "*"] {
        session.ask(pattern, &join().with_subscribed_topic_regex(Some(text(pattern))));
    }
    session.describe_consumers("not created by those", "readers");
    for id in ["m", "n", "o", "p", "one too many", "m"] {
        session.enter(id, Consumer::of("readers", id).topics(&[]));
        for epoch in [1, -1] {
            let stranger = Consumer::of("readers", "x").in_epoch(epoch);
            session.ask_at_each(&format!("no member, after {id}"), &stranger.next);
        }
    }
}

fn rebalances(session: &mut Session) {
    prepare(session);
    for version in session.versions::<ConsumerGroupHeartbeatRequest>() {
        let group = format!("readers-{version}");
        let member = |id| Consumer { version, ..Consumer::of(&group, id) };
        let mut nameless = session.enter("without an id", member(""));
        session.beat("it leaves", &mut nameless.in_epoch(-1));
        session.beat("it is gone", &mut nameless);
        let mut first = session.enter("the first", member("m"));
        session.beat("it acknowledges", &mut first);
        let mut second = session.enter("the second", member("n"));
        session.describe_consumers("before the first has heard", &group);
        let still_owning = first.clone();
        session.beat("it must give up half", &mut first);
        session.beat("it has not yet", &mut still_owning.clone());
        session.beat("the second waits", &mut second);
        session.describe_consumers("while it gives them up", &group);
        session.reconcile("two members", &mut [&mut first, &mut second]);
        session.beat("the first leaves", &mut first.in_epoch(-1));
        session.describe_consumers("before the next target", &group);
        session.reconcile("alone", &mut [&mut second]);
        session.beat("the last leaves", &mut second.in_epoch(-1));
        session.describe_consumers("empty", &group);
    }
}

fn missed_assignment(session: &mut Session) {
    prepare(session);
    let mut member = session.enter("the first", Consumer::of("readers", "m"));
    member.next.topic_partitions = Some(vec![]);
    session.beat("it reports no partitions", &mut member);
}

fn epochs(session: &mut Session) {
    prepare(session);
    let mut first = session.enter("the first", Consumer::of("readers", "m"));
    let owning_all = first.clone();
    session.enter("the second", Consumer::of("readers", "n"));
    session.beat("it must give up half", &mut first);
    let unanswered = first.clone();
    session.beat("it has", &mut first);
    session.beat("as if the reply were lost", &mut unanswered.clone());
    let mut full = Consumer::of("readers", "m").in_epoch(unanswered.next.member_epoch);
    full.next.topic_partitions = unanswered.next.topic_partitions;
    session.beat("the same with every field", &mut full);
    session.beat("the epoch before, owning too much", &mut owning_all.clone());
    for epoch in [1, 2, 4, i32::MAX] {
        session.beat(&format!("in epoch {epoch}"), &mut first.in_epoch(epoch));
    }
    session.enter("it joins again under its id", Consumer::of("readers", "m"));
    first.next.rack_id = Some(text("north"));
    session.reconcile("with a rack", &mut [&mut first]);
}

fn range(session: &mut Session) {
    prepare(session);
    session.create("refunds", 5, &[]);
    let mut first = session.enter("the first", Consumer::of("readers", "m"));
    for assignor in ["uniform", "range"] {
        first.next.server_assignor = Some(text(assignor));
        session.reconcile(assignor, &mut [&mut first]);
    }
    let mut second =
        session.enter("other topics", Consumer::of("readers", "a").topics(&["refunds"]));
    let both = Consumer::of("readers", "z").instance("i").topics(&["orders", "refunds"]);
    let mut third = session.enter("static, and both topics", both);
    session.reconcile("three members", &mut [&mut first, &mut second, &mut third]);
}

fn changes_of_topics(session: &mut Session) {
    session.start_group_coordinator();
    let mut member = session.enter("a missing topic", Consumer::of("readers", "m"));
    session.create("orders", 2, &[]);
    session.reconcile("created", &mut [&mut member]);
    session.create("refunds", 1, &[]);
    session.reconcile("another topic", &mut [&mut member]);
    session.ask("one more partition", &grow_topic("orders", 3));
    session.reconcile("grown", &mut [&mut member]);
    session.ask_at(5, "deleting it", &delete_topics(["orders"]));
    session.describe_consumers("before it has heard", "readers");
    session.reconcile("deleted", &mut [&mut member]);
    session.create("orders", 1, &[]);
    session.reconcile("created again", &mut [&mut member]);
    session.reconcile("resubscribed", &mut [&mut member.topics(&["refunds"])]);
}

/// Kafka matches in the background, so the loop compares only the outcome.
fn patterns(session: &mut Session) {
    prepare(session);
    session.create("orders.eu", 1, &[]);
    session.create("old-orders", 1, &[]);
    for (label, pattern) in [("a first reply", "orders"), ("a literal brace", "a{")] {
        let join = Consumer::of(label, "m").topics(&[]).next;
        session.ask(label, &join.with_subscribed_topic_regex(Some(text(pattern))));
    }
    let join = Consumer::of("both", "m").topics(&["old-orders"]).next;
    session.ask("a name and a pattern", &join.with_subscribed_topic_regex(Some(text("orders"))));
    for pattern in ["orders", "orders.*", r"(?i)\QORDERS.\E\w+", ".*-.*|__c.*"] {
        let mut member = Consumer::of(pattern, "m").topics(&[]);
        member.next.subscribed_topic_regex = Some(text(pattern));
        wait_for("the pattern's topics", || {
            let reply = session.side().call(1, &member.next)?;
            Ok(reply.assignment.filter(|it| !it.topic_partitions.is_empty()))
        })
        .unwrap();
        session.reconcile(pattern, &mut [&mut member]);
        member.next.subscribed_topic_regex = Some(text(""));
        session.reconcile("no pattern any more", &mut [&mut member]);
    }
}

fn static_members(session: &mut Session) {
    prepare(session);
    let instance = |id| Consumer::of("readers", id).instance("i");
    let mut first = session.enter("static", instance("m"));
    let mut other = session.enter("dynamic", Consumer::of("readers", "n"));
    session.reconcile("two members", &mut [&mut first, &mut other]);
    for id in ["m", "o"] {
        session.enter("the instance has not left", instance(id));
    }
    for epoch in [3, -1, -2] {
        session.enter("under another id", instance("o").in_epoch(epoch));
        session.enter("an unknown instance", instance("m").instance("j").in_epoch(epoch));
    }
    session.beat("away", &mut first.in_epoch(-2));
    session.beat("in its last epoch", &mut first);
    session.reconcile("while it is away", &mut [&mut other]);
    let mut successor = session.enter("back", instance("o"));
    session.beat("the former id", &mut first);
    session.reconcile("nothing moves", &mut [&mut successor, &mut other]);
    session.beat("it leaves for good", &mut successor.in_epoch(-1));
    session.reconcile("alone", &mut [&mut other]);
}

fn rebalance_timeout(session: &mut Session) {
    prepare(session);
    let mut slow = Consumer::of("readers", "m");
    slow.next.rebalance_timeout_ms = 50;
    session.beat("the first", &mut slow);
    let mut second = session.enter("the second", Consumer::of("readers", "n"));
    session.beat("it must give up half", &mut slow);
    wait_for("its removal", || {
        let reply = session.side().call(1, &describe_consumer_groups(&["readers"]))?;
        Ok((reply.groups[0].members.len() == 1).then_some(()))
    })
    .unwrap();
    session.beat("too late", &mut slow);
    session.reconcile("alone", &mut [&mut second]);
}

fn session_timeout(session: &mut Session) {
    prepare(session);
    let brief = [("consumer.heartbeat.interval.ms", "100"), ("consumer.session.timeout.ms", "200")];
    session.set_group("brief", &brief);
    for mut member in [Consumer::of("brief", "m"), Consumer::of("brief", "n").instance("i")] {
        session.beat("it joins, and falls silent", &mut member);
        wait_for("its removal", || {
            let reply = session.side().call(1, &describe_consumer_groups(&["brief"]))?;
            Ok(reply.groups[0].members.is_empty().then_some(()))
        })
        .unwrap();
        session.beat("too late", &mut member);
        session.describe_consumers("empty", "brief");
    }
    session.unset_group("brief");
}
