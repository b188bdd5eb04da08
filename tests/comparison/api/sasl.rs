use std::time::{Duration, Instant};

use bytes::Bytes;
use harness::provider::{claims, now_seconds, unsigned_token};
use harness::requests::text;
use harness::sasl::{
    OAUTHBEARER, PLAIN, SCRAM_SHA_256, SCRAM_SHA_512, Scram, authenticate, bearer_message,
    handshake, plain_message,
};
use harness::{encode_request, wait_for};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, ApiVersionsRequest, DescribeAclsRequest, MetadataRequest,
};
use serde_json::{Value, json};

use crate::suite::{PASSWORD, SIGNER, Session, api_versions};

crate::scenarios![secured: handshakes, out_of_turn, by_plain, by_scram, by_bearer_token, bare_frames, renewals];

/// Both of its marks are escaped in SCRAM.
const SCRAM_USER: &str = "a,b=c";

/// Tells whether the connection is open and logged in.
fn probe(session: &mut Session, label: &str) {
    let request = DescribeAclsRequest::default().with_resource_type_filter(1).with_operation(1);
    session.ask_at(
        3,
        &format!("after {label}"),
        &request.with_pattern_type_filter(1).with_permission_type(1),
    );
}

fn begin(session: &mut Session, mechanism: &str) {
    session.as_stranger();
    session.ask(mechanism, &handshake(mechanism));
}

/// A write to a connection that has been closed may fail, so a refusal is followed by a read alone.
fn say(session: &mut Session, version: i16, label: &str, message: String) -> Option<Bytes> {
    let reply = session.ask_at(version, label, &authenticate(message));
    if reply.error_code != 0 {
        session.receive::<MetadataRequest>(0, &format!("nothing follows {label}"));
    }
    (reply.error_code == 0).then_some(reply.auth_bytes)
}

fn scram(
    session: &mut Session,
    version: i16,
    label: &str,
    client: &Scram,
    password: &str,
    repeat: &str,
) {
    let Some(challenge) = say(session, version, label, client.first()) else { return };
    let (last, signature) = client.last(password, &challenge, repeat).unwrap();
    let answer = session.ask_at(version, &format!("the proof of {label}"), &authenticate(last));
    session.observe(&format!("the signature for {label}"), answer.auth_bytes == signature);
}

fn with_scram_users(session: &mut Session, steps: impl FnOnce(&mut Session)) {
    let (mut upsertions, mut deletions) = (vec![], vec![]);
    for (user, mechanism, code) in [
        ("other", SCRAM_SHA_512, 2),
        (SCRAM_USER, SCRAM_SHA_256, 1),
        (SCRAM_USER, SCRAM_SHA_512, 2),
    ] {
        let salted = Scram::new(mechanism, user, "").salted(PASSWORD, b"salt", 4096).unwrap();
        let upsertion =
            ScramCredentialUpsertion::default().with_name(text(user)).with_mechanism(code);
        upsertions.push(
            upsertion
                .with_iterations(4096)
                .with_salt("salt".into())
                .with_salted_password(salted.into()),
        );
        deletions
            .push(ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(code));
    }
    // A request may name a user only once.
    let request = AlterUserScramCredentialsRequest::default;
    for upsertion in upsertions {
        session.side().call(0, &request().with_upsertions(vec![upsertion])).unwrap();
    }
    session.settle();
    steps(session);
    for deletion in deletions {
        session.side().call(0, &request().with_deletions(vec![deletion])).unwrap();
    }
    session.settle();
}

fn handshakes(session: &mut Session) {
    for version in 0..=1 {
        for mechanism in [PLAIN, SCRAM_SHA_256, OAUTHBEARER, "GSSAPI", "plain", ""] {
            session.as_stranger();
            if session.ask_at(version, mechanism, &handshake(mechanism)).error_code != 0 {
                session.receive::<MetadataRequest>(0, "nothing follows");
            }
        }
    }
    session.as_stranger();
    let mut too_new = encode_request(3, 7, &api_versions()).unwrap();
    too_new[3] = 99;
    session.ask_raw::<ApiVersionsRequest>(0, "too new", &too_new);
    session.ask("a bad name", &api_versions().with_client_software_name(text("-")));
    session.ask_at(3, "before the login", &api_versions());
    session.ask("after ApiVersions", &handshake(PLAIN));
    session.at_the_controller(|session| {
        session.ask("at the controller", &handshake(PLAIN));
        say(session, 2, "at the controller", plain_message("alice", PASSWORD));
        probe(session, "a login at the controller");
    });
}

