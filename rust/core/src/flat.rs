//! The means of some terms in one window whose rows all weigh the same, as those of a group do.
//!
//! Such windows seldom share rows, so here the lanes are eight rows, and ranks are exact integers.

use std::ops::Range;
use std::sync::Arc;

use multiversion::multiversion;

use crate::data::{Frame, Ranked, gather, pieces};
use crate::lanes::{CHUNK, LANES, Lanes};
use crate::parallel;
use crate::sign_tree::SignTree;

/// The rows that a thread adds up at a time.
const PART: usize = 1 << 15;

#[derive(Clone, Copy)]
pub enum Flat {
    Mean(usize),
    Covariance([usize; 2]),
    Gini(usize),
    Untied(usize),
    Kendall([usize; 2]),
    Spearman([usize; 2]),
}

impl Flat {
    /// The algorithm for a built-in term under equal weights, if there is one.
    pub fn of(name: &str, columns: &[usize]) -> Option<Self> {
        Some(match (name, columns) {
            ("mean", &[y]) => Self::Mean(y),
            ("covariance", &[a, b]) => Self::Covariance([a, b]),
            ("gini", &[y]) => Self::Gini(y),
            ("untied", &[y]) => Self::Untied(y),
            ("kendall", &[a, b]) => Self::Kendall([a, b]),
            ("spearman", &[a, b]) => Self::Spearman([a, b]),
            _ => return None,
        })
    }

    /// NaN if the frame has too few rows.
    pub fn mean(self, frame: &Frame) -> f64 {
        let order = match self {
            Self::Mean(_) => 1,
            Self::Spearman(_) => 3,
            _ => 2,
        };
        if frame.len() < order {
            return f64::NAN;
        }
        let tuples = n_tuples(frame.len(), order);
        match self {
            Self::Mean(y) => mean(&frame.y(y)),
            Self::Covariance([a, b]) => covariance(&frame.y(a), &frame.y(b)),
            Self::Gini(y) => 2.0 * distances(&frame.sorted(y).values) / tuples,
            Self::Untied(y) => match count_events(&frame.y(y)) {
                Some(events) => 2.0 * events as f64 * (frame.len() - events) as f64 / tuples,
                None => untied_share(&frame.ranked(y), 2),
            },
            Self::Kendall([a, b]) => {
                let is_status = |&[_, y]: &[usize; 2]| count_events(&frame.y(y)).is_some();
                let total = match [[a, b], [b, a]].into_iter().find(is_status) {
                    Some([y, status]) => rank_sum(&frame.ranked(y), &frame.y(status)),
                    None => concordance(&Levels::new(frame, [a, b]), frame),
                };
                2.0 * total / tuples
            }
            // Over the six orders of three rows, g adds up to 2 unless they are all tied.
            Self::Spearman([a, b]) if a == b => untied_share(&frame.ranked(a), 3) / 3.0,
            // The products of the ranks also count the triples whose last two rows are the same.
            Self::Spearman(pair) => {
                let levels = Levels::new(frame, pair);
                (levels.rank_products() - 2.0 * concordance(&levels, frame)) / tuples
            }
        }
    }
}

/// The ordered tuples of distinct rows.
pub fn n_tuples(n_rows: usize, order: usize) -> f64 {
    (0..order).map(|taken| n_rows.saturating_sub(taken) as f64).product()
}

/// Adds up a sum over some rows, in parts that don't depend on the threads.
fn in_parts(len: usize, sum: impl Fn(Range<usize>) -> f64 + Sync + Send) -> f64 {
    if len <= PART { sum(0..len) } else { parallel::map(pieces(0..len, PART), sum).iter().sum() }
}

/// Measuring from the first row makes the mean of a constant exact.
fn mean(y: &[f64]) -> f64 {
    y[0] + in_parts(y.len(), |rows| products([&y[rows]], [y[0]])) / y.len() as f64
}

/// The corrected two-pass formula, whose last term makes up for the rounding of the means.
fn covariance(a: &[f64], b: &[f64]) -> f64 {
    let centred = |y: &[f64]| {
        let centre = mean(y);
        (centre, in_parts(y.len(), |rows| products([&y[rows]], [centre])))
    };
    let (first, n) = (centred(a), a.len() as f64);
    let second = if std::ptr::eq(a, b) { first } else { centred(b) };
    let both = |rows: Range<usize>| products([&a[rows.clone()], &b[rows]], [first.0, second.0]);
    (in_parts(a.len(), both) - first.1 * second.1 / n) / (n - 1.0)
}

/// The sum of the product of some columns, each less its centre.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn products<const K: usize>(columns: [&[f64]; K], centres: [f64; K]) -> f64 {
    let (split, mut total) = (columns.map(<[f64]>::as_chunks::<LANES>), Lanes::ZERO);
    for i in 0..split[0].0.len() {
        let mut product = Lanes(split[0].0[i]) - centres[0];
        for k in 1..K {
            product *= Lanes(split[k].0[i]) - centres[k];
        }
        total += product;
    }
    let product = |i: usize| (0..K).map(|k| split[k].1[i] - centres[k]).product::<f64>();
    total.sum() + (0..split[0].1.len()).map(product).sum::<f64>()
}

