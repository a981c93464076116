//! Quantiles, and the means on either side of them, from the running weight along sorted y. O(m).
//!
//! There is no g. The sum stands for the statistic times the window's weight, so its derivative by a
//! row's weight is the statistic plus the row's influence. No weight may be negative.

use std::ops::Range;
use std::sync::Arc;

use multiversion::multiversion;

use crate::cut::{Cut, EXACT, Kind};
use crate::data::{Ranked, Sorted};
use crate::lanes::{CHUNK, LANES, Lanes, summarise};
use crate::plan::{Batch, Tile};
use crate::sum::{Partials, Sum};
use crate::windows::{Weights, Window};

/// From so many rows on, it pays to sort only those near the quantiles.
const FEWEST_TO_NARROW: usize = 1 << 12;

/// How near, in standard errors of a subsample. One window in 2,000 then needs the whole sort.
const MARGIN: f64 = 3.5;

impl Sum for Cut {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let of_tile = |tile: &Tile| {
            let weights = batch.weights(&tile.slots[0]);
            let narrows = weights.span().len() >= FEWEST_TO_NARROW && !self.kind.looks_around();
            let sweep = narrows.then(|| Sweep::narrowed(self, tile, &weights)).flatten();
            sweep.unwrap_or_else(|| Sweep::whole(self, tile, &weights)).values()
        };
        batch.tiles.iter().map(of_tile).collect()
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let y = batch.frame.y(self.column);
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            let weights = batch.weights(&tile.slots[0]);
            let sweep = Sweep::whole(self, tile, &weights);
            let (quantiles, rows) = (sweep.quantiles(), weights.span());
            // For the rows below the quantile, on it, and above it.
            let (mut heights, mut slopes) = ([quantiles * scale; 3], [Lanes::ZERO; 3]);
            if self.kind == Kind::Quantile {
                for lane in sweep.occupied() {
                    let influence = sweep.window(lane).influence(quantiles[lane]);
                    for (height, (value, _)) in heights.iter_mut().zip(influence) {
                        height[lane] += scale[lane] * value;
                    }
                }
            } else {
                slopes = sweep.slopes().map(|slope| slope * scale);
            }
            add_pieces(&y[rows.clone()], &quantiles, &heights, &slopes, &mut out[0][rows]);
        }
    }

    fn selects(&self) -> bool {
        true
    }

    fn sorted_columns(&self) -> Vec<usize> {
        vec![self.column]
    }
}

