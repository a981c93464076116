//! Equation (1) for several terms at many queries.

mod batches;
mod means;
mod workload;

use std::sync::{Arc, OnceLock};

pub(crate) use batches::Purpose;
use itertools::Itertools;
pub use means::Means;
use ndarray::ArrayView2;

use crate::data::Sample;
use crate::engine::{Draws, Enumeration, Integrand, One, Sampling, Shard, check_symmetry};
use crate::error::{Error, MAX_EVALUATIONS, Result, require};
use crate::flat::Flat;
use crate::parallel::Monitor;
use crate::plan::{self, Layout, Tile};
use crate::sum::Sum;
use crate::sums::{Denominator, Term};
use crate::windows::{Smoother, Windows};

const MAX_ORDER: usize = 8;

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

pub(crate) struct Summed {
    pub integrand: Arc<dyn Integrand>,
    pub sum: Arc<dyn Sum>,
    /// An index into the estimator's denominators.
    pub denominator: usize,
    /// Whether the sum calls g, in which case it reports its own progress.
    pub general: bool,
    pub flat: Option<Flat>,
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
    /// Finds the windows and refuses too much work. Nothing is summed until a result is asked for.
    pub fn new(
        sample: Arc<Sample>,
        terms: &[Term],
        queries: Queries,
        settings: Settings,
        monitor: &Monitor,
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

        let windows =
            Windows::find(sample, queries.points, queries.bandwidths, smoother, order, monitor)?;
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

        let is_plain =
            layout == Layout::Diagonal && !windows.has_signed_weights() && draws.is_none();
        require(
            is_plain || terms.iter().all(|term| term.cut.is_none()),
            "a quantile takes no tuples and no negative weights",
        )?;
        let summed = |term: &Term| {
            let integrand = term.integrand.clone();
            let fast =
                term.fast.clone().filter(|_| term.cut.is_some() || (!enumerate && draws.is_none()));
            Summed {
                general: fast.is_none(),
                flat: term.flat.filter(|_| fast.is_some()),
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

    pub(crate) fn has_local_polynomial(&self) -> bool {
        !self.windows.monomials.is_empty()
    }

    fn general_terms(&self) -> impl Iterator<Item = &Summed> {
        self.terms.iter().filter(|term| term.general)
    }

    /// Whether this shard has a part in a term.
    pub(crate) fn owns(&self, term: &Summed) -> bool {
        self.shard.index == 0 || (term.general && self.draws.is_none())
    }
}
