//! `hotspool user`: SCRAM credentials. The password itself never leaves this process.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use kafka_protocol::ResponseError::ResourceNotFound;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::describe_user_scram_credentials_response::DescribeUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};
use serde_json::json;

use super::client::{Cluster, check, sole, text};
use super::output::{Consent, Format, Table};
use crate::metadata::ScramMechanism;
use crate::security::credentials::new_salt;
use crate::security::sasl::scram::salted_password;
use crate::types::limits::{MAX_PASSWORD_FILE_BYTES, SCRAM_ITERATIONS};

#[derive(Subcommand)]
pub enum UserCommand {
    /// Lists the users that have a SCRAM credential.
    List,
    /// Creates a user, or changes the password. It is asked for, or read from a pipe or a file.
    Set(Set),
    /// Deletes a user's credentials. Connections that have logged in stay open, and ACLs stay.
    Delete {
        user: String,
        /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
        #[arg(short, long, value_parser = parse_mechanism)]
        mechanism: Option<ScramMechanism>,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Args)]
pub struct Set {
    user: String,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
    #[arg(short, long, value_parser = parse_mechanism)]
    mechanism: Option<ScramMechanism>,
    /// Its one line is the password [default: standard input]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// More make each guess at a stolen credential dearer, and each login.
    #[arg(long, value_name = "N", default_value_t = 8192, value_parser = parse_iterations)]
    iterations: u32,
}

fn parse_mechanism(name: &str) -> Result<ScramMechanism, &'static str> {
    ScramMechanism::from_name(&name.to_uppercase()).ok_or("write SCRAM-SHA-256 or SCRAM-SHA-512")
}

fn parse_iterations(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|count| SCRAM_ITERATIONS.contains(count)).ok_or_else(|| {
        format!("write a number from {} to {}", SCRAM_ITERATIONS.start(), SCRAM_ITERATIONS.end())
    })
}

impl UserCommand {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        match self {
            Self::List => list(cluster, format).await,
            Self::Set(set) => set.run(cluster, format).await,
            Self::Delete { user, mechanism, consent } => {
                delete(cluster, &user, mechanism, consent, format).await
            }
        }
    }
}

/// Of one user or all. A user without a credential is left out.
async fn describe(
    cluster: &Cluster,
    user: Option<&str>,
) -> Result<Vec<DescribeUserScramCredentialsResult>> {
    let users = user.map(|name| vec![UserName::default().with_name(text(name))]);
    let request = DescribeUserScramCredentialsRequest::default().with_users(users);
    cluster
        .ask(&request, |mut response| {
            check(response.error_code, &response.error_message)?;
            response.results.retain(|user| user.error_code != ResourceNotFound.code());
            response.results.iter().try_for_each(|it| check(it.error_code, &it.error_message))?;
            response.results.sort_by(|one, other| one.user.cmp(&other.user));
            Ok(response.results)
        })
        .await
}

/// A request may name a user only once, so each mechanism needs its own.
async fn alter(cluster: &Cluster, request: AlterUserScramCredentialsRequest) -> Result<()> {
    cluster
        .ask(&request, |response| {
            let result = sole(response.results)?;
            Ok(check(result.error_code, &result.error_message)?)
        })
        .await
}

async fn list(cluster: &Cluster, format: Format) -> Result<()> {
    let mut table = Table::new(&["user", "mechanism", "iterations"]);
    for mut user in describe(cluster, None).await? {
        user.credential_infos.sort_by_key(|credential| credential.mechanism);
        for credential in &user.credential_infos {
            let mechanism =
                ScramMechanism::from_code(credential.mechanism).map(ScramMechanism::name);
            table.add(json!([*user.user, mechanism, credential.iterations]));
        }
    }
    format.list(table)
}

fn conclude(verb: &str, user: &str, mechanisms: &[ScramMechanism], format: Format) -> Result<()> {
    let names: Vec<_> = mechanisms.iter().map(|mechanism| mechanism.name()).collect();
    let sentence = format!("{verb} the password of {user} for {}.", names.join(" and "));
    format.conclude(&sentence, json!({ "user": user, "mechanisms": names }))
}

impl Set {
    async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        let password = self.read_password()?;
        let mechanisms = self.mechanism.map_or(ScramMechanism::ALL.into(), |only| vec![only]);
        for &mechanism in &mechanisms {
            let salt = new_salt();
            let salted = salted_password(mechanism, password.as_bytes(), &salt, self.iterations);
            let credential = ScramCredentialUpsertion::default()
                .with_name(text(&self.user))
                .with_mechanism(mechanism.code())
                .with_iterations(self.iterations as i32)
                .with_salt(salt.into())
                .with_salted_password(salted.into());
            let request =
                AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
            let failure = || format!("cannot set {} for {:?}", mechanism.name(), self.user);
            alter(cluster, request).await.with_context(failure)?;
        }
        conclude("Set", &self.user, &mechanisms, format)
    }

    fn read_password(&self) -> Result<String> {
        let password = match self.password_file.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => (std::fs::File::open(path).map_err(Into::into).and_then(read_one_line))
                .with_context(|| format!("cannot read the password from {path:?}"))?,
            None if std::io::stdin().is_terminal() => {
                let typed = rpassword::prompt_password("Password: ")?;
                ensure!(rpassword::prompt_password("Again: ")? == typed, "the passwords differ");
                typed
            }
            None => read_one_line(std::io::stdin()).context("cannot read the password")?,
        };
        ensure!(
            !password.is_empty(),
            "the password is empty. Type it, pipe it in, or use --password-file"
        );
        Ok(password)
    }
}

fn read_one_line(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_PASSWORD_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_PASSWORD_FILE_BYTES, "it is over {MAX_PASSWORD_FILE_BYTES} bytes");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not UTF-8 text");
    let line = text.trim_end_matches(['\r', '\n']);
    ensure!(!line.contains('\n'), "it has more than one line");
    Ok(line.into())
}

async fn delete(
    cluster: &Cluster,
    user: &str,
    only: Option<ScramMechanism>,
    consent: Consent,
    format: Format,
) -> Result<()> {
    let found = describe(cluster, Some(user)).await?;
    let held = found.iter().flat_map(|user| &user.credential_infos);
    let mut mechanisms: Vec<_> =
        held.filter_map(|it| ScramMechanism::from_code(it.mechanism)).collect();
    mechanisms.retain(|&mechanism| only.is_none_or(|only| only == mechanism));
    ensure!(!mechanisms.is_empty(), "{user:?} has no such credential. See `hotspool user list`");
    consent.obtain(&format!("delete the password of {user}"))?;
    for mechanism in &mechanisms {
        let credential = ScramCredentialDeletion::default()
            .with_name(text(user))
            .with_mechanism(mechanism.code());
        let request = AlterUserScramCredentialsRequest::default().with_deletions(vec![credential]);
        let failure = || format!("cannot delete {} of {user:?}", mechanism.name());
        alter(cluster, request).await.with_context(failure)?;
    }
    conclude("Deleted", user, &mechanisms, format)
}
