use harness::encode_request;
use harness::requests::text;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use crate::suite::{Session, api_versions};

crate::scenarios![every_version, too_new, software_names, expected_cluster_and_node];

fn every_version(session: &mut Session) {
    session.ask_at_each("a usual request", &api_versions());
}

fn too_new(session: &mut Session) {
    for version in [session.versions::<ApiVersionsRequest>().end() + 1, i16::MAX, -1] {
        let mut payload = encode_request(3, 7, &api_versions()).unwrap();
        payload[2..4].copy_from_slice(&version.to_be_bytes());
        session.ask_raw::<ApiVersionsRequest>(0, &format!("version {version}"), &payload);
        session.ask("the connection stays open", &MetadataRequest::default());
    }
}

fn software_names(session: &mut Session) {
    for name in ["", "a b", "-a", "a.", "a_b", "é", "a", "apache-kafka-java.2"] {
        session
            .ask(&format!("name {name:?}"), &api_versions().with_client_software_name(text(name)));
        session.ask_at(
            3,
            &format!("version {name:?}"),
            &api_versions().with_client_software_version(text(name)),
        );
    }
}

fn expected_cluster_and_node(session: &mut Session) {
    let ours = session.ask("the cluster id", &MetadataRequest::default()).cluster_id;
    for (label, cluster) in [("no", None), ("this", ours), ("another", Some(text("another")))] {
        for node in [-1, 1, 2] {
            let request = api_versions().with_cluster_id(cluster.clone()).with_node_id(node);
            session.ask(&format!("{label} cluster, node {node}"), &request);
        }
    }
}
