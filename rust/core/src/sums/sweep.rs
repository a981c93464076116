//! Walks rows in sorted order, asking of each what the rows before it add up to.

use std::ops::Range;

use multiversion::multiversion;

use crate::data::{Frame, Ranked, pieces};
use crate::lanes::{CHUNK, Fused, Lanes, fused, prefetch_at};
use crate::windows::Weights;

/// An array up to this size stays in the second-level cache, and needs no prefetching.
const CACHED_BYTES: usize = 256 << 10;

/// A state hears of a row this many steps before it comes.
const NOTICE: usize = 12;

/// What to multiply the total of the lower rows by, and that of the higher. A sweep finds the first
/// on a walk up the order and the second on a walk down, and skips a walk whose factor is 0.
pub type Factors = [f64; 2];

pub const LOWER: Factors = [1.0, 0.0];
pub const HIGHER: Factors = [0.0, 1.0];
/// The sign of a row's value less the other's.
pub const SIGNS: Factors = [1.0, -1.0];

/// Receives a chunk of rows, their weights, and their answers.
pub type Emit<'a> = dyn FnMut(&[u32], &[Lanes], &[Lanes]) + 'a;

/// Tied rows are all asked before any of them is told.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Ask,
    Tell,
    Both,
}

impl Step {
    pub fn asks(self) -> bool {
        self != Self::Tell
    }

    pub fn tells(self) -> bool {
        self != Self::Ask
    }
}

/// What is known of the rows passed so far. A row is named by its position in the sorted order.
pub trait State {
    /// Forgets every row, before a walk over the positions of a group.
    fn start(&mut self, group: Range<usize>);

    /// Gives a row's answer, which counts only if the step asks. If it tells, the row then joins
    /// those passed.
    fn step(&mut self, position: usize, weight: Lanes, step: Step, fused: Fused) -> Lanes;

    /// Starts to load what a row of the frame will soon need.
    #[inline(always)]
    fn prefetch(&self, _row: usize) {}

    /// Takes a whole chunk of untied steps as [`advance`] would, if it has a faster way to.
    fn take_untied<const STORE: bool>(&mut self, _: &Steps, _: &mut [Lanes]) -> Option<Lanes> {
        None
    }
}

/// A chunk of steps.
pub struct Steps<'a> {
    pub positions: Range<usize>,
    pub upwards: bool,
    pub weights: &'a [Lanes],
    /// The first covariate, and the rows at which the next chunk will need it.
    pub z: &'a [f64],
    pub next_rows: &'a [u32],
}

/// Adds up `N` items for each row.
pub trait Summary<const N: usize> {
    fn clear(&mut self);

    /// The totals as a row sees them, before its own items are added, if it brings any.
    fn exchange(&mut self, position: usize, item: Option<[Lanes; N]>, fused: Fused) -> [Lanes; N];
}

/// The totals over all the rows passed.
pub struct Passed<const N: usize>([Lanes; N]);

impl<const N: usize> Passed<N> {
    pub const NONE: Self = Self([Lanes::ZERO; N]);
}

impl<const N: usize> Summary<N> for Passed<N> {
    fn clear(&mut self) {
        *self = Self::NONE;
    }

    #[inline(always)]
    fn exchange(&mut self, _: usize, item: Option<[Lanes; N]>, _: Fused) -> [Lanes; N] {
        let totals = self.0;
        if let Some(item) = item {
            for (total, item) in self.0.iter_mut().zip(item) {
                *total += item;
            }
        }
        totals
    }
}

/// A summary whose one item is the weight.
pub struct OfWeights<S>(pub S);

impl<S: Summary<1>> State for OfWeights<S> {
    fn start(&mut self, _: Range<usize>) {
        self.0.clear();
    }

    #[inline(always)]
    fn step(&mut self, position: usize, weight: Lanes, step: Step, fused: Fused) -> Lanes {
        self.0.exchange(position, step.tells().then_some([weight]), fused)[0]
    }
}

/// Rows in increasing order. Rows whose `ties` are equal are not told of each other.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub rows: &'a [u32],
    pub ties: Option<&'a [f64]>,
    /// If the rows fall into groups that are each in order and are swept apart: where each starts,
    /// and then the number of rows.
    pub starts: Option<&'a [u32]>,
}

