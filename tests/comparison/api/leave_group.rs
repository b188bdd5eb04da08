use harness::classic::ClassicMember;
use kafka_protocol::messages::LeaveGroupRequest;

use crate::suite::Session;

crate::scenarios![one_member, several_members];

const FIRST_BATCHED_VERSION: i16 = 3;

fn leave(session: &mut Session, version: i16, label: &str, member: &ClassicMember) {
    let request = match version {
        FIRST_BATCHED_VERSION.. => member.leave(),
        _ => member.leave().with_members(vec![]).with_member_id(member.id.clone()),
    };
    session.ask_at(version, label, &request);
}

fn one_member(session: &mut Session) {
    for version in session.versions::<LeaveGroupRequest>() {
        leave(session, version, "before there is a coordinator", &ClassicMember::of("readers"));
    }
    session.start_group_coordinator();
    for version in session.versions::<LeaveGroupRequest>() {
        let newcomer = ClassicMember::of(&format!("readers-{version}"));
        leave(session, version, "no group id", &ClassicMember::of("").with_id("someone"));
        leave(session, version, "an unknown group", &newcomer.with_id("someone"));
        let member = session.lead(newcomer.clone());
        leave(session, version, "an unknown member", &member.with_id("someone"));
        leave(session, version, "no member id", &newcomer);
        leave(session, version, "the only member", &member);
        leave(session, version, "again", &member);
        session.describe_group("left", &member);
        session.join("the generation has risen", &mut newcomer.clone());
    }
}

fn several_members(session: &mut Session) {
    session.start_group_coordinator();
    let newcomer = ClassicMember::of("readers");
    let [leader, mut follower] = session.pair(newcomer.clone(), newcomer.clone().instance("north"));
    session.ask("nobody", &leader.leave().with_members(vec![]));

    let mut invited = newcomer.clone();
    invited.learn(&session.ask("asking for an id", &newcomer.join()));
    session.ask("one that has only an id", &invited.leave());
    session.ask("with that id", &invited.join());
    session.describe_group("after that", &leader);

    let mut waiting = newcomer.clone();
    session.on(2).start_join(&mut waiting);
    session.await_group("readers", "PreparingRebalance", 3);
    let leavers = [
        leader.clone(),
        follower.with_id("someone"),
        leader.clone(),
        newcomer.clone().instance("south"),
        waiting.clone(),
    ];
    let leavers = leavers.iter().flat_map(|member| member.leave().members);
    session.on(0).ask("known and unknown", &leader.leave().with_members(leavers.collect()));
    session.on(2).finish_join("removed while it waits", &mut waiting);
    session.join("the one that is left leads", &mut follower);
    session.ask("a static member, by both ids", &follower.leave());
    session.describe_group("all have left", &leader);
}
