//! The weights that eight windows give to the rows of a frame.
//!
//! They are worked out afresh for each chunk of rows, which costs less than fetching them from
//! memory would, and in whatever order a sum visits the rows.

use std::ops::Range;

use multiversion::multiversion;

use super::kernel::{self, Axis};
use super::local_fit::Monomial;
use super::{Group, Kernel, Window, Windows};
use crate::data::{Chunk, Frame, overlap};
use crate::lanes::{CHUNK, LANES, Lanes, summarise};

/// A local polynomial below this share of its value at the origin is a rounded zero.
const ROUNDED_ZERO: f64 = 1e-12;

pub struct Weights<'a> {
    pub frame: &'a Frame<'a>,
    all: &'a Windows,
    windows: [&'a Window; LANES],
    axes: Vec<Axis<'a>>,
    /// The lift and the lowest power of Gaussian weights.
    powers: [Lanes; 2],
    /// Both are empty for degree 0.
    origins: Vec<Lanes>,
    polynomial: Vec<Lanes>,
    span: Range<usize>,
    /// As rows of the frame.
    pub(super) anchors: [usize; LANES],
    /// Weights for every row of the frame, which take the place of the windows' own.
    table: Option<&'a [Lanes]>,
}

impl<'a> Weights<'a> {
    pub fn new(all: &'a Windows, frame: &'a Frame<'a>, points: &Group) -> Self {
        let windows = points.map(|point| &all.each[point as usize]);
        let collect = |value: &dyn Fn(&Window) -> f64| Lanes::from_fn(|lane| value(windows[lane]));
        let axis = |(j, z): (usize, &'a std::borrow::Cow<[f64]>)| {
            let bandwidth = collect(&|w| w.place.bandwidth[j]);
            Axis {
                z,
                centre: collect(&|w| w.place.centre[j]),
                bandwidth,
                inverse: Lanes::ONE / bandwidth,
                period: frame.sample.period(j),
            }
        };
        let fitted = !windows[0].polynomial.is_empty();
        let row = |w: &Window| if fitted { w.origin } else { w.anchor };
        let origin = |j| collect(&|w| frame.sample.z_near(j, row(w), w.place.centre[j]));
        Self {
            frame,
            all,
            windows,
            axes: frame.z.iter().enumerate().map(axis).collect(),
            powers: [collect(&|w| w.place.lift), collect(&|w| w.place.lowest_power)],
            origins: (0..frame.z.len()).filter(|_| !all.monomials.is_empty()).map(origin).collect(),
            polynomial: (0..windows[0].polynomial.len())
                .map(|f| collect(&|w| w.polynomial[f]))
                .collect(),
            anchors: windows.map(|window| frame.local(window.anchor)),
            span: frame.local_range(all.hull_of(points)),
            table: None,
        }
    }

    /// The weights of every row of the frame.
    pub fn tabulate(&self) -> Vec<Lanes> {
        let mut table = Vec::new();
        self.tabulate_into(0..self.frame.len(), &mut table);
        table
    }

    /// Makes `table` the weights of any number of rows.
    pub fn tabulate_into(&self, rows: Range<usize>, table: &mut Vec<Lanes>) {
        table.resize(rows.len(), Lanes::ZERO);
        for (rows, out) in self.frame.chunks(rows).zip(table.chunks_mut(CHUNK)) {
            self.fill(rows, out);
        }
    }

    /// The same windows, but giving the rows these weights.
    pub fn replaced_by(&self, table: &'a [Lanes]) -> Self {
        let (axes, origins, polynomial) = Default::default();
        Self { axes, origins, polynomial, span: 0..table.len(), table: Some(table), ..*self }
    }

    /// Σw and Σw².
    pub fn powers(&self) -> [Lanes; 2] {
        match self.table.map(summarise) {
            Some((_, sum, squares)) => [sum, squares],
            None => [self.collect(Window::total), self.collect(Window::squares)],
        }
    }

    /// The rows of the frame outside which all eight weights count as zero.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    /// The rows of the frame outside which one lane's weights count as zero.
    pub fn rows_of(&self, lane: usize) -> Range<usize> {
        self.frame.local_range(self.windows[lane].place.rows.hull())
    }

    /// The kernel, if each weight is just its value along one covariate that doesn't wrap round.
    pub fn plain_kernel(&self) -> Option<Kernel> {
        let on_line =
            matches!(&self.axes[..], [axis] if axis.period == 0.0 && axis.bandwidth[0] > 0.0);
        let plain = self.polynomial.is_empty() && self.frame.sample_weights.is_none();
        (on_line && plain).then_some(self.all.kernel)
    }

