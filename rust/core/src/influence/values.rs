//! Turns the derivatives of the sums into influence values, a chunk of rows at a time.
//!
//! With ψ = Σ_terms gradient·(∂N/∂w − mean·∂D/∂w) / D for each slot, φ = Σ_slots w·ψ. Under a
//! local polynomial a row also moves the others' weights, which replaces ψ by its residual from
//! the same local fit.

use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;
use ndarray::ArrayView2;

use super::covariance::Powers;
use super::crossed::{Derivatives, Factors, MOST_DERIVATIVES, Slot, TILE_SUMS, Tiles, by_block};
use crate::data::overlap;
use crate::error::{Result, require};
use crate::estimator::{Estimator, Summed};
use crate::lanes::{CHUNK, LANES, Lanes};
use crate::plan::{Batch, Cell, Layout, Tile};
use crate::sum::{Partials, Sum};
use crate::sums::add_weight_of_others;
use crate::windows::Weights;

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
    /// Without the terms whose mean is fixed.
    pub terms: Vec<(&'a Summed, Vec<Lanes>)>,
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
            terms.push((term, scales));
        }
        Self { terms, denominators }
    }
}

/// Derivatives, and the factor that each block multiplies them by. Outside crossed tiles the
/// factors are applied as the derivatives are made, so that all the sums add up in one part.
struct Part {
    scales: Option<Vec<Lanes>>,
    partials: Partials,
}

/// The influence values of a batch, ready to be read.
pub struct Influence<'a> {
    pub batch: &'a Batch<'a>,
    pub blocks: Vec<Block<'a>>,
    parts: Vec<Part>,
    /// Each block's factor for an exact denominator of order 2, whose derivatives are cheaper to
    /// work out as they are read than to store.
    pair_scales: Option<Vec<Lanes>>,
}

/// Eight queries.
pub struct Block<'a> {
    pub cells: Vec<Cell>,
    tile: usize,
    weights: Vec<Weights<'a>>,
    /// For each slot, the first row that its derivatives are held for.
    offsets: Vec<usize>,
    /// For each slot, minus the local polynomial that fits ψ. Empty for degree 0.
    trends: Vec<Vec<Lanes>>,
}

impl Block<'_> {
    fn touches(&self, rows: &Range<usize>) -> bool {
        self.weights.iter().any(|weights| !overlap(&weights.span(), rows).is_empty())
    }
}

static ZEROS: [Lanes; CHUNK] = [Lanes::ZERO; CHUNK];

/// Room for one chunk of rows.
pub struct Scratch {
    weights: [[Lanes; CHUNK]; 2],
    spare: [Lanes; CHUNK],
    derivatives: [Lanes; CHUNK],
    values: [Lanes; CHUNK],
}

impl Scratch {
    pub fn new() -> Self {
        Self { weights: [ZEROS; 2], spare: ZEROS, derivatives: ZEROS, values: ZEROS }
    }
}

impl<'a> Influence<'a> {
    pub fn new(estimator: &Estimator, batch: &'a Batch<'a>, linearisation: Linearisation) -> Self {
        let mut influence =
            Self { batch, blocks: Vec::new(), parts: Vec::new(), pair_scales: None };
        let Scales { terms, denominators } = Scales::new(estimator, batch, linearisation);
        for (term, scales) in terms.into_iter().filter(|(term, _)| estimator.owns(term)) {
            influence.add(&*term.sum, scales);
        }
        let denominators = estimator.denominators.iter().zip(denominators);
        for ((order, sum), scales) in denominators.filter(|_| estimator.shard.index == 0) {
            if *order == 2 && estimator.draws.is_none() {
                // On the diagonal the one slot stands for both arguments.
                let arguments = 2.0 / batch.n_slots() as f64;
                influence.pair_scales =
                    Some(scales.into_iter().map(|scale| scale * arguments).collect());
            } else {
                influence.add(&**sum, scales);
            }
        }
        for (index, tile) in batch.tiles.iter().enumerate() {
            let cells = tile.cells.iter().copied().sorted_by_key(|cell| cell.block).collect_vec();
            for cells in cells.chunk_by(|a, b| a.block == b.block) {
                let block = influence.block(index, cells);
                influence.blocks.push(block);
            }
        }
        estimator.finish(batch);
        influence
    }

