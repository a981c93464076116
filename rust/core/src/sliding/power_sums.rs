//! The sums behind a [`Moment`] in every window, in O(1) for each row and without subtraction.
//!
//! Windows are taken in blocks that all hold one row, the anchor, at which y is centred. Each
//! window is then the rows from the anchor backwards plus those from it forwards.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::moments::{Moment, mass};
use super::stretch::{Evaluation, Profile, Stretch};
use crate::data::pieces;

/// With the tuples' weight, or the anchor's, below this share of what even weights would give it,
/// the sums would lose as many digits.
const LEAST_SHARE: f64 = 1e-4;

/// The longest polynomial is the fourth power of the biweight kernel, of degree 16.
const MOST_COEFFICIENTS: usize = 17;

type Columns<'a> = [&'a [f64]; 2];

pub fn means<M: Moment<N, R>, const N: usize, const R: usize>(
    moment: &M,
    stretch: &Stretch,
    y: Columns,
    out: &mut [f64],
) {
    match stretch.n_coefficients() {
        1 => trailing_means(moment, stretch, y, out),
        3 => weighted::<M, N, R, 3>(moment, stretch, y, out),
        _ => weighted::<M, N, R, 5>(moment, stretch, y, out),
    }
}

/// For any profile but a parabola.
pub fn trailing_means<M: Moment<N, R>, const N: usize, const R: usize>(
    moment: &M,
    stretch: &Stretch,
    y: Columns,
    out: &mut [f64],
) {
    match stretch.profile() {
        _ if stretch.is_flat() => flat(moment, stretch, y, out),
        Profile::Decay { .. } => decaying(moment, stretch, y, out),
        _ => weighted::<M, N, R, 1>(moment, stretch, y, out),
    }
}

#[inline(always)]
fn deviations([a, b]: Columns, row: usize, centre: [f64; 2]) -> [f64; 2] {
    [a[row] - centre[0], b[row] - centre[1]]
}

/// The end of the block of windows from `first` on that all hold `row`.
fn block_end(stretch: &Stretch, first: usize, row: usize) -> usize {
    first + stretch.windows[first..].partition_point(|&[start, _]| start as usize <= row)
}

#[multiversion(targets("x86_64+avx2"))]
pub fn flat<M: Moment<N, R>, const N: usize, const R: usize>(
    moment: &M,
    stretch: &Stretch,
    y: Columns,
    out: &mut [f64],
) {
    // An odd number of cache lines, so that the sums of a window fall in different sets.
    const PART: usize = 248;
    let mut totals = [[0.0; PART]; N];
    let plus = |a: [f64; N], b: [f64; N]| -> [f64; N] { from_fn(|m| a[m] + b[m]) };
    let (mut first, mut suffixes) = (0, vec![[0.0; N]; stretch.longest()]);
    while first < out.len() {
        let rows = stretch.window(first);
        let Some(anchor) = rows.clone().last() else {
            first += 1;
            continue;
        };
        let (centre, mut sums) = (y.map(|y| y[anchor]), [0.0; N]);
        for (row, suffix) in rows.clone().zip(&mut suffixes[..rows.len()]).rev() {
            sums = plus(sums, M::monomials(deviations(y, row, centre)));
            *suffix = sums;
        }
        let (block, mut next) = (first..block_end(stretch, first, anchor), rows.end);
        let mut prefix = [0.0; N];
        for part in pieces(block.clone(), PART) {
            for (i, &[start, end]) in stretch.windows[part.clone()].iter().enumerate() {
                while next < end as usize {
                    prefix = plus(prefix, M::monomials(deviations(y, next, centre)));
                    next += 1;
                }
                let sums = plus(prefix, suffixes[start as usize - rows.start]);
                (0..N).for_each(|m| totals[m][i % PART] = sums[m]);
            }
            // In a loop of their own, the divisions and roots take a vector of windows at a time.
            for (i, out) in out[part.clone()].iter_mut().enumerate().take(PART) {
                let s = |_, m: usize| totals[m][i];
                *out = moment.value(part.start + i, s, centre[0], mass(M::ORDER, s));
            }
        }
        first = block.end;
    }
}

/// NaN if a few rows dominate.
#[inline(always)]
fn checked_mean<M: Moment<N, R>, const N: usize, const R: usize>(
    moment: &M,
    window: usize,
    sums: &[[f64; N]; R],
    centre: f64,
) -> f64 {
    let s = |r: usize, m: usize| sums[r - 1][m];
    let (mass, even) = (mass(M::ORDER, s), s(1, 0).powi(M::ORDER as i32));
    if mass > LEAST_SHARE * even + f64::MIN_POSITIVE {
        moment.value(window, s, centre, mass)
    } else {
        f64::NAN
    }
}

