//! Threads, cancellation and progress.
//!
//! Work goes parallel only inside [`Threads::run`]. Everywhere else [`map`] is a plain loop, so
//! small calls wake no thread, and rayon's global pool, which hangs after a fork, is never used.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rayon::prelude::*;

use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PROGRESS_UNITS: f64 = 1e15;

/// Shared by the workers of one call. After a failure their loops end early and leave partial
/// numbers, which [`Monitor::watch`] replaces with the error.
#[derive(Default)]
pub struct Monitor {
    stopped: AtomicBool,
    failure: Mutex<Option<Error>>,
    progress: AtomicU64,
}

impl Monitor {
    /// Runs `work` on this thread, and gives its result or its first failure.
    pub fn watch<T>(&self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let result = work(self);
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(result, Err)
    }

    pub(crate) fn fail(&self, error: Error) {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.stopped.store(true, Relaxed);
    }

    pub(crate) fn running(&self) -> bool {
        !self.stopped.load(Relaxed)
    }

    /// Like [`map`], but once the call is stopped the remaining items are skipped.
    pub(crate) fn map<T: Send, U: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        f: impl Fn(T) -> U + Sync + Send,
    ) -> Vec<U> {
        map(items, |item| self.running().then(|| f(item))).into_iter().flatten().collect()
    }

    pub(crate) fn advance(&self, fraction: f64) {
        self.progress.fetch_add((fraction * PROGRESS_UNITS) as u64, Relaxed);
    }

    fn fraction_done(&self) -> f64 {
        (self.progress.load(Relaxed) as f64 / PROGRESS_UNITS).min(1.0)
    }
}

/// A pool of worker threads that belongs to this process.
#[derive(Clone, Copy)]
pub struct Threads(&'static rayon::ThreadPool);

impl Threads {
    /// `None` means every core that the process may use, or fewer if the environment says so.
    pub fn new(count: Option<usize>) -> Result<Self> {
        // Pools are never dropped: after a fork, the parent's have no threads left to join.
        static POOLS: Mutex<Vec<((u32, usize), Threads)>> = Mutex::new(Vec::new());
        let key = (std::process::id(), count.unwrap_or_else(default_thread_count));
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, threads)) = pools.iter().find(|(other, _)| *other == key) {
            return Ok(threads);
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(key.1)
            .stack_size(16 << 20) // A user's g may run an interpreter on these threads.
            .build()
            .map_err(|error| Error::Internal(error.to_string()))?;
        let threads = Self(Box::leak(Box::new(pool)));
        pools.push((key, threads));
        Ok(threads)
    }

    /// Runs `work` in the pool. Meanwhile this thread, the only one that signals reach, calls
    /// `poll` with the fraction done; an error from `poll` cancels the work.
    pub fn run<T: Send>(
        self,
        work: impl FnOnce(&Monitor) -> Result<T> + Send,
        mut poll: impl FnMut(f64) -> Result<()>,
    ) -> Result<T> {
        Monitor::default().watch(|monitor| {
            if in_pool() {
                // A worker that waited here for its own pool could wait for ever.
                return work(monitor);
            }
            let (sender, receiver) = mpsc::channel();
            self.0.in_place_scope(|scope| {
                scope.spawn(move |_| drop(sender.send(work(monitor))));
                loop {
                    match receiver.recv_timeout(POLL_INTERVAL) {
                        Ok(result) => return result,
                        Err(RecvTimeoutError::Timeout) => {
                            poll(monitor.fraction_done()).unwrap_or_else(|e| monitor.fail(e));
                        }
                        Err(error) => return Err(Error::Internal(error.to_string())),
                    }
                }
            })
        })
    }
}

fn default_thread_count() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"]
        .iter()
        .filter_map(|name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok())
        .filter(|&limit| limit > 0)
        .fold(cores, usize::min)
}

fn in_pool() -> bool {
    rayon::current_thread_index().is_some()
}

pub(crate) fn thread_count() -> usize {
    if in_pool() { rayon::current_num_threads() } else { 1 }
}

/// Applies `f` to each item, as a task of its own, and keeps the order.
pub(crate) fn map<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    f: impl Fn(T) -> U + Sync + Send,
) -> Vec<U> {
    let items: Vec<T> = items.into_iter().collect();
    if items.len() > 1 && thread_count() > 1 {
        let most = items.len().div_ceil(256 * thread_count());
        items.into_par_iter().with_max_len(most).map(f).collect()
    } else {
        items.into_iter().map(f).collect()
    }
}

/// `value(0), value(1), ...` up to `len`, for a cheap function.
pub(crate) fn tabulate<T: Send>(len: usize, value: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    if thread_count() > 1 {
        (0..len).into_par_iter().with_min_len(1 << 14).map(value).collect()
    } else {
        (0..len).map(value).collect()
    }
}

/// Unlike `vec!`, this clears reused memory on every thread.
pub(crate) fn zeros<T: Send + Default>(len: usize) -> Vec<T> {
    tabulate(len, |_| T::default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_from_the_poll_stops_the_work() {
        let work = |monitor: &Monitor| {
            while monitor.running() {
                std::thread::yield_now();
            }
            Ok(())
        };
        let result = Threads::new(Some(2)).unwrap().run(work, |_| Err(Error::TooMuchWork(1.0)));
        assert!(matches!(result, Err(Error::TooMuchWork(_))));
    }
}
