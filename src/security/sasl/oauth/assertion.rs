//! The JWT with which a client proves itself to a token endpoint: from a file, or signed here.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use aws_lc_rs::rand::{self, SystemRandom};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::endpoint::read_text_file;
use super::jwt::{self, Claims};
use crate::security::sasl::settings::Options;
use crate::security::tls;

const PREFIX: &str = "sasl.oauthbearer.assertion";
const PASSPHRASE: &str = "sasl.oauthbearer.assertion.private.key.passphrase";

/// Files are read each time, so that they can be replaced.
pub enum Assertion {
    File(PathBuf),
    Signed(Recipe),
}

pub struct Recipe {
    algorithm: String,
    key_file: PathBuf,
    passphrase: Option<String>,
    template_file: Option<PathBuf>,
    claims: Claims,
    has_id: bool,
    seconds_before: i64,
    seconds_after: i64,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Template {
    header: Claims,
    payload: Claims,
}

impl Assertion {
    /// `None` if the settings ask for none, and none is required.
    pub fn read(options: &Options, is_required: bool) -> Result<Option<Self>> {
        let setting = |name: &str| options.setting(&format!("{PREFIX}.{name}"));
        if let Some(path) = setting("file") {
            return Ok(Some(Self::File(path.into())));
        }
        if !is_required && setting("claim.iss").is_none() {
            return Ok(None);
        }
        let Some(key_file) = setting("private.key.file") else {
            bail!("an assertion needs {PREFIX}.file or {PREFIX}.private.key.file")
        };
        let claim = |name: &str| Some((name.to_owned(), setting(&format!("claim.{name}"))?.into()));
        let seconds = |name: &str| {
            let seconds = options.number::<u32>(&format!("{PREFIX}.claim.{name}.seconds"))?;
            anyhow::Ok(i64::from(seconds.unwrap_or(0)))
        };
        Ok(Some(Self::Signed(Recipe {
            algorithm: setting("algorithm").unwrap_or_default().to_ascii_uppercase(),
            key_file: key_file.into(),
            passphrase: options.setting(PASSPHRASE),
            template_file: setting("template.file").map(PathBuf::from),
            claims: ["aud", "iss", "sub"].into_iter().filter_map(claim).collect(),
            has_id: options.flag(&format!("{PREFIX}.claim.jti.include")),
            seconds_before: seconds("nbf")?,
            seconds_after: seconds("exp")?,
        })))
    }

    pub fn make(&self, now_seconds: i64) -> Result<String> {
        match self {
            Self::File(path) => read_text_file(path),
            Self::Signed(recipe) => recipe.make(now_seconds),
        }
    }
}

impl Recipe {
    fn make(&self, now_seconds: i64) -> Result<String> {
        let Template { mut header, mut payload } = match &self.template_file {
            Some(path) => serde_json::from_str(&read_text_file(path)?).map_err(|_| {
                anyhow!("{path:?} is not JSON with the objects \"header\" and \"payload\"")
            })?,
            None => Template::default(),
        };
        header.insert("alg".into(), self.algorithm.clone().into());
        header.insert("typ".into(), "JWT".into());
        payload.extend(self.claims.clone());
        for (name, offset) in
            [("iat", 0), ("nbf", -self.seconds_before), ("exp", self.seconds_after)]
        {
            payload.insert(name.into(), (now_seconds + offset).into());
        }
        if self.has_id {
            let mut id = [0; 16];
            rand::fill(&mut id)?;
            payload.insert("jti".into(), BASE64_URL_SAFE_NO_PAD.encode(id).into());
        }
        let signed = jwt::encode(&header, &payload);
        let signature = self.sign(signed.as_bytes()).with_context(|| {
            format!("cannot sign with {:?} under {:?}", self.key_file, self.algorithm)
        })?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }

    fn sign(&self, text: &[u8]) -> Result<Vec<u8>> {
        let pem = read_text_file(&self.key_file)?;
        let key = tls::private_key(pem.as_bytes(), self.passphrase.as_deref(), PASSPHRASE)?;
        let key = key.context("it holds no private key")?;
        let (key, random) = (key.secret_der(), SystemRandom::new());
        if self.algorithm == "ES256" {
            let key = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, key)?;
            return Ok(key.sign(&random, text)?.as_ref().to_vec());
        }
        let key = RsaKeyPair::from_pkcs8(key).or_else(|_| RsaKeyPair::from_der(key))?;
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &random, text, &mut signature)?;
        Ok(signature)
    }
}
