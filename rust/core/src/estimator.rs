//! Equation (1) for several terms at many queries: plans the work and divides the sums.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use ndarray::{Array1, Array2, ArrayView2};

use crate::data::{Frame, Sample};
use crate::engine::{Draws, Enumeration, Integrand, One, Sampling, Shard, check_symmetry};
use crate::error::{Error, MAX_EVALUATIONS, Result, require};
use crate::lanes::Lanes;
use crate::parallel::{self, Monitor};
use crate::plan::{self, Batch, Layout, Sharing, Stretch, Tile};
use crate::sums::{Denominator, Sum, Term};
use crate::windows::{Smoother, Window, Windows};

pub const MAX_ORDER: usize = 8;

/// Below this, a total weight has lost digits to underflow and the window counts as empty.
const SMALLEST_MASS: f64 = 1e-290;

#[derive(Clone, Copy)]
pub struct Queries<'a> {
    /// Both are (points, covariates). A covariate whose bandwidth is 0 is matched exactly.
    pub points: ArrayView2<'a, f64>,
    pub bandwidths: ArrayView2<'a, f64>,
    /// (queries, order), as indices of points. `None` makes each point a query, on the diagonal.
    pub tuples: Option<ArrayView2<'a, u32>>,
}

pub enum Method {
    /// Each term's fast algorithm if it has one, and enumeration otherwise.
    Fastest,
    Enumerate,
    /// This many random tuples for each query, from the streams that `query_ids` select.
    Sample {
        n_tuples: usize,
        seed: u64,
        query_ids: Vec<u64>,
    },
}

pub struct Settings {
    pub smoother: Smoother,
    pub method: Method,
    /// Results add up over shards. Only enumeration is split; shard 0 does the rest.
    pub shard: Shard,
}

pub struct Means {
    /// (queries, terms). NaN where a window has too few rows.
    pub values: Array2<f64>,
    /// The total weight of the tuples of the highest order.
    pub mass: Array1<f64>,
    /// The least among each query's windows.
    pub n_effective: Array1<f64>,
}

pub(crate) struct Summed {
    pub integrand: Arc<dyn Integrand>,
    pub sum: Arc<dyn Sum>,
    /// An index into the estimator's denominators.
    pub denominator: usize,
    /// Whether the sum calls g, in which case it reports its own progress.
    pub general: bool,
}

pub struct Estimator {
    windows: Windows,
    /// The same windows after a pass over their rows, made for the first result.
    measured: OnceLock<Windows>,
    pub(crate) layout: Layout,
    pub(crate) tiles: Vec<Tile>,
    pub(crate) terms: Vec<Summed>,
    /// One for each order, with it, lowest first.
    pub(crate) denominators: Vec<(usize, Arc<dyn Sum>)>,
    pub(crate) draws: Option<Arc<Draws>>,
    pub(crate) shard: Shard,
    pub(crate) n_queries: usize,
    order: usize,
    evaluations: f64,
}

impl Estimator {
    /// Finds the windows and refuses too much work, without a pass over the rows.
    pub fn new(
        sample: Arc<Sample>,
        terms: &[Term],
        queries: Queries,
        settings: Settings,
    ) -> Result<Self> {
        let Settings { smoother, method, shard } = settings;
        let orders = terms.iter().map(|term| term.integrand.order()).sorted().dedup().collect_vec();
        let order = orders.last().copied().unwrap_or(0);
        require(order <= MAX_ORDER && orders.first() > Some(&0), "order must be from 1 to 8")?;
        let mut columns = terms.iter().flat_map(|term| term.integrand.columns());
        require(columns.all(|&column| column < sample.n_columns()), "y has too few columns")?;
        require(sample.n_columns() > 0 && shard.index < shard.count, "nothing to sum")?;
        let n_queries = queries.tuples.map_or(queries.points.nrows(), |tuples| tuples.nrows());
        let enumerate = matches!(method, Method::Enumerate);
        let draws = match method {
            Method::Sample { n_tuples, seed, query_ids } => {
                require(query_ids.len() == n_queries, "each query needs an id")?;
                Some(Arc::new(Draws { n_tuples, seed, query_ids }))
            }
            _ => None,
        };

        let windows = Windows::find(sample, queries.points, queries.bandwidths, smoother, order)?;
        let (layout, tiles) = match queries.tuples {
            None => (Layout::Diagonal, plan::diagonal_tiles(&windows)),
            Some(tuples) => {
                require(
                    orders == [tuples.ncols()],
                    "each tuple needs one point for each argument of g",
                )?;
                require(
                    tuples.iter().all(|&p| (p as usize) < windows.each.len()),
                    "no such point",
                )?;
                let layout =
                    if order == 2 && draws.is_none() { Layout::Crossed } else { Layout::Paired };
                (layout, plan::tuple_tiles(&windows, tuples, layout))
            }
        };

        let summed = |term: &Term| {
            let integrand = term.integrand.clone();
            let fast = term.fast.clone().filter(|_| !enumerate && draws.is_none());
            Summed {
                general: fast.is_none(),
                sum: fast.unwrap_or_else(|| match draws.clone() {
                    Some(draws) => Arc::new(Sampling { integrand: integrand.clone(), draws }),
                    None => Arc::new(Enumeration { integrand: integrand.clone(), shard }),
                }),
                denominator: orders.partition_point(|&order| order < integrand.order()),
                integrand,
            }
        };
        let denominator = |&order: &usize| -> Arc<dyn Sum> {
            match draws.clone() {
                Some(draws) => Arc::new(Sampling { integrand: Arc::new(One(order)), draws }),
                None => Arc::new(Denominator::new(order)),
            }
        };
        let mut estimator = Self {
            terms: terms.iter().map(summed).collect(),
            denominators: orders.iter().map(|order| (*order, denominator(order))).collect(),
            evaluations: 0.0,
            measured: OnceLock::new(),
            windows,
            layout,
            tiles,
            draws,
            shard,
            n_queries,
            order,
        };
        estimator.evaluations = estimator.count_evaluations();
        if estimator.evaluations > MAX_EVALUATIONS {
            return Err(Error::TooMuchWork(estimator.evaluations));
        }
        for term in terms.iter().filter(|term| term.fast.is_none() && term.integrand.is_symmetric())
        {
            check_symmetry(&*term.integrand, estimator.sample())?;
        }
        Ok(estimator)
    }

