//! The weighted least-squares polynomial behind `degree` 1 and 2.

use itertools::Itertools;

/// A column with less than this share left, once the earlier ones are taken out, is dropped.
const RANK_TOLERANCE: f64 = 1e-11;

/// A product of up to two covariates.
pub type Monomial = Vec<usize>;

/// The monomials in `covariates` up to `degree`, lowest degree first.
pub fn monomials(covariates: &[usize], degree: usize) -> Vec<Monomial> {
    (0..=degree).flat_map(|d| covariates.iter().copied().combinations_with_replacement(d)).collect()
}

/// The factors L·D·Lᵀ of a window's moment matrix. Where the rows cannot tell a monomial from the
/// earlier ones it is left out, so that the fit drops to the degree that the window supports.
#[derive(Clone, Default)]
pub struct NormalEquations {
    lower: Vec<Vec<f64>>,
    /// 0 for a monomial that was left out.
    pivots: Vec<f64>,
}

impl NormalEquations {
    /// `entry(i, j)` is asked for j ≤ i.
    pub fn factor(size: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut factors = Self::default();
        for i in 0..size {
            let mut row: Vec<f64> = (0..i).map(|j| entry(i, j)).collect();
            factors.eliminate(&mut row);
            let removed: f64 = row.iter().zip(&factors.pivots).map(|(l, d)| l * l * d).sum();
            let pivot = entry(i, i) - removed;
            factors.pivots.push(if pivot.abs() > RANK_TOLERANCE * removed.abs() {
                pivot
            } else {
                0.0
            });
            factors.lower.push(row);
        }
        factors
    }

    /// Applies D⁻¹·L⁻¹.
    fn eliminate(&self, values: &mut [f64]) {
        for (i, row) in self.lower.iter().enumerate() {
            values[i] -= row.iter().zip(&*values).map(|(l, x)| l * x).sum::<f64>();
        }
        for (value, &pivot) in values.iter_mut().zip(&self.pivots) {
            *value = if pivot == 0.0 { 0.0 } else { *value / pivot };
        }
    }

    pub fn solve(&self, mut values: Vec<f64>) -> Vec<f64> {
        self.eliminate(&mut values);
        for (i, row) in self.lower.iter().enumerate().rev() {
            let solved = values[i];
            values.iter_mut().zip(row).for_each(|(value, l)| *value -= l * solved);
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_distinct_values_support_a_line_and_no_more() {
        let moments = NormalEquations::factor(3, |i, j| 1.0 + 3.0f64.powi((i + j) as i32));
        let line = moments.solve((0..3).map(|i| 5.0 + 9.0 * 3.0f64.powi(i)).collect());
        assert_eq!(line, [3.0, 2.0, 0.0]);
    }
}
