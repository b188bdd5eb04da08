//! Transactional offsets, expiry and deletion.

use kafka_protocol::ResponseError::*;

use super::*;

const RETENTION: [(&str, &str); 2] =
    [("offsets.retention.minutes", "10"), ("offsets.retention.check.interval.ms", "1000")];

fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

fn lasting_reader() -> Member {
    Member { session_timeout_ms: i32::MAX, ..reader() }
}

#[test]
fn a_transactional_offset_waits_for_its_marker_across_a_reload() {
    for (commits, expected) in [(true, 7), (false, 5)] {
        let mut coordinator = coordinator(&[]);
        coordinator.commit(&reader(), ORDERS, 5).unwrap();
        coordinator.commit_in(1, commit(&reader(), ORDERS, [0], 7)).unwrap();
        coordinator.append_marker(ProducerId(2), true);
        coordinator.reload();
        assert_eq!(coordinator.fetch("orders", false), Ok(5));
        assert_eq!(coordinator.fetch("orders", true), Err(UnstableOffsetCommit));
        assert_eq!(coordinator.fetch("refunds", true), Ok(-1));
        coordinator.append_marker(ProducerId(1), commits);
        assert_eq!(coordinator.fetch("orders", true), Ok(expected));
        coordinator.compact();
        coordinator.reload();
        assert_eq!(coordinator.fetch("orders", true), Ok(expected));
    }
}

#[test]
fn a_late_marker_neither_undoes_a_later_commit_nor_revives_a_deleted_offset() {
    let mut coordinator = coordinator(&[]);
    coordinator.commit_in(1, commit(&reader(), ORDERS, [0], 7)).unwrap();
    coordinator.commit_in(2, commit(&reader(), ORDERS, [0], 8)).unwrap();
    coordinator.append_marker(ProducerId(2), true);
    assert_eq!(coordinator.fetch("orders", true), Err(UnstableOffsetCommit));
    coordinator.append_marker(ProducerId(1), true);
    assert_eq!(coordinator.fetch("orders", true), Ok(8));

    coordinator.commit_in(1, commit(&reader(), ORDERS, [0], 9)).unwrap();
    coordinator.run(|groups, turn| groups.delete_group(turn, "readers")).unwrap();
    coordinator.append_marker(ProducerId(1), true);
    coordinator.reload();
    assert_eq!(coordinator.fetch("orders", true), Ok(-1));
    assert_eq!(coordinator.state("readers").0, "Dead");
}

#[test]
fn expiry_counts_from_when_the_group_became_empty() {
    let mut coordinator = coordinator(&RETENTION);
    let [member] = coordinator.settle([lasting_reader()]);
    coordinator.commit(&member, ORDERS, 5).unwrap();
    coordinator.commit(&member, REFUNDS, 6).unwrap();
    coordinator.advance(minutes(9));
    assert_eq!(coordinator.fetch("refunds", false), Ok(6));
    coordinator.advance(minutes(2));
    assert_eq!(coordinator.fetch("refunds", false), Ok(-1), "it does not subscribe to them");

    coordinator.leave(&member).unwrap();
    coordinator.advance(minutes(5));
    coordinator.reload();
    coordinator.commit(&reader(), REFUNDS, 7).unwrap();
    coordinator.advance(minutes(4));
    assert_eq!(coordinator.fetch("orders", false), Ok(5));
    coordinator.advance(minutes(2));
    assert_eq!(coordinator.fetch("orders", false), Ok(-1));
    assert_eq!(coordinator.fetch("refunds", false), Ok(7), "an operator set it since");
    coordinator.advance(minutes(5));
    assert_eq!(coordinator.state("readers").0, "Dead");
    coordinator.reload();
    assert_eq!(coordinator.state("readers").0, "Dead");
}

#[test]
fn without_members_expiry_counts_from_the_commit_or_is_the_clients_choice() {
    let mut coordinator = coordinator(&RETENTION);
    coordinator.commit(&reader(), ORDERS, 5).unwrap();
    let brief = Commit { retention_ms: Some(120_000), ..commit(&reader(), REFUNDS, [0], 6) };
    coordinator.submit(brief).unwrap();
    coordinator.advance(minutes(1));
    coordinator.reload();
    assert_eq!(coordinator.fetch("refunds", false), Ok(6));
    coordinator.advance(minutes(8));
    assert_eq!(coordinator.fetch("refunds", false), Ok(-1));
    assert_eq!(coordinator.fetch("orders", false), Ok(5));
    coordinator.advance(seconds(61));
    assert_eq!(coordinator.state("readers").0, "Dead");
}

#[test]
fn nothing_expires_under_an_open_transaction_or_an_unknown_protocol() {
    let mut coordinator = coordinator(&RETENTION);
    coordinator.commit(&reader(), ORDERS, 5).unwrap();
    coordinator.commit_in(1, commit(&reader(), ORDERS, [0], 6)).unwrap();
    coordinator.advance(minutes(20));
    assert_eq!(coordinator.fetch("orders", false), Ok(5));

    let [worker] = coordinator.settle([Member { protocol_type: "connect", ..lasting_reader() }]);
    coordinator.commit(&worker, REFUNDS, 7).unwrap();
    coordinator.advance(minutes(20));
    assert_eq!(coordinator.fetch("refunds", false), Ok(7));
}

#[test]
fn a_recreated_topic_inherits_no_offsets_even_if_no_coordinator_saw_it_go() {
    let recreated = || image(&[(TopicId(Uuid::from_u128(3)), "orders"), (REFUNDS, "refunds")]);
    for is_seen in [true, false] {
        let mut coordinator = coordinator(&[]);
        coordinator.commit(&reader(), ORDERS, 5).unwrap();
        coordinator.commit_in(1, commit(&reader(), ORDERS, [0, 1], 6)).unwrap();
        coordinator.commit(&reader(), REFUNDS, 7).unwrap();
        coordinator.advance(seconds(1));
        coordinator.follow_metadata(recreated());
        if !is_seen {
            coordinator.reload();
        }
        assert_eq!(coordinator.fetch("orders", true), Ok(-1));
        assert_eq!(coordinator.commit(&reader(), ORDERS, 8), Err(UnknownTopicOrPartition));
        coordinator.advance(Duration::ZERO);
        coordinator.append_marker(ProducerId(1), true);
        coordinator.reload();
        assert_eq!(coordinator.machine.offsets.slots("readers").count(), 1);
        assert_eq!(coordinator.fetch("refunds", true), Ok(7));
    }
}