/// Of three values in each lane, the one for the sign of its `gap`.
#[inline(always)]
fn by_sign(gap: Lanes, [below, on, above]: &[Lanes; 3]) -> Lanes {
    let signed = |lane: usize| if gap[lane] < 0.0 { below[lane] } else { above[lane] };
    Lanes::from_fn(|lane| if gap[lane] == 0.0 { on[lane] } else { signed(lane) })
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_pieces(y: &[f64], at: &Lanes, heights: &[Lanes; 3], slopes: &[Lanes; 3], out: &mut [Lanes]) {
    for (out, &y) in out.iter_mut().zip(y) {
        let gap = Lanes::splat(y) - *at;
        *out += by_sign(gap, heights) + by_sign(gap, slopes) * gap;
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn weigh_pieces(y: &[f64], at: &Lanes, slopes: &[Lanes; 3], weights: &[Lanes]) -> Lanes {
    let mut total = Lanes::ZERO;
    for (&weight, &y) in weights.iter().zip(y) {
        let gap = Lanes::splat(y) - *at;
        total += by_sign(gap, slopes) * gap * weight;
    }
    total
}

/// Adds the rows with y from `low` to `high` to `between`, and returns the weight of those below.
#[multiversion(targets("x86_64+avx2"))]
fn split(
    y: &[f64],
    first: u32,
    weights: &[Lanes],
    [low, high]: [f64; 2],
    between: &mut Vec<u32>,
) -> Lanes {
    let (mut below, mut rows, mut count) = (Lanes::ZERO, [0; CHUNK], 0);
    // Writing every row and advancing only past the wanted ones avoids a random branch.
    for ((&weight, &y), row) in weights.iter().zip(y).zip(first..) {
        below += weight.zip(Lanes::splat(y), |weight, y| if y < low { weight } else { 0.0 });
        rows[count % CHUNK] = row;
        count += usize::from((low <= y) & (y <= high));
    }
    between.extend_from_slice(&rows[..count]);
    below
}

/// The running weights of a tile's windows along the sorted rows.
struct Sweep<'a> {
    cut: &'a Cut,
    weights: &'a Weights<'a>,
    sorted: Arc<Ranked>,
    levels: Lanes,
    /// The weight before each chunk of sorted rows, and after the last.
    before: Vec<Lanes>,
    masses: Lanes,
}

impl<'a> Sweep<'a> {
    /// Along some sorted rows, with the weight `below` before them.
    fn along(
        cut: &'a Cut,
        tile: &Tile,
        weights: &'a Weights,
        sorted: Arc<Ranked>,
        below: Lanes,
    ) -> Self {
        let (mut buffer, mut passed, mut before) = ([Lanes::ZERO; CHUNK], below, vec![below]);
        for chunk in weights.frame.chunks(0..sorted.order.len()) {
            passed += summarise(weights.fill(&sorted.order[chunk], &mut buffer)).1;
            before.push(passed);
        }
        let levels =
            Lanes(tile.slots[0].map(|point| cut.levels[point as usize % cut.levels.len()]));
        Self { cut, weights, sorted, levels, before, masses: weights.collect(Window::total) }
    }

    fn whole(cut: &'a Cut, tile: &Tile, weights: &'a Weights) -> Self {
        Self::along(cut, tile, weights, weights.frame.sorted(cut.column), Lanes::ZERO)
    }

    /// Along only the rows between two values, which a subsample shows to lie on either side of all
    /// the quantiles. None if it was wrong.
    fn narrowed(cut: &'a Cut, tile: &Tile, weights: &'a Weights) -> Option<Self> {
        let (y, span) = (weights.frame.y(cut.column), weights.span());
        let along = |rows: Vec<u32>, below| {
            let values: Vec<f64> = rows.iter().map(|&row| y[row as usize]).collect();
            let mut sorted = Sorted::new(&values);
            sorted.order.iter_mut().for_each(|row| *row = rows[*row as usize]);
            Self::along(cut, tile, weights, Arc::new(Ranked::new(sorted)), below)
        };
        let step = (span.len() as f64).cbrt();
        let mut pilot =
            along(span.clone().step_by(step as usize).map(|row| row as u32).collect(), Lanes::ZERO);
        pilot.masses = pilot.end();
        let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
        for it in pilot.occupied().map(|lane| pilot.window(lane)) {
            let variance =
                it.level * (1.0 - it.level) * step / weights.window(it.lane).n_effective();
            let [from, to] = [-MARGIN, MARGIN].map(|margin| it.level + margin * variance.sqrt());
            low = low.min(if from > 0.0 { it.value_at(from) } else { f64::NEG_INFINITY });
            high = high.max(if to < 1.0 { it.value_at(to) } else { f64::INFINITY });
        }
        let (mut below, mut rows) = (Lanes::ZERO, Vec::new());
        weights.stream(span, |chunk, weights| {
            below += split(&y[chunk.clone()], chunk.start as u32, weights, [low, high], &mut rows)
        });
        let sweep = along(rows, below);
        let holds = |lane: usize| {
            let shares = below[lane] / sweep.masses[lane]..sweep.end()[lane] / sweep.masses[lane];
            [-EXACT, EXACT].iter().all(|off| shares.contains(&(sweep.levels[lane] + 2.0 * off)))
        };
        let is_right = sweep.occupied().all(holds);
        is_right.then_some(sweep)
    }

    /// The weight up to the last of the sorted rows.
    fn end(&self) -> Lanes {
        self.before[self.before.len() - 1]
    }

    /// None once the call is stopped, since the sweep may then be incomplete.
    fn occupied(&self) -> impl Iterator<Item = usize> {
        (0..LANES).filter(|&lane| self.masses[lane] > 0.0 && self.weights.frame.monitor.running())
    }

    fn window(&self, lane: usize) -> Distribution<'_> {
        Distribution { sweep: self, lane, level: self.levels[lane], mass: self.masses[lane] }
    }

    fn each(&self, value: impl Fn(Distribution) -> f64) -> Lanes {
        let mut values = Lanes::ZERO;
        self.occupied().for_each(|lane| values[lane] = value(self.window(lane)));
        values
    }

    fn quantiles(&self) -> Lanes {
        self.each(|it| it.value_at(it.level - EXACT).midpoint(it.value_at(it.level + EXACT)))
    }

    /// A mean on one side is the quantile, plus the mean gap from it times these.
    fn slopes(&self) -> [Lanes; 3] {
        match self.cut.kind {
            Kind::LowerMean => [Lanes::ONE / self.levels, Lanes::ZERO, Lanes::ZERO],
            _ => [Lanes::ZERO, Lanes::ZERO, Lanes::ONE / (Lanes::ONE - self.levels)],
        }
    }

    fn values(&self) -> Lanes {
        let quantiles = &self.quantiles();
        match self.cut.kind {
            Kind::Quantile => *quantiles,
            Kind::LowerMean | Kind::UpperMean => {
                let (y, slopes) = (self.weights.frame.y(self.cut.column), self.slopes());
                let mut total = Lanes::ZERO;
                self.weights.stream(self.weights.span(), |rows, weights| {
                    total += weigh_pieces(&y[rows], quantiles, &slopes, weights)
                });
                *quantiles + total / self.masses
            }
            Kind::Deviation => self.each(|it| {
                let parts = it.influence(quantiles[it.lane]);
                parts.iter().fold(0.0, |root, (value, share)| (value * share.sqrt()).hypot(root))
            }),
            Kind::Jump => self.each(|it| it.largest_jump()),
        }
    }
}

/// The distribution of y in one window, which has some weight.
struct Distribution<'a> {
    sweep: &'a Sweep<'a>,
    lane: usize,
    level: f64,
    mass: f64,
}

