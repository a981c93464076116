//! Turns the derivatives of the sums into influence values, a chunk of rows at a time.
//!
//! With ψ = Σ_terms gradient·(∂N/∂w − mean·∂D/∂w) / D for each slot, φ = Σ_slots w·ψ. Under a
//! local polynomial a row also moves the others' weights, which replaces ψ by its residual from
//! the same local fit.

use std::ops::Range;

use itertools::Itertools;
use ndarray::ArrayView2;

use super::by_lane::ByLane;
use super::by_pair::ByPair;
use crate::error::{Result, require};
use crate::estimator::{Estimator, Summed};
use crate::lanes::{CHUNK, Lanes};
use crate::plan::{Batch, Cell, Layout, Tile};

/// A statistic near its value, as a linear function of the terms' means. Both arrays are
/// (queries, terms). A query with an entry that is not finite has no influence.
#[derive(Clone, Copy)]
pub struct Linearisation<'a> {
    pub means: ArrayView2<'a, f64>,
    pub gradient: ArrayView2<'a, f64>,
}

impl Linearisation<'_> {
    pub(super) fn check(&self, estimator: &Estimator) -> Result<()> {
        let shape = (estimator.n_queries, estimator.terms.len());
        require(
            self.means.dim() == shape && self.gradient.dim() == shape,
            "wrong shape of gradient",
        )
    }

    /// The gradient over the denominator, and the mean.
    pub(super) fn at(&self, query: u32, term: usize, mass: f64) -> (f64, f64) {
        let (means, gradient) = (self.means.row(query as usize), self.gradient.row(query as usize));
        let defined = mass.is_finite() && means.iter().chain(gradient).all(|x| x.is_finite());
        if defined { (gradient[term] / mass, means[term]) } else { (0.0, 0.0) }
    }
}

/// The factor in ψ of each sum's derivatives, for each block of a batch.
pub(super) struct Scales<'a> {
    /// Without the terms whose mean is fixed, or that belong to another shard.
    pub terms: Vec<(&'a Summed, Vec<Lanes>)>,
    /// Empty but for the first shard.
    pub denominators: Vec<Vec<Lanes>>,
}

impl<'a> Scales<'a> {
    pub fn new(estimator: &'a Estimator, batch: &Batch, linearisation: Linearisation) -> Self {
        let masses = estimator.masses(batch);
        let (mut terms, mut denominators) = (Vec::new(), vec![batch.zero_blocks(); masses.len()]);
        for (index, term) in estimator.terms.iter().enumerate() {
            if term.sum.fixed_mean(batch).is_some() {
                continue;
            }
            let mut scales = batch.zero_blocks();
            for (_, block, cell) in batch.distinct_cells() {
                let lane = cell.lane as usize;
                let (scale, mean) =
                    linearisation.at(cell.query, index, masses[term.denominator][block][lane]);
                scales[block][lane] = scale;
                denominators[term.denominator][block][lane] -= scale * mean;
            }
            terms.extend(estimator.owns(term).then_some((term, scales)));
        }
        if estimator.shard.index > 0 {
            denominators.clear();
        }
        Self { terms, denominators }
    }
}

/// The influence values of a batch, ready to be read.
pub struct Influence<'a> {
    pub batch: &'a Batch<'a>,
    /// For each tile, the cells of each block that has any.
    pub blocks: Vec<Vec<Vec<Cell>>>,
    values: Values<'a>,
}

enum Values<'a> {
    ByLane(ByLane<'a>),
    ByPair(ByPair<'a>),
}

/// Room for one chunk of rows.
pub struct Scratch {
    pub(super) weights: [[Lanes; CHUNK]; 2],
    pub(super) derivatives: [[Lanes; CHUNK]; 2],
    pub(super) monomials: [Vec<[Lanes; CHUNK]>; 2],
    pub(super) values: [Lanes; CHUNK],
}

impl Scratch {
    pub fn new() -> Self {
        let zeros = [Lanes::ZERO; CHUNK];
        let monomials = Default::default();
        Self { weights: [zeros; 2], derivatives: [zeros; 2], monomials, values: zeros }
    }
}

impl<'a> Influence<'a> {
    pub fn new(estimator: &Estimator, batch: &'a Batch<'a>, linearisation: Linearisation) -> Self {
        let scales = Scales::new(estimator, batch, linearisation);
        let values = match batch.layout {
            Layout::Crossed => Values::ByPair(ByPair::new(batch, scales)),
            _ => Values::ByLane(ByLane::new(estimator, batch, scales)),
        };
        estimator.finish(batch);
        let blocks = |tile: &Tile| {
            let cells = tile.cells.iter().copied().sorted_by_key(|cell| cell.block).collect_vec();
            cells.chunk_by(|a, b| a.block == b.block).map(<[Cell]>::to_vec).collect()
        };
        Self { batch, blocks: batch.tiles.iter().map(blocks).collect(), values }
    }

    /// Hands `visit` each block of a tile that at most [`CHUNK`] rows of the frame touch, as an
    /// index into its [`Self::blocks`], with their values.
    pub fn visit(
        &self,
        tile: usize,
        rows: Range<usize>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[Lanes]),
    ) {
        match &self.values {
            Values::ByLane(values) => values.at(tile, rows, scratch).map_or((), |it| visit(0, it)),
            Values::ByPair(values) => {
                let lanes = self.blocks[tile].iter().map(|cells| cells[0].block as usize);
                values.visit(tile, lanes, rows, scratch, visit)
            }
        }
    }

    /// Hands `visit` all the influence values of a tile, in order of the rows for each block.
    pub fn stream(&self, tile: usize, mut visit: impl FnMut(usize, Range<usize>, &[Lanes])) {
        let (frame, mut scratch) = (&self.batch.frame, Scratch::new());
        for rows in frame.chunks(0..frame.len()) {
            self.visit(tile, rows.clone(), &mut scratch, |block, values| {
                visit(block, rows.clone(), values)
            });
        }
    }

    pub fn by_pair(&self) -> Option<&ByPair<'a>> {
        match &self.values {
            Values::ByLane(_) => None,
            Values::ByPair(values) => Some(values),
        }
    }
}
