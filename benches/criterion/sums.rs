//! The naive O(n^k) sum, the general engine and the fast algorithms, over n and threads.
//!
//! Each call estimates at 100 points in [0.1, 0.9], with z uniform on [0, 1], the Epanechnikov
//! kernel and a bandwidth of 0.1. The times include sorting.

use std::sync::Arc;
use std::time::Duration;

use condustat_core::{
    Estimator, Kernel, Method, Observations, Queries, Sample, Settings, Shard, Smoother, Term,
    Threads,
};
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use ndarray::{Array1, Array2, ArrayView1};
use rand::{RngExt, SeedableRng};

const BANDWIDTH: f64 = 0.1;

type Formula = fn(&[ArrayView1<f64>]) -> f64;

struct Problem {
    z: Array2<f64>,
    y: Array2<f64>,
    points: Array2<f64>,
}

impl Problem {
    fn new(n: usize) -> Self {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        Self {
            z: Array2::from_shape_simple_fn((n, 1), || rng.random()),
            y: Array2::from_shape_simple_fn((n, 2), || rng.random()),
            points: Array1::linspace(0.1, 0.9, 100).insert_axis(ndarray::Axis(1)),
        }
    }

    fn estimate(&self, term: &Term, method: Method, threads: Threads) -> Vec<f64> {
        let work = |monitor: &_| {
            let observations =
                Observations { z: self.z.view(), y: self.y.view(), weights: None, clusters: None };
            let bandwidths = Array2::from_elem(self.points.dim(), BANDWIDTH);
            let queries =
                Queries { points: self.points.view(), bandwidths: bandwidths.view(), tuples: None };
            let smoother = Smoother { kernel: Kernel::Epanechnikov, degree: 0 };
            let settings = Settings { smoother, method, shard: Shard::WHOLE };
            let sample = Arc::new(Sample::new(observations, &[false])?);
            Ok(Estimator::new(sample, std::slice::from_ref(term), queries, settings, monitor)?
                .means(monitor))
        };
        threads.run(work, |_| Ok(())).unwrap().values.into_iter().collect()
    }

    /// Equation (1) as written: every tuple of distinct rows, for every point.
    fn naive(&self, g: Formula, order: usize) -> Vec<f64> {
        let at = |point: &f64| {
            let weights = self.z.mapv(|z| (1.0 - ((z - point) / BANDWIDTH).powi(2)).max(0.0));
            let (total, mass) = self.extend(g, order, weights.as_slice().unwrap(), &mut Vec::new());
            total / mass
        };
        self.points.iter().map(at).collect()
    }

    fn extend<'a>(
        &'a self,
        g: Formula,
        order: usize,
        weights: &[f64],
        rows: &mut Vec<ArrayView1<'a, f64>>,
    ) -> (f64, f64) {
        if rows.len() == order {
            return (g(rows), 1.0);
        }
        let mut sums = (0.0, 0.0);
        for (row, weight) in self.y.rows().into_iter().zip(weights) {
            if rows.iter().all(|used| used.as_ptr() != row.as_ptr()) {
                rows.push(row);
                let (total, mass) = self.extend(g, order, weights, rows);
                rows.pop();
                sums = (sums.0 + weight * total, sums.1 + weight * mass);
            }
        }
        sums
    }
}

fn compare(criterion: &mut Criterion, name: &str, columns: &[usize], order: usize, g: Formula) {
    let term = Term::built_in(name, columns, true).unwrap();
    // The largest n at which the naive sum and the engine still take about a second.
    let (naive_n, engine_n) = if order == 2 { (1_000, 30_000) } else { (100, 1_000) };
    let mut group = criterion.benchmark_group(name);
    for n in [100, 1_000, 30_000, 1_000_000] {
        let problem = Problem::new(n);
        if n <= naive_n {
            let fast = problem.estimate(&term, Method::Fastest, Threads::new(None).unwrap());
            assert!(fast.iter().zip(problem.naive(g, order)).all(|(a, b)| (a - b).abs() < 1e-10));
            group.bench_function(BenchmarkId::new("naive", n), |b| {
                b.iter(|| problem.naive(g, order))
            });
        }
        for count in [1, 2] {
            let threads = Threads::new(Some(count)).unwrap();
            if n <= engine_n {
                let id = BenchmarkId::new(format!("engine, {count} threads"), n);
                group.bench_function(id, |b| {
                    b.iter(|| problem.estimate(&term, Method::Enumerate, threads))
                });
            }
            let id = BenchmarkId::new(format!("fast, {count} threads"), n);
            group.bench_function(id, |b| {
                b.iter(|| problem.estimate(&term, Method::Fastest, threads))
            });
        }
    }
    group.finish();
}

fn sums(criterion: &mut Criterion) {
    compare(criterion, "kendall", &[0, 1], 2, |y| {
        ((y[0][0] - y[1][0]) * (y[0][1] - y[1][1])).signum()
    });
    compare(criterion, "gini", &[0], 2, |y| (y[0][0] - y[1][0]).abs());
    compare(criterion, "spearman", &[0, 1], 3, |y| {
        ((y[0][0] - y[1][0]) * (y[0][1] - y[2][1])).signum()
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = sums
}
criterion_main!(benches);
