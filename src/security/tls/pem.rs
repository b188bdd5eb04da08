//! PEM, also as a properties file leaves it: with spaces or nothing where its line ends were.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use p12_keystore::Pkcs12Archive;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Encode, Tag, TagNumber};
use pkcs8::{EncryptedPrivateKeyInfoRef, ObjectIdentifier};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::stores::KeyEntry;

const PKCS7_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const SHROUDED_KEY_BAG: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.10.1.2");

/// The label and bytes of each block. Messages quote nothing, since any part may be a secret.
fn blocks(contents: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let (text, ..) = encoding_rs::UTF_8.decode(contents);
    let block = |text: &str| {
        let (label, rest) = text.split_once("-----").context("a PEM block is cut short")?;
        let (body, _) = rest.split_once("-----END ").context("a PEM block is cut short")?;
        ensure!(
            !body.contains("DEK-Info:"),
            "its key is encrypted in OpenSSL's old way; convert it with `openssl pkcs8 -topk8`"
        );
        let body: String = body.split_whitespace().collect();
        let bytes = STANDARD.decode(body).map_err(|_| anyhow!("a PEM block is not Base64"))?;
        Ok((label.to_owned(), bytes))
    };
    let blocks = text.split("-----BEGIN ").skip(1).map(block).collect::<Result<Vec<_>>>()?;
    ensure!(!blocks.is_empty(), "it is not in the JKS, PKCS12 or PEM format");
    Ok(blocks)
}

pub fn certificates(contents: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let blocks = blocks(contents)?.into_iter();
    Ok(blocks.filter(|(label, _)| label == "CERTIFICATE").map(|(_, der)| der.into()).collect())
}

pub fn key_entry(contents: &[u8], password: Option<&str>) -> Result<Option<KeyEntry>> {
    let (key, chain) =
        (private_key(contents, password, "ssl.key.password")?, certificates(contents)?);
    Ok(key.filter(|_| !chain.is_empty()).map(|key| KeyEntry { key, chain }))
}

/// `setting` is where the password comes from.
pub fn private_key(
    contents: &[u8],
    password: Option<&str>,
    setting: &str,
) -> Result<Option<PrivateKeyDer<'static>>> {
    let mut keys = Vec::new();
    for (label, der) in blocks(contents)? {
        keys.push(match &*label {
            "PRIVATE KEY" => PrivateKeyDer::Pkcs8(der.into()),
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
            "ENCRYPTED PRIVATE KEY" => {
                let password =
                    password.with_context(|| format!("its key is encrypted: set {setting}"))?;
                let key = decrypt(&der, password).with_context(|| {
                    format!(
                        "{setting} does not open its key, or its cipher is neither AES nor 3DES"
                    )
                })?;
                PrivateKeyDer::Pkcs8(key.into())
            }
            _ => continue,
        });
    }
    if keys.len() > 1 {
        bail!("it holds more than one private key");
    }
    Ok(keys.pop())
}

fn decrypt(der: &[u8], password: &str) -> Option<Vec<u8>> {
    if let Ok(encrypted) = EncryptedPrivateKeyInfoRef::from_der(der) {
        return Some(encrypted.decrypt(password).ok()?.as_bytes().to_vec());
    }
    // Kafka's users are told to use the ciphers of PKCS12, which only its library has.
    let archive = Pkcs12Archive::from_pkcs12(&as_pkcs12(der).ok()?, password).ok()?;
    Some(archive.keys.first()?.key.as_der().to_vec())
}

/// A PKCS12 file that holds only this encrypted key (RFC 7292, section 4).
fn as_pkcs12(encrypted_key: &[u8]) -> pkcs8::der::Result<Vec<u8>> {
    let wrap = |tag, contents: &[u8]| AnyRef::new(tag, contents)?.to_der();
    let typed = |kind: ObjectIdentifier, value: &[u8]| {
        let explicit = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
        wrap(Tag::Sequence, &[kind.to_der()?, wrap(explicit, value)?].concat())
    };
    let list_of =
        |item: &[u8]| typed(PKCS7_DATA, &wrap(Tag::OctetString, &wrap(Tag::Sequence, item)?)?);
    let safes = list_of(&list_of(&typed(SHROUDED_KEY_BAG, encrypted_key)?)?)?;
    wrap(Tag::Sequence, &[3_u8.to_der()?, safes].concat())
}