impl Distribution<'_> {
    /// Visits the rows that have weight among some sorted positions.
    fn visit(&self, positions: Range<usize>, mut visit: impl FnMut(usize, f64)) {
        let (Sweep { weights, sorted, .. }, mut buffer) = (self.sweep, [Lanes::ZERO; CHUNK]);
        for chunk in weights.frame.chunks(positions) {
            let filled = weights.fill(&sorted.order[chunk.clone()], &mut buffer);
            let own = chunk.zip(filled.iter().map(|weight| weight[self.lane]));
            own.filter(|row| row.1 > 0.0).for_each(|(position, weight)| visit(position, weight));
        }
    }

    /// That of the first row whose running weight reaches the level; or of the last row.
    fn value_at(&self, level: f64) -> f64 {
        let Sweep { before, sorted, .. } = self.sweep;
        let target = (level * self.mass).min(self.sweep.end()[self.lane]).max(f64::MIN_POSITIVE);
        let chunk = before.partition_point(|before| before[self.lane] < target) - 1;
        let (mut passed, mut value) = (before[chunk][self.lane], f64::NAN);
        self.visit(
            chunk * CHUNK..sorted.order.len().min((chunk + 1) * CHUNK),
            |position, weight| {
                if passed < target {
                    value = sorted.values[position];
                }
                passed += weight;
            },
        );
        value
    }

    /// The shares of the weight that lie below a value, and at or below it.
    fn shares(&self, value: f64) -> [f64; 2] {
        let Sweep { before, sorted, .. } = self.sweep;
        let y = &sorted.values;
        [y.partition_point(|&y| y < value), y.partition_point(|&y| y <= value)].map(|end| {
            let chunk = end / CHUNK;
            let mut passed = before[chunk][self.lane];
            self.visit(chunk * CHUNK..end, |_, weight| passed += weight);
            passed / self.mass
        })
    }

    /// The values at the ends of the levels that count as near, which are even on the logit scale.
    fn near(&self) -> [f64; 2] {
        let (p, rows) = (self.level, self.sweep.weights.window(self.lane).n_effective());
        let reach = self.sweep.cut.reach / rows.cbrt() / (p * (1.0 - p));
        [reach, -reach].map(|reach| self.value_at(p / (p + (1.0 - p) * reach.exp())))
    }

    /// The influence of a row below the quantile, on it and above it, and the share of such rows.
    ///
    /// One over the density is a difference quotient of the values, which reaches at least the
    /// next one on either side. It is taken along the logit of their middle shares, so that it is
    /// right for exponential tails, and for rounded y is that of the y before rounding.
    fn influence(&self, quantile: f64) -> [(f64, f64); 3] {
        let (p, [below, through], [low, high]) = (self.level, self.shares(quantile), self.near());
        let ends =
            [low.min(self.value_at(below - EXACT)), high.max(self.value_at(through + EXACT))];
        let [from, to] = ends.map(|end| {
            let [below, through] = self.shares(end);
            let middle = below.midpoint(through).clamp(EXACT, 1.0 - EXACT);
            (middle / (1.0 - middle)).ln()
        });
        let sparsity =
            if to > from { (ends[1] - ends[0]) / (to - from) / (p * (1.0 - p)) } else { 0.0 };
        // The rows on the quantile count as below it in the part that makes up the level.
        let part =
            if through > below { ((p - below) / (through - below)).clamp(0.0, 1.0) } else { p };
        [(1.0, below), (part, through - below), (0.0, (1.0 - through).max(0.0))]
            .map(|(is_below, share)| (sparsity * (p - is_below), share))
    }

    fn largest_jump(&self) -> f64 {
        let (y, [low, high]) = (&self.sweep.sorted.values, self.near());
        let positions = y.partition_point(|&y| y < low)..y.partition_point(|&y| y <= high);
        // The last distinct value, the gap before it, and whether it is repeated.
        let (mut last, mut gap, mut repeated, mut largest) = (None, 0.0, false, 0.0f64);
        self.visit(positions, |position, _| {
            let is_repeat = last == Some(y[position]);
            if !is_repeat {
                gap = y[position] - last.unwrap_or(y[position]);
            }
            if is_repeat || repeated {
                largest = largest.max(gap);
            }
            (last, repeated) = (Some(y[position]), is_repeat);
        });
        largest
    }
}
