//! The parsers of JAAS and of SCRAM's messages, and SCRAM's two sides against each other.

use std::collections::BTreeMap;

use fastrand::Rng;
use hotspool::metadata::ScramMechanism;
use hotspool::security::sasl::jaas::{self, Entry};
use hotspool::security::sasl::scram::client::Introduced;
use hotspool::security::sasl::scram::credential;
use hotspool::security::sasl::scram::messages::{
    ClientFinal, ClientFirst, ServerFinal, ServerFirst,
};
use hotspool::security::sasl::scram::server::{Challenged, decoy};

const SHA_256: ScramMechanism = ScramMechanism::Sha256;

fn awkward_text(random: &mut Rng) -> String {
    let letters: Vec<_> = "ab1 \t\n\"'\\=,;{}/*$é日".chars().collect();
    (0..random.usize(1..12)).map(|_| letters[random.usize(..letters.len())]).collect()
}

/// Differs from `bytes` by one edit.
fn damaged(random: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let (mut bytes, at) = (bytes.to_vec(), random.usize(..bytes.len()));
    match random.u8(..4) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes.truncate(at),
        2 => bytes.insert(at, b"\"'\\=,;{}/*\0"[random.usize(..11)]),
        _ => drop(bytes.remove(at)),
    }
    bytes
}

fn written(random: &mut Rng, entries: &[Entry]) -> String {
    let mut words = Vec::new();
    for entry in entries {
        words.extend([entry.module.clone(), ["required", "OPTIONAL"][random.usize(..2)].into()]);
        for (name, value) in &entry.options {
            let quote = ["\"", "'"][random.usize(..2)];
            let escaped = value.replace('\\', r"\\").replace('\n', r"\n");
            let escaped = escaped.replace(quote, &format!("\\{quote}"));
            words.extend([name.clone(), "=".into(), format!("{quote}{escaped}{quote}")]);
        }
        words.push(";".into());
    }
    let gaps = [" ", "\r\n\t", " /* \" ; */ ", "// ' }\n"];
    words.iter().flat_map(|word| [word, gaps[random.usize(..gaps.len())]]).collect()
}

#[test]
fn jaas_reads_back_whatever_is_written_and_survives_damage() {
    for seed in 0..2_000 {
        let random = &mut Rng::with_seed(seed);
        let entries: Vec<_> = (0..random.usize(1..4))
            .map(|number| Entry {
                module: format!("org.example.Module${number}"),
                options: (0..random.usize(..4))
                    .map(|number| (format!("user_a-{number}"), awkward_text(random)))
                    .collect(),
            })
            .collect();
        let text = written(random, &entries);
        assert_eq!(jaas::parse_entries(&text).as_ref(), Ok(&entries), "seed {seed}");
        let file = format!("\u{feff}Empty{{}};\r\nx.KafkaServer {{ {text} }} ;");
        let sections =
            BTreeMap::from([("Empty".into(), vec![]), ("x.KafkaServer".into(), entries)]);
        assert_eq!(jaas::parse_file(&file), Ok(sections), "seed {seed}");

        let file = String::from_utf8_lossy(&damaged(random, file.as_bytes())).into_owned();
        for error in [jaas::parse_file(&file).err(), jaas::parse_entries(&file).err()] {
            assert!(
                error.is_none_or(|it| it.line <= 1 + file.matches('\n').count()),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn jaas_has_javas_escapes_and_names_the_line_of_a_mistake() {
    let entries = jaas::parse_entries(r#"M required a="\101\7\477\q\t" b=bare-1.x c="";"#).unwrap();
    assert_eq!(Vec::from_iter(entries[0].options.values()), ["A\x07'7q\t", "bare-1.x", ""]);
    assert!(!format!("{entries:?}").contains("bare"));
    for (text, line) in [
        ("", 1),
        ("M secret;", 1),
        ("M required\na=\"secret\"", 2),
        ("M required\n\na=\"secret\n\";", 3),
        ("M required a=top secret;", 1),
        ("M required a=secret; /* ", 1),
    ] {
        let error = jaas::parse_entries(text).unwrap_err();
        assert!(error.line == line && !error.to_string().contains("secret"), "{text}: {error}");
    }
}

/// The example of RFC 7677.
#[test]
fn scram_agrees_with_its_standard() {
    let (client, first) = Introduced::new(SHA_256, "user", false, "rOprNGfwEbeRWgbNEkqO".into());
    let nonce = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    let salt = ServerFirst::parse(b"r=x,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096").unwrap().salt;
    let stored = credential(SHA_256, b"pencil", &salt, 4096);
    let (server, challenge) =
        Challenged::new(SHA_256, &ClientFirst::parse(&first).unwrap(), stored, nonce);
    let (client, last) = client.prove("pencil", &challenge).unwrap();
    assert!(last.ends_with(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    let signature = server.verify(&last).unwrap().unwrap();
    assert_eq!(signature, b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    client.check_server(&signature).unwrap();
}

#[test]
fn scram_lets_in_the_right_password_and_no_damaged_message() {
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let (mechanism, is_token) = (ScramMechanism::ALL[random.usize(..2)], random.bool());
        let (user, password) = (awkward_text(random), awkward_text(random));
        let stored =
            credential(mechanism, password.as_bytes(), &random.u64(..).to_be_bytes(), 4096);
        let (client, message) = Introduced::new(mechanism, &user, is_token, format!("n{seed}"));
        let first = ClientFirst::parse(&message).unwrap();
        assert_eq!((&first.user, first.is_token), (&user, is_token), "seed {seed}");
        let (server, challenge) = Challenged::new(mechanism, &first, stored.clone(), "own");
        assert_eq!(server.verify(&client.prove("wrong", &challenge).unwrap().1), Ok(None));
        let (proven, last) = client.prove(&password, &challenge).unwrap();
        let signature = server.verify(&last).unwrap().unwrap();
        proven.check_server(&signature).unwrap();
        let (impostor, _) =
            Challenged::new(mechanism, &first, decoy(mechanism, &stored, &user), "own");
        assert_eq!(impostor.verify(&last), Ok(None), "seed {seed}");

        for _ in 0..200 {
            assert!(!matches!(server.verify(&damaged(random, &last)), Ok(Some(_))), "seed {seed}");
            assert!(proven.check_server(&damaged(random, &signature)).is_err(), "seed {seed}");
            for original in [&message, &challenge, &last, &signature] {
                let bytes = damaged(random, original);
                let readers = [
                    ClientFirst::parse(&bytes).is_ok(),
                    ServerFirst::parse(&bytes).is_ok(),
                    ClientFinal::parse(&bytes).is_ok(),
                    ServerFinal::parse(&bytes).is_ok(),
                ];
                assert!(readers.iter().filter(|&&reads| reads).count() <= 1, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_scram_client_refuses_a_weak_or_foreign_challenge() {
    let (client, _) = Introduced::new(SHA_256, "user", false, "mine".into());
    assert!(client.prove("secret", b"r=mine1,s=c2FsdA==,i=4096").is_ok());
    for challenge in
        ["r=other,s=c2FsdA==,i=4096", "r=mine1,s=c2FsdA==,i=1", "r=mine1,s=c2FsdA==,i=999999999"]
    {
        assert!(client.prove("secret", challenge.as_bytes()).is_err(), "{challenge}");
    }
}
