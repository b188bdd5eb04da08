use super::start;
use crate::config::{SecretBytes, is_secret};

const SETTING: &str = "hotspool.initial.scram.credentials";

#[test]
fn first_credentials_are_read_as_people_write_them() {
    let salted = format!("{}=", "A".repeat(43));
    let file = format!(
        "{SETTING}=SCRAM-SHA-512=[name=admin,password=a=b c],\\\r\n  \
         scram-sha-256 = [ Name = \"x,y\" , password=\"[h,i]\", iterations=8192 ] \
         SCRAM-SHA-256=[name=z,salt=\"c2FsdA==\",saltedpassword={salted}], "
    );
    let config = start(file).unwrap().0;
    let read = config.first_credentials.iter().map(|it| {
        (it.mechanism, &*it.user, it.iterations, it.salt.as_deref(), it.password.clone())
    });
    let expected = [
        ("SCRAM-SHA-512", "admin", 4096, None, SecretBytes("a=b c".into())),
        ("SCRAM-SHA-256", "x,y", 8192, None, SecretBytes("[h,i]".into())),
        ("SCRAM-SHA-256", "z", 4096, Some(&b"salt"[..]), SecretBytes(vec![0; 32])),
    ];
    assert_eq!(Vec::from_iter(read), expected);
}

#[test]
fn a_bad_first_credential_stops_the_start_and_is_not_quoted() {
    for (entry, wanted) in [
        ("hush", "is not written as"),
        ("PLAIN=[name=a,password=hush]", "neither SCRAM-SHA-256"),
        ("SCRAM-SHA-256=[name=a,password=hush", "is not written as"),
        ("SCRAM-SHA-256=[name=a,password=hush,hush=1]", "double quotes"),
        ("SCRAM-SHA-256=[password=hush]", "has no name"),
        ("SCRAM-SHA-256=[name=a]", "needs either"),
        ("SCRAM-SHA-256=[name=a,password=hush,password=hush]", "repeated field"),
        ("SCRAM-SHA-256=[name=a,password=hush,iterations=1]", "4096 to 16384"),
        ("SCRAM-SHA-256=[name=a,saltedpassword=hush]", "no salt"),
        ("SCRAM-SHA-256=[name=a,salt=hush,saltedpassword=hush]", "wrong length"),
        ("SCRAM-SHA-256=[name=a,salt=hush!,password=hush]", "not base64"),
        ("SCRAM-SHA-256=[name=b,password=hush]", "repeats the user"),
    ] {
        let file = format!("{SETTING}=SCRAM-SHA-256=[name=b,password=hush],{entry}");
        let message = start(file).unwrap_err().to_string();
        assert!(message.starts_with("entry 2 of") && message.contains(wanted), "{message}");
        assert!(!message.contains("hush"), "{message}");
    }
}

#[test]
fn no_cut_of_a_first_credential_panics() {
    let entry = "SCRAM-SHA-256=[name=\"é,\",salt=c2FsdA==, password=ü]";
    let places = || entry.char_indices().map(|(place, _)| place);
    for place in places().skip(1) {
        for part in [&entry[..place], &entry[place..]] {
            assert!(start(format!("{SETTING}={part}")).is_err(), "{part}");
        }
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let file =
        format!("{SETTING}=SCRAM-SHA-256=[name=a,password=hush]\ndelegation.token.secret.key=hush");
    let shown = format!("{:?}", start(file).unwrap().0);
    assert!(!shown.contains("hush") && !shown.contains("104, 117, 115, 104"), "{shown}");
    assert!(is_secret("listener.name.outside.plain.sasl.jaas.config") && !is_secret("log.dirs"));
}