    fn add(&mut self, sum: &dyn Sum, scales: Vec<Lanes>) {
        let batch = self.batch;
        let zeros = || {
            let slot = |points| vec![Lanes::ZERO; batch.held_rows(points).len()];
            let slots = |tile: &'a Tile| tile.slots.iter().map(slot).collect();
            batch.tiles.iter().map(slots).collect()
        };
        if batch.layout == Layout::Crossed {
            let mut partials = zeros();
            sum.add_partials(batch, &vec![Lanes::ONE; batch.tiles.len()], &mut partials);
            self.parts.push(Part { scales: Some(scales), partials });
        } else {
            if self.parts.is_empty() {
                self.parts.push(Part { scales: None, partials: zeros() });
            }
            sum.add_partials(batch, &scales, &mut self.parts[0].partials);
        }
    }

    fn block(&self, tile: usize, cells: &[Cell]) -> Block<'a> {
        let mut slots = self.batch.tiles[tile].slots.clone();
        let offsets = slots.iter().map(|points| self.batch.held_rows(points).start).collect();
        if self.batch.layout == Layout::Crossed {
            slots[0] = [slots[0][cells[0].block as usize]; LANES];
        }
        let weights = slots.iter().map(|points| self.batch.weights(points)).collect();
        let mut block = Block { cells: cells.to_vec(), tile, weights, offsets, trends: Vec::new() };
        let trend = |(slot, weights): (usize, &Weights)| {
            let mut buffer = Vec::new();
            let fit = weights.regress(|first, out| {
                buffer.resize(CHUNK, Lanes::ZERO);
                derive(self, &block, slot, first, None, &mut buffer, out)
            });
            fit.into_iter().map(|coefficient| coefficient * -1.0).collect()
        };
        block.trends = block.weights.iter().enumerate().map(trend).collect();
        block
    }

    /// Hands `visit` each block that at most [`CHUNK`] rows of the frame touch, with their values.
    pub fn visit(
        &self,
        rows: Range<usize>,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[Lanes]),
    ) {
        let Scratch { weights: buffers, spare, derivatives, values } = scratch;
        let mut last_tile = None;
        for (index, block) in
            self.blocks.iter().enumerate().filter(|(_, block)| block.touches(&rows))
        {
            values[..rows.len()].fill(Lanes::ZERO);
            for (slot, (weights, trend)) in block.weights.iter().zip(&block.trends).enumerate() {
                let inside = overlap(&weights.span(), &rows);
                if inside.is_empty() {
                    continue;
                }
                let derivatives = &mut derivatives[..inside.len()];
                // The blocks of a crossed tile have the same weights in the second slot.
                let buffer = &mut buffers[usize::from(slot == 1)];
                if slot != 1 || last_tile.replace(block.tile) != Some(block.tile) {
                    weights.fill(inside.clone(), buffer);
                }
                derive(self, block, slot, inside.start, Some(buffer), spare, derivatives);
                weights.add_polynomial(trend, inside.clone(), derivatives);
                add_products(buffer, derivatives, &mut values[inside.start - rows.start..]);
            }
            visit(index, &values[..rows.len()]);
        }
    }

    /// The powers over the rows for each block of the batch, if its tiles are crossed and ψ has few
    /// enough parts. Not under local polynomials.
    pub fn crossed_powers(&self, higher: bool) -> Option<Vec<Powers>> {
        let (batch, n_parts) = (self.batch, self.parts.len());
        let suits = batch.layout == Layout::Crossed && n_parts <= MOST_DERIVATIVES;
        let of_others = self.pair_scales.as_ref().filter(|_| suits)?;
        let mut factors = vec![Factors::default(); of_others.len()];
        let of_parts = self.parts.iter().flat_map(|part| &part.scales);
        for (k, scales) in std::iter::once(of_others).chain(of_parts).enumerate() {
            factors.iter_mut().zip(scales).for_each(|(factors, &scale)| factors[k] = scale);
        }
        let (tiles, (groups, pairs)) =
            (Tiles::new(&factors, n_parts, higher), batch.distinct_groups());
        let mut sums = vec![Lanes::ZERO; pairs.len() * TILE_SUMS];
        let mut buffers = vec![ZEROS; groups.len()];
        for chunk in batch.frame.chunks(0..batch.frame.len()) {
            let inside = |rows| overlap(&rows, &chunk);
            let slots = groups.iter().zip(&mut buffers).map(|(group, buffer)| {
                let rows = Some(inside(group.span())).filter(|rows| !rows.is_empty());
                let weights = rows.map_or(&[][..], |rows| group.fill(rows, buffer));
                Slot::new(group, weights, inside, |row| row)
            });
            let slots = slots.collect_vec();
            for (tile, pair) in pairs.iter().enumerate() {
                let mut derivatives = Derivatives::default();
                for (slot, k) in (0..2).cartesian_product(0..n_parts) {
                    let skipped = slots[pair[slot]].range.start - groups[pair[slot]].span().start;
                    let partials = &self.parts[k].partials[tile][slot];
                    derivatives[slot][k] = partials.get(skipped..).unwrap_or_default();
                }
                tiles.add(tile, pair.map(|group| &slots[group]), derivatives, &mut sums);
            }
        }
        Some(by_block(&sums))
    }

    /// Hands `visit` all the influence values, in order of the rows for each block.
    pub fn stream(&self, mut visit: impl FnMut(usize, Range<usize>, &[Lanes])) {
        let (frame, mut scratch) = (&self.batch.frame, Scratch::new());
        for rows in frame.chunks(0..frame.len()) {
            self.visit(rows.clone(), &mut scratch, |block, values| {
                visit(block, rows.clone(), values)
            });
        }
    }
}

