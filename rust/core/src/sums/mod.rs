//! The catalogue of built-in sums.

mod blocks;
mod censored;
mod comparison;
mod concentration;
mod covariance;
mod denominator;
mod distance;
mod gini;
mod hoeffding;
mod kendall;
mod l_moments;
mod moments;
mod pairs;
mod plane;
mod polynomial;
mod sorted_tuples;
mod spearman;
mod sweep;
mod tree;

use std::sync::Arc;

pub(crate) use blocks::Blocks;
pub(crate) use denominator::Denominator;

use crate::engine::Integrand;
use crate::error::{Error, Result};
use crate::sum::{Partials, Sum};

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
            ("mean_log", &[y]) => moments::mean_of(y, f64::ln),
            ("mean_y_log_y", &[y]) => moments::mean_of(y, moments::y_log_y),
            ("covariance", &[a, b]) => covariance::term(a, b, diagonal),
            ("third_moment", &[y]) => moments::third(y, diagonal),
            ("fourth_moment", &[y]) => moments::fourth(y, diagonal),
            ("greater", &[y]) => comparison::greater(y),
            ("untied", &[y]) => comparison::untied(y),
            ("gini", &[y]) => gini::term(y, diagonal),
            ("kendall", &[a, b]) => kendall::term(a, b),
            ("spearman", &[a, b]) => spearman::term(a, b, diagonal),
            ("hoeffding", &[a, b]) => hoeffding::term(a, b, diagonal),
            ("third_l_moment", &[y]) => l_moments::third(y, diagonal),
            ("fourth_l_moment", &[y]) => l_moments::fourth(y, diagonal),
            ("concentration", &[a, b]) => concentration::term(a, b),
            ("comparable", &[time, event]) => censored::comparable(time, event),
            ("concordance", &[risk, time, event]) => censored::concordance(risk, time, event),
            ("distance_covariance", &[a, b]) => distance::term(a, b, diagonal),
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
