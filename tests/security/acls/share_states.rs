//! The requests in which brokers reach each other's share coordinators.

use harness::Client;
use harness::acls::{AUTHORIZER, CLUSTER, CLUSTER_ACTION, allow};
use harness::requests::text;
use kafka_protocol::ResponseError::{ClusterAuthorizationFailed, NotCoordinator};
use kafka_protocol::messages::*;

use super::Guarded;

/// The code for a request that names one partition.
macro_rules! code {
    ($client:ident, $version:literal, $request:expr) => {{
        let mut request = $request.with_group_id(text("workers"));
        request.topics.push(Default::default());
        request.topics[0].partitions.push(Default::default());
        $client.call($version, &request).unwrap().results[0].partitions[0].error_code
    }};
}

fn codes(mut client: Client) -> [i16; 7] {
    let summary = ReadShareGroupStateSummaryRequest::default();
    [
        code!(client, 0, InitializeShareGroupStateRequest::default()),
        code!(client, 0, ReadShareGroupStateRequest::default()),
        code!(client, 1, WriteShareGroupStateRequest::default()),
        code!(client, 0, DeleteShareGroupStateRequest::default()),
        code!(client, 1, summary.clone()),
        // The notices of a lost state and of a reset.
        code!(client, 1, summary.clone().with_unknown_tagged_field(10_001, "".into())),
        code!(client, 1, summary.with_unknown_tagged_field(10_000, "".into())),
    ]
}

#[test]
fn they_need_the_listener_of_brokers_and_cluster_action_and_are_not_advertised() {
    let site = Guarded::start_with(|builder| {
        builder.set(AUTHORIZER.0, AUTHORIZER.1).set("super.users", "User:alice")
    });
    let between_brokers = || site.broker.client().unwrap();
    for client in [site.user("alice"), site.user("bob"), between_brokers()] {
        assert_eq!(codes(client), [ClusterAuthorizationFailed.code(); 7]);
    }
    site.user("alice").add_acls([allow("ANONYMOUS", CLUSTER_ACTION, CLUSTER)]).unwrap();
    // Their topic does not exist.
    let absent = NotCoordinator.code();
    assert_eq!(codes(between_brokers()), [absent, absent, absent, absent, absent, 0, 0]);

    let advertised = between_brokers().call(0, &ApiVersionsRequest::default()).unwrap().api_keys;
    assert!(advertised.iter().all(|api| !(83..=87).contains(&api.api_key)));
}
