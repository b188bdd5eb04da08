//! A client's two messages, with a line end between: the server lets in only one that knows the password.

use std::sync::LazyLock;

use hotspool::metadata::ScramCredential;
use hotspool::metadata::ScramMechanism::Sha256;
use hotspool::security::sasl::scram::client::Introduced;
use hotspool::security::sasl::scram::credential;
use hotspool::security::sasl::scram::messages::{
    ClientFinal, ClientFirst, ServerFinal, ServerFirst, escape,
};
use hotspool::security::sasl::scram::server::Challenged;

static CREDENTIAL: LazyLock<ScramCredential> =
    LazyLock::new(|| credential(Sha256, b"password", b"salt", 4096));
static SAMPLES: LazyLock<[Vec<u8>; 2]> =
    LazyLock::new(|| [("a=b,c", false), ("id", true)].map(login));

fn challenge(first: &ClientFirst) -> (Challenged, Vec<u8>) {
    Challenged::new(Sha256, first, CREDENTIAL.clone(), "server")
}

fn login((user, is_token): (&str, bool)) -> Vec<u8> {
    let (client, first) = Introduced::new(Sha256, user, is_token, "client".into());
    let challenge = challenge(&ClientFirst::parse(&first).unwrap()).1;
    [first, client.prove("password", &challenge).unwrap().1].join(&b'\n')
}

pub fn samples() -> Vec<Vec<u8>> {
    [&SAMPLES[..], &[b"r=nonce,s=c2FsdA==,i=4096".to_vec(), b"v=c2FsdA==".to_vec()]].concat()
}

pub fn check(input: &[u8]) {
    drop((ServerFirst::parse(input), ServerFinal::parse(input), ClientFinal::parse(input)));
    let mut messages = input.splitn(2, |&byte| byte == b'\n');
    let Ok(first) = ClientFirst::parse(messages.next().unwrap()) else { return };
    assert!(first.bare.starts_with(&format!("n={},r={}", escape(&first.user), first.nonce)));
    let (server, challenge) = challenge(&first);
    assert!(ServerFirst::parse(&challenge).unwrap().nonce.starts_with(first.nonce));

    let is_let_in = matches!(server.verify(messages.next().unwrap_or_default()), Ok(Some(_)));
    // No proof covers the header.
    let signed = &input[first.header.len()..];
    let knows_password = SAMPLES.iter().any(|sample| sample["n,,".len()..] == *signed);
    assert_eq!(is_let_in, knows_password);
}
