//! Members of streams groups. Their groups are so small that an assignor has no choice.

use harness::requests::text;
use harness::streams::{Part, StreamsMember, describe_streams_groups, pair, tasks};
use harness::wait_for;
use kafka_protocol::messages::StreamsGroupHeartbeatRequest;
use kafka_protocol::messages::streams_group_heartbeat_request::TaskOffset;

use super::incremental_alter_configs::{DELETE, alter};
use crate::suite::Session;

crate::scenarios![
    refusals,
    rebalances,
    epochs,
    standbys,
    endpoints,
    static_members,
    shutdown,
    settings,
    rebalance_timeout,
];

pub const GROUP: &str = "app";
const STANDBYS: &str = "streams.num.standby.replicas";

pub fn prepare(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 2, &[]);
    session.create("totals", 2, &[]);
}

/// Its topology has two tasks, which have state.
pub fn member(id: &str) -> StreamsMember {
    StreamsMember::of(GROUP, id, &[Part::reading(&["orders"]).with_store("totals")])
}

pub fn with_settings(
    session: &mut Session,
    settings: &[(&str, &str)],
    steps: impl FnOnce(&mut Session),
) {
    const GROUP_RESOURCE: i8 = 32;
    session.set_group(GROUP, settings);
    steps(session);
    let deletions = Vec::from_iter(settings.iter().map(|(name, _)| (DELETE, *name, None)));
    session.ask("the defaults again", &alter(&[(GROUP_RESOURCE, GROUP)], &deletions));
}

fn refusals(session: &mut Session) {
    let join = || member("m").next;
    let later = |epoch| member("m").in_epoch(epoch).next;
    session.ask_at_each("before there is a coordinator", &join());
    prepare(session);
    for (label, request) in [
        ("no group id", join().with_group_id(text("").into())),
        ("a blank member id", join().with_member_id(text(" "))),
        ("an empty instance id", join().with_instance_id(Some(text("")))),
        ("an empty rack", join().with_rack_id(Some(text("")))),
        ("no rebalance timeout", join().with_rebalance_timeout_ms(-1)),
        ("no topology", join().with_topology(None)),
        (
            "no tasks",
            join().with_active_tasks(None).with_standby_tasks(None).with_warmup_tasks(None),
        ),
        ("tasks already", join().with_standby_tasks(Some(vec![tasks("0", &[0])]))),
        ("two lists of three", later(1).with_warmup_tasks(None)),
        ("a topology later", join().with_member_epoch(1)),
        ("away, and not static", later(-2)),
        ("epoch -3", later(-3)),
        ("in no group", later(1)),
        ("leaving no group", later(-1)),
    ] {
        session.ask_at_each(label, &request);
    }
    session.describe_streams("not created by those", GROUP);
    let first = session.start_streaming("the first", member("m"));
    for (subtopology, partition) in [("0", 2), ("0", -1), ("1", 0)] {
        let boasting = first.clone().owning(vec![tasks(subtopology, &[partition])]);
        session.ask_at_each(&format!("owning {subtopology}_{partition}"), &boasting.next);
    }
    for epoch in [2, -1] {
        session.ask_at_each("no member", &member("x").in_epoch(epoch).next);
    }
    for id in ["m", "n", "o", "p", "one too many", "m"] {
        session.start_streaming(id, StreamsMember::of("crowded", id, &[]));
    }
}

fn rebalances(session: &mut Session) {
    prepare(session);
    for version in session.versions::<StreamsGroupHeartbeatRequest>() {
        let member = |id| StreamsMember { version, ..member(id) };
        let mut first = session.start_streaming("the first", member("m"));
        let mut still_owning = first.clone();
        session.stream("it acknowledges", &mut first);
        let mut second = session.start_streaming("the second", member("n"));
        session.describe_streams("before the first has heard", GROUP);
        session.stream("it must give up one", &mut first);
        session.stream("it has not yet", &mut still_owning);
        session.stream("the second waits", &mut second);
        session.describe_streams("while it gives it up", GROUP);
        session.settle_tasks("two members", &mut [&mut first, &mut second]);
        session.stream("the first leaves", &mut first.in_epoch(-1));
        session.describe_streams("before the next target", GROUP);
        session.settle_tasks("alone", &mut [&mut second]);
        session.stream("it reports no tasks", &mut second.clone().owning(Vec::new()));
        session.stream("the last leaves", &mut second.in_epoch(-1));
        session.describe_streams("empty", GROUP);
    }
}

fn epochs(session: &mut Session) {
    prepare(session);
    let mut first = session.start_streaming("the first", member("m"));
    let owning_all = first.clone();
    session.start_streaming("the second", member("n"));
    session.stream("it must give up one", &mut first);
    let unanswered = first.clone();
    session.stream("it has", &mut first);
    session.stream("as if the reply were lost", &mut unanswered.clone());
    session.stream("the epoch before, owning too much", &mut owning_all.clone());
    for epoch in [1, 2, 4, i32::MAX] {
        session.stream(&format!("in epoch {epoch}"), &mut first.in_epoch(epoch));
    }
    session.start_streaming("it joins again under its id", member("m"));
    first.next.rack_id = Some(text("north"));
    session.settle_tasks("with a rack", &mut [&mut first]);
    let offset = |offset| TaskOffset::default().with_subtopology_id(text("0")).with_offset(offset);
    first.next.task_offsets = Some(vec![offset(7)]);
    session.stream("with offsets", &mut first);
    first.next.task_end_offsets = Some(vec![offset(9)]);
    session.settle_tasks("with end offsets", &mut [&mut first]);
}

