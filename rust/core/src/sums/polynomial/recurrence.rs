//! A polynomial sum by a recurrence over the subsets of its factors.
//!
//! A state is the sum, over distinct rows, of a product of factors. Each new row either joins no
//! product or supplies one factor to it. On the diagonal, g = 1 gives the elementary symmetric
//! polynomials.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;
use multiversion::multiversion;

use super::route::{Expansion, Factor, Input, Route};
use crate::lanes::{Lanes, dot};

/// Derivatives keep the states at the start of each run, and work out those within it again.
const RUN: usize = 32;

/// states[to] += factor·states[from].
struct Step {
    to: usize,
    from: usize,
    slot: usize,
    power: usize,
}

pub struct Recurrence {
    /// State 0 is the empty product, 1.
    n_states: usize,
    n_powers: usize,
    /// Larger states first, so that each step reads a state that lacks the row in hand.
    steps: Vec<Step>,
    /// The sum is Σ coefficient·centre^power·state over these.
    outputs: Vec<(i64, i32, usize)>,
}

impl Recurrence {
    pub fn new(expansion: &Expansion) -> Self {
        let subsets = expansion.keys().flat_map(|(factors, _)| factors.iter().copied().powerset());
        let states =
            subsets.map(|s| (s.len(), s)).collect::<BTreeSet<_>>().into_iter().collect_vec();
        let index =
            |state: &[Factor]| states.partition_point(|s| (s.0, &s.1[..]) < (state.len(), state));
        let steps = states.iter().enumerate().rev().flat_map(|(to, (_, state))| {
            let firsts = (0..state.len()).filter(|&i| i == 0 || state[i] != state[i - 1]);
            firsts.map(move |i| {
                let from = index(&[&state[..i], &state[i + 1..]].concat());
                Step { to, from, slot: state[i].0, power: state[i].1 }
            })
        });
        let steps = steps.collect_vec();
        let outputs = expansion.iter().map(|((factors, power), &coefficient)| {
            // A state counts equal factors in one order only.
            let runs = factors.iter().dedup_with_count();
            let orders: i64 = runs.flat_map(|(count, _)| 1..=count as i64).product();
            (coefficient * orders, *power, index(factors))
        });
        let n_powers = steps.iter().map(|step| step.power + 1).max().unwrap_or(1);
        Self { n_states: states.len(), n_powers, steps, outputs: outputs.collect() }
    }

    fn initial_states(&self) -> Vec<Lanes> {
        (0..self.n_states).map(|state| if state == 0 { Lanes::ONE } else { Lanes::ZERO }).collect()
    }

    /// The derivative of the sum by each final state.
    fn coefficients(&self, input: &Input) -> Vec<Lanes> {
        let mut coefficients = vec![Lanes::ZERO; self.n_states];
        for &(coefficient, power, state) in &self.outputs {
            coefficients[state] += input.scaled_centre(coefficient, power);
        }
        coefficients
    }
}

/// A run of rows with its weights, and the steps of the slots that have any.
struct Run<'a> {
    rows: Range<usize>,
    weights: Vec<[Lanes; RUN]>,
    steps: Vec<&'a Step>,
    n_powers: usize,
}

impl<'a> Run<'a> {
    fn new(recurrence: &'a Recurrence, input: &Input, (rows, active): (Range<usize>, u32)) -> Self {
        let mut weights = vec![[Lanes::ZERO; RUN]; input.weights.len()];
        for (slot, buffer) in
            weights.iter_mut().enumerate().filter(|(slot, _)| active >> slot & 1 == 1)
        {
            input.weights[slot].fill(rows.clone(), buffer);
        }
        let steps = recurrence.steps.iter().filter(|step| active >> step.slot & 1 == 1).collect();
        Self { rows, weights, steps, n_powers: recurrence.n_powers }
    }

    /// Writes the powers of a row's deviation, from the 0th on.
    #[inline(always)]
    fn raise(input: &Input, row: usize, powers: &mut [Lanes]) {
        for power in 1..powers.len() {
            powers[power] = powers[power - 1] * (Lanes::splat(input.y[row]) - input.centre);
        }
    }
}

/// Takes `states` through a run. `history`, if given, receives them as they were before each row.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn forward(input: &Input, run: &Run, states: &mut [Lanes], mut history: Option<&mut Vec<Lanes>>) {
    let mut powers = vec![Lanes::ONE; run.n_powers];
    for (i, row) in run.rows.clone().enumerate() {
        if let Some(history) = &mut history {
            history.extend_from_slice(states);
        }
        Run::raise(input, row, &mut powers);
        for step in &run.steps {
            let gain = run.weights[step.slot][i] * powers[step.power] * states[step.from];
            states[step.to] += gain;
        }
    }
}

/// Reverse-mode differentiation. `adjoints` are the derivatives of the sum by the states after
/// the run, and become those before it.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn backward(
    input: &Input,
    run: &Run,
    history: &[Lanes],
    adjoints: &mut [Lanes],
    out: &mut [Vec<Lanes>],
) {
    let mut powers = vec![Lanes::ONE; run.n_powers];
    for (i, (row, states)) in run.rows.clone().zip(history.chunks(adjoints.len())).enumerate().rev()
    {
        Run::raise(input, row, &mut powers);
        for step in run.steps.iter().rev() {
            let adjoint = adjoints[step.to] * powers[step.power];
            out[step.slot][row] += adjoint * states[step.from];
            adjoints[step.from] += adjoint * run.weights[step.slot][i];
        }
    }
}

impl Route for Recurrence {
    fn total(&self, input: &Input) -> Lanes {
        let mut states = self.initial_states();
        input
            .runs(RUN)
            .for_each(|run| forward(input, &Run::new(self, input, run), &mut states, None));
        dot(&states, &self.coefficients(input))
    }

    fn add_partials(&self, input: &Input, scale: Lanes, out: &mut [Vec<Lanes>]) {
        let mut states = self.initial_states();
        let checkpoint = |run: (Range<usize>, u32)| {
            let before = states.clone();
            forward(input, &Run::new(self, input, run.clone()), &mut states, None);
            (run, before)
        };
        let checkpoints = input.runs(RUN).map(checkpoint).collect_vec();
        let mut adjoints = self.coefficients(input).iter().map(|&c| c * scale).collect_vec();
        let (monitor, mut history) = (input.weights[0].frame.monitor, Vec::new());
        for (run, mut states) in checkpoints.into_iter().rev().take_while(|_| monitor.running()) {
            let run = Run::new(self, input, run);
            history.clear();
            forward(input, &run, &mut states, Some(&mut history));
            backward(input, &run, &history, &mut adjoints, out);
        }
    }
}
