//! Draws tuples of distinct rows with probability proportional to the size of their weight.
//!
//! Drawing each row alone and rejecting repeats would never finish when one weight dominates. So
//! the few heaviest rows are placed exactly, by a table over the subsets of the arguments, and
//! only the light rows, which seldom collide, rely on rejection.

use itertools::Itertools;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::{Rng, RngExt};

pub struct TupleSampler<'a> {
    /// For each argument, the weight of each row.
    weights: Vec<&'a [f64]>,
    heavy: Vec<usize>,
    light: Vec<usize>,
    /// For each argument, a choice among `light`, unless none of them has weight.
    choose_light: Vec<Option<WeightedIndex<f64>>>,
    /// `mass[h][set]`: the weight of the ways to fill a set of arguments with light rows and with
    /// distinct rows of `heavy[h..]`.
    mass: Vec<Vec<f64>>,
}

impl<'a> TupleSampler<'a> {
    /// `rows` fixes the order in which rows are considered. `None` if no tuple has weight.
    pub fn new(weights: Vec<&'a [f64]>, rows: &[usize]) -> Option<Self> {
        let order = weights.len();
        let heaviest = |weights: &&'a [f64]| {
            let heavier =
                |a: &(usize, f64), b: &(usize, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
            let sizes =
                rows.iter().map(|&row| weights[row].abs()).enumerate().filter(|pair| pair.1 > 0.0);
            sizes.k_smallest_by(order, heavier).map(|pair| rows[pair.0])
        };
        let heavy = weights.iter().flat_map(heaviest).unique().collect_vec();
        let is_light = |row: &usize| weights.iter().any(|w| w[*row] != 0.0) && !heavy.contains(row);
        let light = rows.iter().copied().filter(is_light).collect_vec();
        let choose_light = (weights.iter())
            .map(|weights| WeightedIndex::new(light.iter().map(|&row| weights[row].abs())).ok())
            .collect_vec();

        let members = |set: usize| (0..order).filter(move |argument| set >> argument & 1 == 1);
        let light_mass =
            |a: usize| choose_light[a].as_ref().map_or(0.0, WeightedIndex::total_weight);
        let mut mass =
            vec![(0..1 << order).map(|set| members(set).map(light_mass).product()).collect_vec()];
        for &row in heavy.iter().rev() {
            let later: &Vec<f64> = &mass[mass.len() - 1];
            let weights = &weights;
            let placed =
                |set| members(set).map(move |a| weights[a][row].abs() * later[set ^ 1 << a]);
            let with_row =
                (0..1 << order).map(|set| later[set] + placed(set).sum::<f64>()).collect();
            mass.push(with_row);
        }
        mass.reverse();
        (mass[0][(1 << order) - 1] > 0.0).then_some(Self {
            weights,
            heavy,
            light,
            choose_light,
            mass,
        })
    }

    /// Writes a tuple, and returns the sign of its weight.
    pub fn draw(&self, rng: &mut impl Rng, tuple: &mut [usize]) -> f64 {
        while !self.try_draw(rng, tuple) {}
        self.weights.iter().zip(tuple).map(|(weights, row)| weights[*row].signum()).product()
    }

    fn try_draw(&self, rng: &mut impl Rng, tuple: &mut [usize]) -> bool {
        let (mut open, mut next) = ((1usize << tuple.len()) - 1, 0);
        while open != 0 {
            // The masses shrink from row to row, and the step that `level` falls in takes a place.
            let mut level = rng.random::<f64>() * self.mass[next][open];
            if level < self.mass[self.heavy.len()][open] {
                break;
            }
            let Some(taken) = (next..self.heavy.len()).find(|&h| level >= self.mass[h + 1][open])
            else {
                return false;
            };
            next = taken + 1;
            level -= self.mass[next][open];
            let argument = (0..tuple.len()).filter(|a| open >> a & 1 == 1).find(|&a| {
                level -= self.weights[a][self.heavy[taken]].abs() * self.mass[next][open ^ 1 << a];
                level < 0.0
            });
            let Some(argument) = argument else { return false };
            tuple[argument] = self.heavy[taken];
            open ^= 1 << argument;
        }
        for argument in (0..tuple.len()).filter(|a| open >> a & 1 == 1) {
            let Some(choice) = &self.choose_light[argument] else { return false };
            tuple[argument] = self.light[choice.sample(rng)];
        }
        (1..tuple.len()).all(|argument| !tuple[..argument].contains(&tuple[argument]))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn frequencies_follow_the_weights_even_when_one_dominates() {
        let weights: [&[f64]; 2] = [&[1e20, 1.0, 2.0, 3.0, 1.0], &[1e20, 4.0, 0.0, 2.0, 1.0]];
        let sampler = TupleSampler::new(weights.to_vec(), &[0, 1, 2, 3, 4]).unwrap();
        let mut rng = rand_pcg::Pcg64::seed_from_u64(3);
        let mut counts = [[0.0; 5]; 5];
        for _ in 0..140_000 {
            let mut tuple = [0; 2];
            sampler.draw(&mut rng, &mut tuple);
            counts[tuple[0]][tuple[1]] += 1.0;
        }
        for (i, j) in itertools::iproduct!(0..5, 0..5) {
            let expected = if i == j { 0.0 } else { weights[0][i] * weights[1][j] / 1e16 };
            assert!((counts[i][j] - expected).abs() <= 4.0 * expected.sqrt(), "{i}, {j}");
        }
    }
}
