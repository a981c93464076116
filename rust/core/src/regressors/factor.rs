//! The functions of one covariate from which regressors are built, a few rows at a time.

use std::ops::Range;

use super::runs::{CHUNK, Four, Run};
use crate::error::{Result, require};
use crate::lanes::prefetch;
use crate::parallel;

/// For each power of the place within an interval, its coefficient in the four cubics there.
pub type Cubics = [[f64; 4]; 4];

pub enum Factor<'a> {
    /// Dense columns, one after the other.
    Columns { values: &'a [f64], count: usize },
    /// An indicator for each code below `count`.
    Levels { codes: &'a [f64], count: usize },
    /// Piecewise cubics, of which numbers k to k + 3 aren't zero in the interval k. A place is an
    /// interval plus a fraction of it. `cubics` has an entry for each interval, or one for all.
    Cubic { places: &'a [f64], cubics: &'a [Cubics], n_intervals: usize },
}

impl Factor<'_> {
    pub fn check(&self, n_rows: usize) -> Result<()> {
        let fits = match *self {
            Self::Columns { values, count } => count > 0 && values.len() == count * n_rows,
            Self::Levels { codes, count } => count > 0 && codes.len() == n_rows,
            Self::Cubic { places, cubics, n_intervals } => {
                places.len() == n_rows
                    && n_intervals > 0
                    && [1, n_intervals].contains(&cubics.len())
            }
        };
        require(fits, "a factor does not match the rows")
    }

    pub fn width(&self) -> usize {
        match *self {
            Self::Columns { count, .. } | Self::Levels { count, .. } => count,
            Self::Cubic { n_intervals, .. } => n_intervals + 3,
        }
    }

    /// The most entries of a row that aren't zero. They are neighbours.
    pub fn n_entries(&self) -> usize {
        match *self {
            Self::Columns { count, .. } => count,
            Self::Levels { .. } => 1,
            Self::Cubic { .. } => 4,
        }
    }

    /// Writes the run with this `number` for each of the rows, `offset` columns further on.
    #[inline(always)]
    pub fn fill(&self, number: usize, rows: Range<usize>, offset: u32, run: &mut Run) {
        run.fixed = matches!(self, Self::Columns { .. });
        let (out, starts) = (&mut run.values[..rows.len()], &mut run.starts[..rows.len()]);
        match *self {
            Self::Columns { values, count } => {
                let mut columns = values.chunks_exact(values.len() / count).skip(4 * number);
                let mut next =
                    || columns.next().map_or(&[0.0; CHUNK][..rows.len()], |c| &c[rows.clone()]);
                let (a, b, c, d) = (next(), next(), next(), next());
                for ((((out, &a), &b), &c), &d) in out.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                    *out = Four([a, b, c, d]);
                }
                starts.fill(offset + 4 * number as u32);
            }
            Self::Levels { codes, count } => {
                out.fill(Four([1.0, 0.0, 0.0, 0.0]));
                for (start, &code) in starts.iter_mut().zip(&codes[rows]) {
                    *start = offset + whole_part(code, count - 1);
                }
            }
            Self::Cubic { places, cubics, n_intervals } => {
                // The processor can't follow the columns of a wide model by itself.
                prefetch(&places[rows.end..places.len().min(rows.end + CHUNK)]);
                let mut fractions = [0.0; CHUNK];
                for ((start, fraction), &place) in
                    starts.iter_mut().zip(&mut fractions).zip(&places[rows])
                {
                    let interval = whole_part(place, n_intervals - 1);
                    (*start, *fraction) = (offset + interval, place - f64::from(interval as i32));
                }
                for ((out, &start), &t) in out.iter_mut().zip(&*starts).zip(&fractions) {
                    let [a, b, c, d] = cubics[((start - offset) as usize).min(cubics.len() - 1)];
                    *out = Four(a) + (Four(b) + (Four(c) + Four(d) * t) * t) * t;
                }
            }
        }
    }
}

/// The floor of x within `0..=most`, by arithmetic that vectorises where a checked cast would not.
#[inline(always)]
fn whole_part(x: f64, most: usize) -> u32 {
    let x = if x > 0.0 { x } else { 0.0 };
    let x = if x < most as f64 { x } else { most as f64 };
    // SAFETY: x is now a number from 0 to `most`, which `Regressors::new` keeps within an i32.
    unsafe { x.to_int_unchecked::<i32>() as u32 }
}

/// Each value's place among at least two increasing `breaks`. Those beyond take the nearer end.
pub fn locate(values: &[f64], breaks: &[f64]) -> Result<Vec<f64>> {
    require(breaks.len() > 1, "a spline needs two breaks")?;
    let inner = &breaks[1..breaks.len() - 1];
    Ok(parallel::tabulate(values.len(), |i| {
        let interval = inner.partition_point(|&edge| edge <= values[i]);
        let (low, high) = (breaks[interval], breaks[interval + 1]);
        f64::from(interval as u32) + ((values[i] - low) / (high - low)).clamp(0.0, 1.0)
    }))
}
