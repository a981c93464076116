//! Σ w·a·b for each column a of one set and b of another.
//!
//! The columns are centred and weighted a chunk at a time, into buffers that stay in the cache. A
//! general matrix product would need whole copies first, and would then repack them.

use std::ops::Range;

use itertools::{Itertools, iproduct};
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use ndarray::{Array2, aview1, s};

use crate::data::pieces;
use crate::dots::{MOST_OTHERS, ROWS, dots};
use crate::lanes::{LANES, Lanes};
use crate::parallel::Monitor;

/// A task takes so many columns of each set and so many rows, a chunk at a time.
const PANEL: usize = 216;
const TASK_ROWS: usize = 1 << 14;
const CHUNK: usize = 256;

/// Off a power of two, so that the columns fall in different sets of the cache.
const STRIDE: usize = CHUNK + LANES;

#[derive(Clone, Copy)]
pub struct Centred<'a> {
    pub values: &'a [f64],
    pub centre: f64,
}

/// (left, right). Without `right` the left columns meet each other, and what lies below the
/// diagonal is not to be used.
pub fn products(
    left: &[Centred],
    right: Option<&[Centred]>,
    weights: &[f64],
    monitor: &Monitor,
) -> Array2<f64> {
    let (square, right) = (right.is_none(), right.unwrap_or(left));
    let panels = |len| pieces(0..len, PANEL).collect_vec();
    let pairs = iproduct!(panels(left.len()), panels(right.len()));
    let found = monitor.map(pairs.filter(|(a, b)| !square || a.start <= b.start), |(a, b)| {
        let parts = monitor.map(pieces(0..weights.len(), TASK_ROWS), |rows| {
            panel(&left[a.clone()], &right[b.clone()], weights, rows, square && a == b)
        });
        (parts.into_iter().reduce(|total, part| total + part), a, b)
    });
    let mut all = Array2::zeros((left.len(), right.len()));
    for (total, a, b) in found {
        total.inspect(|total| all.slice_mut(s![a, b]).assign(total));
    }
    all
}

#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn panel(
    left: &[Centred],
    right: &[Centred],
    weights: &[f64],
    rows: Range<usize>,
    square: bool,
) -> Array2<f64> {
    const FUSED: bool = target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
    let mut totals = vec![0.0; left.len() * right.len()];
    let mut buffer = vec![0.0; (MOST_OTHERS + right.len().next_multiple_of(ROWS) + 1) * STRIDE];
    let aligned = buffer.as_ptr().align_offset(LANES * size_of::<f64>()).min(LANES);
    let (weighted, centred) = buffer[aligned..].split_at_mut(MOST_OTHERS * STRIDE);
    for rows in pieces(rows, CHUNK) {
        let len = rows.len();
        for (out, column) in centred.chunks_mut(STRIDE).zip(right) {
            let values = &column.values[rows.clone()];
            out.iter_mut().zip(values).for_each(|(out, value)| *out = value - column.centre);
        }
        for lefts in pieces(0..left.len(), MOST_OTHERS) {
            for (out, column) in weighted.chunks_mut(STRIDE).zip(&left[lefts.clone()]) {
                let pairs = column.values[rows.clone()].iter().zip(&weights[rows.clone()]);
                out.iter_mut().zip(pairs).for_each(|(out, (v, w))| *out = (v - column.centre) * w);
            }
            let first = if square { lefts.start / ROWS * ROWS } else { 0 };
            for rights in pieces(first..right.len(), ROWS) {
                let found = dots::<MOST_OTHERS, 1, FUSED>(
                    columns(&centred[rights.start * STRIDE..], len),
                    columns(weighted, len),
                );
                for (i, found) in lefts.clone().zip(found) {
                    let totals = &mut totals[i * right.len()..][rights.clone()];
                    totals.iter_mut().zip(found).for_each(|(total, dot)| *total += dot);
                }
            }
        }
    }
    Array2::from_shape_vec((left.len(), right.len()), totals).expect("whole rows")
}

#[inline(always)]
fn columns<const N: usize>(buffer: &[f64], len: usize) -> [&[f64]; N] {
    let mut columns = [buffer; N];
    columns.iter_mut().zip(0..).for_each(|(column, j)| *column = &buffer[j * STRIDE..][..len]);
    columns
}

/// Σ w·a·b for two columns alone.
pub fn product(a: Centred, b: Centred, weights: &[f64]) -> f64 {
    let rows = a.values.iter().zip(b.values).zip(weights);
    aview1(&rows.map(|((x, y), w)| (x - a.centre) * w * (y - b.centre)).collect_vec()).sum()
}

/// Σ w·a.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn weighted_sum(a: Centred, weights: &[f64]) -> f64 {
    let ((values, rest), (weights, rest_weights)) = (a.values.as_chunks(), weights.as_chunks());
    let mut sums = Lanes::ZERO;
    for (&values, &weights) in values.iter().zip(weights) {
        sums += (Lanes(values) - a.centre) * Lanes(weights);
    }
    let rest = rest.iter().zip(rest_weights).map(|(value, w)| (value - a.centre) * w);
    sums.0.into_iter().chain(rest).sum()
}