    pub fn window(&self, lane: usize) -> &'a Window {
        self.windows[lane]
    }

    pub fn collect(&self, value: impl Fn(&Window) -> f64) -> Lanes {
        Lanes::from_fn(|lane| value(self.windows[lane]))
    }

    /// A column of y at each window's anchor.
    pub fn anchor_values(&self, column: usize) -> Lanes {
        self.collect(|window| self.frame.sample.y(column)[window.anchor])
    }

    /// Each anchor as a row of the frame, with its lane. An empty window has none.
    pub fn anchors(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        let occupied = self.windows.iter().enumerate().filter(|(_, w)| w.anchor_weight != 0.0);
        occupied.map(|(lane, _)| (self.anchors[lane], lane))
    }

    /// Writes the weights of a chunk of rows, and returns them.
    pub fn fill<'b, 'c>(
        &self,
        rows: impl Into<Chunk<'c>>,
        buffer: &'b mut [Lanes],
    ) -> &'b mut [Lanes] {
        let rows = rows.into();
        if let Some(table) = self.table {
            return rows.copy(table, buffer);
        }
        let out = self.fill_kernel(rows, buffer);
        if !self.polynomial.is_empty() {
            multiply_by_polynomial(self, rows, out);
        }
        out
    }

    /// The same for consecutive rows, at no cost if they all lie outside the span.
    pub fn fill_or_zeros<'b>(&self, rows: Range<usize>, buffer: &'b mut [Lanes]) -> &'b [Lanes] {
        static ZEROS: [Lanes; CHUNK] = [Lanes::ZERO; CHUNK];
        if overlap(&self.span, &rows).is_empty() {
            &ZEROS[..rows.len()]
        } else {
            self.fill(rows, buffer)
        }
    }

    /// Writes the total weight of the other rows, for consecutive rows with the given weights.
    pub fn fill_others(&self, rows: Range<usize>, own: &[Lanes], out: &mut [Lanes]) {
        let place_of = |row: usize| rows.contains(&row).then(|| row - rows.start);
        self.fill_others_at(place_of, own, out);
    }

    /// The same for rows in any order. An anchor's weight enters no subtraction.
    pub fn fill_others_at(
        &self,
        place_of: impl Fn(usize) -> Option<usize>,
        own: &[Lanes],
        out: &mut [Lanes],
    ) {
        subtract_from(&self.collect(Window::total), own, out);
        for (anchor, lane) in self.anchors() {
            if let Some(place) = place_of(anchor) {
                out[place][lane] = self.windows[lane].rest;
            }
        }
    }

    pub fn at(&self, row: usize) -> Lanes {
        self.fill(row..row + 1, &mut [Lanes::ZERO])[0]
    }

    /// The kernel times the sample weight, without the local polynomial.
    fn fill_kernel<'b>(&self, rows: Chunk, buffer: &'b mut [Lanes]) -> &'b mut [Lanes] {
        let out = &mut buffer[..rows.len()];
        kernel::evaluate(self.all.kernel, &self.axes, &self.powers, rows, out);
        if let Some(sample_weights) = &self.frame.sample_weights {
            multiply_by_column(rows.of(sample_weights, &mut None), out);
        }
        out
    }

    /// Hands `visit` the rows of `range` with their weights, a chunk at a time.
    pub fn stream(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>, &mut [Lanes])) {
        let mut buffer = [Lanes::ZERO; CHUNK];
        self.frame.chunks(range).for_each(|rows| visit(rows.clone(), self.fill(rows, &mut buffer)));
    }

    pub fn monomials(&self) -> &'a [Monomial] {
        &self.all.monomials
    }

    /// Writes each monomial at a chunk of rows, times the kernel if `weighted`.
    pub fn fill_monomials<'c>(
        &self,
        rows: impl Into<Chunk<'c>>,
        weighted: bool,
        out: &mut Vec<[Lanes; CHUNK]>,
    ) {
        out.resize(self.monomials().len(), [Lanes::ZERO; CHUNK]);
        let rows = rows.into();
        // The first is the constant.
        let Some((first, rest)) = out.split_first_mut().filter(|_| rows.len() > 0) else {
            return;
        };
        let first = &mut first[..rows.len()];
        if weighted {
            self.fill_kernel(rows, first);
        } else {
            first.fill(Lanes::ONE);
        }
        for (monomial, out) in self.monomials()[1..].iter().zip(rest) {
            multiply_by_monomial(self, monomial, rows, first, out);
        }
    }

    /// Σ kernel·x_i·x_j over the monomials x, for j ≤ i.
    pub fn moment_matrix(&self) -> Vec<Vec<Lanes>> {
        let mut entries: Vec<_> =
            (1..=self.monomials().len()).map(|len| vec![Lanes::ZERO; len]).collect();
        let mut weighted = Vec::new();
        for rows in self.frame.chunks(self.span()) {
            self.fill_monomials(rows.clone(), true, &mut weighted);
            for (weighted, entries) in weighted.iter().zip(&mut entries) {
                add_moments(self, rows.clone().into(), weighted, entries);
            }
        }
        entries
    }

    /// The local polynomial that fits, in each window, the values that `fill` writes for some rows.
    pub fn regress(&self, mut fill: impl FnMut(Range<usize>, &mut [Lanes])) -> Vec<Lanes> {
        let mut sums = vec![Lanes::ZERO; self.monomials().len()];
        if sums.is_empty() {
            return sums;
        }
        let (mut kernel, mut values) = ([Lanes::ZERO; CHUNK], [Lanes::ZERO; CHUNK]);
        for rows in self.frame.chunks(self.span()) {
            fill(rows.clone(), &mut values[..rows.len()]);
            let rows = rows.into();
            multiply(self.fill_kernel(rows, &mut kernel), &mut values);
            add_moments(self, rows, &values, &mut sums);
        }
        for (lane, window) in self.windows.iter().enumerate() {
            let solved = window.equations.solve(sums.iter().map(|sum| sum[lane]).collect());
            sums.iter_mut().zip(solved).for_each(|(sum, value)| sum[lane] = value);
        }
        sums
    }

    /// Adds a local polynomial, given by its coefficients, to `out`.
    pub fn add_polynomial(&self, coefficients: &[Lanes], rows: Range<usize>, out: &mut [Lanes]) {
        if !coefficients.is_empty() {
            add_polynomial(self, coefficients, 0, rows.into(), out);
        }
    }
}

