//! g = a1·b1 − a1·b2 and g = a1, from each window's moments. O(m).
//!
//! The first is zero on a repeated row, so the sum over distinct rows is the sum over all pairs.
//! Centring on the anchor removes any offset, and takes a dominant row out of the moments.

use std::ops::Range;

use multiversion::multiversion;

use super::Term;
use crate::engine::Formula;
use crate::lanes::{LANES, Lanes};
use crate::plan::{Batch, Layout, Tile};
use crate::sum::{Partials, Sum};
use crate::windows::Group;

pub fn term(a: usize, b: usize, diagonal: bool) -> Term {
    let general = if diagonal {
        // The average of g over both orders, in which an offset cancels exactly.
        let g = Formula::new([a, b], |[[a1, b1], [a2, b2]]| 0.5 * (a1 - a2) * (b1 - b2));
        Term::general(g.symmetric())
    } else {
        Term::general(Formula::new([a, b], |[[a1, b1], [_, b2]]| a1 * (b1 - b2)))
    };
    general.with_fast(Covariance { columns: [a, b] })
}

struct Covariance {
    columns: [usize; 2],
}

/// Values that go with 1, a, b and a·b, where a and b are measured from their centres.
#[derive(Default)]
struct Bilinear {
    centres: [Lanes; 2],
    one: Lanes,
    a: Lanes,
    b: Lanes,
    ab: Lanes,
}

impl Bilinear {
    /// Of moments: Σw·a and Σw·a·b with a measured from 0.
    fn with_raw_a(&self) -> (Lanes, Lanes) {
        (self.a + self.centres[0] * self.one, self.ab + self.centres[0] * self.b)
    }

    /// Other values about the same centres.
    fn form(&self, [one, a, b, ab]: [Lanes; 4]) -> Self {
        Self { centres: self.centres, one, a, b, ab }
    }

    fn moments(batch: &Batch, points: &Group, columns: [usize; 2]) -> Self {
        let windows = points.map(|point| &batch.windows.each[point as usize]);
        let pair = windows[0].y_moments.partition_point(|moments| moments.columns < columns);
        // A call that was stopped early has none.
        let sum =
            |lane: usize, i: usize| windows[lane].y_moments.get(pair).map_or(0.0, |m| m.sums[i]);
        let [a, b, ab] = [0, 1, 2].map(|i| Lanes::from_fn(|lane| sum(lane, i)));
        let centre =
            |column| Lanes::from_fn(|lane| batch.frame.sample.y(column)[windows[lane].anchor]);
        Self {
            centres: columns.map(centre),
            one: Lanes::from_fn(|lane| windows[lane].total()),
            a,
            b,
            ab,
        }
    }
}

impl Sum for Covariance {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let mut totals = Vec::new();
        for tile in batch.tiles {
            let first = Bilinear::moments(batch, &tile.slots[0], self.columns);
            if batch.layout == Layout::Diagonal {
                totals.push(first.one * first.ab - first.a * first.b);
                continue;
            }
            let (second, (raw_a, raw_ab)) =
                (Bilinear::moments(batch, &tile.slots[1], self.columns), first.with_raw_a());
            totals.extend((0..LANES).map(|p| {
                let shift = second.centres[1] - first.centres[1][p];
                second.one * raw_ab[p] - (second.b + shift * second.one) * raw_a[p]
            }));
        }
        totals
    }

    fn moment_columns(&self) -> Option<[usize; 2]> {
        Some(self.columns)
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let [a, b] = self.columns.map(|column| batch.frame.y(column));
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            let m = Bilinear::moments(batch, &tile.slots[0], self.columns);
            let form = m.form([m.ab, m.b * -1.0, m.a * -1.0, m.one].map(|it| it * scale));
            add_form(&form, [&a, &b], &mut out[0]);
        }
    }

    fn crossed_partials(
        &self,
        batch: &Batch,
        slot: usize,
        other: &Group,
        rows: Range<usize>,
    ) -> Option<Vec<Lanes>> {
        let m = Bilinear::moments(batch, other, self.columns);
        let (raw_a, raw_ab) = m.with_raw_a();
        let form = m.form(match slot {
            0 => [m.centres[0] * m.b * -1.0, m.b * -1.0, m.centres[0] * m.one, m.one],
            _ => [raw_ab, Lanes::ZERO, raw_a * -1.0, Lanes::ZERO],
        });
        let [a, b] = self.columns.map(|column| batch.frame.y(column));
        let mut out = vec![Lanes::ZERO; rows.len()];
        add_form(&form, [&a[rows.clone()], &b[rows]], &mut out);
        Some(out)
    }
}

/// The mean of a column.
pub struct Mean(pub usize);

impl Sum for Mean {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let moments = |tile: &Tile| Bilinear::moments(batch, &tile.slots[0], [self.0; 2]);
        batch.tiles.iter().map(|tile| moments(tile).with_raw_a().0).collect()
    }

    fn moment_columns(&self) -> Option<[usize; 2]> {
        Some([self.0; 2])
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let y = batch.frame.y(self.0);
        for (&scale, out) in scales.iter().zip(out) {
            add_form(&Bilinear { a: scale, ..Bilinear::default() }, [&y, &y], &mut out[0]);
        }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_form(form: &Bilinear, y: [&[f64]; 2], out: &mut [Lanes]) {
    for ((out, &a), &b) in out.iter_mut().zip(y[0]).zip(y[1]) {
        let (a, b) = (Lanes::splat(a) - form.centres[0], Lanes::splat(b) - form.centres[1]);
        *out += form.one + form.a * a + (form.b + form.ab * a) * b;
    }
}
