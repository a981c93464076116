//! One pass over eight windows: their anchors, their total weights, and any moments of y.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::parabola::{Parabolas, Piece, Run};
use super::weights::Weights;
use super::window::{ANCHOR_SLACK, Moments, Window};
use crate::lanes::{CHUNK, LANES, Lanes, summarise};

pub fn measure(weights: &Weights, pairs: &[[usize; 2]], windows: &mut [Window]) {
    let (mut tally, mut sums) = (Tally::default(), MomentSums::new(weights, pairs));
    if let Some(parabolas) = Parabolas::new(weights) {
        (tally.anchor, tally.anchor_weight) = parabolas.peaks();
        sums.recentre(&tally.anchor, Lanes::ZERO);
        let (anchors, mut buffer) = (tally.anchor, [Lanes::ZERO; CHUNK]);
        Parabolas::for_pieces([&parabolas], &anchors, |piece| match piece {
            Piece::Run(run) => {
                let [total, squares] = run.powers();
                tally.rest += total;
                tally.rest_of_squares += squares;
                sums.add_run(run, total);
            }
            Piece::Rows(rows) => {
                let chunk = weights.fill(rows.clone(), &mut buffer);
                for (lane, anchor) in anchors.iter().enumerate().filter(|(_, at)| rows.contains(at))
                {
                    chunk[anchor - rows.start][lane] = 0.0;
                }
                add_rows(&mut tally, &mut sums, rows, chunk);
            }
        });
    } else {
        weights.stream(weights.span(), |rows, chunk| add_rows(&mut tally, &mut sums, rows, chunk));
    }
    for (lane, window) in windows.iter_mut().enumerate() {
        window.anchor_weight = tally.anchor_weight[lane];
        if window.anchor_weight != 0.0 {
            window.anchor = weights.frame.global(tally.anchor[lane]);
        }
        window.rest = tally.rest[lane];
        window.rest_of_squares = tally.rest_of_squares[lane];
        let moments =
            |(&columns, &([a, b], product)): (&[usize; 2], &([usize; 2], Lanes))| Moments {
                columns,
                sums: [sums.columns[a].total, sums.columns[b].total, product].map(|sum| sum[lane]),
            };
        window.y_moments = pairs.iter().zip(&sums.products).map(moments).collect();
    }
}

fn add_rows(tally: &mut Tally, sums: &mut MomentSums, rows: Range<usize>, chunk: &mut [Lanes]) {
    let before = tally.anchor_weight + tally.rest;
    if add_to_tally(tally, rows.start, chunk) {
        sums.recentre(&tally.anchor, before);
    }
    sums.add(rows, chunk);
}

#[derive(Default)]
struct Tally {
    anchor: [usize; LANES],
    anchor_weight: Lanes,
    rest: Lanes,
    rest_of_squares: Lanes,
}

/// Returns whether an anchor moved. Its place in `chunk` then holds the former anchor's weight.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_to_tally(tally: &mut Tally, first_row: usize, chunk: &mut [Lanes]) -> bool {
    let (largest, mut sum, mut squares) = summarise(chunk);
    let gains =
        largest.zip(
            tally.anchor_weight.abs(),
            |new, old| if new > ANCHOR_SLACK * old { new } else { -1.0 },
        );
    let moved = gains != Lanes::splat(-1.0);
    if moved {
        let mut places = Lanes::splat(-1.0);
        for (&weight, place) in chunk.iter().zip(0u8..) {
            let here = weight
                .abs()
                .zip(gains, |size, most| if size == most { place.into() } else { -1.0 });
            places = here.max(places);
        }
        for lane in (0..LANES).filter(|&lane| places[lane] >= 0.0) {
            let place = places[lane] as usize;
            std::mem::swap(&mut tally.anchor_weight[lane], &mut chunk[place][lane]);
            tally.anchor[lane] = first_row + place;
        }
        (_, sum, squares) = summarise(chunk);
    }
    tally.rest += sum;
    tally.rest_of_squares += squares;
    moved
}

struct Column<'a> {
    y: Cow<'a, [f64]>,
    centre: Lanes,
    /// Σw·(y − centre).
    total: Lanes,
    /// The products that have this column second.
    products: Vec<usize>,
}

