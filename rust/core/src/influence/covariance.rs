//! Sums of products of influence values, over the independent units: rows, or clusters of rows.

use itertools::Itertools;
use ndarray::Array2;

use super::units::Labels;
use super::values::Influence;
use super::{Linearisation, waves};
use crate::data::overlap;
use crate::error::{Result, try_zeros};
use crate::estimator::{Estimator, Purpose};
use crate::lanes::{CHUNK, LANES, Lanes, add_outer};
use crate::parallel::Monitor;
use crate::plan::{Cell, Stretch};

/// A column for each block of a batch.
fn columns(influence: &Influence) -> Vec<Column> {
    let (frame, clusters) = (&influence.batch.frame, Labels::clusters(&influence.batch.frame));
    let ids = frame.rows.iter().map(|row| row as u32).collect_vec();
    let of_tile = |(tile, blocks): (usize, &Vec<Vec<Cell>>)| {
        let column = |cells: &Vec<Cell>, ids, values| Column { cells: cells.clone(), ids, values };
        if let Some(clusters) = &clusters {
            let totals = blocks.iter().zip(clusters.totals(influence, tile));
            return totals
                .map(|(cells, totals)| column(cells, clusters.ids.clone(), totals))
                .collect();
        }
        let empty = |cells| column(cells, Vec::new(), Vec::with_capacity(ids.len()));
        let mut columns = blocks.iter().map(empty).collect_vec();
        influence.stream(tile, |block, rows, values| {
            columns[block].ids.extend_from_slice(&ids[rows]);
            columns[block].values.extend_from_slice(values);
        });
        columns
    };
    influence.blocks.iter().enumerate().flat_map(of_tile).collect()
}

/// The influence of some units on a block of queries.
struct Column {
    cells: Vec<Cell>,
    /// In increasing order.
    ids: Vec<u32>,
    values: Vec<Lanes>,
}

impl Column {
    fn meets(&self, other: &Self) -> bool {
        self.ids.first() <= other.ids.last() && other.ids.first() <= self.ids.last()
    }

    /// Σ self[i]·other[j] over the shared units, for each lane i and j.
    fn cross(&self, other: &Self) -> [Lanes; LANES] {
        let mut table = [Lanes::ZERO; LANES];
        let start = |a: &Self, b: &Self| a.ids.partition_point(|id| Some(id) < b.ids.first());
        let (mut i, mut j) = (start(self, other), start(other, self));
        let (mut left, mut right) = (Vec::new(), Vec::new());
        while i < self.ids.len() && j < other.ids.len() {
            if self
                .ids
                .get(i..i + CHUNK)
                .is_some_and(|ids| Some(ids) == other.ids.get(j..j + CHUNK))
            {
                add_outer(&self.values[i..i + CHUNK], other.values[j..].iter(), &mut table);
                (i, j) = (i + CHUNK, j + CHUNK);
                continue;
            }
            let (end_i, end_j) = (self.ids.len().min(i + CHUNK), other.ids.len().min(j + CHUNK));
            while i < end_i && j < end_j {
                let (a, b) = (self.ids[i], other.ids[j]);
                if a == b {
                    left.push(self.values[i]);
                    right.push(other.values[j]);
                }
                (i, j) = (i + usize::from(a <= b), j + usize::from(b <= a));
            }
            add_outer(&left, right.iter(), &mut table);
            left.clear();
            right.clear();
        }
        table
    }
}

impl Estimator {
    /// (queries, queries): Σφφᵀ over the units. Where the influence values do not all fit in
    /// memory, those that meet each wave are worked out again for it.
    pub fn covariance(
        &self,
        linearisation: Linearisation,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        linearisation.check(self)?;
        let mut out = try_zeros(self.n_queries, self.n_queries)?;
        let batches = self.batches(Purpose::Derivatives, monitor);
        let stretches = &batches.stretches;
        let columns = |stretches: Vec<&Stretch>| {
            batches
                .flat_map(stretches, |batch| columns(&Influence::new(self, batch, linearisation)))
        };
        let mut fill = |pairs: Vec<(&Column, &Column)>| {
            for ((a, b), table) in monitor.map(pairs, |(a, b)| ((a, b), a.cross(b))) {
                for (p, q) in a.cells.iter().cartesian_product(&b.cells) {
                    let (i, j) = (p.query as usize, q.query as usize);
                    let value = table[p.lane as usize][q.lane as usize];
                    (out[(i, j)], out[(j, i)]) = (value, value);
                }
            }
        };
        let waves = waves(stretches, self.layout.n_blocks());
        for (index, wave) in waves.iter().enumerate() {
            let wave = &stretches[wave.clone()];
            let held = columns(wave.iter().collect());
            let pairs =
                held.iter().enumerate().flat_map(|(i, a)| held[i..].iter().map(move |b| (a, b)));
            fill(pairs.filter(|(a, b)| a.meets(b)).collect());
            let meets_wave = |later: &&Stretch| {
                let shares_rows =
                    |s: &Stretch| !overlap(&s.rows.hull(), &later.rows.hull()).is_empty();
                self.sample().clusters().is_some() || wave.iter().any(shares_rows)
            };
            for later in &waves[index + 1..] {
                let others = columns(stretches[later.clone()].iter().filter(meets_wave).collect());
                fill(held.iter().cartesian_product(&others).filter(|(a, b)| a.meets(b)).collect());
            }
        }
        Ok(out)
    }
}
