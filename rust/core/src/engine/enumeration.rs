//! The exact sum of any g, by visiting every tuple that carries weight in some query.
//!
//! Rows are cut into blocks. For each choice of a block for every argument but the last, tiles of
//! g are filled once and multiplied, as matrices, by the weights of all the queries that touch
//! them. Memory is a few tiles and the weights, whatever the order.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::Integrand;
use super::weight_table::{Arguments, Query, WeightTable};
use crate::data::{Rows, overlap};
use crate::error::Result;
use crate::lanes::Lanes;
use crate::parallel;
use crate::plan::{Batch, Layout};
use crate::sums::{Partials, Sum};

/// The work is dealt to strands whose results are added in order. Their number depends on the
/// work alone, so the bits do not depend on the threads.
const MAX_STRANDS: f64 = 64.0;
const TUPLES_IN_STRAND: f64 = 2e5;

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
            for (out, partial) in out[tile][slot].iter_mut().zip(partials) {
                out[lane] += partial * scales[tile][lane];
            }
        }
    }
}

struct Job<'a> {
    batch: &'a Batch<'a>,
    integrand: &'a dyn Integrand,
    shard: Shard,
    order: usize,
    /// Whether to visit increasing tuples only, which stand for all their permutations.
    increasing: bool,
    table: WeightTable,
    arguments: Arguments<'a>,
    block_len: usize,
    /// For each point, the rows with weight.
    supports: Vec<Rows>,
    /// (points, blocks): whether the block has any of them.
    occupied: Array2<bool>,
    /// The (tile, slot, lane) of each derivative wanted. Empty if the totals are wanted.
    targets: Vec<(usize, usize, usize)>,
    /// For each query and argument, an index into `targets`.
    target_of: Vec<Vec<usize>>,
}

impl<'a> Job<'a> {
    fn new(sum: &'a Enumeration, batch: &'a Batch<'a>, differentiate: bool) -> Self {
        let integrand = &*sum.integrand;
        let order = integrand.order();
        let table = WeightTable::new(batch, order);
        let supports =
            parallel::map(0..table.weights.nrows(), |point| support(table.of_point(point)));
        // A few hundred heads to a block, or fewer where that would blur small windows.
        let longest = supports.iter().map(Rows::len).max().unwrap_or(0);
        let block_len = [1, 64, if longest > 2000 { 32 } else { 16 }, 6, 4, 3, 3, 3][order - 1];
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
        let affordable =
            tuples / TUPLES_IN_STRAND.max((shape.0 * shape.1) as f64) / self.shard.count as f64;
        let n_strands = if self.order == 1 {
            1
        } else {
            (affordable.clamp(1.0, MAX_STRANDS) as usize).next_power_of_two()
        };
        let mut result = Array2::zeros(shape);
        // Derivatives are bulky, so only as many strands as there are threads are held at a time.
        let at_once = if self.targets.is_empty() { n_strands } else { parallel::thread_count() };
        for strands in &(0..n_strands).chunks(at_once) {
            let parts = parallel::map(strands, |strand| {
                let mut strand = Strand::new(self, strand, n_strands, shape);
                let queries = (0..self.table.queries.len()).collect_vec();
                strand.choose_blocks(
                    &mut Vec::new(),
                    &queries,
                    self.batch.share / n_strands as f64,
                );
                strand.result
            });
            parts.iter().for_each(|part| result += part);
        }
        if self.increasing {
            result *= (1..=self.order).product::<usize>() as f64;
        }
        result
    }

    fn rows_of(&self, block: usize) -> Range<usize> {
        block * self.block_len..self.batch.frame.len().min((block + 1) * self.block_len)
    }

    fn point(&self, query: usize, argument: usize) -> usize {
        self.table.queries[query].points[argument]
    }
}

fn support(weights: &[f64]) -> Rows {
    weights.iter().positions(|&weight| weight != 0.0).map(|row| row..row + 1).collect()
}

/// A share of a job, and the buffers that it works in.
struct Strand<'a> {
    job: &'a Job<'a>,
    share: Shard,
    /// Counts the choices of blocks, to deal them out in turn.
    turn: usize,
    result: Array2<f64>,
    values: Vec<f64>,
}

/// The choices of all arguments but the last within some blocks, and the queries that they serve.
struct Heads<'a> {
    queries: &'a [usize],
    /// (heads, order − 1).
    rows: Array2<usize>,
    arguments: Vec<f64>,
    /// (queries, heads): the product of the weights.
    weights: Array2<f64>,
    /// The distinct points of the last argument, and each query's index into them.
    last_points: Vec<usize>,
    last_of: Vec<usize>,
}

impl<'a> Strand<'a> {
    fn new(job: &'a Job, strand: usize, n_strands: usize, shape: (usize, usize)) -> Self {
        let Shard { index, count } = job.shard;
        let share = Shard { index: strand * count + index, count: n_strands * count };
        Self { job, share, turn: 0, result: Array2::zeros(shape), values: Vec::new() }
    }