struct MomentSums<'a> {
    columns: Vec<Column<'a>>,
    /// Two indices into `columns`, and Σw·(a − centre)·(b − centre).
    products: Vec<([usize; 2], Lanes)>,
    weighted: Vec<Lanes>,
}

impl<'a> MomentSums<'a> {
    fn new(weights: &Weights<'a>, pairs: &[[usize; 2]]) -> Self {
        let used = pairs.as_flattened().iter().copied().sorted().dedup().collect_vec();
        let index = |column: usize| used.partition_point(|&other| other < column);
        let column = |&b: &usize| Column {
            y: weights.frame.y(b),
            centre: Lanes::ZERO,
            total: Lanes::ZERO,
            products: pairs.iter().positions(|pair| pair[1] == b).collect(),
        };
        Self {
            columns: used.iter().map(column).collect(),
            products: pairs.iter().map(|pair| (pair.map(index), Lanes::ZERO)).collect(),
            weighted: vec![Lanes::ZERO; if pairs.is_empty() { 0 } else { CHUNK }],
        }
    }

    /// Moves the centres to new anchors. `weight` is that of all the rows added so far.
    fn recentre(&mut self, anchors: &[usize; LANES], weight: Lanes) {
        let centre = |column: &Column| Lanes::from_fn(|lane| column.y[anchors[lane]]);
        for (pair, product) in &mut self.products {
            let [a, b] = pair.map(|index| &self.columns[index]);
            let (shift_a, shift_b) = (a.centre - centre(a), b.centre - centre(b));
            *product += shift_a * (b.total + shift_b * weight) + shift_b * a.total;
        }
        for column in &mut self.columns {
            column.total += (column.centre - centre(column)) * weight;
            column.centre = centre(column);
        }
    }

    /// Takes the run's moments about its middle row, and moves them to the centres.
    fn add_run(&mut self, run: &Run, weight: Lanes) {
        let mut of_run = vec![(Lanes::ZERO, Lanes::ZERO); self.columns.len()];
        for (column, (shift, total)) in self.columns.iter_mut().zip(&mut of_run) {
            (*shift, *total) =
                (Lanes::splat(run.middle(&column.y)) - column.centre, run.moment([&column.y]));
            column.total += *total + *shift * weight;
        }
        for (pair, product) in &mut self.products {
            let [(shift_a, a), (shift_b, b)] = pair.map(|index| of_run[index]);
            let own = run.moment(pair.map(|index| &self.columns[index].y[..]));
            *product += own + shift_a * (b + shift_b * weight) + shift_b * a;
        }
    }

    fn add(&mut self, rows: Range<usize>, weights: &[Lanes]) {
        for b in 0..self.columns.len() {
            let column = &mut self.columns[b];
            let (total, square) =
                weigh(&column.y[rows.clone()], &column.centre, weights, &mut self.weighted);
            column.total += total;
            for &index in &self.columns[b].products {
                let ([a, _], product) = &mut self.products[index];
                let Column { y, centre, .. } = &self.columns[*a];
                *product += if *a == b {
                    square
                } else {
                    centred_dot(&y[rows.clone()], centre, &self.weighted)
                };
            }
        }
    }
}

/// Writes w·(y − centre), and returns its sum and that of w·(y − centre)².
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn weigh(y: &[f64], centre: &Lanes, weights: &[Lanes], out: &mut [Lanes]) -> (Lanes, Lanes) {
    let (mut total, mut square) = (Lanes::ZERO, Lanes::ZERO);
    for ((&y, &weight), out) in y.iter().zip(weights).zip(out) {
        let deviation = Lanes::splat(y) - *centre;
        *out = deviation * weight;
        total += *out;
        square += *out * deviation;
    }
    (total, square)
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn centred_dot(y: &[f64], centre: &Lanes, values: &[Lanes]) -> Lanes {
    let (pairs, odd) = y.as_chunks::<2>();
    let mut total = odd
        .first()
        .map_or(Lanes::ZERO, |&last| (Lanes::splat(last) - *centre) * values[y.len() - 1]);
    // Adding two terms before the running total halves the chain of additions that must wait.
    for (y, values) in pairs.iter().zip(values.as_chunks::<2>().0) {
        total +=
            (Lanes::splat(y[0]) - *centre) * values[0] + (Lanes::splat(y[1]) - *centre) * values[1];
    }
    total
}