/// Runs `$body` for each index into `$rows`, with a monomial's value at that row.
macro_rules! for_monomial {
    ($weights:expr, $monomial:expr, $rows:expr, |$index:ident, $value:ident| $body:expr) => {{
        let along = |j: usize| (Axis { ..$weights.axes[j] }, $weights.origins[j]);
        let [buffer, buffer2] = &mut [None; 2];
        match $monomial[..] {
            [j] => {
                let (axis, origin) = along(j);
                for ($index, &z) in $rows.of(axis.z, buffer).iter().enumerate() {
                    let $value = (axis.image(z) - origin) * axis.inverse;
                    $body
                }
            }
            [j, l] => {
                let ((axis, origin), (axis2, origin2)) = (along(j), along(l));
                let pairs = $rows.of(axis.z, buffer).iter().zip($rows.of(axis2.z, buffer2));
                for ($index, (&z, &z2)) in pairs.enumerate() {
                    let second = (origin2 - axis2.image(z2)) * axis2.inverse;
                    let $value = (origin - axis.image(z)) * axis.inverse * second;
                    $body
                }
            }
            _ => {
                for $index in 0..$rows.len() {
                    let $value = Lanes::ONE;
                    $body
                }
            }
        }
    }};
}

/// From the monomial `first` on.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_polynomial(
    weights: &Weights,
    coefficients: &[Lanes],
    first: usize,
    rows: Chunk,
    out: &mut [Lanes],
) {
    for (monomial, &coefficient) in weights.monomials().iter().zip(coefficients).skip(first) {
        for_monomial!(weights, monomial, rows, |i, x| out[i] += coefficient * x);
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply_by_monomial(
    weights: &Weights,
    monomial: &Monomial,
    rows: Chunk,
    values: &[Lanes],
    out: &mut [Lanes],
) {
    for_monomial!(weights, monomial, rows, |i, x| out[i] = values[i] * x);
}

/// Adds Σ values·x to `sums`, for as many monomials x as it has.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_moments(weights: &Weights, rows: Chunk, values: &[Lanes], sums: &mut [Lanes]) {
    for (monomial, sum) in weights.monomials().iter().zip(sums) {
        let mut total = Lanes::ZERO;
        for_monomial!(weights, monomial, rows, |i, x| total += values[i] * x);
        *sum += total;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply_by_polynomial(weights: &Weights, rows: Chunk, out: &mut [Lanes]) {
    let mut values = [weights.polynomial[0]; CHUNK];
    add_polynomial(weights, &weights.polynomial, 1, rows, &mut values);
    let floor = weights.polynomial[0].abs() * ROUNDED_ZERO;
    for (out, value) in out.iter_mut().zip(&values) {
        *out *= value.zip(floor, |value, floor| if value.abs() > floor { value } else { 0.0 });
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply_by_column(column: &[f64], out: &mut [Lanes]) {
    for (out, &factor) in out.iter_mut().zip(column) {
        *out = *out * factor;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply(factors: &[Lanes], out: &mut [Lanes]) {
    for (out, &factor) in out.iter_mut().zip(factors) {
        *out *= factor;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn subtract_from(total: &Lanes, weights: &[Lanes], out: &mut [Lanes]) {
    for (out, &weight) in out.iter_mut().zip(weights) {
        *out = *total - weight;
    }
}
