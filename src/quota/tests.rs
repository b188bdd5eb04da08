use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::*;
use crate::config::QuotaWindows;
use crate::metadata::{Image, QuotaEntity, QuotaKind, Quotas, Record};
use crate::types::limits::MAX_QUOTA_ACCOUNTS;

const WINDOWS: QuotaWindows = QuotaWindows { count: 11, size: Duration::from_secs(1) };
const DEFAULT: Option<Option<String>> = Some(None);
const BYTES: QuotaKind = QuotaKind::ProducedBytes;

fn image_with(entity: QuotaEntity, kind: QuotaKind, value: f64) -> Image {
    let (mut image, mut quotas) = (Image::default(), Quotas::default());
    quotas.set(kind, Some(value));
    image.replay(Record::Quotas { entity, quotas }).unwrap();
    image
}

fn share(ledger: &Ledger, image: &Image, user: &str, client_id: &str, now: Instant) -> Share {
    ledger.of_client(image.quotas(), BYTES, Identity { user, client_id }, WINDOWS, now).unwrap()
}

#[test]
fn an_account_is_shared_by_those_whom_its_entity_does_not_tell_apart() {
    let now = Instant::now();
    for (user, client_id, shared_by_users, shared_by_client_ids) in [
        (DEFAULT, DEFAULT, false, false),
        (DEFAULT, None, false, true),
        (None, DEFAULT, true, false),
    ] {
        let image = image_with(QuotaEntity { user, client_id, ip: None }, BYTES, 100.0);
        let ledger = Ledger::default();
        let pause = share(&ledger, &image, "alice", "till", now).charge_and_pause(1500.0, now);
        assert_eq!(pause, Duration::from_secs(5), "ten seconds' worth is free");
        let owes = |user, id| share(&ledger, &image, user, id, now).charge(0.0, now) > 0.0;
        assert_eq!(owes("bob", "till"), shared_by_users);
        assert_eq!(owes("alice", ""), shared_by_client_ids);
    }
}

#[test]
fn a_flood_of_client_ids_takes_bounded_memory_and_frees_no_one_of_a_debt() {
    let image = image_with(QuotaEntity { client_id: DEFAULT, ..Default::default() }, BYTES, 100.0);
    let (ledger, now) = (Ledger::default(), Instant::now());
    let owes = |id| share(&ledger, &image, "", id, now).charge(0.0, now) > 0.0;
    let flood = |cost| {
        for number in 0..MAX_QUOTA_ACCOUNTS + 1 {
            share(&ledger, &image, "", &number.to_string(), now).charge(cost, now);
            assert!(ledger.account_count() <= MAX_QUOTA_ACCOUNTS + 1);
        }
    };
    let connected = share(&ledger, &image, "", "connected", now);
    connected.charge(2000.0, now);
    share(&ledger, &image, "", "away", now).charge(2000.0, now);
    flood(1.0);
    assert!(owes("connected") && owes("away"));
    flood(2000.0);
    assert!(owes("connected"));
}

#[test]
fn a_stall_does_not_throttle_a_client_for_longer_than_the_windows_last() {
    let (pace, start) = (Pace::of_quota(QuotaKind::RequestTime, 1.0, WINDOWS), Instant::now());
    let mut bucket = Bucket::full(start);
    assert_eq!(pace.pause(bucket.charge(60.0, pace, start)), WINDOWS.size);
    assert!(bucket.charge(0.0, pace, start + Duration::from_secs(10)) > 0.0);
    assert!(bucket.charge(0.0, pace, start + Duration::from_secs(12)) < 0.0);
}

#[test]
fn extreme_quotas_give_pauses_that_a_reply_can_hold() {
    let now = Instant::now();
    let longest =
        QuotaWindows { count: i32::MAX as u32, size: Duration::from_secs(i32::MAX as u64) };
    for kind in QuotaKind::ALL {
        let pause = |value, windows| {
            let pace = Pace::of_quota(kind, value, windows);
            pace.pause(Bucket::full(now).charge(1e9, pace, now))
        };
        assert_eq!(pause(f64::MAX, longest), Duration::ZERO);
        assert!((1..=i32::MAX as u128).contains(&pause(f64::MIN_POSITIVE, WINDOWS).as_millis()));
    }
}

#[test]
fn an_address_s_own_rate_goes_before_the_default() {
    let [own, other]: [IpAddr; 2] = ["10.0.0.2", "10.0.0.1"].map(|it| it.parse().unwrap());
    let (kind, default) =
        (QuotaKind::Connections, QuotaEntity { ip: DEFAULT, ..Default::default() });
    let mut image = image_with(default, kind, 1.0);
    let entity = QuotaEntity { ip: Some(Some("till.example".into())), ..Default::default() };
    let mut quotas = Quotas::default();
    quotas.set(kind, Some(2.0));
    quotas.address = Some(own);
    image.replay(Record::Quotas { entity: entity.clone(), quotas }).unwrap();
    assert_eq!([own, other].map(|it| image.quotas().of_address(it)), [Some(2.0), Some(1.0)]);
    image.replay(Record::Quotas { entity, quotas: Quotas::default() }).unwrap();
    assert_eq!(image.quotas().of_address(own), Some(1.0));
}
