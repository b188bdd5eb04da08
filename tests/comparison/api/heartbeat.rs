use harness::classic::ClassicMember;

use crate::suite::Session;

crate::scenarios![in_each_state];

/// Commits follow the opposite rule to heartbeats, so they are compared beside them.
fn in_each_state(session: &mut Session) {
    let mut second = ClassicMember::of("readers");
    session.ask_at_each("before there is a coordinator", &second.heartbeat());
    session.start_group_coordinator();
    session.create("orders", 1, &[]);
    session.ask_at_each("an unknown group", &second.with_id("someone").heartbeat());
    session.ask_at_each("no group id", &ClassicMember::of("").heartbeat());

    let mut first = session.lead(second.clone());
    try_all(session, "stable", &first);
    session.on(1).start_join(&mut second);
    session.await_group("readers", "PreparingRebalance", 2);
    try_all(session.on(0), "preparing", &first);
    session.join("again", &mut first);
    try_all(session, "completing", &first);
    session.ask("one", &first.leave());
    session.ask("the other", &second.leave());
    try_all(session, "empty", &first);
}

fn try_all(session: &mut Session, state: &str, member: &ClassicMember) {
    for (who, member) in [
        ("a member", member.clone()),
        ("an earlier generation", member.in_generation(member.generation - 1)),
        ("a later generation", member.in_generation(member.generation + 1)),
        ("no generation", member.in_generation(-1)),
        ("an unknown member", member.with_id("someone")),
        ("no member id", member.with_id("")),
        ("no member at all", ClassicMember::of("readers")),
    ] {
        let label = format!("{state}, {who}");
        session.ask_at_each(&label, &member.heartbeat());
        for version in [2, 8, 9] {
            session.ask_at(version, &label, &member.commit("orders", [(0, 5)]));
        }
    }
    let (label, member) =
        (format!("{state}, an unknown instance"), member.clone().instance("north"));
    session.ask_from(3, &label, &member.heartbeat());
    session.ask_at(7, &label, &member.commit("orders", [(0, 5)]));
}
