//! Sets of ids, one bit for each.

use std::marker::PhantomData;

use fixedbitset::FixedBitSet;
use index_vec::Idx;

/// It grows to hold whatever is put in it.
#[derive(Debug, Clone)]
pub(crate) struct IdSet<I> {
    bits: FixedBitSet,
    id: PhantomData<I>,
}

impl<I: Idx> IdSet<I> {
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// With room for the ids below `end`.
    pub fn with_capacity(end: usize) -> Self {
        Self { bits: FixedBitSet::with_capacity(end), id: PhantomData }
    }

    #[inline]
    pub fn contains(&self, id: I) -> bool {
        self.bits.contains(id.index())
    }

    pub fn len(&self) -> usize {
        self.bits.count_ones(..)
    }

    /// By rising id.
    pub fn iter(&self) -> impl Iterator<Item = I> {
        self.bits.ones().map(I::from_usize)
    }

    #[inline]
    pub fn insert(&mut self, id: I) {
        self.bits.grow_and_insert(id.index());
    }

    pub fn remove(&mut self, id: I) {
        if self.contains(id) {
            self.bits.remove(id.index());
        }
    }

    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        Self { bits: &self.bits & &other.bits, id: PhantomData }
    }
}

impl<I: Idx> Default for IdSet<I> {
    fn default() -> Self {
        Self::new()
    }
}

impl<I: Idx> PartialEq for IdSet<I> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<I: Idx> Extend<I> for IdSet<I> {
    fn extend<T: IntoIterator<Item = I>>(&mut self, ids: T) {
        self.bits.extend(ids.into_iter().map(I::index));
    }
}

impl<I: Idx> FromIterator<I> for IdSet<I> {
    fn from_iter<T: IntoIterator<Item = I>>(ids: T) -> Self {
        Self { bits: ids.into_iter().map(I::index).collect(), id: PhantomData }
    }
}
