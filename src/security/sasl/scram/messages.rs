//! The four messages of RFC 5802. Kafka adds extensions whose names are longer than a letter.

use base64::prelude::{BASE64_STANDARD, Engine};

/// Names the part that is wrong, and holds nothing of the message.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a SCRAM message has a bad or missing {0}")]
pub struct Malformed(pub &'static str);

pub struct ClientFirst<'a> {
    /// What goes before `bare`. The last message repeats it.
    pub header: &'a str,
    /// The part that is signed.
    pub bare: &'a str,
    pub authorization_id: Option<String>,
    pub user: String,
    pub nonce: &'a str,
    /// Whether `user` is the id of a delegation token.
    pub is_token: bool,
}

pub struct ServerFirst<'a> {
    pub text: &'a str,
    pub nonce: &'a str,
    pub salt: Vec<u8>,
    pub iterations: u32,
}

pub struct ClientFinal<'a> {
    /// The part that is signed.
    pub without_proof: &'a str,
    pub channel_binding: Vec<u8>,
    pub nonce: &'a str,
    pub proof: Vec<u8>,
}

pub struct ServerFinal {
    pub signature: Vec<u8>,
}

impl<'a> ClientFirst<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let text = text(message)?;
        let (authorization_id, bare) = split_header(text).ok_or(Malformed("header"))?;
        let mut fields = Fields(bare.split(','));
        let user = unescape(fields.next("n=", "user name")?).ok_or(Malformed("user name"))?;
        let nonce = fields.nonce()?;
        let mut is_token = false;
        fields.extensions(|name, value| {
            is_token |= name == "tokenauth" && value.eq_ignore_ascii_case("true");
        })?;
        let header = &text[..text.len() - bare.len()];
        Ok(Self { header, bare, authorization_id, user, nonce, is_token })
    }
}

impl<'a> ServerFirst<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        const COUNT: &str = "iteration count";
        let text = text(message)?;
        let mut fields = Fields(text.split(','));
        let (nonce, salt) = (fields.nonce()?, fields.base64("s=", "salt")?);
        let iterations = fields.next("i=", COUNT)?.parse().map_err(|_| Malformed(COUNT))?;
        fields.extensions(|_, _| ())?;
        Ok(Self { text, nonce, salt, iterations })
    }
}

impl<'a> ClientFinal<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Malformed> {
        let (without_proof, last) = text(message)?.rsplit_once(',').ok_or(Malformed("proof"))?;
        let proof = Fields(last.split(',')).base64("p=", "proof")?;
        let mut fields = Fields(without_proof.split(','));
        let (channel_binding, nonce) = (fields.base64("c=", "channel binding")?, fields.nonce()?);
        fields.extensions(|_, _| ())?;
        Ok(Self { without_proof, channel_binding, nonce, proof })
    }
}

impl ServerFinal {
    pub fn parse(message: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Fields(text(message)?.split(','));
        let signature = fields.base64("v=", "signature")?;
        fields.extensions(|_, _| ())?;
        Ok(Self { signature })
    }
}

/// Splits off the header of RFC 5801, which OAUTHBEARER has too, and gives its authorization id. A
/// `y` says that the client could bind to the channel if the server could.
pub fn split_header(text: &str) -> Option<(Option<String>, &str)> {
    let rest = text.strip_prefix("n,").or_else(|| text.strip_prefix("y,"))?;
    match rest.split_once(',')? {
        ("", rest) => Some((None, rest)),
        (field, rest) => Some((Some(unescape(field.strip_prefix("a=")?)?), rest)),
    }
}

pub fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

fn unescape(escaped: &str) -> Option<String> {
    let mut pieces = escaped.split('=');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2)?;
        name.push(match code {
            "2C" => ',',
            "3D" => '=',
            _ => return None,
        });
        name.push_str(rest);
    }
    (!name.is_empty()).then_some(name)
}

fn text(message: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(message).ok().filter(|text| !text.contains('\0')).ok_or(Malformed("encoding"))
}

struct Fields<'a>(std::str::Split<'a, char>);

impl<'a> Fields<'a> {
    fn next(&mut self, prefix: &str, part: &'static str) -> Result<&'a str, Malformed> {
        let value = self.0.next().and_then(|field| field.strip_prefix(prefix));
        value.filter(|value| !value.is_empty()).ok_or(Malformed(part))
    }

    fn base64(&mut self, prefix: &str, part: &'static str) -> Result<Vec<u8>, Malformed> {
        BASE64_STANDARD.decode(self.next(prefix, part)?).map_err(|_| Malformed(part))
    }

    fn nonce(&mut self) -> Result<&'a str, Malformed> {
        let nonce = self.next("r=", "nonce")?;
        nonce.bytes().all(|byte| byte.is_ascii_graphic()).then_some(nonce).ok_or(Malformed("nonce"))
    }

    fn extensions(self, mut visit: impl FnMut(&str, &str)) -> Result<(), Malformed> {
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphabetic());
        for field in self.0 {
            let extension = field.split_once('=').filter(|(name, _)| is_name(name));
            let (name, value) = extension.ok_or(Malformed("extension"))?;
            visit(name, value);
        }
        Ok(())
    }
}
