//! The influence values of diagonal and paired tiles, in which each lane is a query.

use std::ops::Range;

use multiversion::multiversion;

use super::linearisation::Scales;
use super::scratch::Scratch;
use crate::data::overlap;
use crate::estimator::Estimator;
use crate::lanes::{CHUNK, Lanes};
use crate::plan::{Batch, Tile};
use crate::sum::Partials;
use crate::windows::Weights;

pub struct ByLane<'a> {
    /// For each tile, those of each slot.
    weights: Vec<Vec<Weights<'a>>>,
    /// The derivatives of all the sums, times their factors in ψ.
    partials: Partials,
    /// Each tile's factor for an exact denominator of order 2, whose derivatives are cheaper to
    /// work out as they are read than to store.
    pair_scales: Option<Vec<Lanes>>,
    /// For each tile and slot, minus the local polynomial that fits ψ. Empty for degree 0.
    trends: Vec<Vec<Vec<Lanes>>>,
}

impl<'a> ByLane<'a> {
    pub fn new(estimator: &Estimator, batch: &'a Batch<'a>, scales: Scales) -> Self {
        let (mut partials, mut pair_scales) = (batch.zero_partials(), None);
        for (term, scales) in scales.terms {
            term.sum.add_partials(batch, &scales, &mut partials);
        }
        for ((order, sum), scales) in estimator.denominators.iter().zip(scales.denominators) {
            if *order == 2 && estimator.draws.is_none() {
                // The tiles are then diagonal, and their one slot stands for both arguments.
                pair_scales = Some(scales.into_iter().map(|scale| scale * 2.0).collect());
            } else {
                sum.add_partials(batch, &scales, &mut partials);
            }
        }
        let slots = |tile: &Tile| tile.slots.iter().map(|points| batch.weights(points)).collect();
        let weights = batch.tiles.iter().map(slots).collect();
        let mut this = Self { weights, partials, pair_scales, trends: Vec::new() };
        let trends = |tile| (0..batch.n_slots()).map(|slot| this.trend(tile, slot)).collect();
        this.trends = (0..batch.tiles.len()).map(trends).collect();
        this
    }

    fn trend(&self, tile: usize, slot: usize) -> Vec<Lanes> {
        let (weights, mut buffer) = (&self.weights[tile][slot], Vec::new());
        let fit = weights.regress(|rows, out| {
            buffer.resize(CHUNK, Lanes::ZERO);
            self.derive(tile, slot, rows.clone(), weights.fill(rows, &mut buffer), out)
        });
        fit.into_iter().map(|coefficient| coefficient * -1.0).collect()
    }

    /// Writes ψ for one slot of a tile, at some rows with the given weights.
    fn derive(
        &self,
        tile: usize,
        slot: usize,
        rows: Range<usize>,
        own: &[Lanes],
        out: &mut [Lanes],
    ) {
        let partials = &self.partials[tile][slot][rows.clone()];
        let Some(scales) = &self.pair_scales else { return out.copy_from_slice(partials) };
        self.weights[tile][slot].fill_others(rows, own, out);
        scale_and_add(&scales[tile], partials, out);
    }

    /// The values of a tile at a chunk of rows, unless they lie outside its windows.
    pub fn at<'b>(
        &self,
        tile: usize,
        rows: Range<usize>,
        scratch: &'b mut Scratch,
    ) -> Option<&'b [Lanes]> {
        let Scratch { weights: [buffer, _], derivatives: [psi, _], values, .. } = scratch;
        let (values, mut touched) = (&mut values[..rows.len()], false);
        for (slot, weights) in self.weights[tile].iter().enumerate() {
            let inside = overlap(&weights.span(), &rows);
            if inside.is_empty() {
                continue;
            }
            if !std::mem::replace(&mut touched, true) {
                values.fill(Lanes::ZERO);
            }
            let (own, psi) = (weights.fill(inside.clone(), buffer), &mut psi[..inside.len()]);
            self.derive(tile, slot, inside.clone(), own, psi);
            weights.add_polynomial(&self.trends[tile][slot], inside.clone(), psi);
            add_products(own, psi, &mut values[inside.start - rows.start..]);
        }
        touched.then_some(values)
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_products(a: &[Lanes], b: &[Lanes], out: &mut [Lanes]) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out += a * b;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn scale_and_add(scale: &Lanes, values: &[Lanes], out: &mut [Lanes]) {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = *out * *scale + value;
    }
}
