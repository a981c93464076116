//! Incomplete U-statistics: the sum of sign·g over tuples drawn in proportion to their weight.
//!
//! The draws depend only on the seed, the query and the order. So all the terms of one order, and
//! the g = 1 that they are divided by, see the same tuples.

use std::sync::Arc;

use itertools::Itertools;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::Integrand;
use super::tuple_sampler::TupleSampler;
use super::weight_table::{Arguments, Query, WeightTable};
use crate::error::Result;
use crate::lanes::Lanes;
use crate::parallel;
use crate::plan::{Batch, Layout};
use crate::sum::{Partials, Sum};

/// Tuples drawn from one stream of random numbers, and handed to g in one call.
const ROUND: usize = 1 << 13;

pub struct Draws {
    pub n_tuples: usize,
    pub seed: u64,
    /// A number for each query that selects its random streams.
    pub query_ids: Vec<u64>,
}

pub struct Sampling {
    pub integrand: Arc<dyn Integrand>,
    pub draws: Arc<Draws>,
}

/// Some drawn tuples, one after another, and the signs of their weights.
struct Round {
    order: usize,
    rows: Vec<usize>,
    signs: Vec<f64>,
}

impl Round {
    fn evaluate(&self, integrand: &dyn Integrand, arguments: &Arguments) -> Result<Vec<f64>> {
        let (mut heads, mut tails) = (Vec::new(), Vec::new());
        for argument in 0..self.order {
            let out = if argument + 1 < self.order { &mut heads } else { &mut tails };
            arguments.gather(self.rows.chunks(self.order).map(|tuple| tuple[argument]), out);
        }
        let mut values = vec![0.0; self.signs.len()];
        integrand.fill(&heads, &tails, true, &mut values)?;
        match values.iter().zip(self.rows.chunks(self.order)).find(|pair| !pair.0.is_finite()) {
            Some((&value, tuple)) => Err(arguments.non_finite(value, tuple.iter().copied())),
            None => Ok(values),
        }
    }
}

impl Draws {
    /// Folds each query's rounds in order. `map` runs in parallel, across rounds too.
    fn fold<T: Send, A: Send + Default>(
        &self,
        batch: &Batch,
        table: &WeightTable,
        map: impl Fn(&Query, Round) -> Result<T> + Sync,
        fold: impl Fn(&mut A, &Query, T) + Sync,
    ) -> Vec<A> {
        let (frame, monitor) = (&batch.frame, batch.frame.monitor);
        let mut rows = (0..frame.len()).collect_vec();
        if frame.z.len() > 1 {
            // The sorted order would change with the rows that a machine was sent.
            let original = frame.select(frame.sample.original_rows());
            rows.sort_unstable_by_key(|&row| original[row]);
        }
        let n_rounds = self.n_tuples.div_ceil(ROUND);
        parallel::map(&table.queries, |query| {
            let mut folded = A::default();
            let weights = query.points.iter().map(|&point| table.of_point(point)).collect();
            let Some(sampler) = TupleSampler::new(weights, &rows) else { return folded };
            for rounds in crate::data::pieces(0..n_rounds, 32).take_while(|_| monitor.running()) {
                let results = parallel::map(rounds, |round| {
                    monitor.advance(batch.share / (n_rounds * table.queries.len()) as f64);
                    let draw = || {
                        map(query, self.draw(&sampler, query, round)).map_err(|e| monitor.fail(e))
                    };
                    monitor.running().then(draw)?.ok()
                });
                results.into_iter().flatten().for_each(|result| fold(&mut folded, query, result));
            }
            folded
        })
    }

    fn draw(&self, sampler: &TupleSampler, query: &Query, round: usize) -> Round {
        let order = query.points.len();
        let keys = [self.query_ids[query.cell.query as usize], order as u64, round as u64];
        let stir = |seed, key| rand::Rng::next_u64(&mut Pcg64::seed_from_u64(seed)) ^ key;
        let mut rng = Pcg64::seed_from_u64(keys.into_iter().fold(self.seed, stir));
        let mut rows = vec![0; order * ROUND.min(self.n_tuples - round * ROUND)];
        let signs = rows.chunks_mut(order).map(|tuple| sampler.draw(&mut rng, tuple)).collect();
        Round { order, rows, signs }
    }

    /// Σ (Σ scale·(g − mean))² over each query's draws, for terms of one order. `line` gives the
    /// scale and the mean for a query and a term.
    pub fn sum_of_squares(
        &self,
        batch: &Batch,
        terms: &[(usize, &dyn Integrand)],
        line: impl Fn(&Query, usize) -> (f64, f64) + Sync,
    ) -> Vec<Lanes> {
        let table = WeightTable::new(batch, terms[0].1.order());
        let arguments = terms.iter().map(|term| Arguments::new(batch, term.1)).collect_vec();
        let squares = |query: &Query, round: Round| {
            let mut errors = vec![0.0; round.signs.len()];
            for (&(term, integrand), arguments) in terms.iter().zip(&arguments) {
                let (scale, mean) = line(query, term);
                let values = round.evaluate(integrand, arguments)?;
                errors.iter_mut().zip(values).for_each(|(error, g)| *error += scale * (g - mean));
            }
            Ok(errors.iter().map(|error| error * error).sum())
        };
        self.sum(batch, &table, squares)
    }

    fn sum(
        &self,
        batch: &Batch,
        table: &WeightTable,
        map: impl Fn(&Query, Round) -> Result<f64> + Sync,
    ) -> Vec<Lanes> {
        let sums: Vec<f64> = self.fold(batch, table, map, |sum, _, part| *sum += part);
        let mut blocks = batch.zero_blocks();
        for (query, sum) in table.queries.iter().zip(sums) {
            blocks[query.block][query.cell.lane as usize] = sum;
        }
        blocks
    }
}

impl Sum for Sampling {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let arguments = Arguments::new(batch, &*self.integrand);
        self.draws.sum(batch, &WeightTable::new(batch, self.integrand.order()), |_, round| {
            let values = round.evaluate(&*self.integrand, &arguments)?;
            Ok(values.iter().zip(&round.signs).map(|(g, sign)| g * sign).sum())
        })
    }

    /// A row's weight times its derivative is the sum over the draws that hold it.
    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let arguments = Arguments::new(batch, &*self.integrand);
        let table = WeightTable::new(batch, self.integrand.order());
        let evaluate =
            |_: &Query, round: Round| Ok((round.evaluate(&*self.integrand, &arguments)?, round));
        let add = |partials: &mut Vec<Vec<f64>>,
                   query: &Query,
                   (values, round): (Vec<f64>, Round)| {
            partials.resize_with(batch.n_slots(), || vec![0.0; batch.frame.len()]);
            for ((tuple, sign), g) in round.rows.chunks(round.order).zip(&round.signs).zip(values) {
                for (argument, (&row, &point)) in tuple.iter().zip(&query.points).enumerate() {
                    let slot = if batch.layout == Layout::Diagonal { 0 } else { argument };
                    partials[slot][row] += sign * g / table.weights[(point, row)];
                }
            }
        };
        for (query, partials) in
            table.queries.iter().zip(self.draws.fold(batch, &table, evaluate, add))
        {
            let lane = query.cell.lane as usize;
            for (out, partials) in out[query.tile].iter_mut().zip(partials) {
                out.iter_mut()
                    .zip(partials)
                    .for_each(|(out, p)| out[lane] += p * scales[query.tile][lane]);
            }
        }
    }
}
