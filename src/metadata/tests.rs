use std::collections::BTreeSet;

use uuid::Uuid;

use super::*;
use crate::types::limits::REMEMBERED_TOPIC_DELETIONS;
use crate::types::{LeaderEpoch, PartitionEpoch, ProducerId};

fn id(number: u128) -> TopicId {
    TopicId(Uuid::from_u128(number))
}

fn replay(image: &mut Image, records: impl IntoIterator<Item = Record>) {
    records.into_iter().for_each(|record| image.replay(record).unwrap());
}

fn through_a_snapshot(image: &Image) -> Image {
    let mut copy = Image::default();
    replay(&mut copy, decode_records(&encode_records(image.snapshot())).unwrap());
    copy
}

fn one_of_each_kind() -> Vec<Record> {
    let endpoints = vec![Endpoint { listener: "L".into(), host: "h".into(), port: 9092 }];
    let settings = Settings::from([("k".into(), "v".into())]);
    let partitions = vec![Partition::new(vec![NodeId(1)])];
    let broker = Broker {
        id: NodeId(1),
        epoch: BrokerEpoch(2),
        raft_id: 3,
        run_id: 4,
        fenced: true,
        fencings: 5,
        shutting_down: false,
        rack: None,
        endpoints,
        min_insync_replicas: Some(6),
        max_replicas: 7,
        is_low_on_room: true,
    };
    let changed = Partition {
        leader: NodeId(1),
        leader_epoch: LeaderEpoch(2),
        partition_epoch: PartitionEpoch(3),
        replicas: vec![NodeId(4)],
        isr: vec![NodeId(5)],
        eligible: vec![NodeId(6)],
        last_known: vec![NodeId(7)],
        offline: vec![NodeId(8)],
        adding: vec![NodeId(9)],
        removing: vec![NodeId(10)],
        placement: Placement::Pinned,
        is_balancing: true,
    };
    vec![
        Record::Cluster { id: "c".into() },
        Record::RegisterBroker { broker },
        Record::Topic { id: id(7), name: "t".into() },
        Record::Partitions { topic: id(7), first_index: 0, partitions },
        Record::RemoveTopic { id: id(8) },
        Record::TopicSettings { topic: id(7), settings: settings.clone() },
        Record::BrokerSettings { broker: Some(NodeId(1)), settings },
        Record::ProducerIds { next: ProducerId(1000) },
        Record::ChangePartitions { topic: id(7), changes: vec![(0, changed)] },
        Record::UnregisterBroker { id: NodeId(1) },
        Record::GroupSettings { group: "g".into(), settings: [("k".into(), "v".into())].into() },
    ]
}

#[test]
fn the_format_on_disk_does_not_drift() {
    let expected = "0100 00000001 63 \
        0200 00000001 0000000000000002 0000000000000003 0000000000000004 01 00000005 00 \
             00 00000001 00000001 4c 00000001 68 2384 01 00000006 00000007 01 \
        0300 00000000000000000000000000000007 00000001 74 \
        0400 00000000000000000000000000000007 00000000 00000001 \
             00000001 00000000 00000000 00000001 00000001 00000001 00000001 \
             00000000 00000000 00000000 00000000 00000000 0000 00 \
        0500 00000000000000000000000000000008 \
        0600 00000000000000000000000000000007 00000001 00000001 6b 00000001 76 \
        0700 01 00000001 00000001 00000001 6b 00000001 76 \
        0800 00000000000003e8 \
        0900 00000000000000000000000000000007 00000001 00000000 00000001 00000002 00000003 \
             00000001 00000004 00000001 00000005 00000001 00000006 00000001 00000007 \
             00000001 00000008 00000001 00000009 00000001 0000000a 0200 01 \
        0a00 00000001 \
        0b00 00000001 67 00000001 00000001 6b 00000001 76";
    let bytes = encode_records(one_of_each_kind());
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex, expected.replace(' ', ""));
    assert_eq!(decode_records(&bytes).unwrap(), one_of_each_kind());
}

