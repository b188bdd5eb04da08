//! DescribeGroups, ListGroups and DeleteGroups.

use harness::classic::{ClassicMember, describe_groups};
use harness::requests::text;
use kafka_protocol::messages::{DeleteGroupsRequest, ListGroupsRequest};

use super::offset_commit::commit;
use crate::suite::Session;

crate::scenarios![describing, listing, deleting];

const GROUPS: [&str; 7] =
    ["stable", "preparing", "completing", "left", "memberless", "unknown", ""];

fn start_a_group_in_each_state(session: &mut Session) {
    session.start_group_coordinator();
    session.create("orders", 1, &[]);
    let [stable, preparing, mut completing, left, memberless, ..] = GROUPS.map(ClassicMember::of);
    session.pair(stable.clone(), stable.instance("north"));
    session.lead(preparing.clone());
    session.on(1).start_join(&mut preparing.clone());
    session.await_group("preparing", "PreparingRebalance", 2);
    completing.protocol_type = "connect";
    session.on(0).join("it does not sync", &mut completing);
    let left = session.lead(left);
    for member in [&left, &memberless] {
        session.ask("an offset", &commit(session, member, &[("orders", &[(0, 1)])]));
    }
    session.ask("the only member", &left.leave());
}

fn describing(session: &mut Session) {
    session.ask_at_each("before there is a coordinator", &describe_groups(&["stable"]));
    start_a_group_in_each_state(session);
    session.ask_at_each("each state", &describe_groups(&GROUPS));
    session.ask_at_each("no groups", &describe_groups(&[]));
    session.ask("one group twice", &describe_groups(&["left", "left"]));
    let request = describe_groups(&GROUPS).with_include_authorized_operations(true);
    session.ask_from(3, "with operations", &request);
}

fn listing(session: &mut Session) {
    let all = ListGroupsRequest::default();
    session.ask_at_each("before there is a coordinator", &all);
    start_a_group_in_each_state(session);
    session.ask_at_each("all", &all);
    let filters =
        [&["Stable"][..], &["empty", " PREPARINGREBALANCE ", "nonsense"], &["Dead"], &[""]];
    for states in filters {
        let request = all.clone().with_states_filter(states.iter().map(|it| text(it)).collect());
        session.ask_from(4, &format!("states {states:?}"), &request);
    }
    for types in [&["classic"][..], &["CLASSIC", "share"], &["consumer"], &["nonsense"]] {
        let request = all.clone().with_types_filter(types.iter().map(|it| text(it)).collect());
        session.ask(&format!("types {types:?}"), &request);
        session.ask("and a state", &request.with_states_filter(vec![text("Empty")]));
    }
}

fn deleting(session: &mut Session) {
    let delete = |ids: &[&str]| {
        let ids = ids.iter().map(|id| text(id).into());
        DeleteGroupsRequest::default().with_groups_names(ids.collect())
    };
    session.ask_at_each("before there is a coordinator", &delete(&["stable"]));
    start_a_group_in_each_state(session);
    let memberless = ClassicMember::of("memberless");
    for version in session.versions::<DeleteGroupsRequest>() {
        session.ask("an offset", &commit(session, &memberless, &[("orders", &[(0, 1)])]));
        session.ask_at(version, "each state", &delete(&GROUPS));
        session.ask_at(version, "no groups", &delete(&[]));
        session.read_offsets("its offsets have gone", &memberless);
    }
    session.ask("an unknown group twice", &delete(&["unknown", "unknown"]));
    session.ask("those that stay", &ListGroupsRequest::default());
    session.join("the generations begin anew", &mut ClassicMember::of("left"));
}