fn out_of_turn(session: &mut Session) {
    session.ask_at_each("after the login", &handshake(PLAIN));
    session.ask_at_each("after the login", &authenticate(plain_message("alice", PASSWORD)));
    probe(session, "both");
    session.as_stranger();
    session.ask("first", &MetadataRequest::default());
    session.ask("first", &authenticate(plain_message("alice", PASSWORD)));
    session.ask_at(3, "first", &api_versions());
    session.ask_at(3, "second", &api_versions());
    begin(session, PLAIN);
    session.ask("second", &handshake(PLAIN));
    begin(session, PLAIN);
    session.ask_at(3, "after the handshake", &api_versions());
    begin(session, PLAIN);
    probe(session, "the handshake alone");

    let without_sasl = session.side().stream().peer_addr().unwrap();
    session.turn_to(without_sasl);
    session.ask_at_each("without SASL", &handshake(PLAIN));
    session.ask_at_each("without SASL", &authenticate("hello"));
}

fn by_plain(session: &mut Session) {
    let attempt = |session: &mut Session, version, label: &str, message| {
        begin(session, PLAIN);
        say(session, version, label, message).inspect(|_| probe(session, label));
    };
    for version in 0..=2 {
        attempt(session, version, "a super user", plain_message("admin", PASSWORD));
        attempt(session, version, "a wrong password", plain_message("admin", "wrong"));
    }
    for (label, message) in [
        ("a user without rights", plain_message("alice", PASSWORD)),
        ("an unknown user", plain_message("nobody", PASSWORD)),
        ("as itself", format!("alice{}", plain_message("alice", PASSWORD))),
        ("as another", format!("admin{}", plain_message("alice", PASSWORD))),
        ("no name", plain_message("", PASSWORD)),
        ("no password", plain_message("alice", "")),
        ("four parts", plain_message("alice", PASSWORD) + "\0"),
        ("nothing", String::new()),
    ] {
        attempt(session, 2, label, message);
    }
}

fn by_scram(session: &mut Session) {
    with_scram_users(session, |session| {
        for (version, mechanism) in [(0, SCRAM_SHA_512), (1, SCRAM_SHA_512), (2, SCRAM_SHA_256)] {
            let client = Scram::new(mechanism, SCRAM_USER, ",color=blue");
            begin(session, mechanism);
            scram(session, version, "a user", &client, PASSWORD, "");
            probe(session, "a user");
            begin(session, mechanism);
            scram(session, version, "a wrong password", &client, "wrong", "");
        }
        let client = Scram::new(SCRAM_SHA_256, SCRAM_USER, "");
        for (label, repeat) in [("a repeated nonce", Scram::NONCE), ("a longer nonce", "more")] {
            begin(session, SCRAM_SHA_256);
            scram(session, 2, label, &client, PASSWORD, repeat);
        }
        begin(session, SCRAM_SHA_256);
        say(session, 2, "a user", client.first());
        say(session, 2, "the first message again", client.first());
        for (label, message) in [
            ("as itself", "n,a=other,n=other,r=x"),
            ("as another", "n,a=admin,n=other,r=x"),
            ("channel binding", "p=tls-unique,,n=other,r=x"),
            ("a bad escape", "n,,n=o=ther,r=x"),
            ("no nonce", "n,,n=other"),
            ("nothing", ""),
        ] {
            begin(session, SCRAM_SHA_512);
            say(session, 2, label, message.into());
        }
        for (label, extensions) in
            [("an unknown user", ""), ("an unknown token", ",tokenauth=true")]
        {
            begin(session, SCRAM_SHA_512);
            session
                .ask(label, &authenticate(Scram::new(SCRAM_SHA_512, "nobody", extensions).first()));
        }
    });
}

/// For a super user. `Null` takes the claim out.
fn token_with(claim: &str, value: Value) -> String {
    let mut claims = claims("admin", 3500);
    claims[claim] = value;
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    SIGNER.sign(&claims)
}

