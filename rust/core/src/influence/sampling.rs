//! The Monte Carlo error of a statistic whose tuples are sampled.

use itertools::Itertools;
use ndarray::Array1;

use super::Linearisation;
use crate::error::Result;
use crate::estimator::{Estimator, Purpose};
use crate::parallel::Monitor;

impl Estimator {
    /// The variance over seeds of each query, which is 0 for exact sums.
    pub fn sampling_variance(
        &self,
        linearisation: Linearisation,
        monitor: &Monitor,
    ) -> Result<Array1<f64>> {
        linearisation.check(self)?;
        let mut variances = Array1::zeros(self.n_queries);
        let Some(draws) = &self.draws else { return Ok(variances) };
        let batches = self.batches(Purpose::Totals, monitor);
        let parts = batches.flat_map(&batches.stretches, |batch| {
            let mut parts = Vec::new();
            // Terms of different orders are drawn independently, so their variances add.
            for (order, masses) in self.masses(batch).iter().enumerate() {
                let terms =
                    self.terms.iter().enumerate().filter(|(_, term)| term.denominator == order);
                let terms = terms.map(|(index, term)| (index, &*term.integrand)).collect_vec();
                let squares = draws.sum_of_squares(batch, &terms, |query, term| {
                    linearisation.at(
                        query.cell.query,
                        term,
                        masses[query.block][query.cell.lane as usize],
                    )
                });
                for (_, block, cell) in batch.cells() {
                    parts.push((cell.query as usize, squares[block][cell.lane as usize]));
                }
            }
            parts
        });
        parts.into_iter().for_each(|(query, part)| variances[query] += part);
        Ok(variances)
    }
}
