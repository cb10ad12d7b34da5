//! Merges items into rows and kinds into shapes, until the LP is small enough to solve in milliseconds.

use fixedbitset::FixedBitSet;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::load::share;
use super::stock::Stock;
use super::{Item, Kind, Problem, Token, Tokens, Work};
use crate::amounts::Amounts;

/// How much detail the LP keeps.
struct Detail {
    /// The most items for which kinds that differ only in their family, and all tokens, are still told apart.
    items: usize,
    /// The most rows that keep items' exact sizes.
    sizes: usize,
    /// Beyond that, near-equal sizes are merged until there are no more rows than this.
    buckets: usize,
}

/// With few items to a bin, every size matters, and the LP converges quickly.
const FOR_LARGE_ITEMS: Detail = Detail { items: 60, sizes: MOST_ROWS, buckets: 110 };
/// With many, errors even out within a bin, and the LP converges slowly.
const FOR_SMALL_ITEMS: Detail = Detail { items: 24, sizes: 80, buckets: 40 };
/// Items are large if, weighted by size, they take this share of the roomiest bin.
const LARGE: f64 = 0.03;
const MOST_ROWS: usize = 170;
/// The widths of the buckets to try, in natural logarithms of a size.
const BUCKET_WIDTHS: [f64; 8] = [0.1, 0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 1.1];

/// A smaller problem that stands for a stock.
///
/// Unless it is `bucketed`, it is a relaxation: whatever packs the stock packs it too.
pub(super) struct Coarse {
    /// Its items are the rows, and its kinds the shapes. Each shape is a family of its own.
    pub problem: Problem,
    /// The items of each row, the fussiest first.
    pub members: Vec<Vec<usize>>,
    /// The kinds of each shape.
    pub twins: Vec<Vec<usize>>,
    /// A row's size is the mean of its members'.
    pub bucketed: bool,
    pub has_large_items: bool,
}

type Rows = IndexMap<(usize, Amounts), Vec<usize>, FxBuildHasher>;

impl Coarse {
    pub fn new(stock: &Stock, work: &Work) -> Self {
        let problem = stock.problem;
        let roomiest = roomiest(stock.affordable().map(|kind| &problem.kinds[kind].room));
        let has_large_items = has_large_items(stock, &roomiest);
        let detail = if has_large_items { FOR_LARGE_ITEMS } else { FOR_SMALL_ITEMS };
        let exact = stock.open.len() <= detail.items;
        let mut shapes = IndexMap::<Kind, Vec<usize>, FxBuildHasher>::default();
        for id in stock.affordable() {
            let kind = &problem.kinds[id];
            shapes.entry(Kind { family: if exact { kind.family } else { 0 }, ..kind.clone() }).or_default().push(id);
        }
        let (kinds, twins): (Vec<Kind>, Vec<Vec<usize>>) =
            shapes.into_iter().enumerate().map(|(family, (kind, twins))| (Kind { family, ..kind }, twins)).unzip();

        let mut sets = IndexSet::<FixedBitSet, FxBuildHasher>::default();
        let mut set_of = FxHashMap::default();
        for &item in &stock.open {
            set_of.entry(problem.items[item].allowed).or_insert_with(|| {
                let mut allowed = FixedBitSet::with_capacity(kinds.len());
                allowed.extend(
                    (0..kinds.len()).filter(|&shape| twins[shape].iter().any(|&kind| problem.allows(item, kind))),
                );
                sets.insert_full(allowed).0
            });
        }

        let binding = if exact { None } else { Some(binding_tokens(stock, &roomiest)) };
        // Items are first sorted by all but their size, which no attempt at bucketing changes.
        let mut sorts = IndexSet::<_, FxBuildHasher>::default();
        let sort = |&id: &usize| {
            let item = &problem.items[id];
            let tokens = binding.as_ref().map_or_else(|| item.tokens.clone(), |binding| item.tokens.only(binding));
            sorts.insert_full((set_of[&item.allowed], item.rank, tokens)).0
        };
        let sort_of: Vec<usize> = stock.open.iter().map(sort).collect();
        let group = |width: Option<f64>, most: usize| {
            let mut rows = Rows::default();
            for (&id, &sort) in stock.open.iter().zip(&sort_of) {
                let item = &problem.items[id];
                let size = width.map_or_else(|| item.size.clone(), |width| bucket(&item.size, width));
                rows.entry((sort, size)).or_default().push(id);
                work.spend(100);
                if rows.len() > most {
                    return None;
                }
            }
            Some(rows)
        };
        let unbucketed = group(None, detail.sizes);
        let bucketed = unbucketed.is_none();
        let rows = unbucketed
            .or_else(|| BUCKET_WIDTHS.iter().find_map(|&width| group(Some(width), detail.buckets)))
            .or_else(|| group(BUCKET_WIDTHS.last().copied(), usize::MAX))
            .unwrap_or_default();

        let mut rows: Vec<(Item, Vec<usize>)> = rows
            .into_iter()
            .map(|((sort, _), members)| {
                let (allowed, rank, tokens) = sorts[sort].clone();
                row(stock, Item { allowed, rank, tokens, ..Item::default() }, members)
            })
            .collect();
        if rows.len() > MOST_ROWS {
            // The rest wait for a later round of the dive.
            let weight = |row: &Item| (row.rank, share(&row.size, &roomiest).to_bits());
            rows.sort_by_key(|(row, _)| std::cmp::Reverse(weight(row)));
            rows.truncate(MOST_ROWS);
        }
        let (items, members) = rows.into_iter().unzip();
        let problem = Problem { items, kinds, sets: sets.into_iter().collect(), limits: stock.limits.clone() };
        Self { problem, members, twins, bucketed, has_large_items }
    }
}

