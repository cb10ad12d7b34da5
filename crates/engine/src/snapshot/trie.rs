//! A sparse array that shares its unchanged parts with its clones.

use std::marker::PhantomData;
use std::sync::Arc;

const BITS: u32 = 4;
const WIDTH: usize = 1 << BITS;

/// Cloning is O(1). A write copies one path, and only if a clone still shares it.
#[derive(Debug, Clone)]
pub(crate) struct Trie<I, T> {
    root: Branch<T>,
    /// How far a position is shifted to find its child of the root.
    shift: u32,
    id: PhantomData<I>,
}

impl<I, T> Default for Trie<I, T> {
    fn default() -> Self {
        Self { root: Branch::Empty, shift: 0, id: PhantomData }
    }
}

#[derive(Debug, Clone, Default)]
enum Branch<T> {
    #[default]
    Empty,
    Leaf(Arc<[T; WIDTH]>),
    Inner(Arc<[Branch<T>; WIDTH]>),
}

impl<I: From<usize> + Into<usize>, T: Clone + Default> Trie<I, T> {
    /// Absent, or the default, where nothing was written.
    pub fn get(&self, id: I) -> Option<&T> {
        let position = id.into();
        if position >> self.shift >= WIDTH {
            return None;
        }
        let (mut branch, mut shift) = (&self.root, self.shift);
        loop {
            match branch {
                Branch::Empty => return None,
                Branch::Leaf(values) => return Some(&values[position % WIDTH]),
                Branch::Inner(children) => branch = &children[(position >> shift) % WIDTH],
            }
            shift -= BITS;
        }
    }

    pub fn entry(&mut self, id: I) -> &mut T {
        let position = id.into();
        while position >> self.shift >= WIDTH {
            if !matches!(self.root, Branch::Empty) {
                let mut children: [Branch<T>; WIDTH] = Default::default();
                children[0] = std::mem::take(&mut self.root);
                self.root = Branch::Inner(Arc::new(children));
            }
            self.shift += BITS;
        }
        let (mut branch, mut shift) = (&mut self.root, self.shift);
        loop {
            match branch {
                Branch::Empty if shift == 0 => *branch = Branch::Leaf(Arc::default()),
                Branch::Empty => *branch = Branch::Inner(Arc::default()),
                Branch::Leaf(values) => return &mut Arc::make_mut(values)[position % WIDTH],
                Branch::Inner(children) => {
                    branch = &mut Arc::make_mut(children)[(position >> shift) % WIDTH];
                    shift -= BITS;
                }
            }
        }
    }

    /// The values near those that were written, by rising position. Untouched ranges cost nothing.
    pub fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        let mut stack = vec![(&self.root, 0, self.shift)];
        std::iter::from_fn(move || {
            loop {
                match stack.pop()? {
                    (Branch::Empty, ..) => {}
                    (Branch::Leaf(values), first, _) => return Some((first..).zip(values.iter())),
                    (Branch::Inner(children), first, shift) => {
                        let children = children.iter().enumerate().rev();
                        stack.extend(children.map(|(slot, child)| (child, first + (slot << shift), shift - BITS)));
                    }
                }
            }
        })
        .flatten()
        .map(|(position, value)| (I::from(position), value))
    }
}
