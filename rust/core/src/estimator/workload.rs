//! How much work an estimator stands for, known from the sizes of its windows.

use super::{Estimator, Purpose};
use crate::engine::Integrand;
use crate::plan::{Layout, Stretch, Tile};

impl Estimator {
    /// About how many values of g the general engine needs.
    pub fn evaluations(&self) -> f64 {
        self.evaluations
    }

    /// About how many times the fast algorithms visit a row.
    pub fn row_visits(&self) -> usize {
        let longest = |tile: &Tile| tile.slots.iter().flatten().map(|&p| self.n_rows(p)).max();
        let passes = if self.layout == Layout::Paired { self.order } else { 1 };
        passes * self.tiles.iter().flat_map(longest).sum::<usize>()
    }

    pub(super) fn count_evaluations(&self) -> f64 {
        let of_term = |integrand: &dyn Integrand| match &self.draws {
            Some(draws) => draws.n_tuples as f64 * self.n_queries as f64,
            None => {
                let order = integrand.order();
                let increasing = integrand.is_symmetric() && self.layout == Layout::Diagonal;
                let orders = if increasing { (1..=order).product::<usize>() as f64 } else { 1.0 };
                let stretches = self.stretches(Purpose::Totals);
                stretches.iter().map(|stretch| self.count_tuples(stretch, order)).sum::<f64>()
                    / orders
            }
        };
        self.general_terms().map(|term| of_term(&*term.integrand)).sum()
    }

    /// Queries share tuples, so there are no more than their rows can make together.
    fn count_tuples(&self, stretch: &Stretch, order: usize) -> f64 {
        let mut separately = 0.0;
        for tile in &self.tiles[stretch.tiles.clone()] {
            for &cell in &tile.cells {
                let points = (0..order).map(|argument| tile.point(self.layout, cell, argument));
                separately += points.map(|point| self.n_rows(point) as f64).product::<f64>();
            }
        }
        separately.min((stretch.rows.len() as f64).powi(order as i32))
    }

    fn n_rows(&self, point: u32) -> usize {
        self.windows.each[point as usize].place.rows.len()
    }
}