fn has_large_items(stock: &Stock, roomiest: &[i64]) -> bool {
    let (mut shares, mut squares) = (0.0, 0.0);
    for &item in &stock.open {
        let share = share(&stock.problem.items[item].size, roomiest);
        shares += share * f64::from(stock.left[item]);
        squares += share * share * f64::from(stock.left[item]);
    }
    squares >= LARGE * shares
}

impl Tokens {
    fn only(&self, kept: &FxHashMap<Token, f64>) -> Self {
        Self {
            marks: self.marks.iter().copied().filter(|token| kept.contains_key(token)).collect(),
            caps: self.caps.iter().copied().filter(|(token, _)| kept.contains_key(token)).collect(),
        }
    }
}

fn row(stock: &Stock, mut row: Item, mut members: Vec<usize>) -> (Item, Vec<usize>) {
    let Problem { items, sets, .. } = stock.problem;
    row.count = members.iter().map(|&item| stock.left[item]).sum();
    let total = |dimension: usize| -> i128 {
        members.iter().map(|&item| i128::from(items[item].size[dimension]) * i128::from(stock.left[item])).sum()
    };
    row.size =
        (0..items[members[0]].size.len()).map(|dimension| (total(dimension) / i128::from(row.count)) as i64).collect();
    // Otherwise they are shuffled, so that any few of them are about as large as the mean.
    let order = |item: usize| (item as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    members.sort_by_cached_key(|&item| {
        (items[item].tokens.caps.is_empty(), sets[items[item].allowed].count_ones(..), order(item))
    });
    (row, members)
}

fn bucket(size: &[i64], width: f64) -> Amounts {
    // Small amounts count devices or slots, where one more is a different thing altogether.
    size.iter().map(|&amount| if amount <= 16 { -amount } else { ((amount as f64).ln() / width) as i64 }).collect()
}

/// The most that any of the rooms has of each dimension.
pub(crate) fn roomiest<'r>(rooms: impl Iterator<Item = &'r Amounts>) -> Amounts {
    let larger = |a: Amounts, b: Amounts| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
    rooms.cloned().reduce(larger).unwrap_or_default()
}

/// The tokens whose caps call for about as many bins as the items' sizes do, with that number of bins.
///
/// The others are left out of the LP: there are bins enough to deal their items out among.
fn binding_tokens(stock: &Stock, roomiest: &[i64]) -> FxHashMap<Token, f64> {
    let mut bins_by_size = 0.0;
    let mut bins_by_token = FxHashMap::<Token, f64>::default();
    for &id in &stock.open {
        let (item, count) = (&stock.problem.items[id], f64::from(stock.left[id]));
        bins_by_size += count * share(&item.size, roomiest);
        for &(token, cap) in &item.tokens.caps {
            let each = if item.tokens.marks.contains(&token) {
                1.0 / f64::from(cap.max(1))
            } else {
                share(&item.size, roomiest)
            };
            *bins_by_token.entry(token).or_default() += count * each;
        }
    }
    bins_by_token.retain(|_, bins| *bins > 0.3 * bins_by_size);
    bins_by_token
}