    /// Extends `blocks` in every way that leaves some of `queries` with weight. `progress` is the
    /// fraction of the whole call that this stands for.
    fn choose_blocks(&mut self, blocks: &mut Vec<usize>, queries: &[usize], progress: f64) {
        let (job, argument) = (self.job, blocks.len());
        let monitor = job.batch.frame.monitor;
        if argument + 1 == job.order {
            if argument > 0 || self.share.index == 0 {
                self.visit(blocks, queries).unwrap_or_else(|error| monitor.fail(error));
            }
            return monitor.advance(progress);
        }
        let first = blocks.last().filter(|_| job.increasing).map_or(0, |&block| block);
        let points = queries.iter().map(|&query| job.point(query, argument)).unique().collect_vec();
        let mut choices = (first..job.occupied.ncols())
            .filter(|&block| points.iter().any(|&point| job.occupied[(point, block)]))
            .collect_vec();
        if argument + 2 == job.order {
            choices.retain(|_| {
                self.turn += 1;
                self.turn % self.share.count == self.share.index
            });
        }
        if choices.is_empty() {
            monitor.advance(progress);
        }
        for &block in choices.iter().take_while(|_| monitor.running()) {
            let has_weight = |&query: &usize| job.occupied[(job.point(query, argument), block)];
            blocks.push(block);
            let queries = queries.iter().copied().filter(has_weight).collect_vec();
            self.choose_blocks(blocks, &queries, progress / choices.len() as f64);
            blocks.pop();
        }
    }

    fn visit(&mut self, blocks: &[usize], queries: &[usize]) -> Result<()> {
        let job = self.job;
        let heads = Heads::new(job, blocks, queries);
        let n_heads = heads.rows.nrows();
        if n_heads == 0 {
            return Ok(());
        }
        let first =
            blocks.last().filter(|_| job.increasing).map_or(0, |&block| job.rows_of(block).start);
        let tails = Rows::union(heads.last_points.iter().map(|&point| &job.supports[point]));
        let tails = tails
            .ranges()
            .iter()
            .flat_map(|rows| overlap(rows, &(first..usize::MAX)))
            .collect_vec();
        let n_tiles = (tails.len() * n_heads).div_ceil(job.integrand.tile_len()).max(1);
        // (last points, heads): Σ over the tails of weight·g.
        let mut sums = Array2::zeros((heads.last_points.len(), n_heads));
        for tails in tails.chunks(tails.len().div_ceil(n_tiles).next_multiple_of(8).max(8)) {
            if job.batch.frame.monitor.running() {
                self.add_tile(&heads, tails, &mut sums)?;
            }
        }
        if job.targets.is_empty() {
            for (index, &query) in queries.iter().enumerate() {
                self.result[(query, 0)] +=
                    heads.weights.row(index).dot(&sums.row(heads.last_of[index]));
            }
        } else {
            self.add_head_partials(&heads, &sums);
        }
        Ok(())
    }

    fn add_tile(&mut self, heads: &Heads, tails: &[usize], sums: &mut Array2<f64>) -> Result<()> {
        let job = self.job;
        let shape = (heads.rows.nrows(), tails.len());
        let mut arguments = Vec::new();
        job.arguments.gather(tails.iter().copied(), &mut arguments);
        if self.values.len() < shape.0 * shape.1 {
            self.values.resize(shape.0 * shape.1, 0.0);
        }
        let values = &mut self.values[..shape.0 * shape.1];
        job.integrand.fill(&heads.arguments, &arguments, false, values)?;
        let mut values = ArrayViewMut2::from_shape(shape, values).expect("a whole tile");
        heads.mask_repeats(job.increasing, tails, &mut values);

        let span = tails[0]..tails[tails.len() - 1] + 1;
        let reaches = |&point: &usize| !overlap(&job.supports[point].hull(), &span).is_empty();
        let active = heads.last_points.iter().positions(reaches).collect_vec();
        let mut weights = Vec::with_capacity(active.len() * tails.len());
        for of_point in active.iter().map(|&index| job.table.of_point(heads.last_points[index])) {
            if span.len() == tails.len() {
                weights.extend_from_slice(&of_point[span.clone()]);
            } else {
                weights.extend(tails.iter().map(|&row| of_point[row]));
            }
        }
        let weights =
            ArrayView2::from_shape((active.len(), tails.len()), &weights).expect("whole rows");
        let mut product = multiply(values.view(), weights.t());
        if !product.iter().all(|sum| sum.is_finite()) {
            heads.clear_unweighted(job, tails, &mut values)?;
            product = multiply(values.view(), weights.t());
        }
        for (&index, column) in active.iter().zip(product.columns()) {
            sums.row_mut(index).zip_mut_with(&column, |sum, part| *sum += part);
        }

        if !job.targets.is_empty() {
            let (indices, targets) = heads.targets(job, job.order - 1);
            let partials = multiply(heads.weights.select(Axis(0), &indices).view(), values.view());
            for (target, partials) in targets.into_iter().zip(partials.rows()) {
                let mut out = self.result.row_mut(target);
                tails.iter().zip(partials).for_each(|(&row, partial)| out[row] += partial);
            }
        }
        Ok(())
    }