fn by_bearer_token(session: &mut Session) {
    let attempt = |session: &mut Session, version, label: &str, message| {
        begin(session, OAUTHBEARER);
        match say(session, version, label, message) {
            Some(error) if !error.is_empty() => {
                say(session, version, &format!("the error of {label}"), "\x01".into());
            }
            Some(_) => probe(session, label),
            None => {}
        }
    };
    let (good, now) = (token_with("scope", json!("a b")), now_seconds());
    for version in 0..=2 {
        attempt(session, version, "a good token", bearer_message(&good));
        attempt(
            session,
            version,
            "an expired token",
            bearer_message(&token_with("exp", json!(now - 600))),
        );
    }
    for (label, token) in [
        ("another user", token_with("sub", json!("alice"))),
        ("spaces round the user", token_with("sub", json!(" admin "))),
        ("no user", token_with("sub", Value::Null)),
        ("several audiences", token_with("aud", json!(["strangers", "others"]))),
        ("another audience", token_with("aud", json!("strangers"))),
        ("another issuer", token_with("iss", json!("a stranger"))),
        ("no expiry", token_with("exp", Value::Null)),
        ("no time of issue", token_with("iat", Value::Null)),
        ("issued later", token_with("iat", json!(now + 600))),
        ("valid later", token_with("nbf", json!(now + 600))),
        ("a forgery", SIGNER.forge("admin")),
        ("no signature", unsigned_token(&claims("admin", 3500))),
        ("no JWT", "opaque".into()),
    ] {
        attempt(session, 2, label, bearer_message(&token));
    }
    for (label, message) in [
        ("extensions", format!("n,,\x01host=a\x01auth=bearer {good}\x01tenant=b c\x01\x01")),
        ("as itself", format!("n,a=admin,\x01auth=Bearer {good}\x01\x01")),
        ("as another", format!("n,a=alice,\x01auth=Bearer {good}\x01\x01")),
        ("no token", "n,,\x01host=a\x01\x01".into()),
    ] {
        attempt(session, 2, label, message);
    }
    begin(session, OAUTHBEARER);
    session.ask("another scheme", &authenticate(format!("n,,\x01auth=Basic {good}\x01\x01")));
}

fn bare_frames(session: &mut Session) {
    let begin = |session: &mut Session, mechanism| {
        session.as_stranger();
        session.ask_at(0, mechanism, &handshake(mechanism));
    };
    begin(session, PLAIN);
    session.ask_bare("a user", &plain_message("admin", PASSWORD));
    probe(session, PLAIN);
    begin(session, PLAIN);
    session.ask_bare("a wrong password", &plain_message("admin", "wrong"));
    begin(session, OAUTHBEARER);
    session.ask_bare("a token", &bearer_message(&token_with("scope", Value::Null)));
    probe(session, OAUTHBEARER);
    begin(session, OAUTHBEARER);
    session.ask_bare("a bad token", &bearer_message(&token_with("iss", Value::Null)));
    session.ask_bare("its error", "\x01");
    with_scram_users(session, |session| {
        begin(session, SCRAM_SHA_256);
        let client = Scram::new(SCRAM_SHA_256, SCRAM_USER, "");
        let challenge = session.ask_bare("a user", &client.first());
        let (last, signature) = client.last(PASSWORD, &challenge, "").unwrap();
        let answer = session.ask_bare("its proof", &last);
        session.observe("the signature", answer == signature);
        probe(session, SCRAM_SHA_256);
    });
}

fn renewals(session: &mut Session) {
    with_scram_users(session, |session| {
        let [first, other] = [SCRAM_USER, "other"].map(|user| Scram::new(SCRAM_SHA_512, user, ""));
        let log_in_and_ask_again = |session: &mut Session, mechanism| {
            begin(session, SCRAM_SHA_512);
            scram(session, 2, "the login", &first, PASSWORD, "");
            session.ask(&format!("again, by {mechanism}"), &handshake(mechanism));
        };
        log_in_and_ask_again(session, SCRAM_SHA_512);
        scram(session, 1, "the same user", &first, PASSWORD, "");
        probe(session, "a renewal");
        log_in_and_ask_again(session, SCRAM_SHA_512);
        scram(session, 2, "a wrong password", &first, "wrong", "");
        log_in_and_ask_again(session, SCRAM_SHA_512);
        scram(session, 2, "another user", &other, PASSWORD, "");
        log_in_and_ask_again(session, PLAIN);
        session.ask("another mechanism", &authenticate(plain_message("alice", PASSWORD)));
        log_in_and_ask_again(session, "GSSAPI");
    });

    let lifetimes_ms = [0, 1].map(|connection| {
        session.on(connection).as_stranger();
        // It must outlast its own signing and the login, and loses up to a second by rounding.
        let token = token_with("exp", json!(now_seconds() + 4));
        session.log_in_by_bearer_token(&token)
    });
    let end = Instant::now() + Duration::from_millis(lifetimes_ms[0].max(lifetimes_ms[1]) as u64);
    wait_for("both sessions to end", || Ok((Instant::now() > end).then_some(()))).unwrap();
    probe(session.on(0), "the end of the session");
    session.on(1).ask("after the end", &handshake(OAUTHBEARER));
    say(session, 2, "a new token", bearer_message(&token_with("scope", Value::Null)));
    probe(session, "a late renewal");
}
