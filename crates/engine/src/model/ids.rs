//! Typed positions in the cluster's lists, so that one kind of object cannot be taken for another.

use std::ops::{Index, IndexMut};

use index_vec::{Idx, define_index_type};

use super::{Claim, Node, Pod};

define_index_type! {
    /// A position in the cluster's pods. While planning, those past their end stand for its DaemonSets.
    pub struct PodId = usize;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// A position in the cluster's nodes. Nodes that a plan adds follow them, and no position is used twice.
    pub struct NodeId = usize;
    DISPLAY_FORMAT = "{}";
}

define_index_type! {
    /// A position in [`Claims::all`](super::Claims::all).
    pub struct ClaimId = usize;
}

/// A list of the cluster's pods, nodes or claims, which its own kind of id indexes.
pub trait Ids {
    type Id: Idx;
    type Item;

    fn ids(&self) -> impl DoubleEndedIterator<Item = Self::Id> + Clone;

    fn iter_enumerated(&self) -> impl DoubleEndedIterator<Item = (Self::Id, &Self::Item)> + Clone;

    fn by_id(&self, id: Self::Id) -> Option<&Self::Item>;
}

/// The model's lists are plain vectors, for those who only build them.
macro_rules! indexed_by {
    ($($item:ident: $id:ident),*) => {$(
        impl Ids for [$item] {
            type Id = $id;
            type Item = $item;

            fn ids(&self) -> impl DoubleEndedIterator<Item = $id> + Clone {
                (0..self.len()).map($id::new)
            }

            fn iter_enumerated(&self) -> impl DoubleEndedIterator<Item = ($id, &$item)> + Clone {
                self.iter().enumerate().map(|(at, item)| ($id::new(at), item))
            }

            #[inline]
            fn by_id(&self, id: $id) -> Option<&$item> {
                self.get(id.index())
            }
        }

        indexed_by!(@list [$item], $item, $id);
        indexed_by!(@list Vec<$item>, $item, $id);
    )*};
    (@list $list:ty, $item:ident, $id:ident) => {
        impl Index<$id> for $list {
            type Output = $item;

            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self[id.index()]
            }
        }

        impl IndexMut<$id> for $list {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self[id.index()]
            }
        }
    };
}

indexed_by!(Pod: PodId, Node: NodeId, Claim: ClaimId);
