//! A certificate's subject as Java writes it (RFC 2253), since existing ACLs name it so.

use x509_cert::attr::AttributeTypeAndValue as Attribute;
use x509_cert::der::{Any, Encode, Tag, Tagged};
use x509_cert::name::Name;

const COMMON_NAME: &str = "2.5.4.3";

/// Any other attribute, an email address too, is written as its number and its bytes.
const KEYWORDS: [(&str, &str); 9] = [
    (COMMON_NAME, "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub fn as_java_writes(name: &Name) -> String {
    let parts = name.iter_rdn().map(|part| part.iter().map(written).collect::<Vec<_>>().join("+"));
    let mut parts: Vec<_> = parts.collect();
    parts.reverse();
    parts.join(",")
}

/// The most specific one.
pub fn common_name(name: &Name) -> Option<String> {
    text(&name.iter().filter(|it| it.oid.to_string() == COMMON_NAME).last()?.value)
}

fn written(attribute: &Attribute) -> String {
    let number = attribute.oid.to_string();
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == number).map(|(_, keyword)| *keyword);
    let value = keyword.and_then(|_| text(&attribute.value)).map(|text| escaped(&text));
    let value = value.unwrap_or_else(|| {
        let der = attribute.value.to_der().unwrap_or_default();
        format!("#{}", der.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    });
    format!("{}={value}", keyword.unwrap_or(&number))
}

fn text(value: &Any) -> Option<String> {
    let bytes = value.value();
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(bytes.to_vec()).ok()
        }
        Tag::TeletexString => Some(bytes.iter().map(|&byte| char::from(byte)).collect()),
        Tag::BmpString => encoding_rs::UTF_16BE
            .decode_without_bom_handling_and_without_replacement(bytes)
            .map(String::from),
        _ => None,
    }
}

fn escaped(text: &str) -> String {
    const BLANKS: [char; 2] = [' ', '\r'];
    let inside =
        text.len() - text.trim_start_matches(BLANKS).len()..text.trim_end_matches(BLANKS).len();
    let mut escaped = String::new();
    for (position, character) in text.char_indices() {
        if character == '\0' {
            escaped.push_str("\\00");
            continue;
        }
        if ",=+<>#;\"\\".contains(character) || !inside.contains(&position) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
