//! Divides each term's sum by the total weight of its tuples.

use itertools::Itertools;
use ndarray::{Array1, Array2};

use super::{Estimator, Purpose, Summed};
use crate::data::Frame;
use crate::flat::{self, Flat};
use crate::lanes::Lanes;
use crate::parallel::Monitor;
use crate::plan::{Batch, Cell, Layout};
use crate::windows::Window;

/// Below this, a total weight has lost digits to underflow and the window counts as empty.
const SMALLEST_MASS: f64 = 1e-290;

/// Signed weights whose total is below this share of their size have cancelled to a rounded zero.
const CANCELLED: f64 = 1e-13;

pub struct Means {
    /// (queries, terms). NaN where a window has too few rows.
    pub values: Array2<f64>,
    /// The total weight of the tuples of the highest order.
    pub mass: Array1<f64>,
    /// The least among each query's windows.
    pub n_effective: Array1<f64>,
}

impl Estimator {
    pub fn means(&self, monitor: &Monitor) -> Means {
        let mut means = Means {
            values: Array2::zeros((self.n_queries, self.terms.len())),
            mass: Array1::zeros(self.n_queries),
            n_effective: Array1::zeros(self.n_queries),
        };
        match self.flat_terms() {
            Some(terms) => self.fill_by_window(&terms, &mut means, monitor),
            None => self.fill_by_tile(&mut means, monitor),
        }
        means
    }

    /// The terms, if every window is flat and they overlap too little for the lanes to pay.
    fn flat_terms(&self) -> Option<Vec<Flat>> {
        let terms = self.terms.iter().map(|term| term.flat).collect::<Option<_>>()?;
        let visits = self.windows.each.iter().map(|window| window.place.rows.len()).sum::<usize>();
        let is_plain = self.layout == Layout::Diagonal && self.shard.index == 0;
        (is_plain && visits <= 2 * self.sample().n_rows() && self.windows.are_flat())
            .then_some(terms)
    }

    fn fill_by_window(&self, terms: &[Flat], means: &mut Means, monitor: &Monitor) {
        for (query, window) in self.windows.each.iter().enumerate() {
            let n_rows = window.place.rows.len();
            means.mass[query] = flat::n_tuples(n_rows, self.order);
            means.n_effective[query] = n_rows as f64;
        }
        let visits = means.n_effective.sum().max(1.0);
        monitor.map(self.windows.each.iter().zip(means.values.rows_mut()), |(window, mut out)| {
            let frame = Frame::new(self.sample(), window.place.rows.clone(), monitor);
            out.iter_mut().zip(terms).for_each(|(out, term)| *out = term.mean(&frame));
            monitor.advance(frame.len() as f64 / visits);
        });
    }

    fn fill_by_tile(&self, means: &mut Means, monitor: &Monitor) {
        let batches = self.batches(Purpose::Totals, monitor);
        let of_window = |window: &Window| (window.place.lift, window.n_effective());
        let windows = batches.windows.each.iter().map(of_window).collect_vec();
        let blocks = batches.flat_map(&batches.stretches, |batch| self.blocks(batch));
        let width = self.terms.len() + 1;
        for (tile, blocks) in self.tiles.iter().zip(blocks.chunks(width * self.layout.n_blocks())) {
            for &cell in &tile.cells {
                let (query, lane) = (cell.query as usize, cell.lane as usize);
                let block = &blocks[cell.block as usize * width..][..width];
                for (term, mean) in block[1..].iter().enumerate() {
                    means.values[(query, term)] = mean[lane];
                }
                let (mut lift, mut least) = (0.0f64, f64::INFINITY);
                for argument in 0..self.order {
                    let window = windows[tile.point(self.layout, cell, argument) as usize];
                    (lift, least) = (lift + window.0, least.min(window.1));
                }
                let mass = if lift == 0.0 { block[0][lane] } else { block[0][lane] / lift.exp() };
                means.mass[query] = if mass.is_nan() { 0.0 } else { mass };
                means.n_effective[query] = least;
            }
        }
    }

    /// For each block of a batch in turn, the mass and then the terms' means.
    fn blocks(&self, batch: &Batch) -> Vec<Lanes> {
        let masses = self.masses(batch);
        let means = |term: &Summed| {
            let masses = masses[term.denominator].iter();
            match if self.owns(term) { term.sum.fixed_mean(batch) } else { Some(0.0) } {
                // Multiplying by zero keeps the NaN of an empty window.
                Some(mean) => masses.map(|&mass| mass * 0.0 + mean).collect_vec(),
                None => {
                    let mean = |(&n, &d): (&Lanes, &Lanes)| {
                        if term.sum.selects() { d * 0.0 + n } else { n / d }
                    };
                    term.sum.totals(batch).iter().zip(masses).map(mean).collect()
                }
            }
        };
        let means = self.terms.iter().map(means).collect_vec();
        self.finish(batch);
        let mut blocks = Vec::with_capacity(masses[0].len() * (means.len() + 1));
        for (block, &mass) in masses[masses.len() - 1].iter().enumerate() {
            blocks.push(mass);
            blocks.extend(means.iter().map(|means| means[block]));
        }
        blocks
    }

    /// Each denominator, for each block. NaN where no tuple has weight.
    pub(crate) fn masses(&self, batch: &Batch) -> Vec<Vec<Lanes>> {
        let usable = |mass: f64| if mass.abs() > SMALLEST_MASS { mass } else { f64::NAN };
        let mut all = Vec::new();
        for (order, sum) in &self.denominators {
            let mut masses =
                sum.totals(batch).into_iter().map(|mass| mass.map(usable)).collect_vec();
            for (tile, block, cell) in batch.cells().take_while(|_| self.may_cancel(*order)) {
                // A tuple holds an anchor at most once, so only one of them counts to its size.
                let mut sizes = windows_of(batch, tile, cell, *order)
                    .map(|w| (w.anchor_weight.abs(), w.rest_of_squares.sqrt()));
                let first = sizes.next().map_or(0.0, |(anchor, rest)| anchor + rest);
                let mass = &mut masses[block][cell.lane as usize];
                if mass.abs() < CANCELLED * sizes.fold(first, |size, (_, rest)| size * rest) {
                    *mass = f64::NAN;
                }
            }
            all.push(masses);
        }
        all
    }

    /// Whether a tiny denominator means cancellation. Above order 2 it can also mean that several
    /// rows dominate, which takes sample weights or a Gaussian tail.
    fn may_cancel(&self, order: usize) -> bool {
        let uneven = self.sample().weights().is_some() || self.windows.kernel.is_gaussian();
        self.windows.has_signed_weights() && self.draws.is_none() && (order <= 2 || !uneven)
    }
}

fn windows_of<'a>(
    batch: &'a Batch,
    tile: usize,
    cell: Cell,
    order: usize,
) -> impl Iterator<Item = &'a Window> + Clone {
    (0..order).map(move |argument| {
        &batch.windows.each[batch.tiles[tile].point(batch.layout, cell, argument) as usize]
    })
}
