//! Logins, credentials, delegation tokens and quotas.

use harness::acls::*;
use harness::quotas::{alter_quotas, quota_entry};
use harness::requests::text;
use harness::sasl::{PLAIN, authenticate, handshake};
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_delegation_token_request::DescribeDelegationTokenOwner;
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::{ApiKey::*, *};

use super::{Case, case};
use crate::suite::Session;

const CAROL: Resource = user("User:carol");

pub const CASES: &[Case] = &[
    case(SaslHandshake, &[], |session, label| drop(session.ask(label, &handshake(PLAIN)))),
    case(SaslAuthenticate, &[], |session, label| drop(session.ask(label, &authenticate("")))),
    case(DescribeUserScramCredentials, &[(DESCRIBE, CLUSTER)], |session, label| {
        let users = Some(vec![UserName::default().with_name(text("carol"))]);
        session.ask(label, &DescribeUserScramCredentialsRequest::default().with_users(users));
    }),
    case(AlterUserScramCredentials, &[(ALTER, CLUSTER)], |session, label| {
        let deletion =
            ScramCredentialDeletion::default().with_name(text("carol")).with_mechanism(1);
        session.ask(
            label,
            &AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]),
        );
    }),
    case(DescribeClientQuotas, &[(DESCRIBE_CONFIGS, CLUSTER)], |session, label| {
        let carol = ComponentData::default().with_entity_type(text("user"));
        let carol = vec![carol.with_match(Some(text("carol")))];
        session.ask_at_each(label, &DescribeClientQuotasRequest::default().with_components(carol));
    }),
    case(AlterClientQuotas, &[(ALTER_CONFIGS, CLUSTER)], |session, label| {
        let entry = quota_entry("user=carol", &[("producer_byte_rate", None)]);
        session.ask_at_each(label, &alter_quotas([entry]));
    }),
    case(CreateDelegationToken, &[(CREATE_TOKENS, CAROL)], |session, label| {
        let request = CreateDelegationTokenRequest::default()
            .with_owner_principal_type(Some(text("User")))
            .with_owner_principal_name(Some(text("carol")));
        session.ask(label, &request.with_max_lifetime_ms(-1));
        session.settle();
    }),
    case(DescribeDelegationToken, &[(DESCRIBE_TOKENS, CAROL)], describe_tokens),
    case(DescribeDelegationToken, &[(DESCRIBE, delegation_token("*"))], describe_tokens),
    case(RenewDelegationToken, &[], |session, label| {
        session
            .ask_at_each(label, &RenewDelegationTokenRequest::default().with_hmac("none".into()));
    }),
    case(ExpireDelegationToken, &[], |session, label| {
        session
            .ask_at_each(label, &ExpireDelegationTokenRequest::default().with_hmac("none".into()));
    }),
];

fn describe_tokens(session: &mut Session, label: &str) {
    let carol = DescribeDelegationTokenOwner::default().with_principal_type(text("User"));
    let owners = Some(vec![carol.with_principal_name(text("carol"))]);
    session.ask_at_each(label, &DescribeDelegationTokenRequest::default().with_owners(owners));
}
