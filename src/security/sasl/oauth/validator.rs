//! The server's side of OAUTHBEARER: which tokens a listener accepts.

use anyhow::{Result, bail, ensure};

use super::endpoint::{Backoff, Endpoint};
use super::jwt::{Flaw, Jwt, Rules};
use super::key_source::KeySource;
use super::{PACKAGE, is_class};
use crate::runtime;
use crate::security::sasl::Identity;
use crate::security::sasl::settings::Options;

const HANDLER: &str = "sasl.server.callback.handler.class";
const KEYS_URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
const SIGNED: &str = "OAuthBearerValidatorCallbackHandler";
const UNSIGNED: &str = "internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler";

pub struct Validator {
    /// `None` if the settings ask for unsigned tokens.
    keys: Option<KeySource>,
    rules: Rules,
}

impl Validator {
    /// With no handler named, Kafka accepts unsigned tokens even if it is given keys. Here keys
    /// always count, and unsigned tokens must be asked for.
    pub async fn new(options: &Options) -> Result<Self> {
        let has_keys = options.setting(KEYS_URL).is_some();
        match options.setting(HANDLER) {
            Some(class) if is_class(&class, SIGNED) => Self::of_signed(options).await,
            Some(class) if is_class(&class, UNSIGNED) => Self::of_unsigned(options),
            Some(class) => Err(Options::lacks_class(HANDLER, &class)),
            None if has_keys => Self::of_signed(options).await,
            None if options.entry.options_under("unsecured").next().is_some() => {
                Self::of_unsigned(options)
            }
            None => bail!(
                "set {KEYS_URL}. To accept unsigned tokens, which anyone can make, set {HANDLER} \
                 to {PACKAGE}{UNSIGNED}"
            ),
        }
    }

    async fn of_signed(options: &Options) -> Result<Self> {
        options.check_class("sasl.oauthbearer.jwt.validator.class", |class| {
            is_class(class, "DefaultJwtValidator") || is_class(class, "BrokerJwtValidator")
        })?;
        let Some(endpoint) = Endpoint::named_by(KEYS_URL, options).await? else {
            bail!("{KEYS_URL} is not set, so no signature could be checked")
        };
        // One provider issues tokens for many services, and at times for many tenants.
        let expected = |claim: &str| {
            let value = options.setting(&format!("sasl.oauthbearer.expected.{claim}"));
            let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
            ensure!(
                value.is_some() || options.flag(&waiver),
                "set sasl.oauthbearer.expected.{claim}, or {waiver}=true to accept any {claim}"
            );
            Ok(value)
        };
        let skew_seconds = options.number("sasl.oauthbearer.clock.skew.seconds")?;
        let rules = Rules {
            subject_claim: options.setting("sasl.oauthbearer.sub.claim.name").unwrap_or_default(),
            scope_claim: String::new(),
            required_scopes: Vec::new(),
            audiences: (expected("audience")?.iter().flat_map(|list| list.split(',')))
                .map(|audience| audience.trim().to_owned())
                .collect(),
            issuer: expected("issuer")?,
            needs_time_of_issue: true,
            clock_skew_ms: i64::from(skew_seconds.unwrap_or(0u32)) * 1000,
        };
        let refresh = options.duration("sasl.oauthbearer.jwks.endpoint.refresh.ms")?;
        let backoff = Backoff::read("sasl.oauthbearer.jwks.endpoint", options)?;
        Ok(Self { keys: Some(KeySource::open(endpoint, refresh, backoff)?), rules })
    }

    fn of_unsigned(options: &Options) -> Result<Self> {
        let option = |name| options.option(&format!("unsecuredValidator{name}"));
        let skew_ms = options.option_number("unsecuredValidatorAllowableClockSkewMs")?;
        let rules = Rules {
            subject_claim: option("PrincipalClaimName").unwrap_or("sub").to_owned(),
            scope_claim: option("ScopeClaimName").unwrap_or("scope").to_owned(),
            required_scopes: (option("RequiredScope").unwrap_or_default().split_whitespace())
                .map(str::to_owned)
                .collect(),
            audiences: Vec::new(),
            issuer: None,
            needs_time_of_issue: false,
            clock_skew_ms: skew_ms.unwrap_or(0u32).into(),
        };
        Ok(Self { keys: None, rules })
    }

    pub fn accepts_unsigned(&self) -> bool {
        self.keys.is_none()
    }

    pub async fn check(&self, token: &str) -> Result<Identity, Flaw> {
        let token = Jwt::parse(token)?;
        match &self.keys {
            Some(keys) => keys.verify(&token).await?,
            None if token.algorithm == "none" && token.signature.is_empty() => {}
            None => return Err("the token is signed, and this listener has no keys"),
        }
        self.rules.check(&token.claims()?, runtime::wall_clock_ms())
    }
}
