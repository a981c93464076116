//! Weighted sums over runs of rows on which every window's kernel is one parabola.
//!
//! With t going from 0 to 1 along a run, a weight is a + b·t + c·t². Three sums over the rows then
//! serve all eight windows.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::{Kernel, Weights};
use crate::data::overlap;
use crate::lanes::{CHUNK, LANES, Lanes, add_outer, dot, fused, prefetch_at};

/// The most rows in a run, so that they stay in the first-level cache between its sums.
const RUN_LEN: usize = 8 * CHUNK;

/// Windows of fewer rows are mostly edges, where runs are short.
const FEWEST_ROWS: usize = 16 * CHUNK;

/// Within a run a window's weights differ by about this factor at most, so that neither the
/// powers of t nor centring y on any of its rows costs digits.
const EVENNESS: f64 = 4.0;

/// Eight Epanechnikov or uniform windows along one covariate.
pub struct Parabolas<'a> {
    weights: &'a Weights<'a>,
    z: &'a [f64],
    rows: [Range<usize>; LANES],
    /// The factor of −z² in each kernel is the square of this.
    steepness: Lanes,
}

pub enum Piece<'a, const N: usize> {
    Run(&'a Run<'a, N>),
    /// At most a chunk of rows, to be weighed one by one.
    Rows(Range<usize>),
}

/// A whole number of eights of rows.
pub struct Run<'a, const N: usize = 1> {
    rows: Range<usize>,
    t: &'a [Lanes],
    /// The factors of 1, t and t², for each group of windows.
    factors: [[Lanes; 3]; N],
}

impl<'a> Parabolas<'a> {
    pub fn new(weights: &'a Weights<'a>) -> Option<Self> {
        let steepness =
            match weights.plain_kernel().filter(|_| weights.span().len() >= FEWEST_ROWS)? {
                Kernel::Epanechnikov => weights.collect(|window| window.place.bandwidth[0].recip()),
                Kernel::Uniform => Lanes::ZERO,
                _ => return None,
            };
        let rows = std::array::from_fn(|lane| weights.rows_of(lane));
        Some(Self { weights, z: &weights.frame.z[0], rows, steepness })
    }

    /// A row of the largest weight in each window, and that weight.
    pub fn peaks(&self) -> ([usize; LANES], Lanes) {
        let (mut rows, mut largest) = ([0; LANES], Lanes::ZERO);
        for lane in 0..LANES {
            let centre = self.weights.window(lane).place.centre[0];
            let next = self.z.partition_point(|&z| z < centre);
            for row in
                [next.wrapping_sub(1), next].into_iter().filter(|row| self.rows[lane].contains(row))
            {
                let weight = self.weights.at(row)[lane];
                if weight > largest[lane] {
                    (rows[lane], largest[lane]) = (row, weight);
                }
            }
        }
        (rows, largest)
    }

    /// Visits, in order, the rows within the span of every group. No run holds any of those `apart`.
    pub fn for_pieces<const N: usize>(
        groups: [&Self; N],
        apart: &[usize],
        mut visit: impl FnMut(Piece<N>),
    ) {
        let (Self { weights, z, .. }, spans) =
            (groups[0], groups.map(|group| group.weights.span()));
        let shared = spans.iter().fold(weights.span(), |shared, span| overlap(&shared, span));
        let edges = groups.iter().flat_map(|group| &group.rows).flat_map(|at| [at.start, at.end]);
        let cuts = edges.chain(apart.iter().flat_map(|&row| [row, row + 1]));
        let cuts = cuts.map(|row| row.clamp(shared.start, shared.end)).sorted().dedup();
        let mut t = [Lanes::ZERO; RUN_LEN / LANES];
        for (mut start, end) in cuts.tuple_windows() {
            while start < end && weights.frame.monitor.running() {
                let halvings =
                    std::iter::successors(Some(RUN_LEN.min(end - start)), |len| Some(len / 2));
                let mut lens =
                    halvings.map(|len| len / LANES * LANES).take_while(|&len| 2 * len >= CHUNK);
                let with_factors = |len| {
                    let mut all = [[Lanes::ZERO; 3]; N];
                    for (factors, group) in all.iter_mut().zip(groups) {
                        *factors = group.factors(start..start + len)?;
                    }
                    Some((len, all))
                };
                if let Some((len, factors)) = lens.find_map(with_factors) {
                    let (rows, t) = (start..start + len, &mut t[..len / LANES]);
                    fill_fractions(&z[rows.clone()], t);
                    visit(Piece::Run(&Run { rows, t, factors }));
                    start += len;
                } else {
                    let rows = start..end.min(start + CHUNK);
                    start = rows.end;
                    visit(Piece::Rows(rows));
                }
            }
        }
    }

