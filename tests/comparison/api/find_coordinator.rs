use harness::Batch;
use harness::requests::{creatable, create_topics, delete_topics, grow_topic, text, topic_name};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DescribeConfigsRequest, FindCoordinatorRequest, MetadataRequest};

use crate::suite::{INTERNAL_PARTITIONS, Session};

crate::scenarios![key_types, first_request, internal_topics];

const FIRST_BATCHED_VERSION: i16 = 4;
const INTERNAL_TOPICS: [&str; 3] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state"];
const SHARE_KEY: &str = "readers:AAAAAAAAAAAAAAAAAADerQ:0";

fn key_types(session: &mut Session) {
    INTERNAL_TOPICS.iter().for_each(|topic| session.create_internal(topic));
    for version in session.versions::<FindCoordinatorRequest>() {
        for key_type in if version == 0 { 0..1 } else { -1..4 } {
            let request = FindCoordinatorRequest::default().with_key_type(key_type);
            let label = format!("key type {key_type}");
            if version < FIRST_BATCHED_VERSION {
                session.ask_at(version, &label, &request.with_key(text("payments")));
            } else {
                session.ask_at(version, &format!("{label}, no keys"), &request);
                let keys = ["payments", "", SHARE_KEY, "payments"].map(text);
                session.ask_at(version, &label, &request.with_coordinator_keys(keys.into()));
            }
        }
    }
}

fn first_request(session: &mut Session) {
    for (topic, key_type) in INTERNAL_TOPICS.into_iter().zip(0..) {
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        let request = request.with_coordinator_keys(vec![text(SHARE_KEY)]);
        session.ask("before its topic exists", &request);
        session.side().await_leaders(topic, INTERNAL_PARTITIONS).unwrap();
    }
    session.settle();
    session.list_topics();
}

fn internal_topics(session: &mut Session) {
    for topic in INTERNAL_TOPICS {
        let named = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
        session.ask("first mention", &MetadataRequest::default().with_topics(Some(vec![named])));
        session.side().await_leaders(topic, INTERNAL_PARTITIONS).unwrap();
        session.settle();
        let resource = DescribeConfigsResource::default()
            .with_resource_type(2)
            .with_resource_name(text(topic))
            .with_configuration_keys(None);
        session
            .ask("its settings", &DescribeConfigsRequest::default().with_resources(vec![resource]));
        session.ask("it exists", &create_topics([creatable(topic, 1, &[])]));
        session.append("a client's batch", topic, 0, &Batch::of(["value"]));
        session.ask("an internal topic", &grow_topic(topic, 9).with_validate_only(true));
    }
    session.list_topics();
    session.ask_at(5, "deleting them", &delete_topics(INTERNAL_TOPICS));
    session.ask("made by hand", &create_topics([creatable(INTERNAL_TOPICS[0], 2, &[])]));
    session.list_topics();
}
