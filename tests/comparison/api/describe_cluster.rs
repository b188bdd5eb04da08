use kafka_protocol::messages::DescribeClusterRequest;

use crate::suite::Session;

crate::scenarios![every_version];

fn every_version(session: &mut Session) {
    let request = DescribeClusterRequest::default;
    session.ask_at_each("brokers", &request());
    session.ask_at_each(
        "authorized operations",
        &request().with_include_cluster_authorized_operations(true),
    );
    session.ask_from(2, "fenced brokers too", &request().with_include_fenced_brokers(true));
    for endpoint_type in [0, 2, 3] {
        session.ask_from(
            1,
            &format!("endpoint type {endpoint_type}"),
            &request().with_endpoint_type(endpoint_type),
        );
    }
}