#[test]
fn credentials_and_quotas_keep_their_format_and_survive_a_snapshot() {
    let [salt, stored_key, server_key, fingerprint] = ["s", "k", "v", "f"].map(Into::into);
    let credential = ScramCredential { salt, iterations: 4096, stored_key, server_key };
    let token = DelegationToken {
        id: "t".into(),
        owner: "o".into(),
        requester: "q".into(),
        renewers: vec!["r".into()],
        issued_ms: 1,
        expiry_ms: 2,
        max_expiry_ms: 3,
        fingerprint,
        sha_256: credential.clone(),
        sha_512: credential.clone(),
    };
    let mut quotas = Quotas::default();
    quotas.set(QuotaKind::Connections, Some(2.0));
    quotas.address = Some([10, 0, 0, 1].into());
    let of_user = |credential| Record::ScramCredential {
        user: "u".into(),
        mechanism: ScramMechanism::Sha512,
        credential,
    };
    let entity = QuotaEntity { user: None, client_id: Some(None), ip: Some(Some("h".into())) };
    let records = [
        of_user(Some(credential)),
        Record::DelegationToken { token: token.into() },
        Record::Quotas { entity, quotas },
        Record::RemoveDelegationToken { id: "t".into() },
        of_user(None),
    ];
    let keys = "00000001 73 00001000 00000001 6b 00000001 76";
    let expected = format!(
        "1900 00000001 75 02 01 {keys} \
         1a00 00000001 74 00000001 6f 00000001 71 00000001 00000001 72 \
              0000000000000001 0000000000000002 0000000000000003 00000001 66 {keys} {keys} \
         1e00 00 0100 0101 00000001 68 {} 4000000000000000 01 00000000000000000000ffff0a000001 \
         1b00 00000001 74 \
         1900 00000001 75 02 00",
        "0".repeat(64)
    );
    let bytes = encode_records(records.clone());
    assert_eq!(
        String::from_iter(bytes.iter().map(|it| format!("{it:02x}"))),
        expected.replace(' ', "")
    );
    assert!(!format!("{records:?}").contains("b\"k\""), "a key is printed");
    let mut image = Image::default();
    for record in records {
        replay(&mut image, [record]);
        assert_eq!(through_a_snapshot(&image), image);
    }
    assert!(image.credentials().has_had_users() && image.credentials().users().next().is_none());
}

#[test]
fn a_cut_or_newer_record_is_refused() {
    for record in one_of_each_kind() {
        let mut bytes = encode_records([record]);
        for length in 1..bytes.len() {
            assert_eq!(decode_records(&bytes[..length]), Err(DecodeError::CutShort));
        }
        bytes[1] = 9;
        let unknown = DecodeError::Unknown { kind: bytes[0], version: 9 };
        assert_eq!(decode_records(&bytes), Err(unknown));
    }
}

#[test]
fn a_record_that_does_not_fit_the_image_is_refused() {
    let mut image = Image::default();
    replay(&mut image, one_of_each_kind());
    let same_name = Record::Topic { id: id(9), name: "t".into() };
    assert_eq!(image.replay(same_name), Err(ReplayError::TopicExists("t".into())));
    let run = |topic| Record::Partitions { topic, first_index: 2, partitions: Vec::new() };
    assert_eq!(image.replay(run(id(7))), Err(ReplayError::PartitionGap(id(7))));
    assert_eq!(image.replay(run(id(9))), Err(ReplayError::UnknownTopic(id(9))));
}

#[test]
fn random_changes_are_reported_exactly_and_survive_a_snapshot() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut image = Image::default();
    replay(&mut image, one_of_each_kind());
    for _ in 0..300 {
        let older = image.clone();
        let ids: BTreeSet<_> = (0..random.usize(..40)).map(|_| id(random.u128(..3000))).collect();
        for &id in &ids {
            let partitions = vec![Partition::new(vec![NodeId(1)]); random.usize(1..4)];
            match image.topic_by_id(id).map(|topic| topic.partitions.len() as u32) {
                None => {
                    let name = format!("topic.{}", id.0).into();
                    let topic = Topic { id, name, partitions, settings: Settings::new() };
                    replay(&mut image, topic.into_records());
                }
                Some(_) if random.bool() => replay(&mut image, [Record::RemoveTopic { id }]),
                Some(_) if random.bool() => {
                    let mut changed = image.topic_by_id(id).unwrap().partitions[0].clone();
                    changed.replicas.push(NodeId(2));
                    let changes = vec![(0, changed)];
                    replay(&mut image, [Record::ChangePartitions { topic: id, changes }]);
                }
                Some(first_index) => {
                    replay(&mut image, [Record::Partitions { topic: id, first_index, partitions }]);
                }
            }
        }
        assert_eq!(image.changed_topics(&older), Vec::from_iter(ids));
    }
    assert_eq!(
        image.partition_count(),
        image.topics().map(|topic| topic.partitions.len()).sum::<usize>()
    );
    assert_eq!(through_a_snapshot(&image), image);
}

#[test]
fn only_the_latest_deletions_are_remembered() {
    let mut image = Image::default();
    let last = REMEMBERED_TOPIC_DELETIONS as u128;
    replay(&mut image, (0..=last).rev().map(|number| Record::RemoveTopic { id: id(number) }));
    let mut image = through_a_snapshot(&image);
    assert!(!image.was_deleted(id(last)) && image.was_deleted(id(last - 1)));
    replay(&mut image, [Record::RemoveTopic { id: id(last + 1) }]);
    assert!(!image.was_deleted(id(last - 1)) && image.was_deleted(id(0)));
}
