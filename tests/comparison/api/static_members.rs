use harness::classic::{ClassicMember, describe_groups};
use kafka_protocol::messages::JoinGroupRequest;

use crate::suite::Session;

crate::scenarios![restarts, restart_during_a_rebalance, absence, removal];

fn pair(session: &mut Session, member: ClassicMember) -> [ClassicMember; 2] {
    session.start_group_coordinator();
    session.create("orders", 1, &[]);
    session.pair(member.clone().instance("north"), member.instance("south"))
}

fn restarts(session: &mut Session) {
    let mut members = pair(session, ClassicMember::of("readers"));
    for version in session.versions::<JoinGroupRequest>().skip(5) {
        for (member, role) in members.iter_mut().zip(["the leader", "a follower"]) {
            let former = member.clone();
            let label = format!("{role} restarts");
            member.learn(&session.ask_at(version, &label, &former.with_id("").join()));
            session.ask("it has its old part", &member.sync(&[]));
            session.ask("no rebalance", &member.heartbeat());
            session.ask_at(version, "the former self", &former.join());
            session.ask("the former self", &former.heartbeat());
            session.ask("the former self", &former.sync(&[]));
            session.ask_at(9, "the former self", &former.commit("orders", [(0, 1)]));
            session.ask("the former self", &former.leave());
        }
    }
    session.ask_at_each("static members", &describe_groups(&["readers"]));
}

fn restart_during_a_rebalance(session: &mut Session) {
    let member =
        ClassicMember { protocols: vec!["range", "sticky"], ..ClassicMember::of("readers") };
    let [mut leader, follower] = pair(session, member);

    let mut second_life = ClassicMember { protocols: vec!["sticky"], ..follower.with_id("") };
    session.on(1).start_join(&mut second_life);
    session.await_group("readers", "PreparingRebalance", 2);
    let mut third_life = second_life.clone();
    session.on(2).start_join(&mut third_life);
    session.on(1).finish_join("replaced while it waits", &mut second_life);
    session.on(0).start_join(&mut leader);
    session.on(2).finish_join("with another protocol", &mut third_life);
    session.on(0).finish_join("the protocol has changed", &mut leader);

    let mut fourth_life = third_life.with_id("");
    session.on(1).start_join(&mut fourth_life);
    session.await_group("readers", "PreparingRebalance", 2);
    session.on(0).start_join(&mut leader);
    session.on(1).finish_join("restarted before the sync", &mut fourth_life);
    session.on(0).finish_join("one more generation", &mut leader);
}

fn absence(session: &mut Session) {
    let members = pair(session, ClassicMember::of("readers"));
    let [_, follower] = members.map(|member| {
        let mut hasty = ClassicMember { rebalance_timeout_ms: 100, ..member.with_id("") };
        session.join("with a shorter timeout", &mut hasty);
        hasty
    });
    let mut changed = ClassicMember { metadata: "changed".into(), ..follower };
    session.join("the leader is away, and keeps its place", &mut changed);
}

fn removal(session: &mut Session) {
    let [leader, mut follower] = pair(session, ClassicMember::of("readers"));
    session.ask("by an operator", &leader.with_id("").leave());
    session.ask("and again", &leader.with_id("").leave());
    session.join("alone", &mut follower);
}
