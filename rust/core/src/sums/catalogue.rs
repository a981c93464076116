//! The built-in sums by name.

use super::{
    Outcome, Term, censored, comparison, concentration, covariance, denominator, distance, gini,
    hoeffding, kendall, l_moments, moments, prioritized, spearman,
};
use crate::cut::{Cut, Kind};
use crate::engine::Formula;
use crate::error::{Error, Result, require};
use crate::flat::Flat;

impl Term {
    /// A built-in g on some columns of y, for the diagonal or for tuples of different points.
    pub fn built_in(name: &str, columns: &[usize], diagonal: bool) -> Result<Self> {
        let term = match (name, columns) {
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
        };
        Ok(Self { flat: Flat::of(name, columns), ..term })
    }

    /// g = 1 if the first row beats the second on these outcomes, or if they differ `either_way`.
    pub fn prioritized(outcomes: &[Outcome], columns: &[usize], either_way: bool) -> Result<Self> {
        prioritized::term(outcomes, columns, either_way)
    }

    /// A quantile of a column or one of its relatives, on the diagonal.
    pub fn cut(name: &str, column: usize, levels: &[f64], reach: f64) -> Result<Self> {
        let kind = match name {
            "quantile" => Kind::Quantile,
            "lower_mean" => Kind::LowerMean,
            "upper_mean" => Kind::UpperMean,
            "deviation" => Kind::Deviation,
            "jump" => Kind::Jump,
            _ => return Err(Error::Invalid(format!("no cut {name:?}"))),
        };
        require(!levels.is_empty(), "a cut needs a level")?;
        let cut = Cut { kind, column, levels: levels.into(), reach };
        let term = Self::general(Formula::new([column], |[[y]]| y)).with_fast(cut.clone());
        Ok(Self { cut: Some(cut), ..term })
    }

    /// g = 1, whose total is the denominator.
    pub fn one(order: usize) -> Self {
        denominator::term(order)
    }
}
