//! How the engine asks for values of g.

use std::ops::Range;

use itertools::iproduct;
use multiversion::multiversion;
use rand::SeedableRng;

use crate::data::Sample;
use crate::error::{Error, Result};
use crate::lanes::Lanes;
use crate::parallel::Monitor;

/// A tile of this many values stays in the second-level cache.
pub const NATIVE_TILE_LEN: usize = 1 << 15;

/// A function g of `order` rows, evaluated a tile at a time.
///
/// A head is a choice of all the arguments but the last, and a tail a choice of the last. `heads`
/// is laid out as (order − 1, columns, heads) and `tails` as (columns, tails).
pub trait Integrand: Send + Sync {
    fn order(&self) -> usize;

    /// The columns of y that g reads.
    fn columns(&self) -> &[usize];

    /// Whether the order of the arguments makes no difference.
    fn is_symmetric(&self) -> bool;

    /// Values to ask for at a time: enough to repay the cost of a call, and no more.
    fn tile_len(&self) -> usize {
        NATIVE_TILE_LEN
    }

    /// Writes g of each head with each tail, as (heads, tails); or, if `paired`, of the first
    /// head with the first tail, and so on.
    fn fill(&self, heads: &[f64], tails: &[f64], paired: bool, out: &mut [f64]) -> Result<()>;

    /// For each head, Σ weight·g over the tails, if g has a loop for that. A tile that only one
    /// window weighs then needn't be stored. After `None`, the tile is filled as usual.
    fn weigh(&self, _heads: &[f64], _tails: &[f64], _weights: &[f64]) -> Option<Vec<f64>> {
        None
    }

    /// For each of the `rows` i, Σ (f₀·g(i, j) + f₁·g(j, i))·`weights[j]` over the other rows j, if
    /// a g of order 2 has a faster way to it than tiles. `y` is laid out as tails are.
    fn row_sums(
        &self,
        _y: &[f64],
        _rows: Range<usize>,
        _weights: &[Lanes],
        _factors: [f64; 2],
        _monitor: &Monitor,
    ) -> Option<Vec<Lanes>> {
        None
    }

    /// Lends `use_tile` the `len` values of g of each head with each tail. A g that makes its own
    /// array overrides this, to save the copy into `buffer`.
    fn with_tile(
        &self,
        heads: &[f64],
        tails: &[f64],
        len: usize,
        buffer: &mut Vec<f64>,
        use_tile: &mut UseTile,
    ) -> Result<()> {
        use_tile(fill_buffer(self, heads, tails, len, buffer)?)
    }
}

pub type UseTile<'a> = dyn FnMut(&mut [f64]) -> Result<()> + Send + 'a;

/// Fills a tile of `len` values in `buffer`, which grows as needed.
pub fn fill_buffer<'a>(
    integrand: &(impl Integrand + ?Sized),
    heads: &[f64],
    tails: &[f64],
    len: usize,
    buffer: &'a mut Vec<f64>,
) -> Result<&'a mut [f64]> {
    buffer.resize(len.max(buffer.len()), 0.0);
    integrand.fill(heads, tails, false, &mut buffer[..len])?;
    Ok(&mut buffer[..len])
}

/// A g written in Rust, of `K` rows of `D` columns.
pub struct Formula<const K: usize, const D: usize, F> {
    columns: [usize; D],
    symmetric: bool,
    g: F,
}

impl<const K: usize, const D: usize, F: Fn([[f64; D]; K]) -> f64> Formula<K, D, F> {
    pub fn new(columns: [usize; D], g: F) -> Self {
        Self { columns, symmetric: false, g }
    }

    pub fn symmetric(self) -> Self {
        Self { symmetric: true, ..self }
    }
}

impl<const K: usize, const D: usize, F> Integrand for Formula<K, D, F>
where
    F: Fn([[f64; D]; K]) -> f64 + Send + Sync,
{
    fn order(&self) -> usize {
        K
    }

    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn is_symmetric(&self) -> bool {
        self.symmetric
    }

    fn fill(&self, heads: &[f64], tails: &[f64], paired: bool, out: &mut [f64]) -> Result<()> {
        evaluate(&self.g, heads, tails, paired, out);
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn evaluate<const K: usize, const D: usize, F: Fn([[f64; D]; K]) -> f64>(
    g: &F,
    heads: &[f64],
    tails: &[f64],
    paired: bool,
    out: &mut [f64],
) {
    let n_tails = tails.len() / D;
    let tails_each = if paired { 1 } else { n_tails };
    let n_heads = out.len() / tails_each;
    let mut arguments = [[0.0; D]; K];
    for (head, out) in out.chunks_exact_mut(tails_each).enumerate() {
        for (index, value) in arguments[..K - 1].as_flattened_mut().iter_mut().enumerate() {
            *value = heads[index * n_heads + head];
        }
        let first = if paired { head } else { 0 };
        let columns: [&[f64]; D] =
            std::array::from_fn(|j| &tails[j * n_tails + first..][..out.len()]);
        for (tail, out) in out.iter_mut().enumerate() {
            arguments[K - 1] = std::array::from_fn(|j| columns[j][tail]);
            *out = g(arguments);
        }
    }
}

/// g = 1, of the given order.
pub struct One(pub usize);

impl Integrand for One {
    fn order(&self) -> usize {
        self.0
    }

    fn columns(&self) -> &[usize] {
        &[]
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn fill(&self, _heads: &[f64], _tails: &[f64], _paired: bool, out: &mut [f64]) -> Result<()> {
        out.fill(1.0);
        Ok(())
    }
}

/// Refuses a g that was declared symmetric but changes when some tuples of the sample are permuted.
pub fn check_symmetry(integrand: &dyn Integrand, sample: &Sample) -> Result<()> {
    const N_TUPLES: usize = 64;
    let order = integrand.order();
    if order == 1 || sample.n_rows() < order {
        return Ok(());
    }
    let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
    let mut draw = |_| rand::seq::index::sample(&mut rng, sample.n_rows(), order).into_vec();
    let mut tuples: Vec<Vec<usize>> = (0..N_TUPLES).map(&mut draw).collect();
    let mut evaluate = |permute: fn(&mut [usize])| {
        tuples.iter_mut().for_each(|tuple| permute(tuple));
        let layout = iproduct!(0..order, integrand.columns(), &tuples);
        let arguments: Vec<f64> =
            layout.map(|(a, &column, rows)| sample.y(column)[rows[a]]).collect();
        let (heads, tails) = arguments.split_at(arguments.len() / order * (order - 1));
        let mut values = [0.0; N_TUPLES];
        integrand.fill(heads, tails, true, &mut values).map(|()| values)
    };
    let values = evaluate(|_| ())?;
    let size = values.iter().filter(|g| g.is_finite()).fold(0.0, |size, g| g.abs().max(size));
    // A swap and a rotation generate every permutation.
    let permuted = [evaluate(|rows| rows.swap(0, 1))?, evaluate(|rows| rows.rotate_left(1))?];
    match permuted
        .iter()
        .flat_map(|other| values.iter().zip(other))
        .find(|(a, b)| (*a - *b).abs() > 1e-6 * size)
    {
        Some((a, b)) => Err(Error::Invalid(format!(
            "symmetric=True, but g is not symmetric: it gave {a} and then {b} for the same rows \
             in another order"
        ))),
        None => Ok(()),
    }
}
