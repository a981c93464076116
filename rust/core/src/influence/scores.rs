//! The influence of each unit on a few linear combinations of the queries.

use std::ops::Range;

use itertools::Itertools;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};

use super::values::{Influence, Scratch};
use super::{Linearisation, waves};
use crate::error::{Result, require};
use crate::estimator::Estimator;
use crate::lanes::{CHUNK, summarise};
use crate::parallel::{self, Monitor};

/// Rows in one task.
const PART: usize = 32 * CHUNK;

impl Estimator {
    /// φ times `combinations`, which is (queries, r), without ever holding φ. The result has a row
    /// for each cluster, or for each row of the sample in its sorted order.
    pub fn scores(
        &self,
        line: Linearisation,
        combinations: ArrayView2<f64>,
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        line.check(self)?;
        require(combinations.nrows() == self.n_queries, "combinations need a row for each query")?;
        let combinations = combinations.as_standard_layout();
        let mut scores = Array2::zeros((self.sample().n_rows(), combinations.ncols()));
        let stretches = self.stretches(true);
        let batch = self.batches(&stretches, monitor);
        for wave in
            waves(&stretches, self.arrays_in_tile()).into_iter().take_while(|_| monitor.running())
        {
            let batches = parallel::map(&stretches[wave], &batch);
            let influences = parallel::map(&batches, |batch| Influence::new(self, batch, line));
            parallel::map(
                scores.axis_chunks_iter_mut(Axis(0), PART).enumerate(),
                |(part, mut out)| {
                    let start = part * PART;
                    let touches =
                        |i: &&Influence| !i.batch.frame.local_range(start..start + PART).is_empty();
                    let influences = influences.iter().filter(touches).collect_vec();
                    let chunks = out.axis_chunks_iter_mut(Axis(0), CHUNK).enumerate();
                    let mut scratch = Scratch::new();
                    for (chunk, out) in chunks.take_while(|_| monitor.running()) {
                        let rows = start + chunk * CHUNK..start + chunk * CHUNK + out.nrows();
                        add_scores(&influences, rows, combinations.view(), &mut scratch, out);
                    }
                },
            );
        }
        let Some(clusters) = self.sample().clusters() else { return Ok(scores) };
        let n_clusters = clusters.iter().max().map_or(0, |&last| last as usize + 1);
        let mut totals = Array2::zeros((n_clusters, scores.ncols()));
        for (&cluster, row) in clusters.iter().zip(scores.rows()) {
            totals.row_mut(cluster as usize).zip_mut_with(&row, |total, score| *total += score);
        }
        Ok(totals)
    }
}

/// Packs the queries that some rows of the sample have influence on, for one matrix product.
fn add_scores(
    influences: &[&Influence],
    rows: Range<usize>,
    combinations: ArrayView2<f64>,
    scratch: &mut Scratch,
    mut out: ArrayViewMut2<f64>,
) {
    let (mut packed, mut coefficients) = (Vec::new(), Vec::new());
    for influence in influences {
        let frame = &influence.batch.frame;
        let local = frame.local_range(rows.clone());
        let places = (local.len() < rows.len())
            .then(|| local.clone().map(|row| frame.global(row) - rows.start).collect_vec());
        influence.visit(local.clone(), scratch, |block, values| {
            let (block, largest) = (&influence.blocks[block], summarise(values).0);
            for cell in block.cells.iter().filter(|cell| largest[cell.lane as usize] != 0.0) {
                let of_query = values.iter().map(|value| value[cell.lane as usize]);
                let start = packed.len();
                if let Some(places) = &places {
                    packed.resize(start + rows.len(), 0.0);
                    places
                        .iter()
                        .zip(of_query)
                        .for_each(|(place, value)| packed[start + place] = value);
                } else {
                    packed.extend(of_query);
                }
                coefficients.extend_from_slice(
                    combinations.row(cell.query as usize).to_slice().expect("row-major"),
                );
            }
        });
    }
    let n_packed = packed.len() / rows.len();
    let packed = ArrayView2::from_shape((n_packed, rows.len()), &packed).expect("whole rows");
    let coefficients =
        ArrayView2::from_shape((n_packed, out.ncols()), &coefficients).expect("whole rows");
    if n_packed > 0 {
        general_mat_mul(1.0, &packed.t(), &coefficients, 1.0, &mut out);
    }
}

/// SᵀS, added up in an order that does not depend on the threads.
pub fn gram(scores: ArrayView2<f64>) -> Array2<f64> {
    let part_len = scores.nrows().div_ceil(64).max(PART);
    let parts =
        parallel::map(scores.axis_chunks_iter(Axis(0), part_len), |part| part.t().dot(&part));
    parts.iter().fold(Array2::zeros((scores.ncols(), scores.ncols())), |total, part| total + part)
}
