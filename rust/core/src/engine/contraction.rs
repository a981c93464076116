//! Multiplies a tile of g by a few rows of weights.
//!
//! A general matrix product would first repack the tile, which is used only once, and that costs
//! more than the product itself when there are few weights.

use itertools::Itertools;
use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use ndarray::{ArrayView2, ArrayViewMut2};

use super::tails::Span;
use crate::dots::{MOST_OTHERS, ROWS, dots};

/// For each span and each head, adds Σ weights·tile[head, first + columns] to `sums[point, head]`.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
pub fn contract(tile: ArrayView2<f64>, first: usize, spans: &[Span], mut sums: ArrayViewMut2<f64>) {
    const FUSED: bool = target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
    let (n_heads, n_tails) = tile.dim();
    let tile = tile.to_slice().expect("a tile is in row-major order");
    let sums = sums.as_slice_mut().expect("so are its sums");
    // Spans over the same columns share their loads of the tile.
    let alike = spans.chunk_by(|a, b| a.columns == b.columns);
    let groups = alike.flat_map(|spans| spans.chunks(MOST_OTHERS)).collect_vec();
    for top in (0..n_heads).step_by(ROWS) {
        for &group in &groups {
            let mut heads = [tile; ROWS];
            for (i, head) in heads.iter_mut().enumerate() {
                let start = (top + i).min(n_heads - 1) * n_tails + first;
                *head = &tile[start..][group[0].columns.clone()];
            }
            let mut found = [[0.0; ROWS]; MOST_OTHERS];
            match group {
                [a] => [found[0]] = dots::<1, 2, FUSED>(heads, [&a.weights]),
                [a, b] => {
                    [found[0], found[1]] = dots::<2, 1, FUSED>(heads, [&a.weights, &b.weights])
                }
                _ => found = dots::<3, 1, FUSED>(heads, [0, 1, 2].map(|i| &*group[i].weights)),
            }
            for (span, dots) in group.iter().zip(found) {
                let sums = &mut sums[span.point * n_heads..][top..n_heads];
                sums.iter_mut().zip(dots).for_each(|(sum, dot)| *sum += dot);
            }
        }
    }
}
