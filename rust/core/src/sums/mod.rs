//! The interface behind which every algorithm sits, and the catalogue of built-in sums.

mod comparison;
mod covariance;
mod denominator;
mod digits;
mod gini;
mod hoeffding;
mod kendall;
mod moments;
mod pairs;
mod polynomial;
mod regions;
mod spearman;
mod sweep;

use std::sync::Arc;

pub(crate) use denominator::{Denominator, add_weight_of_others};

use crate::engine::Integrand;
use crate::error::{Error, Result};
use crate::lanes::Lanes;
use crate::plan::Batch;

/// The derivatives of a sum by each row's weight: for each tile, for each slot, a value for each
/// of [`Batch::held_rows`]. Only rows within the slot's windows need be right.
///
/// On the diagonal the one slot holds the total over the arguments of g. In a crossed tile the
/// derivative by one slot's weights depends only on the other slot's point, which gives the lane.
pub(crate) type Partials = Vec<Vec<Vec<Lanes>>>;

/// Σ w₁(i₁)⋯w_k(i_k)·g(y[i₁], …, y[i_k]) over the tuples of distinct rows, for each query.
pub(crate) trait Sum: Send + Sync {
    /// One value for each block of each tile.
    fn totals(&self, batch: &Batch) -> Vec<Lanes>;

    /// Adds the derivatives, times each tile's scale, to `out`.
    fn add_partials(&self, batch: &Batch, scales: &[Lanes], out: &mut Partials);

    /// The weighted mean of g, if in this batch it is the same whatever the weights.
    fn fixed_mean(&self, _batch: &Batch) -> Option<f64> {
        None
    }

    /// The two columns of y whose moments the sum needs in each window.
    fn moment_columns(&self) -> Option<[usize; 2]> {
        None
    }

    /// The columns of y that the sum needs in sorted order.
    fn sorted_columns(&self) -> Vec<usize> {
        Vec::new()
    }
}

/// A function g, with a faster way to sum it than enumeration if there is one.
#[derive(Clone)]
pub struct Term {
    pub(crate) integrand: Arc<dyn Integrand>,
    pub(crate) fast: Option<Arc<dyn Sum>>,
}

impl Term {
    /// A built-in g on some columns of y, for the diagonal or for tuples of different points.
    pub fn built_in(name: &str, columns: &[usize], diagonal: bool) -> Result<Self> {
        Ok(match (name, columns) {
            ("mean", &[y]) => moments::mean(y),
            ("covariance", &[a, b]) => covariance::term(a, b, diagonal),
            ("third_moment", &[y]) => moments::third(y, diagonal),
            ("fourth_moment", &[y]) => moments::fourth(y, diagonal),
            ("greater", &[y]) => comparison::greater(y),
            ("untied", &[y]) => comparison::untied(y),
            ("gini", &[y]) => gini::term(y),
            ("kendall", &[a, b]) => kendall::term(a, b),
            ("spearman", &[a, b]) => spearman::term(a, b, diagonal),
            ("hoeffding", &[a, b]) => hoeffding::term(a, b, diagonal),
            _ => return Err(Error::Invalid(format!("no sum {name:?} of the columns {columns:?}"))),
        })
    }

    /// Any g, summed by the general engine.
    pub fn general(integrand: impl Integrand + 'static) -> Self {
        Self { integrand: Arc::new(integrand), fast: None }
    }

    fn with_fast(self, sum: impl Sum + 'static) -> Self {
        Self { fast: Some(Arc::new(sum)), ..self }
    }

    /// g = 1, whose total is the denominator.
    pub fn one(order: usize) -> Self {
        denominator::term(order)
    }
}

/// s(a − b), with s(0) = 0.
#[inline(always)]
fn sign(a: f64, b: f64) -> f64 {
    indicator(a > b) - indicator(a < b)
}

#[inline(always)]
fn indicator(condition: bool) -> f64 {
    if condition { 1.0 } else { 0.0 }
}
