use kafka_protocol::messages::ListConfigResourcesRequest;

use crate::suite::Session;

crate::scenarios![resource_types];

fn resource_types(session: &mut Session) {
    session.create("orders", 1, &[("segment.ms", "60000")]);
    session.create("refunds", 1, &[]);
    session.ask_at_each("no types", &ListConfigResourcesRequest::default());
    for types in [&[2][..], &[4], &[8], &[16], &[32], &[2, 4, 2], &[0], &[2, 99]] {
        let request = ListConfigResourcesRequest::default().with_resource_types(types.into());
        session.ask_from(1, &format!("types {types:?}"), &request);
    }
}
