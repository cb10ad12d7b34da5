//! A model of the stock scheduler, and plans that hold up when it places the pods.

pub(crate) mod score;

use crate::draft::Draft;
use crate::scale_out::search::Search;
use crate::scale_out::trim;

pub(crate) fn harden<'a>(exact: &Draft<'a>, _search: &Search) -> (Draft<'a>, u32) {
    (trim::prefer(exact), 0)
}
