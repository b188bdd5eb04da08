use harness::requests::text;
use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::{AlterConfigsRequest, ListConfigResourcesRequest};

use super::describe_configs::{Resource, describe};
use super::incremental_alter_configs::{DELETE, SET, alter};
use crate::suite::{Consumer, Session};

crate::scenarios![changes, values_of_every_setting];

const READERS: Resource = (32, "readers");
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
const SESSION: &str = "consumer.session.timeout.ms";

fn changes(session: &mut Session) {
    session.start_group_coordinator();
    let nameless = (READERS.0, "");
    session.ask_at_each("the defaults", &describe(&[READERS, nameless], &[]));
    let both =
        [(SET, HEARTBEAT, Some("7000")), (SET, "share.isolation.level", Some("read_committed"))];
    session.ask_at_each("two settings", &alter(&[READERS, nameless], &both));
    session.ask_at_each("two settings", &describe(&[READERS], &[]));
    let list = ListConfigResourcesRequest::default().with_resource_types(vec![READERS.0]);
    session.ask("it has settings", &list);
    let mut member = session.enter("the group's interval", Consumer::of("readers", "m"));
    let setting =
        AlterableConfig::default().with_name(text(SESSION)).with_value(Some(text("50000")));
    let resource = AlterConfigsResource::default()
        .with_resource_type(READERS.0)
        .with_resource_name(text(READERS.1))
        .with_configs(vec![setting]);
    session.ask_at_each(
        "replacing them",
        &AlterConfigsRequest::default().with_resources(vec![resource]),
    );
    session.ask("replaced", &describe(&[READERS], &[SESSION, HEARTBEAT]));
    session.beat("the broker's interval", &mut member);
    session.ask("deleting the last", &alter(&[READERS], &[(DELETE, SESSION, None)]));
    session.ask("it has none", &list);
}

fn values_of_every_setting(session: &mut Session) {
    let settings = session.side().call(4, &describe(&[READERS], &[])).unwrap().results.remove(0);
    let mut names = Vec::from_iter(settings.configs.iter().map(|setting| setting.name.as_str()));
    names.sort();
    names.push("no.such.setting");
    for value in [
        "",
        "-1",
        "0",
        "2",
        "3",
        "11",
        "100",
        "4999",
        "5000",
        "15000",
        "15001",
        "44999",
        "45000",
        "60000",
        "60001",
        "true",
        "earliest",
        "by_duration:PT1H",
        "read_committed",
        "sticky",
    ] {
        // Each setting is tried on a group of its name.
        let mut request = alter(&[], &[]).with_validate_only(true);
        let each =
            names.iter().map(|name| alter(&[(READERS.0, name)], &[(SET, name, Some(value))]));
        request.resources.extend(each.flat_map(|request| request.resources));
        session.ask(&format!("value {value:?}"), &request);
    }
}
