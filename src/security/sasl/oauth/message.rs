//! The client's message of RFC 7628.

use crate::security::sasl::scram::messages::split_header;

const SEPARATOR: char = '\x01';

/// The client's whole answer to an error.
pub const ACKNOWLEDGEMENT: &[u8] = b"\x01";

/// Extensions are read and dropped, as by a Kafka without a plug-in.
pub struct Bearer<'a> {
    pub authorization_id: Option<String>,
    pub token: &'a str,
}

impl<'a> Bearer<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let (authorization_id, rest) = split_header(str::from_utf8(message).ok()?)?;
        let pairs = rest.strip_prefix(SEPARATOR)?.strip_suffix(SEPARATOR)?;
        let mut pairs = pairs.split_terminator(SEPARATOR);
        let (scheme, token) = pairs.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
        let token = token.trim_start_matches(' ');
        (scheme.eq_ignore_ascii_case("bearer") && is_token(token))
            .then_some(Self { authorization_id, token })
    }
}

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

pub fn is_extension(name: &str, value: &str) -> bool {
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_word && name != "auth" && !value.is_empty() && !value.contains(SEPARATOR)
}

pub fn encode(token: &str, extensions: &[(String, String)]) -> Vec<u8> {
    let mut message = format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}");
    message.extend(extensions.iter().map(|(name, value)| format!("{name}={value}{SEPARATOR}")));
    message.push(SEPARATOR);
    message.into()
}
