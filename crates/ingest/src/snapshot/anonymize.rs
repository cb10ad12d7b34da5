//! Replaces all that is not known to be public: by its word, in [`pseudonyms`](super::pseudonyms), or by its
//! [place](super::places).

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use plimsoll_api::quantity::Quantity;
use plimsoll_api::time::{Span, Time};
use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::field_classes::{self, FieldClass};
use super::pseudonyms::{Pseudonyms, is_public, words};

/// A string in CEL, with the function that parses it if there is one.
static LITERAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"((?:quantity|semver)\(\s*)?("[^"]*"|'[^']*')"#).ok());

/// With these a selector looks into a text, so that it would judge a stand-in otherwise.
const TEXT_FUNCTIONS: [&str; 12] = [
    "matches",
    "contains",
    "startsWith",
    "endsWith",
    "lowerAscii",
    "upperAscii",
    "split",
    "indexOf",
    "substring",
    "replace",
    "find",
    "int",
];

/// What the objects hold. Stand-ins can be chosen only once all have been seen.
#[derive(Debug, Default)]
pub struct PrivateValues {
    /// The keys of annotations that a baseline selects by.
    selected: BTreeSet<String>,
    /// The private words, and the public ones that their stand-ins must sort among.
    words: BTreeSet<String>,
    addresses: BTreeSet<IpAddr>,
    /// Strings that stay wherever they are.
    kept: BTreeSet<String>,
    /// Labels and attributes that a rule looks into.
    inspected: BTreeSet<String>,
    /// Keys with values that must stay if the key turns out to be one of those.
    values: BTreeSet<(String, String)>,
}

impl PrivateValues {
    pub fn new(selected: BTreeSet<String>) -> Self {
        Self { selected, ..Self::default() }
    }

    pub fn add(&mut self, object: &mut Value) {
        let Self { selected, words: seen, addresses, kept, inspected, values } = self;
        // Ties are broken by these. To keep the order among all public words would give away how private ones start.
        let pools = object["spec"]["nodePools"].as_array().into_iter().flatten().map(|pool| &pool["name"]);
        let names = pools.chain(["namespace", "name"].map(|field| &object["metadata"][field]));
        seen.extend(names.filter_map(Value::as_str).flat_map(words).map(String::from));
        let mut note = |text: &str| seen.extend(words(text).into_iter().filter(|it| !is_public(it)).map(String::from));
        field_classes::visit(object, &|key| selected.contains(key), &mut |text, place| {
            match place {
                FieldClass::Fixed => return,
                FieldClass::Other if is_figure(text) => return,
                FieldClass::Name | FieldClass::Other => {}
                FieldClass::Address => addresses.extend(text.parse::<IpAddr>()),
                FieldClass::Catalogue => _ = kept.insert(text.clone()),
                FieldClass::ValueOf(key) => _ = values.insert((key.into(), text.clone())),
                FieldClass::OrderedKey => _ = inspected.insert(text.clone()),
                FieldClass::Cel if looks_into_text(text) => {
                    kept.extend(identifiers(text).map(String::from));
                    inspected.extend(identifiers(text).map(String::from));
                    return;
                }
                FieldClass::Cel => {
                    let code = with_literals(text, |literal| {
                        note(literal);
                        String::new()
                    });
                    kept.extend(identifiers(&code).map(String::from));
                    return;
                }
            }
            note(text);
        });
    }

    pub fn finish(mut self) -> Anonymizer {
        let is_inspected = |key: &str| self.inspected.contains(key) || self.inspected.contains(short_name(key));
        self.kept.extend(self.values.into_iter().filter(|(key, _)| is_inspected(key)).map(|(_, value)| value));
        let (pseudonyms, addresses) = (Pseudonyms::new(&self.words, &self.kept), self.addresses.into_iter().collect());
        Anonymizer { pseudonyms, addresses, selected: self.selected, kept: self.kept }
    }
}

#[derive(Debug)]
pub struct Anonymizer {
    selected: BTreeSet<String>,
    kept: BTreeSet<String>,
    pseudonyms: Pseudonyms,
    /// Sorted.
    addresses: Vec<IpAddr>,
}

impl Anonymizer {
    /// The object must have been surveyed.
    pub fn rewrite(&self, object: &mut Value) {
        let stand_in = |text: &str| if self.kept.contains(text) { text.into() } else { self.pseudonyms.of(text) };
        field_classes::visit(object, &|key| self.selected.contains(key), &mut |text, place| match place {
            FieldClass::Fixed => {}
            FieldClass::Other if is_figure(text) => {}
            FieldClass::Cel if looks_into_text(text) => {}
            FieldClass::Cel => *text = with_literals(text, stand_in),
            FieldClass::Address => {
                *text = text.parse().map_or_else(|_| stand_in(text), |it| self.address(it).to_string())
            }
            _ => *text = stand_in(text),
        });
    }

    /// One from a range that is not routed.
    fn address(&self, address: IpAddr) -> IpAddr {
        let rank = self.addresses.partition_point(|other| *other < address) as u32;
        match address {
            _ if address.is_unspecified() || address.is_loopback() => address,
            IpAddr::V4(_) => Ipv4Addr::from_bits(240 << 24 | rank).into(),
            IpAddr::V6(_) => Ipv6Addr::from_bits(0x100 << 112 | u128::from(rank)).into(),
        }
    }
}

fn is_figure(text: &str) -> bool {
    let amount = text.trim_end_matches('%');
    // A long number may be an account's.
    let is_amount = amount.len() < 10 && amount.parse::<Quantity>().is_ok();
    is_amount || text.parse::<Span>().is_ok() || text.parse::<Time>().is_ok()
}

/// An attribute's name without its domain.
fn short_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

fn identifiers(expression: &str) -> impl Iterator<Item = &str> {
    expression.split(|c: char| !c.is_alphanumeric() && c != '_')
}

fn looks_into_text(expression: &str) -> bool {
    expression.contains('\\') || identifiers(expression).any(|word| TEXT_FUNCTIONS.contains(&word))
}

/// The expression with each string replaced that is neither an amount nor a version.
fn with_literals(expression: &str, mut replace: impl FnMut(&str) -> String) -> String {
    let replace = |found: &Captures<'_>| match (found.get(1), &found[2]) {
        (Some(_), _) => found[0].to_owned(),
        (None, quoted) => format!("{0}{1}{0}", &quoted[..1], replace(&quoted[1..quoted.len() - 1])),
    };
    LITERAL.as_ref().map_or_else(String::new, |literal| literal.replace_all(expression, replace).into())
}