/// Σ |y1 − y2| over the pairs: each gap in sorted y, times the pairs that it separates.
fn distances(sorted: &[f64]) -> f64 {
    in_parts(sorted.len() - 1, |gaps| weighted_gaps(sorted, gaps))
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn weighted_gaps(sorted: &[f64], gaps: Range<usize>) -> f64 {
    let (n, mut total) = (sorted.len() as f64, Lanes::ZERO);
    let (lower, rest) = sorted[gaps.clone()].as_chunks::<LANES>();
    let mut below = Lanes::from_fn(|lane| (gaps.start + lane + 1) as f64);
    for (&low, &high) in lower.iter().zip(sorted[gaps.start + 1..].as_chunks().0) {
        total += (Lanes(high) - Lanes(low)) * (below * (Lanes::splat(n) - below));
        below = below + LANES as f64;
    }
    let weighted = |i: usize| (sorted[i] - sorted[i - 1]) * (i as f64 * (n - i as f64));
    total.sum() + (gaps.end - rest.len() + 1..=gaps.end).map(weighted).sum::<f64>()
}

/// The share of the tuples whose rows are not all tied.
fn untied_share(column: &Ranked, order: usize) -> f64 {
    if !column.has_ties() {
        return 1.0;
    }
    // In integers, since nearly all may be tied.
    let tuples = |len: usize| (0..order).map(|k| len.saturating_sub(k) as u128).product::<u128>();
    let all = tuples(column.order.len());
    (all - column.runs().map(|run| tuples(run.len())).sum::<u128>()) as f64 / all as f64
}

/// The number of ones, in a column of only zeros and ones.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn count_events(y: &[f64]) -> Option<usize> {
    let count =
        |part: &[f64], value: f64| part.iter().map(|&y| usize::from(y == value)).sum::<usize>();
    let events = |part| Some(count(part, 1.0)).filter(|ones| ones + count(part, 0.0) == part.len());
    y.chunks(CHUNK).map(events).sum()
}

/// The rows below a run of ties less those above it, among `len`.
fn signed_rank(run: &Range<usize>, len: usize) -> i64 {
    (run.start + run.end) as i64 - len as i64
}

/// The sum of each row's signed rank times a `factor`, which takes its position in the order.
fn weighted_ranks(column: &Ranked, factor: impl Fn(usize) -> i64) -> f64 {
    let len = column.order.len();
    let of_run = |run: Range<usize>| {
        i128::from(signed_rank(&run, len)) * i128::from(run.map(&factor).sum::<i64>())
    };
    column.runs().map(of_run).sum::<i128>() as f64
}

/// Concordant less discordant pairs of a column and a status, as in the Mann-Whitney test.
fn rank_sum(column: &Ranked, status: &[f64]) -> f64 {
    // As bytes, they stay in the cache for visits at random.
    let events = parallel::tabulate(status.len(), |row| status[row] != 0.0);
    weighted_ranks(column, |position| events[column.order[position] as usize].into())
}

/// The rows in the order of one column, as their levels in the other.
struct Levels {
    along: Arc<Ranked>,
    across: Arc<Ranked>,
    keys: Vec<u32>,
}

impl Levels {
    fn new(frame: &Frame, pair: [usize; 2]) -> Self {
        let mut columns = pair.map(|column| frame.ranked(column));
        // The column with fewer distinct values needs the smaller tree.
        columns.sort_by_key(|column| column.n_distinct);
        let [across, along] = columns;
        Self { keys: gather(&across.levels(), &along.order), along, across }
    }

    /// The sum of the products of each row's two signed ranks.
    fn rank_products(&self) -> f64 {
        let (key, len) = (|position: usize| self.keys[position] as usize, self.keys.len());
        if !self.across.has_ties() {
            return weighted_ranks(&self.along, |at| signed_rank(&(key(at)..key(at) + 1), len));
        }
        let ranks: Vec<i64> = self.across.runs().map(|run| signed_rank(&run, len)).collect();
        weighted_ranks(&self.along, |at| ranks[key(at)])
    }
}

/// Concordant less discordant pairs. O(m log m).
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn concordance(Levels { along, across, keys }: &Levels, frame: &Frame) -> f64 {
    let (mut tree, mut total) = (SignTree::<1>::default(), 0.0);
    tree.clear(across.n_distinct);
    for run in along.runs().take_while(|_| frame.monitor.running()) {
        if let [key] = keys[run.clone()] {
            total += tree.add(key, [1.0])[0];
            continue;
        }
        // Tied rows are all asked before any of them is added.
        for &key in &keys[run.clone()] {
            total += tree.ask(key)[0];
        }
        for &key in &keys[run] {
            tree.add(key, [1.0]);
        }
    }
    total
}
