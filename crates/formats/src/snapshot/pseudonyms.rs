//! Stand-ins for names that keep what planning takes from them.
//!
//! A name is replaced word by word, so `data-db-0` stays the claim of pod `db-0`. Stand-ins sort as the names do,
//! so every tie in the planner breaks the same way.

use std::collections::{BTreeSet, HashMap};

/// Words that stay, since Kubernetes gives meaning to namespaces made of them.
const FIXED_WORDS: [&str; 3] = ["default", "kube", "system"];
const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz0123456789";

fn is_separator(c: char) -> bool {
    c < '0' || matches!(c, ':' | '=' | '@')
}

/// Small numbers stay as well: they may be a StatefulSet's ordinals.
fn is_fixed(word: &str) -> bool {
    FIXED_WORDS.contains(&word) || (word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_digit()))
}

#[derive(Debug)]
pub struct Pseudonyms(HashMap<String, String>);

impl Pseudonyms {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let words = names.into_iter().flat_map(|name| name.split(is_separator));
        // The empty word is fixed, so the list starts with a fixed one.
        let words: Vec<&str> = words.chain(FIXED_WORDS).chain([""]).collect::<BTreeSet<_>>().into_iter().collect();
        let runs: Vec<&[&str]> = words.chunk_by(|_, next| !is_fixed(next)).collect();
        let mut stand_ins = HashMap::new();
        for (position, run) in runs.iter().enumerate() {
            let prefix = prefix_between(run[0], runs.get(position + 1).map(|next| next[0]));
            let width = run.len().ilog(26) + 2;
            for (rank, word) in run[1..].iter().enumerate() {
                let letters = (0..width).rev().map(|place| char::from(b'a' + (rank / 26usize.pow(place) % 26) as u8));
                stand_ins.insert((*word).to_owned(), prefix.chars().chain(letters).collect());
            }
        }
        Self(stand_ins)
    }

    pub fn of(&self, name: &str) -> String {
        let replace = |piece: &str| {
            let word = piece.strip_suffix(is_separator).unwrap_or(piece);
            format!("{}{}", self.0.get(word).map_or(word, String::as_str), &piece[word.len()..])
        };
        name.split_inclusive(is_separator).map(replace).collect()
    }
}

/// A short text such that whatever starts with it sorts after `low` and before `high`.
fn prefix_between(low: &str, high: Option<&str>) -> String {
    let fits =
        |prefix: &String| **prefix > *low && high.is_none_or(|high| **prefix < *high && !high.starts_with(&**prefix));
    let stems = [low, high.unwrap_or("")].into_iter().flat_map(|bound| (0..=bound.len()).map(|end| &bound[..end]));
    let candidates = stems.flat_map(|stem| ALPHABET.chars().map(move |letter| format!("{stem}{letter}")));
    candidates.filter(fits).min_by_key(String::len).unwrap_or_else(|| format!("{low}0"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn stand_ins_sort_as_their_names(names in prop::collection::btree_set("(([01a-e]{1,6}|kube|default)[-.]?){1,3}", 0..80)) {
            let pseudonyms = Pseudonyms::new(names.iter().map(String::as_str));
            let replaced: Vec<String> = names.iter().map(|name| pseudonyms.of(name)).collect();
            prop_assert!(replaced.is_sorted_by(|a, b| a < b), "{replaced:?}");
        }
    }

    #[test]
    fn names_are_replaced_word_by_word() {
        let pseudonyms = Pseudonyms::new(["data-payroll-0", "payroll-0"]);
        assert_eq!(pseudonyms.of("payroll-0"), "laa-0");
        assert_eq!(pseudonyms.of("data-payroll-0"), "aaa-laa-0");
    }
}