fn standbys(session: &mut Session) {
    prepare(session);
    let mut first = session.start_streaming("the first", member("m"));
    with_settings(session, &[(STANDBYS, "2")], |session| {
        session.settle_tasks("no other process", &mut [&mut first]);
        let mut second = session.start_streaming("the second", member("n"));
        session.settle_tasks("each has a copy", &mut [&mut second, &mut first]);
        session.stream("the first leaves", &mut first.in_epoch(-1));
        session.settle_tasks("promoted", &mut [&mut second]);
        let mut sibling = session.start_streaming("a sibling", member("o").process("process-n"));
        session.settle_tasks("one process", &mut [&mut second, &mut sibling]);
    });
}

fn endpoints(session: &mut Session) {
    prepare(session);
    session.create("refunds", 1, &[]);
    let parts = [Part::reading(&["orders", "refunds"]).with_store("totals")];
    let member = |id| StreamsMember::of(GROUP, id, &parts);
    with_settings(session, &[(STANDBYS, "1")], |session| {
        let mut first = session.start_streaming("the first", member("m").endpoint(1));
        session.settle_tasks("alone", &mut [&mut first]);
        let mut second = session.start_streaming("one without", member("n"));
        session.settle_tasks("two members", &mut [&mut first, &mut second]);
        second = second.endpoint(65_535);
        session.settle_tasks("two endpoints", &mut [&mut second, &mut first]);
        second.next.endpoint_information_epoch = 99;
        session.stream("an unknown epoch", &mut second);
        second = session.start_streaming("it joins again without", member("n"));
        session.settle_tasks("one endpoint", &mut [&mut first, &mut second]);
        session.stream("the first leaves", &mut first.in_epoch(-1));
        session.stream("its endpoint is gone", &mut second);
    });
}

fn static_members(session: &mut Session) {
    prepare(session);
    let instance = |id| member(id).instance("i").process("kept");
    let mut first = session.start_streaming("static", instance("m"));
    let mut other = session.start_streaming("dynamic", member("n"));
    session.settle_tasks("two members", &mut [&mut first, &mut other]);
    for id in ["m", "o"] {
        session.start_streaming("the instance has not left", instance(id));
    }
    for epoch in [3, -1, -2] {
        session.start_streaming("under another id", instance("o").in_epoch(epoch));
        session.start_streaming("an unknown instance", instance("m").instance("j").in_epoch(epoch));
    }
    session.stream("away", &mut first.in_epoch(-2));
    session.stream("in its last epoch", &mut first);
    session.settle_tasks("while it is away", &mut [&mut other]);
    let mut successor = session.start_streaming("back, elsewhere", instance("o").endpoint(1));
    session.stream("the former id", &mut first);
    session.settle_tasks("nothing moves", &mut [&mut successor, &mut other]);
    session.stream("away again", &mut successor.in_epoch(-2));
    successor = session.start_streaming("in a new process", instance("p").process("new"));
    session.settle_tasks("a new epoch", &mut [&mut successor, &mut other]);
    session.stream("it leaves for good", &mut successor.in_epoch(-1));
    session.settle_tasks("alone", &mut [&mut other]);
}

fn shutdown(session: &mut Session) {
    prepare(session);
    for leaves in [false, true] {
        let mut first = session.start_streaming("the first", member("m"));
        let mut second = session.start_streaming("the second", member("n"));
        let mut asking = second.in_epoch(if leaves { -1 } else { second.next.member_epoch });
        asking.next.shutdown_application = true;
        session.stream("it asks all to stop", &mut asking);
        session.stream("the first is told", &mut first);
        second = session.start_streaming("so is one that joins", member("n"));
        for member in [first, second] {
            session.stream("it leaves", &mut member.in_epoch(-1));
        }
    }
}

fn settings(session: &mut Session) {
    prepare(session);
    let settings = [
        ("streams.heartbeat.interval.ms", "7000"),
        ("streams.task.offset.interval.ms", "20000"),
        ("streams.acceptable.recovery.lag", "5"),
        ("streams.rack.aware.assignment.tags", "zone, rack"),
        ("streams.assignment.interval.ms", "15000"),
    ];
    with_settings(session, &settings, |session| {
        let mut first = session.start_streaming("the first", member("m"));
        let mut second = session.start_streaming("within the interval", member("n"));
        session.stream("an older client", &mut StreamsMember { version: 0, ..first.clone() });
        for tags in [vec![pair("zone", "a")], vec![pair("zone", "a"), pair("rack", "b")]] {
            first.next.client_tags = Some(tags);
            session.stream("with tags", &mut first);
        }
        session.settle_tasks("waiting", &mut [&mut first, &mut second]);
        for member in [first, second] {
            session.stream("it leaves", &mut member.in_epoch(-1));
        }
    });
    with_settings(session, &[("streams.initial.rebalance.delay.ms", "3600000")], |session| {
        let mut first = session.start_streaming("within the delay", member("m"));
        session.settle_tasks("within the delay", &mut [&mut first]);
    });
}

fn rebalance_timeout(session: &mut Session) {
    prepare(session);
    let mut slow = member("m");
    slow.next.rebalance_timeout_ms = 50;
    session.stream("the first", &mut slow);
    let mut second = session.start_streaming("the second", member("n"));
    session.stream("it must give up one", &mut slow);
    wait_for("its removal", || {
        let reply = session.side().call(1, &describe_streams_groups(&[GROUP]))?;
        Ok((reply.groups[0].members.len() == 1).then_some(()))
    })
    .unwrap();
    session.stream("too late", &mut slow);
    session.settle_tasks("alone", &mut [&mut second]);
}
