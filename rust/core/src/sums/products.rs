//! Sums of a polynomial g, by a recurrence over the subsets of its arguments. O(m).
//!
//! A state is the sum, over distinct rows, of a product of factors w_slot·(y − centre)^power. Each
//! new row either joins no product or supplies one factor to it, so nothing is ever subtracted to
//! remove repeated rows. On the diagonal, g = 1 gives the elementary symmetric polynomials.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::{Partials, Sum};
use crate::data::{overlap, pieces};
use crate::lanes::Lanes;
use crate::plan::{Batch, Layout, Tile};
use crate::windows::Weights;

/// Rows handled at a time. Each state keeps a value for each of them.
const RUN: usize = 32;

/// A slot and a power.
type Factor = (usize, usize);

/// Integer coefficients with the power of each argument.
type Polynomial = Vec<(i64, Vec<usize>)>;

pub struct Products {
    column: usize,
    polynomial: Polynomial,
}

impl Products {
    pub fn new(column: usize, monomials: &[(i64, &[usize])]) -> Self {
        Self {
            column,
            polynomial: monomials.iter().map(|&(c, powers)| (c, powers.to_vec())).collect(),
        }
    }

    pub fn ones(order: usize) -> Self {
        Self { column: 0, polynomial: vec![(1, vec![0; order])] }
    }
}

struct Recurrence {
    n_powers: usize,
    /// For each state, its (factor, smaller state) pairs. State 0 is the empty product, 1.
    sources: Vec<Vec<(usize, usize)>>,
    /// The sum is Σ coefficient·centre^power·state over these.
    outputs: Vec<(f64, i32, usize)>,
}

impl Recurrence {
    fn new(polynomial: &Polynomial, layout: Layout) -> Self {
        // Expanding (centre + deviation)^power in integers cancels the offset's terms exactly.
        let mut expanded: BTreeMap<(Vec<Factor>, usize), i64> = BTreeMap::new();
        for (coefficient, powers) in polynomial {
            for kept in powers.iter().map(|&power| 0..=power).multi_cartesian_product() {
                let ways: i64 = powers.iter().zip(&kept).map(|(&n, &k)| binomial(n, k)).product();
                let slot = |argument| if layout == Layout::Diagonal { 0 } else { argument };
                let factors = kept.iter().enumerate().map(|(i, &power)| (slot(i), power)).sorted();
                let centre_power = powers.iter().sum::<usize>() - kept.iter().sum::<usize>();
                *expanded.entry((factors.collect(), centre_power)).or_default() +=
                    coefficient * ways;
            }
        }
        expanded.retain(|_, coefficient| *coefficient != 0);

        let subsets = expanded.keys().flat_map(|(factors, _)| factors.iter().copied().powerset());
        let states =
            subsets.map(|s| (s.len(), s)).collect::<BTreeSet<_>>().into_iter().collect_vec();
        let index =
            |state: Vec<Factor>| states.partition_point(|s| (s.0, &s.1) < (state.len(), &state));
        let n_powers =
            states.iter().flat_map(|s| &s.1).map(|factor| factor.1 + 1).max().unwrap_or(1);
        let sources = states.iter().map(|(_, state)| {
            let firsts = (0..state.len()).filter(|&i| i == 0 || state[i] != state[i - 1]);
            let without = |i: usize| index([&state[..i], &state[i + 1..]].concat());
            firsts.map(|i| (state[i].0 * n_powers + state[i].1, without(i))).collect()
        });
        let outputs = expanded.iter().map(|((factors, centre_power), &coefficient)| {
            // A state counts equal factors in one order only.
            let runs = factors.iter().dedup_with_count();
            let orders: i64 = runs.flat_map(|(count, _)| 1..=count as i64).product();
            ((coefficient * orders) as f64, *centre_power as i32, index(factors.clone()))
        });
        Self { n_powers, sources: sources.collect(), outputs: outputs.collect() }
    }
}

fn binomial(n: usize, k: usize) -> i64 {
    (0..k).fold(1, |ways, i| ways * (n - i) as i64 / (i + 1) as i64)
}

/// The recurrence at work on one tile.
struct Runner<'a> {
    recurrence: &'a Recurrence,
    weights: Vec<Weights<'a>>,
    y: &'a [f64],
    centre: Lanes,
    /// Whether each slot has weight in the current run of rows.
    active: Vec<bool>,
    factors: Vec<[Lanes; RUN]>,
    /// Each state before each row of the run, and after the last.
    history: Vec<[Lanes; RUN + 1]>,
}

impl<'a> Runner<'a> {
    fn new(
        recurrence: &'a Recurrence,
        batch: &'a Batch,
        tile: &Tile,
        y: &'a [f64],
        column: usize,
    ) -> Self {
        let weights: Vec<_> = tile.slots.iter().map(|points| batch.weights(points)).collect();
        Self {
            recurrence,
            y,
            centre: weights[0].anchor_values(column),
            active: vec![false; weights.len()],
            factors: vec![[Lanes::ZERO; RUN]; weights.len() * recurrence.n_powers],
            history: vec![[Lanes::ONE; RUN + 1]; recurrence.sources.len()],
            weights,
        }
    }

    fn runs(&self) -> Vec<Range<usize>> {
        let touched =
            |run: &Range<usize>| self.weights.iter().any(|w| !overlap(&w.span(), run).is_empty());
        pieces(0..self.y.len(), RUN).filter(touched).collect()
    }

    fn initial_states(&self) -> Vec<Lanes> {
        let mut states = vec![Lanes::ZERO; self.history.len()];
        states[0] = Lanes::ONE;
        states
    }

