//! A sum over pairs in every window, under any weights and without subtraction.
//!
//! The windows are halved again and again. A row that all of a half's windows hold is folded into
//! a few sums, and each row that only some of them hold keeps its own sum with the folded ones.
//! Such rows are about as many as the windows, so each level of halving passes over them once.

use std::array::from_fn;
use std::ops::Range;

use super::stretch::{Evaluation, Stretch};
use crate::error::Result;

/// A row that some of a run of windows hold.
#[derive(Clone, Copy)]
pub struct Item<const D: usize> {
    pub row: u32,
    /// `key` and `value` are the interaction's own.
    pub key: u32,
    pub value: f64,
    /// Whether it is to be folded now.
    pub folds: bool,
    pub weight: [f64; D],
    /// Σ weight·g with the rows folded so far.
    pub sum: [f64; D],
}

/// A g of order 2, averaged over both orders of its arguments.
pub trait Interaction {
    type Scratch<const D: usize>: Default;

    /// Each row with its key and value, in the order that `meet` needs them.
    fn rows(&self, stretch: &Stretch) -> Vec<(u32, u32, f64)>;

    /// Adds weight·g of the items that fold to the sum of each other item. Of two that both fold,
    /// only one gets the other's.
    fn meet<const D: usize>(
        &self,
        stretch: &Stretch,
        items: &mut [Item<D>],
        scratch: &mut Self::Scratch<D>,
    ) -> Result<()>;
}

pub fn means(stretch: &Stretch, g: &impl Interaction, out: &mut [f64]) -> Result<()> {
    match stretch.n_coefficients() {
        1 => Halving::<_, 1>::run(stretch, g, out),
        3 => Halving::<_, 3>::run(stretch, g, out),
        _ => Halving::<_, 5>::run(stretch, g, out),
    }
}

/// Sums over the folded rows, as polynomials in a window's offset. Those over pairs have one
/// index for the powers of each row.
#[derive(Clone, Copy)]
struct Folded<const D: usize> {
    weight: [f64; D],
    mass: [[f64; D]; D],
    total: [[f64; D]; D],
}

impl<const D: usize> Folded<D> {
    #[inline(always)]
    fn add(&mut self, Item { weight, sum, .. }: &Item<D>) {
        for (k, own) in weight.iter().enumerate() {
            self.mass[k] = from_fn(|l| self.mass[k][l] + own * self.weight[l]);
            self.total[k] = from_fn(|l| self.total[k][l] + own * sum[l]);
        }
        self.weight = from_fn(|l| self.weight[l] + weight[l]);
    }

    fn mean(&self, offset: f64) -> f64 {
        let at = |table: &[[f64; D]; D]| {
            let rows = table.map(|row| Evaluation::new(row.into_iter(), offset));
            let across =
                |part: fn(&Evaluation) -> f64| Evaluation::new(rows.iter().map(part), offset);
            Evaluation { value: across(|row| row.value).value, size: across(|row| row.size).size }
        };
        let mass = at(&self.mass).exact();
        if mass.is_normal() { at(&self.total).exact() / mass } else { f64::NAN }
    }
}

struct Halving<'a, G: Interaction, const D: usize> {
    stretch: &'a Stretch<'a>,
    g: &'a G,
    scratch: G::Scratch<D>,
    /// Buffers to use again, one for each depth.
    spare: Vec<Vec<Item<D>>>,
    out: &'a mut [f64],
}

impl<'a, G: Interaction, const D: usize> Halving<'a, G, D> {
    fn run(stretch: &'a Stretch<'a>, g: &'a G, out: &'a mut [f64]) -> Result<()> {
        let weights = stretch.weights::<D>();
        let item = |(row, key, value): (u32, u32, f64)| Item {
            row,
            key,
            value,
            folds: false,
            weight: weights[row as usize],
            sum: [0.0; D],
        };
        let items: Vec<_> = g.rows(stretch).into_iter().map(item).collect();
        let nothing = Folded { weight: [0.0; D], mass: [[0.0; D]; D], total: [[0.0; D]; D] };
        let windows = 0..out.len();
        Self { stretch, g, scratch: Default::default(), spare: Vec::new(), out }
            .descend(windows, &items, nothing)
    }

    /// `parent` holds the items of a run that includes these windows.
    fn descend(
        &mut self,
        windows: Range<usize>,
        parent: &[Item<D>],
        mut folded: Folded<D>,
    ) -> Result<()> {
        let [first, last] = [windows.start, windows.end - 1].map(|w| self.stretch.windows[w]);
        let within = |row: u32, start: u32, end: u32| (start <= row) & (row < end);
        let mut buffer = self.spare.pop().unwrap_or_default();
        if buffer.len() < parent.len() {
            buffer.extend_from_slice(&parent[buffer.len()..]);
        }
        // Writing every item and advancing only past the wanted ones avoids a random branch.
        let (mut count, mut n_folding) = (0, 0);
        for item in parent {
            let (kept, folds) = (
                !item.folds & within(item.row, first[0], last[1]),
                within(item.row, last[0], first[1]),
            );
            buffer[count] = Item { folds, ..*item };
            count += usize::from(kept);
            n_folding += usize::from(kept & folds);
        }
        let items = &mut buffer[..count];
        if n_folding > 0 {
            self.g.meet(self.stretch, items, &mut self.scratch)?;
            items.iter().filter(|item| item.folds).for_each(|item| folded.add(item));
        }
        if n_folding == count {
            windows.for_each(|window| self.out[window] = folded.mean(self.stretch.offset(window)));
        } else if self.stretch.monitor.running() {
            let middle = windows.start.midpoint(windows.end);
            self.descend(windows.start..middle, items, folded)?;
            self.descend(middle..windows.end, items, folded)?;
        }
        self.spare.push(buffer);
        Ok(())
    }
}