impl<'a> Path<'a> {
    pub fn along(column: &'a Ranked) -> Self {
        Self { rows: &column.order, ties: column.ties(), starts: None }
    }

    /// Σ weight·answer on one walk. This costs less than to emit the answers.
    pub fn total<S: State>(self, mut state: S, upwards: bool, weights: &Weights) -> (S, Lanes) {
        let (mut buffer, mut total) = ([Lanes::ZERO; CHUNK], Lanes::ZERO);
        let coming = &mut [0; 2 * CHUNK];
        for group in self.groups(upwards) {
            let walk = Walk::new(self, group.clone(), upwards, weights);
            state.start(group);
            for (steps, step) in walk.chunks() {
                let rows = walk.rows_from(steps.start, coming);
                let chunk = weights.fill(&rows[..steps.len()], &mut buffer);
                let part;
                (state, part) =
                    advance::<S, false>(&walk, state, steps.start, step, rows, chunk, &mut []);
                total += part;
            }
        }
        (state, total)
    }

    /// Emits each row once, with the total of its answers from both walks.
    pub fn sweep<S: State>(
        self,
        mut state: S,
        [up, down]: Factors,
        weights: &Weights,
        emit: &mut Emit,
    ) -> S {
        let [buffer, answers] = &mut [[Lanes::ZERO; CHUNK]; 2];
        // Holding the first answers in sorted order spares the receiver a second scattered pass.
        let mut held = Vec::new();
        let coming = &mut [0; 2 * CHUNK];
        for group in self.groups(up != 0.0) {
            held.reserve(if up != 0.0 && down != 0.0 { group.len() } else { 0 });
            for (upwards, factor) in [(true, up), (false, down)].into_iter().filter(|w| w.1 != 0.0)
            {
                let walk = Walk::new(self, group.clone(), upwards, weights);
                state.start(group.clone());
                for (steps, step) in walk.chunks() {
                    let (rows, answers) =
                        (walk.rows_from(steps.start, coming), &mut answers[..steps.len()]);
                    let chunk = weights.fill(&rows[..steps.len()], buffer);
                    state =
                        advance::<S, true>(&walk, state, steps.start, step, rows, chunk, answers).0;
                    if !step.asks() {
                        continue;
                    }
                    let earlier = held.len().saturating_sub(if upwards { 0 } else { steps.len() });
                    combine(answers, factor, &held[earlier..]);
                    held.truncate(earlier);
                    if upwards && down != 0.0 {
                        held.extend_from_slice(answers)
                    } else {
                        emit(&rows[..steps.len()], chunk, answers)
                    }
                }
            }
        }
        state
    }

    /// In the direction of the walk, so that looking ahead reaches into the next group.
    fn groups(self, upwards: bool) -> Vec<Range<usize>> {
        let whole = [0, self.rows.len() as u32];
        let ends = self.starts.unwrap_or(&whole).windows(2);
        let mut groups: Vec<_> = ends.map(|at| at[0] as usize..at[1] as usize).collect();
        if !upwards {
            groups.reverse();
        }
        groups
    }
}

/// Scales `answers`, and adds to them any earlier ones, which are in the opposite order.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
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

/// The rows of a chunk, and those after them.
type Coming = [u32; 2 * CHUNK];

/// One group of a path, in one direction.
struct Walk<'a> {
    path: Path<'a>,
    /// The position of the first step.
    origin: usize,
    /// 1 or −1.
    stride: isize,
    len: usize,
    frame: &'a Frame<'a>,
}

impl<'a> Walk<'a> {
    fn new(path: Path<'a>, group: Range<usize>, upwards: bool, weights: &Weights<'a>) -> Self {
        let (origin, stride) =
            if upwards { (group.start, 1) } else { (group.end.wrapping_sub(1), -1) };
        Self { path, origin, stride, len: group.len(), frame: weights.frame }
    }

    #[inline(always)]
    fn position(&self, step: usize) -> usize {
        self.origin.wrapping_add_signed(self.stride * step as isize)
    }

