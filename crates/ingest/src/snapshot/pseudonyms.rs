//! Stand-ins for names that keep what planning takes from them.
//!
//! A name is replaced word by word, so `data-db-0` stays the claim of pod `db-0`, and `acme.com/gpu` stays a GPU.
//! Stand-ins sort as the names do, so every tie in the planner breaks the same way.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv6Addr;
use std::sync::LazyLock;

use plimsoll_api::kind::Kind;

const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyz0123456789";
/// So many numbers in a row may be an address, as in `ip-10-0-1-23`.
const ADDRESS_PARTS: usize = 4;

/// In lower case.
static VOCABULARY: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    lines.chain(Kind::ALL.iter().map(|kind| kind.name())).flat_map(words).map(str::to_lowercase).collect()
});

fn is_separator(c: char) -> bool {
    c < '0' || matches!(c, ':' | '=' | '@')
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// The parts between separators, of which there is one byte between any two. An address is one word.
pub fn words(name: &str) -> Vec<&str> {
    if name.parse::<Ipv6Addr>().is_ok() {
        return vec![name];
    }
    let parts: Vec<&str> = name.split(is_separator).collect();
    let (mut words, mut start) = (Vec::with_capacity(parts.len()), 0);
    for run in parts.chunk_by(|a, b| [a, b].iter().all(|part| !part.is_empty() && is_number(part))) {
        let end = start + run.iter().map(|part| part.len() + 1).sum::<usize>();
        let whole = &name[start..end - 1];
        if run.len() >= ADDRESS_PARTS {
            words.push(whole)
        } else {
            words.extend(run)
        }
        start = end;
    }
    words
}

/// Small numbers are public too: they may be a StatefulSet's ordinals.
pub fn is_public(word: &str) -> bool {
    (word.len() <= 4 && is_number(word)) || VOCABULARY.contains(&word.to_lowercase())
}

#[derive(Debug)]
pub struct Pseudonyms(HashMap<String, String>);

impl Pseudonyms {
    /// For each of `words` that is neither public nor `kept`.
    pub fn new(words: &BTreeSet<String>, kept: &BTreeSet<String>) -> Self {
        let is_fixed = |word: &str| is_public(word) || (word.is_ascii() && kept.contains(word));
        // The empty word is fixed, so the list starts with a fixed one.
        let all = words.iter().map(String::as_str).chain([""]);
        let words: Vec<&str> = all.collect::<BTreeSet<_>>().into_iter().collect();
        let runs: Vec<&[&str]> = words.chunk_by(|_, next| !is_fixed(next)).collect();
        let mut stand_ins = HashMap::new();
        for (position, run) in runs.iter().enumerate().filter(|(_, run)| run.len() > 1) {
            let prefix = prefix_between(run[0], runs.get(position + 1).map(|next| next[0]));
            let width = run.len().ilog(26) + 1;
            for (rank, word) in run[1..].iter().enumerate() {
                let letters = (0..width).rev().map(|place| char::from(b'a' + (rank / 26usize.pow(place) % 26) as u8));
                let mut stand_in: String = prefix.chars().chain(letters).collect();
                while is_fixed(&stand_in) {
                    stand_in.push('x');
                }
                stand_ins.insert((*word).to_owned(), stand_in);
            }
        }
        Self(stand_ins)
    }

    pub fn of(&self, name: &str) -> String {
        let (mut replaced, mut rest) = (String::new(), name);
        for word in words(name) {
            replaced += self.0.get(word).map_or(word, String::as_str);
            let mut after = rest[word.len()..].chars();
            replaced.extend(after.next());
            rest = after.as_str();
        }
        replaced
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
    use std::fs;
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn replaced<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
        let pseudonyms = Pseudonyms::new(&names.clone().flat_map(words).map(Into::into).collect(), &BTreeSet::new());
        names.map(|name| pseudonyms.of(name)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn stand_ins_sort_as_their_names(names in prop::collection::btree_set("(([01a-e]{1,6}|kube|default)[-.]?){1,3}", 0..80)) {
            let replaced = replaced(names.iter().map(String::as_str));
            prop_assert!(replaced.is_sorted_by(|a, b| a < b), "{replaced:?}");
        }
    }

    #[test]
    fn names_are_replaced_word_by_word_and_addresses_whole() {
        let names = ["payroll-0", "data-payroll-0", "payroll.com/gpu", "node-10-42-7-113.x", "2001:db8::42"];
        let [pod, claim, resource, node, address] = replaced(names.into_iter()).try_into().unwrap();
        let set = pod.strip_suffix("-0").unwrap();
        assert!(set != "payroll" && claim.ends_with(&format!("-{pod}")) && resource == format!("{set}.com/gpu"));
        assert!(node.starts_with("node-") && node.ends_with(".x") && !node.contains("42"), "{node}");
        assert!(!address.contains("42"), "{address}");
    }

    /// The literals of a file or a folder, tests aside, that are shaped like a key or a name of several words.
    fn keys_in(path: &Path, found: &mut BTreeSet<String>) {
        if path.file_name().unwrap().to_string_lossy().contains("test") {
            return;
        }
        if path.is_dir() {
            return fs::read_dir(path).unwrap().for_each(|entry| keys_in(&entry.unwrap().path(), found));
        }
        let literal = regex_lite::Regex::new(
            r#""([a-z][a-zA-Z0-9]*[-/][a-zA-Z0-9./-]*|[a-z0-9.-]+\.[a-z0-9-]+/[a-zA-Z0-9.-]*)""#,
        )
        .unwrap();
        let text = fs::read_to_string(path).unwrap();
        let code = text
            .lines()
            .take_while(|line| *line != "mod tests {")
            .filter(|line| !line.contains("rename") && !line.contains("//"));
        found.extend(code.flat_map(|line| literal.captures_iter(line)).map(|found| found[1].to_owned()));
    }

    #[test]
    fn the_vocabulary_has_every_key_that_planning_names() {
        let mut keys = BTreeSet::new();
        for path in ["src/lower", "src/expand", "../api/src/node_labels.rs", "../objects/src/nodes.rs", "../engine/src"]
        {
            keys_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path), &mut keys);
        }
        assert!(keys.contains("karpenter.sh/nodepool"));
        keys.retain(|key| !key.starts_with("zone-") && !words(key).into_iter().all(is_public));
        assert!(keys.is_empty(), "add these to vocabulary.txt, or an anonymous snapshot plans otherwise: {keys:?}");
    }
}