/// No row ever leaves, so one set of sums fades along the stretch, about its heaviest row.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn decaying<M: Moment<N, R>, const N: usize, const R: usize>(
    moment: &M,
    stretch: &Stretch,
    y: Columns,
    out: &mut [f64],
) {
    let mut sums = [[0.0; N]; R];
    let (mut centre, mut anchor_weight) = (y.map(|y| y[0]), 0.0);
    let (fading, mut next) = (stretch.fading(), 0);
    for (window, (&[_, end], out)) in stretch.windows.iter().zip(out).enumerate() {
        while next < end as usize {
            let row = next;
            next += 1;
            let (factor, weight) = (fading[row], stretch.sample_weight(row));
            anchor_weight *= factor;
            if weight > 2.0 * anchor_weight {
                let by = deviations(y, row, centre).map(|gap| -gap);
                sums.iter_mut().for_each(|sums| *sums = M::shifted(*sums, by));
                (centre, anchor_weight) = (y.map(|y| y[row]), weight);
            }
            let (monomials, mut scales) = (M::monomials(deviations(y, row, centre)), [1.0; 2]);
            for sums in &mut sums {
                scales = [scales[0] * factor, scales[1] * weight];
                *sums = from_fn(|m| sums[m] * scales[0] + monomials[m] * scales[1]);
            }
        }
        *out = checked_mean(moment, window, &sums, centre[0]);
    }
}

/// The sums as polynomials in a window's offset, for each power of the weights.
#[derive(Clone)]
struct Polynomials<const N: usize, const R: usize, const D: usize>(
    [[[f64; N]; MOST_COEFFICIENTS]; R],
);

impl<const N: usize, const R: usize, const D: usize> Polynomials<N, R, D> {
    const ZERO: Self = Self([[[0.0; N]; MOST_COEFFICIENTS]; R]);

    #[inline(always)]
    fn add(&mut self, weight: &[f64; D], monomials: [f64; N]) {
        let mut power = [0.0; MOST_COEFFICIENTS];
        power[0] = 1.0;
        for (r, sums) in self.0.iter_mut().enumerate() {
            for k in (0..=(r + 1) * (D - 1)).rev() {
                power[k] = (0..D.min(k + 1)).map(|j| weight[j] * power[k - j]).sum();
                sums[k] = from_fn(|m| sums[k][m] + power[k] * monomials[m]);
            }
        }
    }

    #[inline(always)]
    fn at(&self, r: usize, offset: f64) -> [Evaluation; N] {
        from_fn(|m| Evaluation::new(self.0[r][..=(r + 1) * (D - 1)].iter().map(|c| c[m]), offset))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn weighted<M: Moment<N, R>, const N: usize, const R: usize, const D: usize>(
    moment: &M,
    stretch: &Stretch,
    y: Columns,
    out: &mut [f64],
) {
    let weights = stretch.weights::<D>();
    let (mut first, mut suffixes) = (0, Vec::new());
    while first < out.len() && stretch.monitor.running() {
        let rows = stretch.window(first);
        if rows.is_empty() {
            first += 1;
            continue;
        }
        // A block that shares half a window has a choice of heavy rows.
        let block = first..block_end(stretch, first, rows.start + rows.len() / 2);
        let common = stretch.window(block.end - 1).start..rows.end;
        let anchor = heaviest(&weights, common);
        let centre = y.map(|y| y[anchor]);
        let add = |sums: &mut Polynomials<N, R, D>, rows: Range<usize>| {
            for row in rows {
                sums.add(&weights[row], M::monomials(deviations(y, row, centre)));
            }
        };

        let (mut suffix, mut next) = (Polynomials::ZERO, anchor);
        for window in block.clone().rev() {
            add(&mut suffix, stretch.window(window).start..next);
            next = stretch.window(window).start;
            suffixes.extend((0..R).rev().map(|r| suffix.at(r, stretch.offset(window))));
        }
        let (mut prefix, mut next) = (Polynomials::ZERO, anchor);
        for window in block.clone() {
            let (rows, offset) = (stretch.window(window), stretch.offset(window));
            add(&mut prefix, next..rows.end);
            next = rows.end;
            let mut sums = [[0.0; N]; R];
            for (r, sums) in sums.iter_mut().enumerate() {
                let (a, b) = (prefix.at(r, offset), suffixes.pop().expect("one for each power"));
                let (value, size) =
                    (|m: usize| a[m].value + b[m].value, |m: usize| a[m].size + b[m].size);
                // Weights that are the same in every window have no terms to cancel.
                let size = |m: usize| if D > 1 { size(m) } else { 0.0 };
                *sums = from_fn(|m| Evaluation { value: value(m), size: size(m) }.exact());
            }
            let anchor_weight = Evaluation::new(weights[anchor].into_iter(), offset).value;
            let is_heavy = anchor_weight * rows.len() as f64 > LEAST_SHARE * sums[0][0];
            out[window] =
                if is_heavy { checked_mean(moment, window, &sums, centre[0]) } else { f64::NAN };
        }
        first = block.end;
    }
}

fn heaviest<const D: usize>(weights: &[[f64; D]], rows: Range<usize>) -> usize {
    rows.max_by(|&a, &b| weights[a][0].total_cmp(&weights[b][0])).expect("a block shares a row")
}