    /// The derivative of the sum by each final state.
    fn coefficients(&self) -> Vec<Lanes> {
        let mut coefficients = vec![Lanes::ZERO; self.history.len()];
        for &(coefficient, power, state) in &self.recurrence.outputs {
            coefficients[state] += self.centre.map(|centre| centre.powi(power)) * coefficient;
        }
        coefficients
    }

    fn advance(&mut self, run: Range<usize>, states: &mut [Lanes]) {
        let rows: [u32; RUN] = std::array::from_fn(|i| (run.start + i) as u32);
        let factors = self.factors.chunks_mut(self.recurrence.n_powers);
        for ((weights, factors), active) in self.weights.iter().zip(factors).zip(&mut self.active) {
            *active = !overlap(&weights.span(), &run).is_empty();
            if *active {
                weights.fill(&rows[..run.len()], &mut factors[0]);
                factors[0][run.len()..].fill(Lanes::ZERO);
            }
        }
        forward(self, run, states);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn forward(runner: &mut Runner, run: Range<usize>, states: &mut [Lanes]) {
    let Runner { recurrence, y, centre, active, factors, history, .. } = runner;
    for (factors, _) in factors.chunks_mut(recurrence.n_powers).zip(&*active).filter(|pair| *pair.1)
    {
        for i in 0..RUN {
            let deviation = Lanes::splat(y[(run.start + i).min(run.end - 1)]) - *centre;
            let mut factor = factors[0][i];
            for higher in &mut factors[1..] {
                factor *= deviation;
                higher[i] = factor;
            }
        }
    }
    for (state, sources) in recurrence.sources.iter().enumerate().skip(1) {
        let (smaller, rest) = history.split_at_mut(state);
        let values = &mut rest[0];
        let mut live = sources.iter().filter(|source| active[source.0 / recurrence.n_powers]);
        let mut total = states[state];
        values[0] = total;
        let Some(&(factor, from)) = live.next() else {
            values.fill(total);
            continue;
        };
        let (gains, mut has_gains) = (&mut values[1..], false);
        for &(factor, from) in live {
            for ((gain, &factor), &from) in
                gains.iter_mut().zip(&factors[factor]).zip(&smaller[from])
            {
                *gain = if has_gains { *gain + factor * from } else { factor * from };
            }
            has_gains = true;
        }
        for ((gain, &factor), &from) in gains.iter_mut().zip(&factors[factor]).zip(&smaller[from]) {
            total += if has_gains { *gain + factor * from } else { factor * from };
            *gain = total;
        }
        states[state] = total;
    }
}

/// Reverse-mode differentiation of the run that [`forward`] has just been through. `adjoints`
/// are the derivatives of the sum by the states after the run, and become those before it.
#[multiversion(targets("x86_64+avx2"))]
fn backward(runner: &Runner, run: Range<usize>, adjoints: &mut [Lanes], out: &mut [Vec<Lanes>]) {
    let Runner { recurrence, y, centre, active, factors, history, .. } = runner;
    let n_powers = recurrence.n_powers;
    let mut by_factor = vec![Lanes::ZERO; factors.len()];
    let live: Vec<_> = (recurrence.sources.iter().enumerate())
        .flat_map(|(state, sources)| {
            sources.iter().map(move |&(factor, from)| (state, factor, from))
        })
        .filter(|step| active[step.1 / n_powers])
        .collect();
    for (i, row) in run.enumerate().rev() {
        // Smaller states come first, so each adjoint is read before this row changes it.
        for &(state, factor, from) in &live {
            let adjoint = adjoints[state];
            by_factor[factor] += adjoint * history[from][i];
            adjoints[from] += adjoint * factors[factor][i];
        }
        let deviation = Lanes::splat(y[row]) - *centre;
        for (by_power, out) in by_factor.chunks_mut(n_powers).zip(out.iter_mut()) {
            let mut partial = Lanes::ZERO;
            for value in by_power.iter_mut().rev() {
                partial = partial * deviation + std::mem::take(value);
            }
            out[row] += partial;
        }
    }
}

impl Sum for Products {
    fn totals(&self, batch: &Batch) -> Vec<Lanes> {
        let (recurrence, y) =
            (Recurrence::new(&self.polynomial, batch.layout), batch.frame.y(self.column));
        let total = |tile| {
            let mut runner = Runner::new(&recurrence, batch, tile, &y, self.column);
            let mut states = runner.initial_states();
            for run in runner.runs().into_iter().take_while(|_| batch.frame.monitor.running()) {
                runner.advance(run, &mut states);
            }
            crate::lanes::dot(&runner.coefficients(), &states)
        };
        batch.tiles.iter().map(total).collect()
    }

    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials) {
        let (recurrence, y) =
            (Recurrence::new(&self.polynomial, batch.layout), batch.frame.y(self.column));
        for ((tile, &scale), out) in batch.tiles.iter().zip(scales).zip(out) {
            let mut runner = Runner::new(&recurrence, batch, tile, &y, self.column);
            let mut states = runner.initial_states();
            let mut checkpoints = Vec::new();
            for run in runner.runs().into_iter().take_while(|_| batch.frame.monitor.running()) {
                checkpoints.push((run.clone(), states.clone()));
                runner.advance(run, &mut states);
            }
            let mut adjoints = runner.coefficients().iter().map(|&c| c * scale).collect_vec();
            for (run, mut states) in
                checkpoints.into_iter().rev().take_while(|_| batch.frame.monitor.running())
            {
                runner.advance(run.clone(), &mut states);
                backward(&runner, run, &mut adjoints, out);
            }
        }
    }
}
