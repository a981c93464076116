//! The means of some terms over very many windows that move one way along a series of rows.
//!
//! Neighbouring windows share most of their rows, so each algorithm here updates its sums and
//! doesn't start afresh. Only integer counts are ever subtracted, so a row that has left a window
//! leaves no trace in it.

mod counter;
mod counts;
mod discordance;
mod halving;
mod interactions;
mod moments;
mod power_sums;
mod quantiles;
mod ranges;
mod stretch;
mod variances;

use std::sync::Arc;

use itertools::Itertools;
use multiversion::multiversion;
use ndarray::Array2;
pub use ranges::{Extent, centred_ranges, trailing_ranges};
pub use stretch::{Profile, Series};

use crate::cut::Cut;
use crate::engine::Integrand;
use crate::error::{Error, MAX_EVALUATIONS, Result, require};
use crate::parallel::{self, Monitor};
use crate::sums::Term;
use interactions::{Distances, Evaluated, Signs, Swept, Untied};
use moments::{Correlation, Covariance, Fourth, KishSize, Mean, Third};
use stretch::Stretch;
use variances::Linearised;

/// One of the sums that can follow moving windows.
pub enum Sliding {
    /// Kish's effective number of rows.
    Size,
    Mean(usize),
    Covariance([usize; 2]),
    /// Pearson's correlation from its three moments, in one pass. Under flat weights only.
    Correlation([usize; 2]),
    Third(usize),
    Fourth(usize),
    /// The share of untied pairs, times a factor.
    Untied(usize, f64),
    Gini(usize),
    Kendall([usize; 2]),
    /// Under flat weights only.
    Spearman([usize; 2]),
    /// Not under a parabola.
    Cut(Cut),
    /// Any g of order 1 or 2.
    General(Arc<dyn Integrand>),
    /// The sampling variance of a function of moments. Not under a parabola.
    Variance(Linearised),
}

impl Sliding {
    /// The way to sum a term, which has a `name` if it is built in; or `None` if there is none.
    pub fn of(name: Option<&str>, term: &Term, flat: bool) -> Option<Self> {
        if let Some(cut) = &term.cut {
            let slides = cut.levels.len() == 1 && !cut.kind.looks_around();
            return slides.then(|| Self::Cut(cut.clone()));
        }
        Some(match (name.unwrap_or_default(), term.integrand.columns()) {
            ("mean", &[y]) => Self::Mean(y),
            ("covariance", &[a, b]) => Self::Covariance([a, b]),
            ("correlation", &[a, b]) if flat => Self::Correlation([a, b]),
            ("third_moment", &[y]) => Self::Third(y),
            ("fourth_moment", &[y]) => Self::Fourth(y),
            ("greater", &[y]) => Self::Untied(y, 0.5),
            ("untied", &[y]) => Self::Untied(y, 1.0),
            ("gini", &[y]) => Self::Gini(y),
            ("kendall", &[a, b]) => Self::Kendall([a, b]),
            ("spearman", &[a, b]) if flat => Self::Spearman([a, b]),
            (_, []) => Self::Size,
            _ if term.integrand.order() <= 2 => Self::General(term.integrand.clone()),
            _ => return None,
        })
    }

    /// The variance of a statistic with this `gradient` (windows, terms) by the means of `terms`;
    /// or `None` if it can't follow moving windows.
    pub fn variance(terms: &[Self], gradient: Array2<f64>) -> Option<Self> {
        let moments = terms.iter().map(|term| {
            let order = match term {
                Self::Mean(_) => 1,
                Self::Covariance(_) => 2,
                Self::Third(_) => 3,
                Self::Fourth(_) => 4,
                _ => return None,
            };
            Some((order, term.columns()))
        });
        Linearised::new(&moments.collect::<Option<Vec<_>>>()?, gradient).map(Self::Variance)
    }

    fn columns(&self) -> &[usize] {
        match self {
            Self::Size => &[],
            Self::Mean(y) | Self::Third(y) | Self::Fourth(y) => std::slice::from_ref(y),
            Self::Untied(y, _) | Self::Gini(y) => std::slice::from_ref(y),
            Self::Covariance(pair) | Self::Correlation(pair) => pair,
            Self::Kendall(pair) | Self::Spearman(pair) => pair,
            Self::Cut(cut) => std::slice::from_ref(&cut.column),
            Self::General(g) => g.columns(),
            Self::Variance(statistic) => statistic.columns(),
        }
    }