    /// The rows, in the sample's sorted order, that any of the points gives weight to.
    pub fn rows(&self, points: &[u32]) -> Result<Vec<usize>> {
        require(points.iter().all(|&p| (p as usize) < self.windows.each.len()), "no such point")?;
        Ok(self.windows.rows_of(points).iter().collect())
    }

    pub fn sample(&self) -> &Sample {
        &self.windows.sample
    }

    /// About how many values of g the general engine needs.
    pub fn evaluations(&self) -> f64 {
        self.evaluations
    }

    /// About how many times the fast algorithms visit a row.
    pub fn row_visits(&self) -> usize {
        let longest = |points: &[u32]| {
            points.iter().map(|&p| self.windows.each[p as usize].place.rows.len()).max()
        };
        self.tiles.iter().flat_map(|tile| &tile.slots).flat_map(|points| longest(points)).sum()
    }

    fn count_evaluations(&self) -> f64 {
        let general = self.terms.iter().filter(|term| term.general).map(|term| &term.integrand);
        if let Some(draws) = &self.draws {
            return general.count() as f64 * draws.n_tuples as f64 * self.n_queries as f64;
        }
        let of_term = |integrand: &Arc<dyn Integrand>| {
            let order = integrand.order();
            let of_stretch = |Stretch { tiles, rows }: Stretch| {
                let sizes = self.tiles[tiles].iter().flat_map(|tile| {
                    let size = |cell, a| {
                        self.windows.each[tile.point(self.layout, cell, a) as usize]
                            .place
                            .rows
                            .len()
                    };
                    tile.cells
                        .iter()
                        .map(move |&cell| (0..order).map(|a| size(cell, a) as f64).product::<f64>())
                });
                sizes.sum::<f64>().min((rows.len() as f64).powi(order as i32))
            };
            let increasing = integrand.is_symmetric() && self.layout == Layout::Diagonal;
            let orders = if increasing { (1..=order).product::<usize>() as f64 } else { 1.0 };
            self.stretches(false).into_iter().map(of_stretch).sum::<f64>() / orders
        };
        general.map(of_term).sum()
    }

    /// Cuts the tiles into batches, for totals or for derivatives.
    pub(crate) fn stretches(&self, differentiate: bool) -> Vec<Stretch> {
        let sharing = if self.draws.is_none() && self.terms.iter().any(|term| term.general) {
            Sharing::Evaluations {
                arrays: if differentiate { 1 + self.arrays_in_tile() } else { 1 },
            }
        } else if self.layout == Layout::Crossed && !differentiate {
            Sharing::Sweeps
        } else {
            Sharing::Nothing
        };
        plan::stretches(&self.windows, &self.tiles, sharing)
    }

    /// How many arrays of lanes the derivatives of one tile take.
    pub(crate) fn arrays_in_tile(&self) -> usize {
        match self.layout {
            Layout::Diagonal => 1,
            Layout::Paired => self.order,
            Layout::Crossed => 2 * self.terms.len(),
        }
    }

