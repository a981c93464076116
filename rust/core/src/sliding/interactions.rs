//! How each g of order 2 lets the rows that fold meet the others.

use std::array::from_fn;

use itertools::Itertools;
use multiversion::multiversion;

use super::halving::{Interaction, Item};
use super::stretch::Stretch;
use crate::data::pieces;
use crate::engine::Integrand;
use crate::error::Result;
use crate::sign_tree::SignTree;

/// What a walk along a sorted column keeps of the rows that it has passed.
pub trait Passed<const D: usize>: Default {
    /// Starts a walk over these items.
    fn clear(&mut self, items: &[Item<D>]);

    /// Σ weight·g of an item with the rows passed, none of which has its value.
    fn ask(&self, item: &Item<D>) -> [f64; D];

    fn tell(&mut self, item: &Item<D>);
}

/// A g that is zero on tied rows and can be summed along a sorted column.
pub trait Walk {
    type State<const D: usize>: Passed<D>;

    /// What the answers of the walk down are multiplied by.
    const DOWNWARDS: f64 = 1.0;

    /// The column to walk along, and any whose levels are the items' keys.
    fn columns(&self) -> (usize, Option<usize>);
}

pub struct Swept<W>(pub W);

impl<W: Walk> Interaction for Swept<W> {
    type Scratch<const D: usize> = (W::State<D>, Vec<u32>);

    fn rows(&self, stretch: &Stretch) -> Vec<(u32, u32, f64)> {
        let (along, across) = self.0.columns();
        let (along, keys) = (stretch.ranked(along), across.map(|y| stretch.ranked(y).levels()));
        let key = |row: u32| keys.as_ref().map_or(0, |keys| keys[row as usize]);
        along.order.iter().zip(&along.values).map(|(&row, &value)| (row, key(row), value)).collect()
    }

    fn meet<const D: usize>(
        &self,
        _: &Stretch,
        items: &mut [Item<D>],
        (state, ranks): &mut Self::Scratch<D>,
    ) -> Result<()> {
        if self.0.columns().1.is_some() {
            close_gaps_in_keys(items, ranks);
        }
        walk_both_ways::<W, D>(items, state);
        Ok(())
    }
}

/// Renumbers the keys from 0, so that a tree over them is no larger than the items are many.
fn close_gaps_in_keys<const D: usize>(items: &mut [Item<D>], ranks: &mut Vec<u32>) {
    ranks.clear();
    ranks.resize(n_keys(items), 0);
    items.iter().for_each(|item| ranks[item.key as usize] = 1);
    let mut used = 0;
    ranks.iter_mut().for_each(|rank| (*rank, used) = (used, used + *rank));
    items.iter_mut().for_each(|item| item.key = ranks[item.key as usize]);
}

fn n_keys<const D: usize>(items: &[Item<D>]) -> usize {
    items.iter().map(|item| item.key).fold(0, u32::max) as usize + 1
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn walk_both_ways<W: Walk, const D: usize>(items: &mut [Item<D>], state: &mut W::State<D>) {
    let tied = |a: &Item<D>, b: &Item<D>| a.value == b.value;
    state.clear(items);
    for run in items.chunk_by_mut(tied) {
        for item in run.iter_mut() {
            let answer = state.ask(item);
            item.sum = from_fn(|k| item.sum[k] + answer[k]);
        }
        for item in run.iter().filter(|item| item.folds) {
            state.tell(item);
        }
    }
    state.clear(items);
    for run in items.chunk_by_mut(tied).rev() {
        for item in run.iter_mut().filter(|item| !item.folds) {
            let answer = state.ask(item);
            item.sum = from_fn(|k| item.sum[k] + W::DOWNWARDS * answer[k]);
        }
        for item in run.iter().filter(|item| item.folds) {
            state.tell(item);
        }
    }
}

/// g = 1{y1 ≠ y2}.
pub struct Untied(pub usize);

/// g = |y1 − y2|.
pub struct Distances(pub usize);

/// g = s(a1 − a2)·s(b1 − b2).
pub struct Signs(pub [usize; 2]);

impl Walk for Untied {
    type State<const D: usize> = Weight<D, false>;

    fn columns(&self) -> (usize, Option<usize>) {
        (self.0, None)
    }
}

impl Walk for Distances {
    type State<const D: usize> = Weight<D, true>;

    fn columns(&self) -> (usize, Option<usize>) {
        (self.0, None)
    }
}

impl Walk for Signs {
    type State<const D: usize> = SignTree<D>;
    const DOWNWARDS: f64 = -1.0;

    fn columns(&self) -> (usize, Option<usize>) {
        (self.0[0], Some(self.0[1]))
    }
}

/// The weight passed and, with `DISTANCE`, its weighted distance from the last value.
pub struct Weight<const D: usize, const DISTANCE: bool> {
    weight: [f64; D],
    distance: [f64; D],
    last: f64,
}

impl<const D: usize, const DISTANCE: bool> Default for Weight<D, DISTANCE> {
    fn default() -> Self {
        Self { weight: [0.0; D], distance: [0.0; D], last: 0.0 }
    }
}

impl<const D: usize, const DISTANCE: bool> Passed<D> for Weight<D, DISTANCE> {
    fn clear(&mut self, _: &[Item<D>]) {
        *self = Self::default();
    }

    #[inline(always)]
    fn ask(&self, item: &Item<D>) -> [f64; D] {
        let gap = (item.value - self.last).abs();
        if DISTANCE { from_fn(|k| self.distance[k] + self.weight[k] * gap) } else { self.weight }
    }

    #[inline(always)]
    fn tell(&mut self, item: &Item<D>) {
        (self.distance, self.last) = (self.ask(item), item.value);
        self.weight = from_fn(|k| self.weight[k] + item.weight[k]);
    }
}

impl<const D: usize> Passed<D> for SignTree<D> {
    fn clear(&mut self, items: &[Item<D>]) {
        self.clear(n_keys(items));
    }

    #[inline(always)]
    fn ask(&self, item: &Item<D>) -> [f64; D] {
        self.ask(item.key)
    }

    #[inline(always)]
    fn tell(&mut self, item: &Item<D>) {
        self.add(item.key, item.weight);
    }
}

/// Any g, by its values on all the pairs. O(m) for each row.
pub struct Evaluated<'a>(pub &'a dyn Integrand);