    /// Those of a run over rows that no window's edge divides, unless their weights are uneven.
    fn factors(&self, rows: Range<usize>) -> Option<[Lanes; 3]> {
        let inside = Lanes::from_fn(|lane| f64::from(self.rows[lane].contains(&rows.start)));
        let (first, last) =
            (self.weights.at(rows.start) * inside, self.weights.at(rows.end - 1) * inside);
        let width = self.z[rows.end - 1] - self.z[rows.start];
        let bulge = self.steepness.zip(inside, |steepness, inside| {
            if inside > 0.0 { (steepness * width).powi(2) } else { 0.0 }
        });
        let (least, most) = (first.min(last) * EVENNESS, first.max(last) + bulge * 0.25);
        let scalable = width == 0.0 || width.recip().is_normal();
        (scalable && (0..LANES).all(|lane| most[lane] <= least[lane])).then_some([
            first,
            last - first + bulge,
            bulge * -1.0,
        ])
    }
}

impl<const N: usize> Run<'_, N> {
    /// Σw, Σw·t and Σw·t², for the last group.
    fn weighted_powers(&self) -> [Lanes; 3] {
        let ([a, b, c], [t, t2, t3, t4]) =
            (self.factors[N - 1], power_sums(self.t).map(Lanes::sum));
        let sums = [self.rows.len() as f64, t, t2, t3, t4];
        [0, 1, 2].map(|k| a * sums[k] + b * sums[k + 1] + c * sums[k + 2])
    }
}

impl Run<'_, 2> {
    /// Adds Σ first[i]·second[j] to `table[i][j]`, for the weights of the two groups.
    pub fn add_products(&self, table: &mut [Lanes]) {
        add_outer(&self.factors[0], self.weighted_powers().iter(), table);
    }
}

impl Run<'_> {
    /// Σw and Σw².
    pub fn powers(&self) -> [Lanes; 2] {
        let sums = self.weighted_powers();
        [sums[0], dot(&self.factors[0], &sums)]
    }

    /// A column's value at the middle row.
    pub fn middle(&self, column: &[f64]) -> f64 {
        column[self.rows.start + self.rows.len() / 2]
    }

    /// Σw times the product of some columns, each less its middle value.
    pub fn moment<const K: usize>(&self, columns: [&[f64]; K]) -> Lanes {
        let eights = columns.map(|column| column[self.rows.clone()].as_chunks().0);
        let sums = moments(self.t, eights, columns.map(|column| self.middle(column)));
        (0..3).fold(Lanes::ZERO, |total, i| total + self.factors[0][i] * sums[i].sum())
    }
}

// From here on the lanes are eight rows.

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn fill_fractions(z: &[f64], out: &mut [Lanes]) {
    let (start, width) = (z[0], z[z.len() - 1] - z[0]);
    let scale = if width > 0.0 { width.recip() } else { 0.0 };
    for (i, (out, &eight)) in out.iter_mut().zip(z.as_chunks().0).enumerate() {
        prefetch_at(z, LANES * i + RUN_LEN / 4);
        *out = (Lanes(eight) - start) * scale;
    }
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn power_sums(t: &[Lanes]) -> [Lanes; 4] {
    let [mut first, mut second, mut third, mut fourth] = [Lanes::ZERO; 4];
    for &t in t {
        let square = t * t;
        (first, second) = (first + t, second + square);
        third = fused!().mul_add(square, t, third);
        fourth = fused!().mul_add(square, square, fourth);
    }
    [first, second, third, fourth]
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn moments<const K: usize>(
    t: &[Lanes],
    columns: [&[[f64; LANES]]; K],
    centres: [f64; K],
) -> [Lanes; 3] {
    let [mut plain, mut first, mut second] = [Lanes::ZERO; 3];
    for (i, &t) in t.iter().enumerate() {
        prefetch_at(columns[0], i + RUN_LEN / LANES / 4);
        let mut product = Lanes(columns[0][i]) - centres[0];
        for k in 1..K {
            product *= Lanes(columns[k][i]) - centres[k];
        }
        let with_t = product * t;
        (plain, first) = (plain + product, first + with_t);
        second = fused!().mul_add(with_t, t, second);
    }
    [plain, first, second]
}
