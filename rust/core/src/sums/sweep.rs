//! Walks rows in sorted order, asking of each what the rows before it add up to.

use std::ops::Range;

use multiversion::multiversion;

use crate::lanes::{CHUNK, Lanes, prefetch};
use crate::windows::Weights;

/// An array up to this size stays in the second-level cache, and needs no prefetching.
const CACHED_BYTES: usize = 256 << 10;

/// What to multiply the answers by: of the walk up the order, and of the walk down. 0 skips it.
pub type Factors = [f64; 2];

/// Receives a chunk of rows, their weights, and their answers.
pub type Emit<'a> = dyn FnMut(&[u32], &[Lanes], &[Lanes]) + 'a;

/// A summary of the rows passed so far. A row is named by its position in the sorted order.
pub trait State {
    /// Forgets every row.
    fn clear(&mut self);

    fn ask(&self, position: usize) -> Lanes;

    fn tell(&mut self, position: usize, weight: Lanes);

    #[inline(always)]
    fn ask_and_tell(&mut self, position: usize, weight: Lanes) -> Lanes {
        let answer = self.ask(position);
        self.tell(position, weight);
        answer
    }
}

/// Rows in increasing order. Rows whose `ties` are equal are not told of each other.
pub struct Path<'a, K> {
    pub rows: &'a [u32],
    pub ties: Option<&'a [K]>,
}

impl<K: PartialEq> Path<'_, K> {
    /// Emits each row once, with the total of its answers from both walks.
    pub fn sweep(
        &self,
        mut state: impl State,
        [up, down]: Factors,
        weights: &Weights,
        emit: &mut Emit,
    ) {
        // Holding the first answers in sorted order spares the receiver a second scattered pass.
        let mut held =
            Vec::with_capacity(if up != 0.0 && down != 0.0 { self.rows.len() } else { 0 });
        for (upwards, factor) in
            [(true, up), (false, down)].into_iter().filter(|walk| walk.1 != 0.0)
        {
            state.clear();
            let distant_z =
                Some(&weights.frame.z[0][..]).filter(|z| size_of_val(*z) > CACHED_BYTES);
            Walk { rows: self.rows, ties: self.ties, upwards, distant_z }.run(
                &mut state,
                weights,
                |rows, chunk, answers| {
                    let earlier =
                        if upwards { held.len() } else { held.len().saturating_sub(answers.len()) };
                    combine(answers, factor, &held[earlier..]);
                    held.truncate(earlier);
                    if upwards && down != 0.0 {
                        held.extend_from_slice(answers)
                    } else {
                        emit(rows, chunk, answers)
                    }
                },
            );
        }
    }
}

/// Scales `answers`, and adds to them any earlier ones, which are in the opposite order.
#[multiversion(targets("x86_64+avx2"))]
fn combine(answers: &mut [Lanes], factor: f64, earlier: &[Lanes]) {
    if factor != 1.0 {
        for answer in answers.iter_mut() {
            *answer = *answer * factor;
        }
    }
    for (answer, &earlier) in answers.iter_mut().zip(earlier.iter().rev()) {
        *answer += earlier;
    }
}

/// A path in one direction.
struct Walk<'a, K> {
    rows: &'a [u32],
    ties: Option<&'a [K]>,
    upwards: bool,
    /// The first covariate, if it is too long to stay in the cache.
    distant_z: Option<&'a [f64]>,
}

/// What to do with a chunk. A run of ties too long for one is asked whole, then told whole.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Both,
    Ask,
    Tell,
}

impl<K: PartialEq> Walk<'_, K> {
    #[inline(always)]
    fn position(&self, step: usize) -> usize {
        if self.upwards { step } else { self.rows.len() - 1 - step }
    }

    #[inline(always)]
    fn ties_with_previous(&self, step: usize) -> bool {
        let tied = |ties: &[K]| ties[self.position(step)] == ties[self.position(step - 1)];
        step < self.rows.len() && self.ties.is_some_and(tied)
    }

    /// Starts to load what the next chunk's weights need, while this chunk keeps the core busy.
    #[inline(always)]
    fn look_ahead(&self, step: usize) {
        if let Some(z) = self.distant_z.filter(|_| step + CHUNK < self.rows.len()) {
            prefetch(&z[self.rows[self.position(step + CHUNK)] as usize]);
        }
    }

    fn run(
        &self,
        state: &mut impl State,
        weights: &Weights,
        mut emit: impl FnMut(&[u32], &[Lanes], &mut [Lanes]),
    ) {
        let mut rows = [0; CHUNK];
        let (mut buffer, mut answers) = ([Lanes::ZERO; CHUNK], [Lanes::ZERO; CHUNK]);
        let mut visit = |steps: Range<usize>, pass: Pass| {
            let (rows, answers) = (&mut rows[..steps.len()], &mut answers[..steps.len()]);
            if self.upwards {
                rows.copy_from_slice(&self.rows[steps.clone()]);
            } else {
                rows.copy_from_slice(&self.rows[self.rows.len() - steps.end..][..steps.len()]);
                rows.reverse();
            }
            let chunk = weights.fill(&*rows, &mut buffer);
            advance(self, state, steps.start, pass, chunk, answers);
            if pass != Pass::Tell {
                emit(rows, chunk, answers);
            }
        };
        let (mut start, len) = (0, self.rows.len());
        while start < len && weights.frame.monitor.running() {
            let limit = len.min(start + CHUNK);
            let is_break = |&step: &usize| !self.ties_with_previous(step);
            if let Some(end) = (start + 1..=limit).rev().find(is_break) {
                visit(start..end, Pass::Both);
                start = end;
            } else {
                let end = (limit..len).find(is_break).unwrap_or(len);
                for pass in [Pass::Ask, Pass::Tell] {
                    crate::data::pieces(start..end, CHUNK).for_each(|steps| visit(steps, pass));
                }
                start = end;
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn advance<K: PartialEq, S: State>(
    path: &Walk<K>,
    state: &mut S,
    first: usize,
    pass: Pass,
    weights: &[Lanes],
    answers: &mut [Lanes],
) {
    let mut untold = 0;
    match pass {
        Pass::Both if path.ties.is_none() => {
            for (i, (answer, &weight)) in answers.iter_mut().zip(weights).enumerate() {
                path.look_ahead(first + i);
                *answer = state.ask_and_tell(path.position(first + i), weight);
            }
        }
        Pass::Tell => {
            for (i, &weight) in weights.iter().enumerate() {
                state.tell(path.position(first + i), weight);
            }
        }
        _ => {
            for (i, answer) in answers.iter_mut().enumerate() {
                path.look_ahead(first + i);
                *answer = state.ask(path.position(first + i));
                if pass == Pass::Both && !path.ties_with_previous(first + i + 1) {
                    while untold <= i {
                        state.tell(path.position(first + untold), weights[untold]);
                        untold += 1;
                    }
                }
            }
        }
    }
}
