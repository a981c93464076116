//! Covariances where most columns have gaps of their own, by one masked pass for each pair.

use itertools::Itertools;
use multiversion::multiversion;

use super::block::LEAST_MASS;
use super::window::Window;
use crate::lanes::{LANES, Lanes};

/// A column over a window's rows, padded to whole lanes. Both are 0 in a gap.
struct Masked {
    values: Vec<Lanes>,
    present: Vec<Lanes>,
}

impl Window<'_> {
    /// As [`Window::fill`].
    pub(super) fn fill_by_masks(&self, cross: &mut [f64], own: &mut [f64]) -> bool {
        let d = self.sample.n_columns();
        // Heaviest first, so that a pair's first row is its anchor.
        let order = (0..self.rows.len())
            .sorted_by(|&i, &j| self.weights[j].abs().total_cmp(&self.weights[i].abs()))
            .collect_vec();
        let pack = |value: &dyn Fn(usize) -> f64| {
            let eight = |rows: &[usize]| Lanes::from_fn(|k| rows.get(k).map_or(0.0, |&i| value(i)));
            order.chunks(LANES).map(eight).collect_vec()
        };
        let weights = pack(&|i| self.weights[i] / self.weights[order[0]]);
        let masked = |y: &[f64]| Masked {
            values: pack(&|i| Some(y[self.rows[i]]).filter(|y| !y.is_nan()).unwrap_or(0.0)),
            present: pack(&|i| f64::from(!y[self.rows[i]].is_nan())),
        };
        let columns = (0..d).map(|column| masked(self.sample.y(column))).collect_vec();
        let by_column = self.monitor.map(0..d, |a| {
            self.monitor.advance(self.share * (2 * (d - a) - 1) as f64 / (d * d) as f64);
            columns[a..].iter().map(|b| covariances(&columns[a], b, &weights)).collect_vec()
        });
        for (a, row) in by_column.into_iter().enumerate() {
            for (b, found) in (a..).zip(row) {
                let Some([ab, aa, bb]) = found else { return false };
                (cross[a * d + b], cross[b * d + a]) = (ab, ab);
                (own[a * d + b], own[b * d + a]) = (aa, bb);
            }
        }
        true
    }
}

/// Of a with b, a with a, and b with b, on their common rows. `None` if a few of those dominate.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn covariances(a: &Masked, b: &Masked, weights: &[Lanes]) -> Option<[f64; 3]> {
    let rows = (0..weights.len() * LANES).map(|row| (row / LANES, row % LANES));
    let mut common = rows.filter(|&(i, k)| a.present[i][k] * b.present[i][k] > 0.0);
    let (Some((i, k)), Some(_)) = (common.next(), common.next()) else {
        return Some([f64::NAN; 3]);
    };
    let centres = (a.values[i][k], b.values[i][k]);
    let mut sums = [Lanes::ZERO; 7];
    for (i, &weight) in weights.iter().enumerate() {
        let w = weight * a.present[i] * b.present[i];
        let (x, y) = (a.values[i] - centres.0, b.values[i] - centres.1);
        let (wx, wy) = (w * x, w * y);
        for (sum, term) in sums.iter_mut().zip([w, w * w, wx, wy, wx * y, wx * x, wy * y]) {
            *sum += term;
        }
    }
    let [w, squares, x, y, xy, xx, yy] = sums.map(Lanes::sum);
    let mass = w * w - squares;
    (mass.abs() > LEAST_MASS * (w * w).max(squares))
        .then(|| [w * xy - x * y, w * xx - x * x, w * yy - y * y].map(|total| total / mass))
}
