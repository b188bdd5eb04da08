//! Reads a `server.properties`.

use java_properties::PropertiesIter;

use super::ConfigError;

/// The pairs of a Java properties file, in order. It is UTF-8 unless a byte order mark says
/// otherwise; comments may be in any encoding.
pub fn parse_properties(file: &[u8]) -> Result<Vec<(String, String)>, ConfigError> {
    // The parser would decode too, but panics on a file that ends inside a character.
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let mut pairs = Vec::new();
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| pairs.push((name, value)))
        .map_err(|error| ConfigError::InvalidConfig(format!("not a properties file: {error}")))?;
    let undecodable = |text: &str| text.contains([char::REPLACEMENT_CHARACTER, '\0']);
    match pairs.iter().position(|(name, value)| undecodable(name) || undecodable(value)) {
        Some(index) => Err(ConfigError::InvalidConfig(format!(
            "setting number {} of the file is not UTF-8 text",
            index + 1
        ))),
        None => Ok(pairs),
    }
}
