//! One bin as it is being filled.

use super::{Item, Kind, Token};
use crate::amounts::Amounts;

#[derive(Debug, Clone)]
pub(super) struct Load<'p> {
    catalogue: &'p [Item],
    pub free: Amounts,
    /// Items and how many of each.
    pub items: Vec<(usize, u32)>,
    counts: Vec<(Token, u32)>,
    /// The caps of the items in the bin, with repeats.
    caps: Vec<(Token, u32)>,
}

impl<'p> Load<'p> {
    pub fn new(catalogue: &'p [Item], kind: &Kind) -> Self {
        Self { catalogue, free: kind.room.clone(), items: Vec::new(), counts: kind.marked.clone(), caps: Vec::new() }
    }

    pub fn count(&self, item: usize) -> u32 {
        self.items.iter().find(|&&(held, _)| held == item).map_or(0, |&(_, count)| count)
    }

    /// How many more of an item fit, up to `wanted`.
    pub fn room_for(&self, item: usize, wanted: u32) -> u32 {
        let Item { size, tokens, .. } = &self.catalogue[item];
        if !crate::amounts::fit(size, &self.free) {
            return 0;
        }
        let mut most = wanted;
        for (&size, &free) in size.iter().zip(&self.free) {
            if size > 0 && size.saturating_mul(most.into()) > free {
                most = (free / size) as u32;
            }
        }
        for &(token, cap) in &tokens.caps {
            if self.marks(token) > cap {
                return 0;
            }
        }
        for &token in &tokens.marks {
            let caps = tokens.caps.iter().chain(&self.caps).filter(|&&(capped, _)| capped == token);
            if let Some(cap) = caps.map(|&(_, cap)| cap).min() {
                let each = tokens.marks.iter().filter(|&&mark| mark == token).count() as u32;
                most = most.min(cap.saturating_sub(self.marks(token)) / each);
            }
        }
        most
    }

    /// Adds as many as fit, up to `wanted`, and returns how many that was.
    pub fn add_up_to(&mut self, item: usize, wanted: u32) -> u32 {
        let count = self.room_for(item, wanted);
        if count > 0 {
            self.add(item, count);
        }
        count
    }

    /// Adds items that are known to fit.
    pub fn add(&mut self, item: usize, count: u32) {
        let Item { size, tokens, .. } = &self.catalogue[item];
        self.free.iter_mut().zip(size).for_each(|(free, size)| *free -= size * i64::from(count));
        tokens.marks.iter().for_each(|&token| raise(&mut self.counts, token, count));
        if self.count(item) == 0 {
            self.caps.extend(&tokens.caps);
        }
        raise(&mut self.items, item, count);
    }

    pub fn remove(&mut self, item: usize, count: u32) {
        let Item { size, tokens, .. } = &self.catalogue[item];
        self.free.iter_mut().zip(size).for_each(|(free, size)| *free += size * i64::from(count));
        tokens.marks.iter().for_each(|&token| lower(&mut self.counts, token, count));
        lower(&mut self.items, item, count);
        if self.count(item) == 0 {
            for cap in &tokens.caps {
                if let Some(at) = self.caps.iter().position(|held| held == cap) {
                    self.caps.swap_remove(at);
                }
            }
        }
    }

    fn marks(&self, token: Token) -> u32 {
        self.counts.iter().find(|&&(held, _)| held == token).map_or(0, |&(_, count)| count)
    }
}

fn raise(counts: &mut Vec<(usize, u32)>, key: usize, by: u32) {
    match counts.iter_mut().find(|(held, _)| *held == key) {
        Some((_, count)) => *count += by,
        None => counts.push((key, by)),
    }
}

fn lower(counts: &mut Vec<(usize, u32)>, key: usize, by: u32) {
    if let Some(at) = counts.iter().position(|&(held, _)| held == key) {
        counts[at].1 -= by;
        if counts[at].1 == 0 {
            counts.remove(at);
        }
    }
}

/// The sum of the shares of `room` that `size` takes.
pub(crate) fn bulk(size: &[i64], room: &[i64]) -> f64 {
    size.iter().zip(room).map(|(&size, &room)| size as f64 / room.max(1) as f64).sum()
}

/// The largest share of `room` that `size` takes.
pub(crate) fn share(size: &[i64], room: &[i64]) -> f64 {
    size.iter().zip(room).map(|(&size, &room)| size as f64 / room.max(1) as f64).fold(0.0, f64::max)
}
