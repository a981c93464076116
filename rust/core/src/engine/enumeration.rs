//! The exact sum of any g, by visiting every tuple that carries weight in some query.
//!
//! Rows are cut into blocks. For each choice of a block for every argument but the last, tiles of
//! g are filled once and multiplied, as matrices, by the weights of all the queries that touch
//! them. Memory is a few tiles and the weights, whatever the order.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use ndarray::Array2;

use super::Integrand;
use super::weight_table::{Arguments, Query, WeightTable};
use super::worker::Worker;
use crate::data::Rows;
use crate::lanes::Lanes;
use crate::parallel;
use crate::plan::{Batch, Layout};
use crate::sum::{Partials, Sum};

/// The work is dealt to workers whose results are added in order. Their number depends on the
/// work alone, so the bits do not depend on the threads.
const MOST_WORKERS: f64 = 64.0;
const TUPLES_PER_WORKER: f64 = 2e5;

/// One of `count` disjoint shares of the tuples, for work spread over several machines.
#[derive(Clone, Copy)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };
}

pub struct Enumeration {
    pub integrand: Arc<dyn Integrand>,
    pub shard: Shard,
}

impl Sum for Enumeration {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let job = Job::new(self, batch, false);
        let mut totals = batch.zero_blocks();
        for (query, &total) in job.table.queries.iter().zip(&job.run()) {
            totals[query.block][query.cell.lane as usize] = total;
        }
        totals
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let job = Job::new(self, batch, true);
        let partials = job.run();
        for (&(tile, slot, lane), partials) in job.targets.iter().zip(partials.rows()) {
            let first = batch.held_rows(&batch.tiles[tile].slots[slot]).start;
            for (out, partial) in out[tile][slot].iter_mut().zip(partials.iter().skip(first)) {
                out[lane] += partial * scales[tile][lane];
            }
        }
    }
}

pub struct Job<'a> {
    pub batch: &'a Batch<'a>,
    pub integrand: &'a dyn Integrand,
    pub shard: Shard,
    pub order: usize,
    /// Whether to visit increasing tuples only, which stand for all their permutations.
    pub increasing: bool,
    pub table: WeightTable,
    pub arguments: Arguments<'a>,
    pub block_len: usize,
    /// For each point, the rows with weight.
    pub supports: Vec<Rows>,
    /// (points, blocks): whether the block has any of them.
    pub occupied: Array2<bool>,
    /// The (tile, slot, lane) of each derivative wanted. Empty if the totals are wanted.
    pub targets: Vec<(usize, usize, usize)>,
    /// For each query and argument, an index into `targets`.
    pub target_of: Vec<Vec<usize>>,
}

impl<'a> Job<'a> {
    fn new(sum: &'a Enumeration, batch: &'a Batch<'a>, differentiate: bool) -> Self {
        let integrand = &*sum.integrand;
        let order = integrand.order();
        let table = WeightTable::new(batch, order);
        // A local polynomial can vanish on rows whose derivatives its own fit still depends on.
        let whole_windows = differentiate && !batch.windows.monomials.is_empty();
        let supports = parallel::map(0..table.points.len(), |point| {
            let weighted = |&row: &usize| whole_windows || table.weights[(point, row)] != 0.0;
            table
                .extent(batch, point)
                .flatten()
                .filter(weighted)
                .map(|row| row..row + 1)
                .collect::<Rows>()
        });
        // A few hundred heads to a block, or fewer where that would blur small windows.
        let longest = supports.iter().map(Rows::len).max().unwrap_or(0);
        let of_pairs = if longest > 8000 { 128 } else { 64 };
        let of_triples = if longest > 2000 { 32 } else { 16 };
        let block_len = [1, of_pairs, of_triples, 6, 4, 3, 3, 3][order - 1];
        let n_blocks = if order > 1 { batch.frame.len().div_ceil(block_len) } else { 0 };
        let mut occupied = Array2::from_elem((supports.len(), n_blocks), false);
        for (support, mut occupied) in supports.iter().zip(occupied.rows_mut()) {
            for rows in support.ranges() {
                let blocks = rows.start / block_len..rows.end.div_ceil(block_len).min(n_blocks);
                blocks.for_each(|block| occupied[block] = true);
            }
        }
        let target = |query: &Query, argument: usize| match batch.layout {
            Layout::Diagonal => (query.tile, 0, query.cell.lane as usize),
            Layout::Crossed if argument == 1 => (query.tile, 1, query.cell.block as usize),
            _ => (query.tile, argument, query.cell.lane as usize),
        };
        let wanted = || table.queries.iter().filter(|_| differentiate);
        let of_query = |query| (0..order).map(move |argument| target(query, argument));
        let targets = wanted().flat_map(of_query).sorted().dedup().collect_vec();
        let index = |target| targets.partition_point(|other| *other < target);
        Self {
            target_of: wanted().map(|query| of_query(query).map(index).collect()).collect(),
            increasing: integrand.is_symmetric() && batch.layout == Layout::Diagonal,
            arguments: Arguments::new(batch, integrand),
            shard: sum.shard,
            batch,
            integrand,
            order,
            table,
            block_len,
            supports,
            occupied,
            targets,
        }
    }

    /// The totals as (queries, 1), or the derivatives as (targets, rows).
    fn run(&self) -> Array2<f64> {
        let shape = match self.targets.len() {
            0 => (self.table.queries.len(), 1),
            n_targets => (n_targets, self.batch.frame.len()),
        };
        let size =
            |query: &Query| query.points.iter().map(|&p| self.supports[p].len() as f64).product();
        let tuples: f64 = self.table.queries.iter().map(size).fold(0.0, f64::max);
        // Each worker also clears a result of its own, and has it added to the others.
        let overhead = 2.0 * (shape.0 * shape.1) as f64;
        let affordable = tuples / TUPLES_PER_WORKER.max(overhead) / self.shard.count as f64;
        let n_workers = if self.order == 1 {
            1
        } else {
            (affordable.clamp(1.0, MOST_WORKERS) as usize).next_power_of_two()
        };
        let mut result = Array2::zeros(shape);
        // Derivatives are bulky, so only as many workers as there are threads are held at a time.
        let at_once = if self.targets.is_empty() { n_workers } else { parallel::thread_count() };
        for workers in &(0..n_workers).chunks(at_once) {
            let parts = parallel::map(workers, |worker| {
                let mut worker = Worker::new(self, worker, n_workers, shape);
                let queries = (0..self.table.queries.len()).collect_vec();
                worker.choose_blocks(
                    &mut Vec::new(),
                    &queries,
                    self.batch.share / n_workers as f64,
                );
                worker.result
            });
            parts.iter().for_each(|part| result += part);
        }
        if self.increasing {
            result *= (1..=self.order).product::<usize>() as f64;
        }
        result
    }

    pub fn rows_of(&self, block: usize) -> Range<usize> {
        block * self.block_len..self.batch.frame.len().min((block + 1) * self.block_len)
    }

    pub fn point(&self, query: usize, argument: usize) -> usize {
        self.table.queries[query].points[argument]
    }
}
