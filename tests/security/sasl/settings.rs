//! Where JAAS is found, and which settings stop the start.

use harness::requests::text;
use harness::sasl::{self, OAUTHBEARER, PLAIN};
use harness::{Client, ScratchDirectory};
use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};

use super::{assert_keeps_secrets, offering};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

#[test]
fn a_jaas_file_is_found_as_kafka_finds_it() {
    let (data, files) = (ScratchDirectory::new().unwrap(), ScratchDirectory::new().unwrap());
    let path = files.path().join("jaas.conf");
    let naming_the_file = |it: harness::HotspoolBuilder| {
        let property = format!("-Djava.security.auth.login.config={}", path.display());
        it.wrapper(["env".to_owned(), format!("KAFKA_OPTS=-Xmx1g {property} -Dtail=hush")])
    };
    let section = |name, user| {
        format!(
            "{name} {{\r\n  {PLAIN_MODULE} required // A note\r\n  user_{user}=\"a-${{tail}}\";\r\n}};\r\n"
        )
    };
    let zookeeper = "Client { com.sun.security.auth.module.Krb5LoginModule required; };";
    let general = format!("\u{feff}{}{zookeeper}", section("KafkaServer", "alice"));
    let admitted = |broker: &harness::Hotspool| {
        let is_in = |user: &&str| Client::connect_as(broker.address(), user, "a-hush").is_ok();
        Vec::from_iter(["alice", "bob", "carol"].into_iter().filter(is_in))
    };
    std::fs::write(&path, &general).unwrap();
    let builder = naming_the_file(offering(PLAIN, &data, [("", ""); 0]));
    let mut broker = builder.clone().start().unwrap();
    assert_eq!(admitted(&broker), ["alice"]);

    std::fs::write(&path, general.clone() + &section("sasl_plaintext.KafkaServer", "bob")).unwrap();
    broker.restart().unwrap();
    assert_eq!(admitted(&broker), ["bob"]);

    let setting = sasl::jaas(PLAIN, &[("user_carol", "a-hush")]);
    broker
        .restart_with(|it| it.set("listener.name.sasl_plaintext.plain.sasl.jaas.config", setting))
        .unwrap();
    assert_eq!(admitted(&broker), ["carol"]);
    let setting = AlterableConfig::default()
        .with_name(text("listener.name.sasl_plaintext.plain.sasl.jaas.config"))
        .with_value(Some(text(&sasl::jaas(PLAIN, &[]))));
    let resource =
        AlterConfigsResource::default().with_resource_type(4).with_resource_name(text("1"));
    let request = IncrementalAlterConfigsRequest::default()
        .with_resources(vec![resource.with_configs(vec![setting])]);
    let mut carol = Client::connect_as(broker.address(), "carol", "a-hush").unwrap();
    let refusal = carol.call(1, &request).unwrap().responses.remove(0).error_message.unwrap();
    assert!(refusal.contains("only from the file"), "{refusal:?}");
    broker.stop().unwrap();

    for (file, wanted) in [
        (general.replace("{tail}", "{a.hush}"), "KAFKA_OPTS does not define"),
        (general.replace("}\";", "} hush;"), "line 3: expected a closing quote"),
    ] {
        std::fs::write(&path, file).unwrap();
        let refusal = builder.clone().refusal().unwrap();
        assert!(refusal.contains(wanted) && refusal.contains("jaas.conf"), "{refusal}");
        assert_keeps_secrets(&refusal);
    }
}

#[test]
fn what_cannot_be_honoured_stops_the_start_and_says_why() {
    const SCRAM: &str = "SCRAM-SHA-256";
    const JAAS: &str = "sasl.jaas.config";
    const KEYS: (&str, &str) = ("sasl.oauthbearer.jwks.endpoint.url", "file:/no/such/keys");
    const AUDIENCE: (&str, &str) = ("sasl.oauthbearer.expected.audience", "us");
    const ISSUER: (&str, &str) = ("sasl.oauthbearer.expected.issuer", "them");
    let data = ScratchDirectory::new().unwrap();
    let unended = format!("{PLAIN_MODULE} required user_a=\"hush\"");
    let unchecking = "org.apache.kafka.common.security.oauthbearer.ClientJwtValidator";
    let handler = "listener.name.sasl_plaintext.scram-sha-256.sasl.server.callback.handler.class";
    for (mechanisms, settings, wanted) in [
        ("PLAIN,GSSAPI", &[][..], "no Kerberos"),
        (SCRAM, &[("sasl.mechanism.inter.broker.protocol", "GSSAPI")], "no Kerberos"),
        (SCRAM, &[(JAAS, "com.sun.security.auth.module.Krb5LoginModule required;")], "no Kerberos"),
        (SCRAM, &[("sasl.mechanism.inter.broker.protocol", PLAIN)], "not in its sasl.enabled"),
        ("SCRAM-SHA-1", &[], "expected PLAIN"),
        (SCRAM, &[(JAAS, "com.example.Ldap required password=hush;")], "cannot load Java"),
        (SCRAM, &[(handler, "com.example.Ldap")], "cannot load Java"),
        (SCRAM, &[("sasl.login.class", "com.example.Login")], "cannot load Java"),
        (PLAIN, &[], "it has no users"),
        (PLAIN, &[(JAAS, &unended)], "line 1: expected an option, or the `;`"),
        (OAUTHBEARER, &[(JAAS, &sasl::jaas(OAUTHBEARER, &[]))], "To accept unsigned tokens"),
        (OAUTHBEARER, &[KEYS, ISSUER], "set sasl.oauthbearer.expected.audience"),
        (OAUTHBEARER, &[KEYS, AUDIENCE], "set sasl.oauthbearer.expected.issuer"),
        (OAUTHBEARER, &[KEYS, AUDIENCE, ISSUER], "/no/such/keys"),
        (OAUTHBEARER, &[(KEYS.0, "ftp://a:hush@keys")], "must be a URL"),
        (OAUTHBEARER, &[KEYS, ("sasl.oauthbearer.jwt.validator.class", unchecking)], "cannot be"),
    ] {
        let refusal = offering(mechanisms, &data, settings.iter().copied()).refusal().unwrap();
        assert!(refusal.contains(wanted), "{mechanisms} {settings:?}: {refusal}");
        assert_keeps_secrets(&refusal);
    }
}
