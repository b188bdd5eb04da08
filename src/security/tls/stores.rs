//! Key stores and trust stores. The contents tell the format, as they do for Java.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use bytes::Bytes;
use jks::Entry;
use jks::decoder::Decoder;
use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::pem;

const JKS_MAGIC: [u8; 4] = jks::common::MAGIC.to_be_bytes();
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

#[derive(Clone, PartialEq, Eq)]
pub struct Store {
    /// The setting, and the path if it is a file.
    pub origin: String,
    pub contents: Bytes,
    pub password: Option<String>,
}

pub struct KeyEntry {
    pub key: PrivateKeyDer<'static>,
    /// The key's own certificate comes first.
    pub chain: Vec<CertificateDer<'static>>,
}

enum Format {
    Jks,
    Pkcs12,
    Pem,
}

impl Store {
    fn format(&self) -> Result<Format> {
        match &self.contents[..] {
            contents if contents.starts_with(&JKS_MAGIC) => Ok(Format::Jks),
            contents if contents.starts_with(&JCEKS_MAGIC) => {
                bail!("it is in the JCEKS format; convert it to PKCS12 with keytool")
            }
            // A DER sequence with a long length, which no text begins with.
            [0x30, 0x80..=0x84, ..] => Ok(Format::Pkcs12),
            [] => bail!("it is empty"),
            _ => Ok(Format::Pem),
        }
    }

    pub fn keys(&self, key_password: Option<&str>) -> Result<Vec<KeyEntry>> {
        let keys = match self.format()? {
            Format::Jks => self.jks_keys(key_password)?,
            Format::Pkcs12 => self.pkcs12_keys()?,
            Format::Pem => Vec::from_iter(pem::key_entry(&self.contents, key_password)?),
        };
        ensure!(!keys.is_empty(), "it holds no private key with a certificate");
        Ok(keys)
    }

    /// As in Java, a key's own certificate counts, and the rest of its chain does not.
    pub fn trusted_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        Ok(match self.format()? {
            Format::Jks => {
                let certificates =
                    self.jks_entries()?.into_iter().filter_map(|entry| match entry {
                        Entry::TrustedCertificate(entry) => Some(entry.certificate),
                        Entry::PrivateKey(entry) => entry.certificate_chain.into_iter().next(),
                    });
                certificates.map(|certificate| certificate.content.into()).collect()
            }
            Format::Pkcs12 => {
                let archive = Pkcs12Archive::from_pkcs12(&self.contents, self.pkcs12_password());
                let Pkcs12Archive { keys, mut certs, .. } = archive.map_err(pkcs12_failure)?;
                // Unlike keytool, `openssl pkcs12 -nokeys` marks none as trusted.
                if !keys.is_empty() || certs.iter().any(|bag| bag.trusted) {
                    certs.retain(|bag| bag.trusted || bag.local_key_id.is_some());
                }
                certs.iter().map(|bag| bag.cert.as_der().to_vec().into()).collect()
            }
            Format::Pem => pem::certificates(&self.contents)?,
        })
    }

    fn pkcs12_password(&self) -> &str {
        self.password.as_deref().unwrap_or_default()
    }

    fn pkcs12_keys(&self) -> Result<Vec<KeyEntry>> {
        let store = KeyStore::from_pkcs12(
            &self.contents,
            self.pkcs12_password(),
            Pkcs12ImportPolicy::Strict,
        );
        let store = store.map_err(pkcs12_failure)?;
        let keys = store.entries().filter_map(|(_, entry)| match entry {
            KeyStoreEntry::PrivateKeyChain(entry) => Some(KeyEntry {
                key: PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()),
                chain: entry.certs().iter().map(|it| it.as_der().to_vec().into()).collect(),
            }),
            _ => None,
        });
        Ok(keys.collect())
    }

    fn jks_keys(&self, key_password: Option<&str>) -> Result<Vec<KeyEntry>> {
        let password = key_password.or(self.password.as_deref());
        let password = utf16(password.context("its password is not set")?);
        let mut keys = Vec::new();
        for entry in self.jks_entries()? {
            let Entry::PrivateKey(entry) = entry else { continue };
            let key = jks::keyprotector::decrypt(&entry.private_key, &password, <[u8]>::to_vec)
                .map_err(|_| anyhow!("ssl.key.password does not open its key"))?;
            let chain = entry.certificate_chain.into_iter().map(|it| it.content.into()).collect();
            keys.push(KeyEntry { key: PrivateKeyDer::Pkcs8(key.into()), chain });
        }
        Ok(keys)
    }

    /// Without a password Java reads the entries too, and does not check the digest. With one it
    /// is checked first here, because the decoder believes the lengths that it reads.
    fn jks_entries(&self) -> Result<Vec<Entry>> {
        let (mut body, stored_digest) =
            self.contents.split_last_chunk::<SHA1_OUTPUT_LEN>().context("it is cut short")?;
        if let Some(password) = &self.password {
            let covered = [&utf16(password), jks::common::WHITENER_MESSAGE, body].concat();
            ensure!(
                digest(&SHA1_FOR_LEGACY_USE_ONLY, &covered).as_ref() == stored_digest,
                "its password is wrong, or it is damaged"
            );
        }
        let mut decoder = Decoder::new(&mut body);
        let mut decode = || -> jks::Result<_> {
            let (_magic, version) = (decoder.read_u32()?, decoder.read_u32()?);
            (0..decoder.read_u32()?).map(|_| Ok(decoder.read_entry(version)?.1)).collect()
        };
        decode().context("it is damaged")
    }
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

fn pkcs12_failure(error: p12_keystore::error::Error) -> anyhow::Error {
    anyhow!("its password is wrong, or it is not a sound PKCS12 file ({error})")
}