    /// Sorts the columns of y once if the batches overlap enough to repay it, and returns a
    /// function that makes the batch of a stretch.
    pub(crate) fn batches<'a>(
        &'a self,
        stretches: &[Stretch],
        monitor: &'a Monitor,
    ) -> impl Fn(&Stretch) -> Batch<'a> + Sync + use<'a> {
        let (sample, windows) = (self.sample(), self.windows(monitor));
        let shared =
            stretches.iter().map(|s| &s.rows).filter(|rows| Frame::shares_sorts(sample, rows));
        if 2 * shared.map(|rows| rows.len()).sum::<usize>() > 3 * sample.n_rows() {
            self.terms
                .iter()
                .flat_map(|term| term.sum.sorted_columns())
                .for_each(|c| sample.sort_column(c));
        }
        let size = |stretch: &Stretch| (stretch.tiles.len() * stretch.rows.len()) as f64;
        let n_general = self.terms.iter().filter(|term| term.general).count();
        let n_reporting =
            n_general + if self.draws.is_some() { self.denominators.len() } else { 0 };
        let whole = stretches.iter().map(size).sum::<f64>() * n_reporting.max(1) as f64;
        move |stretch| Batch {
            windows,
            layout: self.layout,
            tiles: &self.tiles[stretch.tiles.clone()],
            frame: Frame::new(sample, stretch.rows.clone(), monitor),
            share: size(stretch) / whole,
        }
    }

    /// Counts a batch as done, unless its sums have done so as they went.
    pub(crate) fn finish(&self, batch: &Batch) {
        if !self.terms.iter().any(|term| term.general) {
            batch.frame.monitor.advance(batch.share);
        }
    }

    /// Whether this shard has a part in a term.
    pub(crate) fn owns(&self, term: &Summed) -> bool {
        self.shard.index == 0 || (term.general && self.draws.is_none())
    }

    /// 1 over each denominator, and NaN for an empty window.
    pub(crate) fn reciprocals(&self, batch: &Batch) -> Vec<Vec<Lanes>> {
        let reciprocal = |total: Lanes| Lanes::ONE / total.map(usable_mass);
        self.denominators
            .iter()
            .map(|(_, sum)| sum.totals(batch).into_iter().map(reciprocal).collect())
            .collect()
    }

    /// The measured windows, unless the call has been stopped.
    fn windows(&self, monitor: &Monitor) -> &Windows {
        if self.measured.get().is_none() {
            let pairs = self.terms.iter().flat_map(|term| term.sum.moment_columns());
            let measured = self.windows.measure(&pairs.sorted().dedup().collect_vec(), monitor);
            if monitor.running() {
                drop(self.measured.set(measured));
            }
        }
        self.measured.get().unwrap_or(&self.windows)
    }

    pub fn means(&self, monitor: &Monitor) -> Means {
        let stretches = self.stretches(false);
        let batch = self.batches(&stretches, monitor);
        let parts = parallel::map(&stretches, |stretch| {
            monitor.running().then(|| self.means_of(&batch(stretch)))
        });
        let each = &self.windows(monitor).each;
        let mut means = Means {
            values: Array2::zeros((self.n_queries, self.terms.len())),
            mass: Array1::zeros(self.n_queries),
            n_effective: Array1::zeros(self.n_queries),
        };
        for (stretch, (values, mass)) in stretches.iter().zip(parts.into_iter().flatten()) {
            for (index, tile) in self.tiles[stretch.tiles.clone()].iter().enumerate() {
                for &cell in &tile.cells {
                    let (query, lane) = (cell.query as usize, cell.lane as usize);
                    let block = index * self.layout.n_blocks() + cell.block as usize;
                    values
                        .iter()
                        .enumerate()
                        .for_each(|(t, values)| means.values[(query, t)] = values[block][lane]);
                    let windows =
                        (0..self.order).map(|a| &each[tile.point(self.layout, cell, a) as usize]);
                    means.mass[query] =
                        mass[block][lane] / windows.clone().map(|w| w.lift).sum::<f64>().exp();
                    means.n_effective[query] =
                        windows.map(Window::n_effective).fold(f64::INFINITY, f64::min);
                }
            }
        }
        means
    }

    /// Each term's means, and the highest denominator.
    fn means_of(&self, batch: &Batch) -> (Vec<Vec<Lanes>>, Vec<Lanes>) {
        let mut masses = self.denominators.iter().map(|(_, sum)| sum.totals(batch)).collect_vec();
        let means = |term: &Summed| {
            let masses = masses[term.denominator].iter().map(|mass| mass.map(usable_mass));
            match if self.owns(term) { term.sum.fixed_mean(batch) } else { Some(0.0) } {
                Some(mean) => masses.map(|mass| mass * 0.0 + mean).collect(),
                None => term
                    .sum
                    .totals(batch)
                    .into_iter()
                    .zip(masses)
                    .map(|(total, mass)| total / mass)
                    .collect(),
            }
        };
        let values = self.terms.iter().map(means).collect();
        self.finish(batch);
        (values, masses.pop().unwrap_or_default())
    }
}

fn usable_mass(mass: f64) -> f64 {
    if mass.abs() > SMALLEST_MASS { mass } else { f64::NAN }
}
