//! Σ w(i)·w(j)·s(a_i − a_j)·s(b_i − b_j) for many pairs of columns that share their rows.

use multiversion::multiversion;

use crate::data::Ranked;
use crate::parallel;
use crate::sign_tree::SignTree;

/// Bits cost m²/128 words for each pair of columns, and beat a sweep up to this many rows.
const MOST_ROWS_AS_BITS: usize = 2000;

/// Fewer pairs of columns don't repay making the bits.
const FEWEST_PAIRS_AS_BITS: usize = 16;

pub enum Concordance<'a> {
    /// All the weights are 1.
    Counted {
        columns: Vec<Comparisons>,
        n_pairs: usize,
    },
    Swept {
        columns: &'a [Ranked],
        levels: Vec<Vec<u32>>,
        weights: &'a [f64],
        squared: bool,
    },
}

pub type Scratch = (SignTree<1>, SignTree<2>);

impl<'a> Concordance<'a> {
    /// The largest weight must be 1. With `squared`, the sum has w(j)² in place of w(j).
    pub fn new(columns: &'a [Ranked], weights: &'a [f64], squared: bool, n_sums: usize) -> Self {
        let m = weights.len();
        if m <= MOST_ROWS_AS_BITS
            && n_sums >= FEWEST_PAIRS_AS_BITS
            && weights.iter().all(|&w| w == 1.0)
        {
            let columns = parallel::map(columns, Comparisons::new);
            return Self::Counted { columns, n_pairs: m * (m - 1) / 2 };
        }
        Self::Swept { columns, levels: parallel::map(columns, Ranked::levels), weights, squared }
    }

    /// The sum over ordered pairs of rows.
    pub fn total(&self, a: usize, b: usize, scratch: &mut Scratch) -> f64 {
        match self {
            Self::Counted { columns, n_pairs } => 2.0 * balance(&columns[a], &columns[b], *n_pairs),
            Self::Swept { columns, levels, weights, squared } => {
                let (along, across) = (&columns[a], (&levels[b][..], columns[b].n_distinct));
                if *squared {
                    sweep(along, across, weights, &mut scratch.1)
                } else {
                    2.0 * sweep(along, across, weights, &mut scratch.0)
                }
            }
        }
    }
}

/// A bit for each row against each earlier one. Each row's bits start a new word.
pub struct Comparisons {
    greater: Vec<u64>,
    /// `None` if no values are tied.
    untied: Option<Vec<u64>>,
}

impl Comparisons {
    fn new(column: &Ranked) -> Self {
        let greater = passed_before(column, column.order.iter());
        let untied = column.has_ties().then(|| {
            let less = passed_before(column, column.order.iter().rev());
            greater.iter().zip(less).map(|(greater, less)| greater | less).collect()
        });
        Self { greater, untied }
    }
}

/// For each row, the earlier rows that a walk through `rows` has passed, ties apart.
fn passed_before<'a>(column: &Ranked, rows: impl Iterator<Item = &'a u32>) -> Vec<u64> {
    // Row i takes ⌈i / 64⌉ words.
    let start = |row: usize| {
        let (full, rest) = (row.saturating_sub(1) / 64, row.saturating_sub(1) % 64);
        32 * full * (full + 1) + rest * (full + 1)
    };
    let (m, levels) = (column.order.len(), column.levels());
    let (mut bits, mut passed) = (vec![0; start(m)], vec![0u64; m.div_ceil(64)]);
    let mut tied: Vec<usize> = Vec::new();
    for row in rows.map(|&row| row as usize) {
        if tied.last().is_some_and(|&last| levels[last] != levels[row]) {
            tied.drain(..).for_each(|row| passed[row / 64] |= 1 << (row % 64));
        }
        tied.push(row);
        let words = &mut bits[start(row)..][..row.div_ceil(64)];
        words.copy_from_slice(&passed[..words.len()]);
        if let Some(last) = words.last_mut() {
            *last &= u64::MAX >> (row.wrapping_neg() % 64);
        }
    }
    bits
}

/// Concordant pairs less discordant ones.
#[multiversion(targets("x86_64+avx512f+popcnt", "x86_64+avx2+popcnt"))]
fn balance(a: &Comparisons, b: &Comparisons, n_pairs: usize) -> f64 {
    let opposed = a.greater.iter().zip(&b.greater).map(|(a, b)| a ^ b);
    let (mut untied, mut discordant) = (0, 0);
    match [a.untied.as_ref().or(b.untied.as_ref()), b.untied.as_ref().or(a.untied.as_ref())] {
        [Some(first), Some(second)] => {
            for (opposed, (first, second)) in opposed.zip(first.iter().zip(second)) {
                untied += u64::from((first & second).count_ones());
                discordant += u64::from((first & second & opposed).count_ones());
            }
        }
        _ => {
            untied = n_pairs as u64;
            for opposed in opposed {
                discordant += u64::from(opposed.count_ones());
            }
        }
    }
    untied as f64 - 2.0 * discordant as f64
}

/// The sum over each pair once: of w(i)·w(j) if `D` is 1, and of w(i)·w(j)·(w(i) + w(j)) if it is 2.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn sweep<const D: usize>(
    along: &Ranked,
    across: (&[u32], usize),
    weights: &[f64],
    tree: &mut SignTree<D>,
) -> f64 {
    let (keys, n_keys) = across;
    tree.clear(n_keys);
    let powers = |w: f64| -> [f64; D] { std::array::from_fn(|k| if k == 0 { w } else { w * w }) };
    let crossed = |own: [f64; D], others: [f64; D]| (0..D).map(move |k| own[k] * others[D - 1 - k]);
    let (mut total, mut added) = (0.0, 0);
    if !along.has_ties() {
        for &row in &along.order {
            let own = powers(weights[row as usize]);
            total += crossed(own, tree.add(keys[row as usize], own)).sum::<f64>();
        }
        return total;
    }
    for (place, (&row, &value)) in along.order.iter().zip(&along.values).enumerate() {
        if value != along.values[added] {
            for &row in &along.order[added..place] {
                tree.add(keys[row as usize], powers(weights[row as usize]));
            }
            added = place;
        }
        total += crossed(powers(weights[row as usize]), tree.ask(keys[row as usize])).sum::<f64>();
    }
    total
}
