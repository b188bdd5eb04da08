//! The Java properties in `KAFKA_OPTS`, where a secured Kafka keeps some of its settings.

/// The value of the last `-Dname=value`.
pub(super) fn property(name: &str) -> Option<String> {
    let options = std::env::var("KAFKA_OPTS").ok()?;
    let mut words = options.split_whitespace().rev();
    words
        .find_map(|word| word.strip_prefix("-D")?.strip_prefix(name)?.strip_prefix('='))
        .map(Into::into)
}
