//! Who is asked to create internal topics, and how often.

use super::*;

fn without_changelog() -> Stage {
    Stage::new(&[], &[("orders", 2)])
}

impl Stage {
    fn is_asked(&mut self, principal: &str, member: &mut StreamsMember) -> bool {
        let reply = self.exchange_as(Some(principal), member).unwrap();
        member.learn(&reply.response);
        !reply.missing_topics.is_empty()
    }
}

#[test]
fn only_a_client_that_has_sent_the_topology_lends_its_rights_also_after_a_failover() {
    let mut stage = without_changelog();
    let mut planted = member("m");
    planted.topology().epoch = 9;
    assert!(stage.is_asked("mallory", &mut planted.clone()));
    let mut stale = StreamsMember::of(GROUP, "n", &[Part::reading(&["orders"])]);
    assert!(!stage.is_asked("alice", &mut stale));

    // The topology is sent again, under the id of a member of another principal.
    planted.next.member_id = "n".into();
    stage.is_asked("mallory", &mut planted);
    for _ in 0..2 {
        let reply = stage.exchange_as(Some("alice"), &planted).unwrap();
        assert!(reply.missing_topics.is_empty());
        assert!(told(&reply.response).contains("only for a client that has sent"));
        stage.fail_over();
    }
    assert!(stage.is_asked("mallory", &mut planted));
}

#[test]
fn attempts_slow_down_and_their_failure_is_told_meanwhile() {
    let mut stage = without_changelog();
    let (mut members, mut seconds) = (["m", "n"].map(member), Vec::new());
    for second in 0..100 {
        for member in &mut members {
            if stage.is_asked("alice", member) {
                seconds.push(second);
                stage.rehearsal.run(|groups, turn| {
                    groups.note_failed_creation(turn, GROUP, Some("alice".into()), "No.".into());
                });
            }
        }
        let reply = stage.exchange_as(Some("alice"), &members[1]).unwrap();
        assert_eq!(told(&reply.response), "Missing internal topics: totals. No.");
        stage.wait_ms(1_000);
    }
    assert_eq!(seconds, [0, 1, 3, 7, 15, 31, 61, 91]);
    assert!(stage.is_asked("bob", &mut member("o")), "he may have other rights");
    stage.grow("orders", 1);
    assert!(stage.is_asked("alice", &mut members[0]), "the topics have changed");
}

#[test]
fn a_count_passes_along_a_long_chain_that_is_numbered_backwards() {
    const LINKS: usize = 5_000;
    let link = |place: usize| {
        Part::reading(&[])
            .and_repartitioned(&format!("t{}", place + 1), 0)
            .writing(&format!("t{place}"))
    };
    let source = Part::reading(&["orders"]).writing(&format!("t{LINKS}"));
    let parts = Vec::from_iter((0..LINKS).map(link).chain([source]));
    let reply = stage(&[]).exchange(&StreamsMember::of(GROUP, "m", &parts)).unwrap();
    assert_eq!(Vec::from_iter(reply.missing_topics.iter().map(|it| it.num_partitions)), [2; LINKS]);
}
