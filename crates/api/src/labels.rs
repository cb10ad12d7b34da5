//! The syntax of labels, as the API server checks it.

/// Letters and digits, with `inner` characters between them.
fn is_word(text: &str, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, b"-_."))
}

pub fn is_label_key(key: &str) -> bool {
    let is_domain = |domain: &str| {
        domain.len() <= 253
            && !domain.bytes().any(|byte| byte.is_ascii_uppercase())
            && domain.split('.').all(|part| is_word(part, b"-"))
    };
    let (has_good_prefix, name) = key.split_once('/').map_or((true, key), |(prefix, name)| (is_domain(prefix), name));
    has_good_prefix && !name.is_empty() && is_label_value(name)
}
