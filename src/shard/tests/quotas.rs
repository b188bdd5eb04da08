//! How closely quotas hold across shards, by the virtual clock.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use harness::Batch;
use harness::quotas::{
    CONNECTIONS, FETCHED_BYTES, MUTATIONS, PRODUCED_BYTES, REQUEST_TIME, alter_quotas, quota_entry,
};
use harness::requests::{creatable, create_topics, fetch, produce, set_cluster};
use kafka_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use kafka_protocol::protocol::Request;

use super::site::{OUTSIDE_PORT, PARTITIONS, Site, eventually, on_sites, sleep_ms};
use crate::network::{Client, Connector};
use crate::runtime;

const BATCH_BYTES: usize = 2000;
/// Long enough for the burst to be spent.
const LEAD_IN: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(8);

struct Connection(Client);

impl Connection {
    async fn open(site: &Site) -> Self {
        let host = site.machines[0].address().to_string();
        Self(Client::connect(&Connector::default(), &host, OUTSIDE_PORT).await.unwrap())
    }

    async fn call<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        self.0.send(version, request).await.ok()?;
        self.0.reply_begins(Duration::ZERO).await.ok()?;
        self.0.receive::<R>(version).await.ok()
    }
}

async fn set_quota(site: &Site, entity: &str, key: &str, value: f64) {
    let request = alter_quotas([quota_entry(entity, &[(key, Some(value))])]);
    eventually("the quota", async || {
        (site.call(0, 1, &request).await?.entries[0].error_code == 0).then_some(())
    })
    .await;
}

async fn restart_on_two_shards(site: &Site) {
    site.set("hotspool.shards", 2);
    site.set("quota.window.num", 2);
    site.set("controller.quota.window.num", 1);
    site.stop(0).await;
    site.start(0);
    site.await_in_sync().await;
}

fn one_batch(partition: usize) -> ProduceRequest {
    produce("orders", [(partition as i32, Batch::of([vec![0; BATCH_BYTES]]).encode())])
}

/// Has a connection for each partition repeat `step`, which returns what it got done.
async fn assert_rate(site: &Site, quota: f64, step: impl AsyncFn(&mut Connection, usize) -> usize) {
    let (start, done) = (runtime::now() + LEAD_IN, Cell::new(0));
    join_all((0..PARTITIONS).map(async |partition| {
        let mut connection = Connection::open(site).await;
        while runtime::now() < start + WINDOW {
            let amount = step(&mut connection, partition).await;
            if (start..start + WINDOW).contains(&runtime::now()) {
                done.update(|done| done + amount);
            }
        }
    }))
    .await;
    let rate = done.get() as f64 / WINDOW.as_secs_f64();
    assert!((rate / quota - 1.0).abs() < 0.1, "{rate} a second under a quota of {quota}");
}

#[test]
fn byte_rates_hold_on_two_shards_whether_or_not_clients_pause() {
    const RATE: f64 = 20_000.0;
    on_sites(1, async |site| {
        restart_on_two_shards(site).await;
        set_quota(site, "user", PRODUCED_BYTES, RATE).await;
        set_quota(site, "client-id", FETCHED_BYTES, RATE).await;
        for pauses in [false, true] {
            assert_rate(site, RATE, async |connection, partition| {
                let reply = connection.call(9, &one_batch(partition)).await.unwrap();
                sleep_ms(if pauses { reply.throttle_time_ms as usize } else { 0 }).await;
                BATCH_BYTES
            })
            .await;
        }
        for reconnects in [false, true] {
            assert_rate(site, RATE, async |connection, partition| {
                let mut request = fetch("orders", [(partition as i32, 0)]);
                request.topics[0].partitions[0].partition_max_bytes = 1;
                let reply = connection.call(12, &request).await.unwrap();
                if reconnects {
                    sleep_ms(100).await;
                    *connection = Connection::open(site).await;
                }
                assert!(!reply.responses.is_empty() || reply.throttle_time_ms > 0);
                reply.responses.len() * BATCH_BYTES
            })
            .await;
        }
    });
}

#[test]
fn a_client_that_has_waited_out_its_pause_is_served_at_once() {
    on_sites(1, async |site| {
        restart_on_two_shards(site).await;
        set_quota(site, "client-id", PRODUCED_BYTES, 300.0).await;
        let mut connection = Connection::open(site).await;
        for _ in 0..3 {
            let sent = runtime::now();
            let pause_ms = connection.call(9, &one_batch(0)).await.unwrap().throttle_time_ms;
            assert!(runtime::now() - sent < Duration::from_secs(1));
            assert!((5000..8000).contains(&pause_ms), "{pause_ms}");
            sleep_ms(pause_ms as usize).await;
        }
    });
}

#[test]
fn the_rates_of_mutations_and_connections_hold() {
    const RATE: f64 = 10.0;
    on_sites(1, async |site| {
        restart_on_two_shards(site).await;
        set_quota(site, "user", MUTATIONS, RATE).await;
        assert_rate(site, RATE, async |connection, _| {
            let request = create_topics([creatable("tried", 1, &[])]).with_validate_only(true);
            (connection.call(7, &request).await.unwrap().topics[0].error_code == 0).into()
        })
        .await;

        let connect = async |_: &mut Connection, _| {
            let reply = Connection::open(site).await.call(0, &ApiVersionsRequest::default()).await;
            usize::from(reply.is_some())
        };
        let limit = set_cluster(&[("max.connection.creation.rate", "20")]);
        assert_eq!(site.call(0, 1, &limit).await.unwrap().responses[0].error_code, 0);
        assert_rate(site, 20.0, connect).await;
        set_quota(site, "ip", CONNECTIONS, RATE).await;
        assert_rate(site, RATE, connect).await;
    });
}

#[test]
fn followers_are_exempt() {
    on_sites(2, async |site| {
        set_quota(site, "user", FETCHED_BYTES, 1.0).await;
        set_quota(site, "user", REQUEST_TIME, 1e-9).await;
        let start = runtime::now();
        site.append(0, 10).await;
        site.append(1, 10).await;
        assert!(runtime::now() - start < Duration::from_secs(10));
        site.await_in_sync().await;
    });
}
