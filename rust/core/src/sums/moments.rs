//! Means and the third and fourth central moments, which are sums of products. O(m).
//!
//! For enumeration each g is written in differences, so that an offset in y cancels exactly: on
//! the diagonal as a function with the same average over the orders of its arguments.

use super::Term;
use super::covariance::Mean;
use super::polynomial::Polynomial;
use crate::engine::Formula;

pub fn mean(column: usize) -> Term {
    Term::general(Formula::new([column], |[[y]]| y)).with_fast(Mean(column))
}

/// The mean of a function of y.
pub fn mean_of(column: usize, function: fn(f64) -> f64) -> Term {
    Term::general(Formula::new([column], move |[[y]]| function(y)))
        .with_fast(Polynomial::new(column, &[(1, &[1])]).in_function(function))
}

pub fn y_log_y(y: f64) -> f64 {
    if y == 0.0 { 0.0 } else { y * y.ln() }
}

pub fn third(column: usize, diagonal: bool) -> Term {
    let general = if diagonal {
        Term::general(Formula::new([column], |[[a], [b], [c]]| (a - b) * (a - b) * (a - c)))
    } else {
        Term::general(Formula::new([column], |[[a], [b], [c]]| {
            a * (a * (a - b) - 2.0 * b * (a - c))
        }))
    };
    general
        .with_fast(Polynomial::new(column, &[(1, &[3, 0, 0]), (-3, &[2, 1, 0]), (2, &[1, 1, 1])]))
}

pub fn fourth(column: usize, diagonal: bool) -> Term {
    let general = if diagonal {
        Term::general(Formula::new([column], |[[a], [b], [c], [d]]| {
            (a - b) * (a - b) * ((a - c) * (a - d) - 0.25 * (c - d) * (c - d))
        }))
    } else {
        Term::general(Formula::new([column], |[[a], [b], [c], [d]]| {
            a * (a * a * (a - b) - 3.0 * a * b * (a - c) + 3.0 * b * c * (a - d))
        }))
    };
    general.with_fast(Polynomial::new(
        column,
        &[(1, &[4, 0, 0, 0]), (-4, &[3, 1, 0, 0]), (6, &[2, 1, 1, 0]), (-3, &[1, 1, 1, 1])],
    ))
}
