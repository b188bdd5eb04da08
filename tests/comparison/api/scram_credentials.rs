use harness::requests::text;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};

use crate::suite::Session;

crate::scenarios![life_of_a_credential, refusals];

const SHA_256: i8 = 1;
const SHA_512: i8 = 2;

/// An upsertion has its iterations too.
fn alter(
    deletions: &[(&str, i8)],
    upsertions: &[(&str, i8, i32)],
) -> AlterUserScramCredentialsRequest {
    let deletions = deletions.iter().map(|&(name, mechanism)| {
        ScramCredentialDeletion::default().with_name(text(name)).with_mechanism(mechanism)
    });
    let upsertions = upsertions.iter().map(|&(name, mechanism, iterations)| {
        ScramCredentialUpsertion::default()
            .with_name(text(name))
            .with_mechanism(mechanism)
            .with_iterations(iterations)
            .with_salt("salt".into())
            .with_salted_password(vec![7; if mechanism == SHA_512 { 64 } else { 32 }].into())
    });
    AlterUserScramCredentialsRequest::default()
        .with_deletions(deletions.collect())
        .with_upsertions(upsertions.collect())
}

fn describe(users: &[&str]) -> DescribeUserScramCredentialsRequest {
    let users = users.iter().map(|name| UserName::default().with_name(text(name)));
    DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect()))
}

fn life_of_a_credential(session: &mut Session) {
    session
        .ask_at_each("two users", &alter(&[], &[("ada", SHA_256, 4096), ("bo", SHA_512, 16_384)]));
    session.ask("another mechanism", &alter(&[], &[("ada", SHA_512, 5000)]));
    session.ask("replaced", &alter(&[], &[("ada", SHA_256, 8192)]));
    session.settle();
    session.ask_at_each("all", &describe(&[]).with_users(None));
    session.ask("an empty list", &describe(&[]));
    session.ask("known, unknown and repeated", &describe(&["ada", "nobody", "bo", "bo", ""]));
    session.ask("deleted", &alter(&[("ada", SHA_256), ("bo", SHA_512)], &[]));
    session.ask("deleted again", &alter(&[("ada", SHA_256)], &[]));
    session.settle();
    session.ask("one is left", &describe(&["ada", "bo"]));
    session.ask("the last", &alter(&[("ada", SHA_512)], &[]));
    session.settle();
}

fn refusals(session: &mut Session) {
    let bad = [
        ("few", SHA_256, 4095),
        ("many", SHA_512, 16_385),
        ("negative", SHA_256, -1),
        ("", SHA_256, 4096),
        ("no mechanism", 0, 4096),
        ("unknown mechanism", 3, 4096),
    ];
    session.ask("bad credentials", &alter(&[], &bad));
    session.ask("bad deletions", &alter(&[("", SHA_256), ("cy", 3), ("nobody", SHA_256)], &[]));
    let (good, other) = (("cy", SHA_256, 4096), ("cy", SHA_512, 4096));
    session.ask("twice", &alter(&[], &[good, good]));
    session.ask("both mechanisms", &alter(&[], &[good, other]));
    session.ask("bad, then good", &alter(&[], &[("cy", SHA_256, 1), good]));
    session.ask("nothing", &alter(&[], &[]));
    session.settle();
    session.ask("nothing was stored", &describe(&["cy", "few"]));
    session.ask("stored", &alter(&[], &[good]));
    session.ask("deleted and set", &alter(&[("cy", SHA_256)], &[other]));
    session.ask("deleted twice", &alter(&[("cy", SHA_256), ("cy", SHA_256)], &[]));
    session.ask("deleted", &alter(&[("cy", SHA_256)], &[]));
    session.settle();
}
