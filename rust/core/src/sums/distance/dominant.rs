//! Keeps a sum of order 4 exact under dominant weights, though it subtracts repeated rows.
//!
//! A sum over distinct rows is linear in each weight. So it follows from two values in which a
//! dominant weight is 0 and the size of the rest, and in neither of those does anything cancel.

use crate::lanes::{LANES, Lanes, summarise};

/// A tuple has one more row than this, so only this many weights can dwarf the tuples' total.
const MOST: usize = 3;

/// A weight up to this many times the total of the lighter ones costs at most three digits.
const HARMLESS: f64 = 8.0;

/// One row in each window, and the stand-in for its weight.
struct Heavy {
    positions: [usize; LANES],
    capped: Lanes,
    /// Its weight over `capped`.
    ratio: Lanes,
}

/// One set of weights to evaluate the sum at.
pub struct Corner<'a> {
    heavy: &'a [Heavy],
    /// A bit for each heavy row that has its capped weight rather than 0.
    present: usize,
}

/// Calls `visit` with each set of weights: just `weights` itself, unless some dominate.
pub fn for_corners(weights: &[Lanes], mut visit: impl FnMut(&[Lanes], Corner)) {
    let heavy = find_heavy(weights);
    if heavy.is_empty() {
        return visit(weights, Corner { heavy: &[], present: 0 });
    }
    let mut weights = weights.to_vec();
    for present in 0..1 << heavy.len() {
        for (bit, row) in heavy.iter().enumerate() {
            for (lane, &position) in row.positions.iter().enumerate() {
                weights[position][lane] = row.capped[lane] * (present >> bit & 1) as f64;
            }
        }
        visit(&weights, Corner { heavy: &heavy, present });
    }
}

impl Corner<'_> {
    /// What this corner's total counts for in the sum at the true weights.
    pub fn share(&self) -> Lanes {
        self.share_without(None)
    }

    /// Adds to `out` what the derivatives at this corner count for at the true weights.
    pub fn add_partials(&self, partials: &[Lanes], out: &mut [Lanes]) {
        // The derivative by a weight doesn't depend on that weight, and needs no extrapolation.
        let mut of_heavy = Vec::new();
        for (bit, row) in self.heavy.iter().enumerate() {
            let share = self.share_without(Some(bit)) * (self.present >> bit & 1) as f64;
            for (lane, &i) in row.positions.iter().enumerate() {
                of_heavy.push((i, lane, out[i][lane] + partials[i][lane] * share[lane]));
            }
        }
        let share = self.share();
        out.iter_mut().zip(partials).for_each(|(out, &partial)| *out += partial * share);
        of_heavy.into_iter().for_each(|(i, lane, value)| out[i][lane] = value);
    }

    fn share_without(&self, skipped: Option<usize>) -> Lanes {
        let rows = self.heavy.iter().enumerate().filter(|&(bit, _)| Some(bit) != skipped);
        rows.fold(Lanes::ONE, |share, (bit, row)| {
            share * if self.present >> bit & 1 == 1 { row.ratio } else { Lanes::ONE - row.ratio }
        })
    }
}

/// The heaviest rows, for as long as one of them dominates its window.
fn find_heavy(weights: &[Lanes]) -> Vec<Heavy> {
    let (largest, sum, _) = summarise(weights);
    let balanced = |lane: usize| largest[lane] * (MOST as f64 + 1.0 / HARMLESS) <= sum[lane].abs();
    if weights.len() <= MOST || (0..LANES).all(balanced) {
        return Vec::new();
    }
    let lanes: [_; LANES] = std::array::from_fn(|lane| {
        let size = |position: &usize| weights[*position][lane].abs();
        let mut positions: Vec<usize> = (0..weights.len()).collect();
        let descending = |a: &usize, b: &usize| size(b).total_cmp(&size(a));
        positions.select_nth_unstable_by(MOST, descending).0.sort_by(descending);
        let top: [usize; MOST] = std::array::from_fn(|rank| positions[rank]);
        (top, positions[MOST..].iter().map(size).sum::<f64>())
    });
    let heavy = |rank: usize| {
        let positions = lanes.map(|(top, _)| top[rank]);
        let weight = Lanes::from_fn(|lane| weights[positions[lane]][lane]);
        let rest = Lanes::from_fn(|lane| lanes[lane].1);
        let capped = weight
            .zip(rest, |w, rest| if w.abs() > HARMLESS * rest && rest > 0.0 { rest } else { w });
        let ratio = weight.zip(capped, |w, capped| if w == capped { 1.0 } else { w / capped });
        Heavy { positions, capped, ratio }
    };
    (0..MOST).map(heavy).take_while(|row| row.ratio != Lanes::ONE).collect()
}