/// Writes ψ for one slot of a block, from row `first` on. Its weights there may be known.
#[multiversion(targets("x86_64+avx2"))]
fn derive(
    influence: &Influence,
    block: &Block,
    slot: usize,
    first: usize,
    own_weights: Option<&[Lanes]>,
    buffer: &mut [Lanes],
    out: &mut [Lanes],
) {
    let row_of_tile = block.cells[0].block as usize % LANES;

    if influence.parts.is_empty() {
        out.fill(Lanes::ZERO);
    }
    for (index, part) in influence.parts.iter().enumerate() {
        let partials = &part.partials[block.tile][slot][first - block.offsets[slot]..][..out.len()];
        let Some(scales) = &part.scales else {
            out.copy_from_slice(partials);
            continue;
        };
        let scale = scales[block.tile * LANES + row_of_tile];
        for (out, partial) in out.iter_mut().zip(partials) {
            let term = if slot == 0 { scale * *partial } else { scale * partial[row_of_tile] };
            *out = if index == 0 { term } else { *out + term };
        }
    }
    if let Some(scales) = &influence.pair_scales {
        let scale = scales[block.tile * influence.batch.layout.n_blocks() + row_of_tile];
        let other = &block.weights[block.weights.len() - 1 - slot];
        let rows = first..first + out.len();
        let weights = match own_weights {
            Some(weights) if block.weights.len() == 1 => weights,
            _ if overlap(&other.span(), &rows).is_empty() => &ZEROS,
            _ => &*other.fill(rows.clone(), buffer),
        };
        add_weight_of_others(other, scale, rows, weights, out);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_products(a: &[Lanes], b: &[Lanes], out: &mut [Lanes]) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out += a * b;
    }
}
