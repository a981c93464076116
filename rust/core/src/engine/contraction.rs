//! Multiplies a tile of g by a few rows of weights.
//!
//! A general matrix product would first repack the tile, which is used only once, and that costs
//! more than the product itself when there are few weights.

use std::ops::Range;

use multiversion::multiversion;
use multiversion::target::target_cfg_f;
use ndarray::{ArrayView2, ArrayViewMut2};

/// Heads, rows of weights, and numbers in a vector. Their sums fill 12 of the 16 registers.
const HEADS: usize = 4;
const POINTS: usize = 3;
const WIDTH: usize = 4;

/// For each (index, weights) and each head, adds Σ weights·tile[head, tails] to `sums[index, head]`.
#[multiversion(targets("x86_64+avx2+fma"))]
pub fn contract(
    tile: ArrayView2<f64>,
    tails: Range<usize>,
    weights: &[(usize, &[f64])],
    mut sums: ArrayViewMut2<f64>,
) {
    const FUSED: bool = target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64"));
    let (n_heads, n_tails) = tile.dim();
    let tile = tile.to_slice().expect("a tile is in row-major order");
    for first in (0..n_heads).step_by(HEADS) {
        let heads =
            std::array::from_fn(|i| &tile[(first + i).min(n_heads - 1) * n_tails..][tails.clone()]);
        for weights in weights.chunks(POINTS) {
            let mut add = |dots: &[[f64; HEADS]]| {
                for (&(index, _), dots) in weights.iter().zip(dots) {
                    (first..n_heads).zip(dots).for_each(|(head, dot)| sums[(index, head)] += dot);
                }
            };
            match *weights {
                [a] => add(&dots::<1, FUSED>(heads, [a.1])),
                [a, b] => add(&dots::<2, FUSED>(heads, [a.1, b.1])),
                _ => add(&dots::<3, FUSED>(heads, [weights[0].1, weights[1].1, weights[2].1])),
            }
        }
    }
}

#[inline(always)]
fn dots<const N: usize, const FUSED: bool>(
    heads: [&[f64]; HEADS],
    weights: [&[f64]; N],
) -> [[f64; HEADS]; N] {
    let len = heads[0].len();
    let n_vectors = len / WIDTH;
    let head_vectors = heads.map(|head| &head.as_chunks::<WIDTH>().0[..n_vectors]);
    let weight_vectors = weights.map(|weights| &weights.as_chunks::<WIDTH>().0[..n_vectors]);
    let mut sums = [[[0.0; WIDTH]; HEADS]; N];
    for i in 0..n_vectors {
        for head in 0..HEADS {
            let g = head_vectors[head][i];
            for point in 0..N {
                let (w, sum) = (weight_vectors[point][i], &mut sums[point][head]);
                for j in 0..WIDTH {
                    sum[j] = if FUSED { g[j].mul_add(w[j], sum[j]) } else { g[j] * w[j] + sum[j] };
                }
            }
        }
    }
    // Without this barrier the compiler lays the loop out to suit the additions below.
    let sums = std::hint::black_box(sums);
    let mut dots = [[0.0; HEADS]; N];
    for point in 0..N {
        for head in 0..HEADS {
            let [a, b, c, d] = sums[point][head];
            let rest: f64 =
                (n_vectors * WIDTH..len).map(|i| heads[head][i] * weights[point][i]).sum();
            dots[point][head] = (a + b) + (c + d) + rest;
        }
    }
    dots
}