    /// Writes a mean for each window. One that is not finite is not to be used.
    fn means(&self, stretch: &Stretch, out: &mut [f64]) -> Result<()> {
        let (flat, twice) = (stretch.is_flat(), |y: usize| [stretch.y(y); 2]);
        match *self {
            Self::Size => power_sums::means(&KishSize, stretch, twice(0), out),
            Self::Mean(y) => power_sums::means(&Mean, stretch, twice(y), out),
            Self::Covariance(pair) => {
                power_sums::means(&Covariance, stretch, pair.map(|y| stretch.y(y)), out)
            }
            Self::Correlation(pair) => {
                power_sums::flat(&Correlation, stretch, pair.map(|y| stretch.y(y)), out)
            }
            Self::Third(y) => power_sums::means(&Third, stretch, twice(y), out),
            Self::Fourth(y) => power_sums::means(&Fourth, stretch, twice(y), out),
            Self::Untied(y, factor) => {
                if !stretch.ranked(y).has_ties() {
                    out.fill(1.0);
                } else if flat {
                    counts::untied(stretch, y, out);
                } else {
                    halving::means(stretch, &Swept(Untied(y)), out)?;
                }
                out.iter_mut().for_each(|mean| *mean *= factor);
            }
            Self::Gini(y) if flat && stretch.longest() <= counts::LONGEST_FOR_DISTANCES => {
                counts::distances(stretch, y, out)
            }
            Self::Gini(y) => halving::means(stretch, &Swept(Distances(y)), out)?,
            Self::Kendall(pair) if flat => counts::kendall(stretch, pair, out),
            Self::Kendall(pair) => halving::means(stretch, &Swept(Signs(pair)), out)?,
            Self::Spearman(pair) => counts::spearman(stretch, pair, out),
            Self::Cut(ref cut) => {
                require(stretch.n_coefficients() == 1, "a quantile can't follow a parabola")?;
                quantiles::values(stretch, cut, out)
            }
            Self::General(ref g) if g.order() == 1 => {
                let rows = g.columns().iter().map(|&y| stretch.y(y)).collect_vec().concat();
                let mut values = vec![0.0; stretch.n_rows()];
                g.fill(&[], &rows, true, &mut values)?;
                power_sums::means(&Mean, stretch, [&values; 2], out);
            }
            Self::General(ref g) => halving::means(stretch, &Evaluated(&**g), out)?,
            Self::Variance(ref statistic) => statistic.variances(stretch, out),
        }
        Ok(())
    }
}

pub struct Slid {
    /// (terms, windows). NaN where a window has too few rows.
    pub means: Array2<f64>,
    /// The windows whose sums would have lost digits, which need summing on their own.
    pub inexact: Vec<usize>,
}

/// `min_rows` is the fewest rows that give a window its means, and at least the terms' order.
pub fn slide(
    series: &Series,
    terms: &[Sliding],
    min_rows: usize,
    monitor: &Monitor,
) -> Result<Slid> {
    series.check()?;
    let mut columns = terms.iter().flat_map(Sliding::columns);
    require(columns.all(|&y| y < series.y.len()), "y has too few columns")?;
    let parts = series.parts();
    let by_pairs = terms.iter().filter(|t| matches!(t, Sliding::General(g) if g.order() == 2));
    let pairs = parts.iter().map(|part| series.pairs_of_rows(part)).sum::<f64>();
    let evaluations = by_pairs.count() as f64 * pairs;
    if evaluations > MAX_EVALUATIONS {
        return Err(Error::TooMuchWork(evaluations));
    }

    let n_windows = series.n_windows();
    let mut values = parallel::zeros(terms.len() * n_windows);
    let mut rest = values.chunks_mut(n_windows.max(1)).collect_vec();
    let tasks = parts.into_iter().map(|part| {
        let outs = rest.iter_mut().map(|rest| rest.split_off_mut(..part.len()).expect("it fits"));
        (outs.collect_vec(), part)
    });
    let inexact = monitor.map(tasks, |(mut outs, part)| {
        let stretch = Stretch::new(series, part.clone(), monitor);
        for (term, out) in terms.iter().zip(&mut outs) {
            if stretch.n_rows() > 0 {
                term.means(&stretch, out).unwrap_or_else(|error| monitor.fail(error));
            }
            monitor.advance(part.len() as f64 / (n_windows * terms.len()) as f64);
        }
        let inexact = settle(&stretch, min_rows, &mut outs);
        inexact.into_iter().map(|window| part.start + window).collect_vec()
    });
    let means = Array2::from_shape_vec((terms.len(), n_windows), values).expect("whole rows");
    Ok(Slid { means, inexact: inexact.concat() })
}

/// Makes the means of short windows NaN, and returns the other windows that lack a finite one.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn settle(stretch: &Stretch, min_rows: usize, outs: &mut [&mut [f64]]) -> Vec<usize> {
    let lengths = || stretch.windows.iter().map(|[start, end]| end - start);
    let finite = |out: &[f64]| out.iter().fold(true, |all, mean| all & mean.is_finite());
    let mut inexact = Vec::new();
    if lengths().fold(u32::MAX, u32::min) as usize >= min_rows && outs.iter().all(|out| finite(out))
    {
        return inexact;
    }
    for (window, len) in lengths().enumerate() {
        if (len as usize) < min_rows {
            outs.iter_mut().for_each(|out| out[window] = f64::NAN);
        } else if outs.iter().any(|out| !out[window].is_finite()) {
            inexact.push(window);
        }
    }
    inexact
}