    #[inline(always)]
    fn ties_with_previous(&self, step: usize) -> bool {
        let tied = |ties: &[f64]| ties[self.position(step)] == ties[self.position(step - 1)];
        step < self.len && self.path.ties.is_some_and(tied)
    }

    /// The rows of two chunks of steps. Past the end of the path, the buffer keeps what it had.
    fn rows_from<'b>(&self, step: usize, buffer: &'b mut Coming) -> &'b Coming
    where
        'a: 'b,
    {
        let (rows, position) = (self.path.rows, self.position(step));
        if self.stride < 0 {
            buffer
                .iter_mut()
                .zip(rows[..=position].iter().rev())
                .for_each(|(out, &row)| *out = row);
        } else if let Some(coming) = rows[position..].first_chunk() {
            return coming;
        } else {
            buffer[..rows.len() - position].copy_from_slice(&rows[position..]);
        }
        buffer
    }

    /// Chunks of steps that split no run of ties, until the call is stopped. A run too long for one
    /// is asked whole, then told whole.
    fn chunks(&self) -> impl Iterator<Item = (Range<usize>, Step)> {
        let mut start = 0;
        let stretches = std::iter::from_fn(move || {
            let limit = self.len.min(start + CHUNK);
            let is_break = |&step: &usize| !self.ties_with_previous(step);
            let (end, steps) = match (start + 1..=limit).rev().find(is_break) {
                Some(end) => (end, &[Step::Both][..]),
                None if start == self.len => return None,
                None => (
                    (limit..self.len).find(is_break).unwrap_or(self.len),
                    &[Step::Ask, Step::Tell][..],
                ),
            };
            let stretch = std::mem::replace(&mut start, end)..end;
            Some(steps.iter().flat_map(move |&step| {
                pieces(stretch.clone(), CHUNK).map(move |piece| (piece, step))
            }))
        });
        stretches.flatten().take_while(|_| self.frame.monitor.running())
    }
}

/// Takes a chunk of steps, and either stores their answers or gives Σ weight·answer. Passing the
/// state by value lets it stay in registers.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn advance<S: State, const STORE: bool>(
    walk: &Walk,
    state: S,
    first: usize,
    step: Step,
    rows: &Coming,
    weights: &[Lanes],
    answers: &mut [Lanes],
) -> (S, Lanes) {
    let (len, z, stride) = (weights.len().min(CHUNK), &walk.frame.z[0][..], walk.stride);
    let (mut state, mut position, mut total) = (state, walk.position(first), Lanes::ZERO);
    let answers = &mut answers[..if STORE { len } else { 0 }];
    if walk.path.ties.is_none() {
        let (upwards, next_rows) = (stride > 0, &rows[CHUNK..]);
        let start = if upwards { position } else { position + 1 - len };
        let steps = Steps { positions: start..start + len, upwards, weights, z, next_rows };
        if let Some(total) = state.take_untied::<STORE>(&steps, answers) {
            return (state, total);
        }
    }
    macro_rules! take {
        ($i:ident, $step:expr) => {
            // What later rows need starts to load while this one keeps the core busy.
            if size_of_val(z) > CACHED_BYTES {
                prefetch_at(z, rows[$i + CHUNK] as usize);
            }
            state.prefetch(rows[$i + NOTICE] as usize);
            let answer = state.step(position, weights[$i], $step, fused!());
            if $step.asks() && STORE {
                answers[$i] = answer;
            } else if $step.asks() {
                total = fused!().mul_add(answer, weights[$i], total);
            }
            position = position.wrapping_add_signed(stride);
        };
    }
    match step {
        Step::Both if walk.path.ties.is_none() => {
            for i in 0..len {
                take!(i, Step::Both);
            }
        }
        Step::Tell => {
            for i in 0..len {
                take!(i, Step::Tell);
            }
        }
        _ => {
            let mut untold = 0;
            for i in 0..len {
                take!(i, Step::Ask);
                if step == Step::Both && !walk.ties_with_previous(first + i + 1) {
                    while untold <= i {
                        state.step(
                            walk.position(first + untold),
                            weights[untold],
                            Step::Tell,
                            fused!(),
                        );
                        untold += 1;
                    }
                }
            }
        }
    }
    (state, total)
}