/// Up to this many items have g evaluated on all their pairs at once, since a call may be costly.
/// Their keys are then places in that table.
const TABLE_LEN: usize = 128;
const NOT_IN_TABLE: u32 = u32::MAX;

impl Evaluated<'_> {
    /// g of each of the first rows with each of the second, as (first, second).
    fn tile(&self, stretch: &Stretch, rows: [&[u32]; 2]) -> Result<Vec<f64>> {
        let [first, second] = rows.map(|rows| {
            let columns = self.0.columns().iter().map(|&column| stretch.y(column));
            columns.flat_map(|y| rows.iter().map(|&row| y[row as usize])).collect_vec()
        });
        let mut values = vec![0.0; rows[0].len() * rows[1].len()];
        self.0.fill(&first, &second, false, &mut values)?;
        if !self.0.is_symmetric() {
            let mut swapped = vec![0.0; values.len()];
            self.0.fill(&second, &first, false, &mut swapped)?;
            for (i, values) in values.chunks_mut(rows[1].len()).enumerate() {
                let others = swapped[i..].iter().step_by(rows[0].len());
                values.iter_mut().zip(others).for_each(|(g, other)| *g = 0.5 * *g + 0.5 * other);
            }
        }
        Ok(values)
    }
}

impl Interaction for Evaluated<'_> {
    type Scratch<const D: usize> = Vec<f64>;

    fn rows(&self, stretch: &Stretch) -> Vec<(u32, u32, f64)> {
        (0..stretch.n_rows() as u32).map(|row| (row, NOT_IN_TABLE, 0.0)).collect()
    }

    fn meet<const D: usize>(
        &self,
        stretch: &Stretch,
        items: &mut [Item<D>],
        table: &mut Vec<f64>,
    ) -> Result<()> {
        let rows = |items: &[Item<D>]| items.iter().map(|item| item.row).collect_vec();
        if items.len() <= TABLE_LEN && items[0].key == NOT_IN_TABLE {
            *table = self.tile(stretch, [&rows(items); 2].map(|rows| &rows[..]))?;
            items.iter_mut().zip(0..).for_each(|(item, place)| item.key = place);
        }
        // The items are in the order of their rows, so those that fold are consecutive.
        let first = items.iter().position(|item| item.folds).unwrap_or_default();
        let folding = items[first..].iter().take_while(|item| item.folds).copied().collect_vec();
        // One that folds meets only those before it, and so never itself.
        let n_met = |item: &Item<D>, part: &[Item<D>]| {
            if item.folds { part.partition_point(|other| other.row < item.row) } else { part.len() }
        };
        if items[0].key != NOT_IN_TABLE {
            let width = table.len().isqrt();
            for item in items {
                let (values, met) = (&table[item.key as usize * width..], n_met(item, &folding));
                add_products(item, &folding[..met], &values[folding[0].key as usize..]);
            }
            return Ok(());
        }
        for part in folding.chunks(self.0.tile_len().isqrt()) {
            let heads = pieces(0..items.len(), self.0.tile_len() / part.len());
            for heads in heads.take_while(|_| stretch.monitor.running()) {
                let heads = &mut items[heads];
                let values = self.tile(stretch, [&rows(heads), &rows(part)])?;
                for (item, values) in heads.iter_mut().zip(values.chunks(part.len())) {
                    add_products(item, &part[..n_met(item, part)], values);
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn add_products<const D: usize>(item: &mut Item<D>, others: &[Item<D>], values: &[f64]) {
    let pairs = others.iter().zip(values);
    item.sum = pairs.fold(item.sum, |sum, (other, g)| from_fn(|k| sum[k] + other.weight[k] * g));
}