    fn add_head_partials(&mut self, heads: &Heads, sums: &Array2<f64>) {
        let job = self.job;
        for argument in 0..job.order - 1 {
            let (indices, targets) = heads.targets(job, argument);
            for (index, target) in indices.into_iter().zip(targets) {
                let mut partials = sums.row(heads.last_of[index]).to_owned();
                for other in (0..job.order - 1).filter(|&other| other != argument) {
                    let weights = job.table.of_point(job.point(heads.queries[index], other));
                    partials.zip_mut_with(&heads.rows.column(other), |partial, &row| {
                        *partial *= weights[row]
                    });
                }
                let mut out = self.result.row_mut(target);
                heads
                    .rows
                    .column(argument)
                    .iter()
                    .zip(partials)
                    .for_each(|(&row, p)| out[row] += p);
            }
        }
    }
}

fn multiply(a: ArrayView2<f64>, b: ArrayView2<f64>) -> Array2<f64> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    general_mat_mul(1.0, &a, &b, 0.0, &mut product);
    product
}

impl<'a> Heads<'a> {
    fn new(job: &Job, blocks: &[usize], queries: &'a [usize]) -> Self {
        let (mut rows, mut n_heads) = (Vec::new(), 1);
        for (argument, &block) in blocks.iter().enumerate() {
            let weighted = |&row: &usize| {
                queries.iter().any(|&q| job.table.of_point(job.point(q, argument))[row] != 0.0)
            };
            let choices = job.rows_of(block).filter(weighted).collect_vec();
            let shorter = std::mem::take(&mut rows);
            for head in (0..n_heads).map(|head| &shorter[head * argument..][..argument]) {
                let allowed = |row: &&usize| {
                    head.iter().all(|used| if job.increasing { used < *row } else { used != *row })
                };
                for &row in choices.iter().filter(allowed) {
                    rows.extend_from_slice(head);
                    rows.push(row);
                }
            }
            n_heads = rows.len() / (argument + 1);
        }
        let rows = Array2::from_shape_vec((n_heads, blocks.len()), rows).expect("whole heads");
        let mut arguments = Vec::new();
        let mut weights = Array2::ones((queries.len(), n_heads));
        for (argument, rows) in rows.columns().into_iter().enumerate() {
            let rows = ndarray::Array1::from(rows.to_vec());
            job.arguments.gather(rows.iter().copied(), &mut arguments);
            for (&query, mut weights) in queries.iter().zip(weights.rows_mut()) {
                let of_point = job.table.of_point(job.point(query, argument));
                weights.zip_mut_with(&rows, |weight, &row| *weight *= of_point[row]);
            }
        }
        let last = |&query: &usize| job.point(query, blocks.len());
        let last_points = queries.iter().map(last).sorted().dedup().collect_vec();
        let last_of = queries.iter().map(|query| last_points.partition_point(|&p| p < last(query)));
        Self { queries, rows, arguments, weights, last_of: last_of.collect(), last_points }
    }

    /// The distinct derivatives by one argument's weights, each with a query that has it.
    fn targets(&self, job: &Job, argument: usize) -> (Vec<usize>, Vec<usize>) {
        let targets = self.queries.iter().map(|&query| job.target_of[query][argument]);
        targets.enumerate().unique_by(|pair| pair.1).unzip()
    }

    /// Zeroes the tuples whose last row repeats another, or is out of order.
    fn mask_repeats(&self, increasing: bool, tails: &[usize], values: &mut ArrayViewMut2<f64>) {
        let span = tails[0]..=tails[tails.len() - 1];
        for (head, mut values) in self.rows.rows().into_iter().zip(values.rows_mut()) {
            if increasing {
                let end = head.last().map_or(0, |last| tails.partition_point(|tail| tail <= last));
                values.iter_mut().take(end).for_each(|value| *value = 0.0);
            } else {
                let repeats = head.iter().filter(|row| span.contains(row));
                repeats
                    .flat_map(|row| tails.binary_search(row))
                    .for_each(|tail| values[tail] = 0.0);
            }
        }
    }

    /// Zeroes the values that are not finite, provided that no query gives them weight.
    fn clear_unweighted(
        &self,
        job: &Job,
        tails: &[usize],
        values: &mut ArrayViewMut2<f64>,
    ) -> Result<()> {
        for ((head, tail), value) in values.indexed_iter_mut().filter(|entry| !entry.1.is_finite())
        {
            let at_tail = |&last: &usize| job.table.of_point(self.last_points[last])[tails[tail]];
            if self
                .weights
                .column(head)
                .iter()
                .zip(&self.last_of)
                .any(|(&w, last)| w != 0.0 && at_tail(last) != 0.0)
            {
                let rows = self.rows.row(head).into_iter().copied().chain([tails[tail]]);
                return Err(job.arguments.non_finite(*value, rows));
            }
            *value = 0.0;
        }
        Ok(())
    }
}
