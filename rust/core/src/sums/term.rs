//! A function g, and the way to sum it.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};

use crate::cut::Cut;
use crate::engine::{self, Integrand};
use crate::error::Result;
use crate::flat::Flat;
use crate::parallel::Monitor;
use crate::sum::Sum;

/// A function g, with a faster way to sum it than enumeration if there is one.
#[derive(Clone)]
pub struct Term {
    pub(crate) integrand: Arc<dyn Integrand>,
    pub(crate) fast: Option<Arc<dyn Sum>>,
    /// Set for a quantile, which has no g. The integrand then only names the column.
    pub(crate) cut: Option<Cut>,
    /// The algorithm for its mean if all the rows weigh the same.
    pub(crate) flat: Option<Flat>,
}

impl Term {
    /// Any g, summed by the general engine.
    pub fn general(integrand: impl Integrand + 'static) -> Self {
        Self { integrand: Arc::new(integrand), fast: None, cut: None, flat: None }
    }

    /// For each of the `rows` i, Σ (f₀·g(i, j) + f₁·g(j, i))·`values[j]` over the other rows j.
    pub fn products(
        &self,
        y: ArrayView2<f64>,
        rows: Range<usize>,
        values: ArrayView2<f64>,
        factors: [f64; 2],
        monitor: &Monitor,
    ) -> Result<Array2<f64>> {
        engine::products(&*self.integrand, y, rows, values, factors, monitor)
    }

    pub(super) fn with_fast(self, sum: impl Sum + 'static) -> Self {
        Self { fast: Some(Arc::new(sum)), ..self }
    }
}
