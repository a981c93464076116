//! Sums under flat weights, updated as each row enters and leaves.

use std::ops::Range;

use multiversion::multiversion;

use super::counter::{Counter, follow};
use super::discordance::{self, Nearby, Strips};
use super::stretch::Stretch;
use crate::lanes::{LANES, Lanes};

/// Up to this many rows, a pass over the window for each row beats halving.
pub const LONGEST_FOR_DISTANCES: usize = 4000;

/// How many rows of the window have each level.
struct Ties<'a> {
    levels: &'a [u32],
    counts: Vec<u32>,
}

impl Counter for Ties<'_> {
    #[inline(always)]
    fn count<const ENTERS: bool>(&mut self, row: usize, _: Range<usize>) -> i64 {
        let count = &mut self.counts[self.levels[row] as usize];
        *count = if ENTERS { *count + 1 } else { *count - 1 };
        i64::from(*count) - i64::from(ENTERS)
    }
}

/// Adds each window's tied pairs, times `factor`, to `out`.
fn add_ties(stretch: &Stretch, levels: &[u32], factor: f64, out: &mut [f64]) {
    let ties = Ties { levels, counts: vec![0; levels.len()] };
    follow(stretch, ties, out, |_, tied, out| *out += factor * tied);
}

/// Turns a count that falls short of all the pairs into a share of them.
fn share_of_pairs(stretch: &Stretch, out: &mut [f64]) {
    for (&[start, end], out) in stretch.windows.iter().zip(out) {
        let pairs = f64::from(end - start) * (f64::from(end - start) - 1.0) / 2.0;
        *out = (pairs - *out) / pairs;
    }
}

pub fn untied(stretch: &Stretch, column: usize, out: &mut [f64]) {
    out.fill(0.0);
    add_ties(stretch, &stretch.ranked(column).levels(), 1.0, out);
    share_of_pairs(stretch, out);
}

/// Concordant less discordant pairs are all pairs, less the tied ones and twice the discordant.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn kendall(stretch: &Stretch, columns: [usize; 2], out: &mut [f64]) {
    let [a, b] = columns.map(|column| stretch.ranked(column));
    let orders = [discordance::order_by(a, b), discordance::order_by(b, a)];
    let orders = [&orders[0][..], &orders[1][..]];
    let twice = |_, discordant, out: &mut f64| *out = 2.0 * discordant;
    match stretch.longest() {
        0..=257 => follow(stretch, Nearby::<9>::new(orders), out, twice),
        258..=769 => follow(stretch, Nearby::<25>::new(orders), out, twice),
        _ => follow(stretch, Strips::new(orders), out, twice),
    }
    let levels = [a, b].map(|column| column.has_ties().then(|| column.levels()));
    levels.iter().flatten().for_each(|levels| add_ties(stretch, levels, 1.0, out));
    if let [Some(a), Some(b)] = &levels {
        let mut both = vec![0; a.len()];
        for pair in orders[0].windows(2) {
            let (last, row) = (pair[0] as usize, pair[1] as usize);
            both[row] = both[last] + u32::from((a[last], b[last]) != (a[row], b[row]));
        }
        add_ties(stretch, &both, -1.0, out);
    }
    share_of_pairs(stretch, out);
}

/// For two columns: each row's level, and Σ s(its level − level) over the rest of its window.
struct SignedRanks {
    levels: [Vec<u32>; 2],
    ranks: [Vec<i32>; 2],
}

impl Counter for SignedRanks {
    /// Σ s(a1 − a2)·s(b1 − b3) over the triples that hold `row`. O(m).
    #[inline(always)]
    fn count<const ENTERS: bool>(&mut self, row: usize, others: Range<usize>) -> i64 {
        let ([levels_a, levels_b], [ranks_a, ranks_b]) = (&self.levels, &mut self.ranks);
        let sign = |x: u32, y: u32| i32::from(x > y) - i32::from(x < y);
        let (own_a, own_b, mut totals) = (levels_a[row], levels_b[row], [0i64; 3]);
        // Short enough for sums of 32 bits, which are twice as fast.
        let len = (i32::MAX as usize / (2 * others.len() + 1)).max(1);
        for part in crate::data::pieces(others, len) {
            let levels = levels_a[part.clone()].iter().zip(&levels_b[part.clone()]);
            let ranks = ranks_a[part.clone()].iter_mut().zip(&mut ranks_b[part]);
            let (mut as_first, mut sum_a, mut sum_b) = (0, 0, 0);
            for ((&a, &b), (rank_a, rank_b)) in levels.zip(ranks) {
                let (a, b) = (sign(a, own_a), sign(b, own_b));
                let without = if ENTERS { (*rank_a, *rank_b) } else { (*rank_a - a, *rank_b - b) };
                (*rank_a, *rank_b) = if ENTERS { (*rank_a + a, *rank_b + b) } else { without };
                as_first += a * (without.1 - b) + b * without.0;
                (sum_a, sum_b) = (sum_a + a, sum_b + b);
            }
            totals.iter_mut().zip([as_first, sum_a, sum_b]).for_each(|(t, x)| *t += i64::from(x));
        }
        (ranks_a[row], ranks_b[row]) = (-totals[1] as i32, -totals[2] as i32);
        totals[0] + totals[1] * totals[2]
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn spearman(stretch: &Stretch, columns: [usize; 2], out: &mut [f64]) {
    if columns[0] == columns[1] && !stretch.ranked(columns[0]).has_ties() {
        // Of three different values, the first is an extreme in two orders out of three.
        return out.fill(1.0 / 3.0);
    }
    let levels = columns.map(|column| stretch.ranked(column).levels());
    let counter = SignedRanks { levels, ranks: [0, 1].map(|_| vec![0; stretch.n_rows()]) };
    follow(stretch, counter, out, |m, total, out| *out = total / (m * (m - 1.0) * (m - 2.0)));
}

/// The mean of |y1 − y2|. Each row keeps its distance from the later ones, and leaves with it.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn distances(stretch: &Stretch, column: usize, out: &mut [f64]) {
    let y = stretch.y(column);
    let (mut kept, mut next) = (vec![0.0; y.len()], 0);
    for (&[start, end], out) in stretch.windows.iter().zip(out) {
        let rows = start as usize..end as usize;
        for row in next.max(rows.start)..rows.end {
            let pairs = kept[rows.start..row].iter_mut().zip(&y[rows.start..row]);
            pairs.for_each(|(kept, other)| *kept += (other - y[row]).abs());
        }
        next = rows.end;
        let (eights, rest) = kept[rows.clone()].as_chunks::<LANES>();
        let total = eights.iter().fold(Lanes::ZERO, |total, &eight| total + Lanes(eight));
        let m = rows.len() as f64;
        *out = total.0.iter().chain(rest).sum::<f64>() / (m * (m - 1.0) / 2.0);
    }
}
