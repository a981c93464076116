//! Packs queries into tiles that fill the lanes, and tiles into batches that share rows.

use std::ops::Range;

use itertools::Itertools;
use ndarray::ArrayView2;

use crate::data::{Frame, Rows, counting_sort, scatter};
use crate::lanes::{LANES, Lanes};
use crate::windows::{Group, Weights, Windows, padded};

/// The most bytes that a batch of several tiles may take for weights and derivatives.
const BATCH_BYTES: usize = 256 << 20;

/// More tiles than this gain nothing from sharing, and make one step too long.
const MOST_TILES: usize = 256;

/// How the lanes of a tile's slots make up queries. A block is eight queries, one in each lane.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// One slot, whose point serves every argument of g. One block.
    Diagonal,
    /// Order 2: lane i of the first slot meets lane j of the second in lane j of block i.
    Crossed,
    /// One slot for each argument, and lane i of them all is a query. One block.
    Paired,
}

impl Layout {
    pub fn n_blocks(self) -> usize {
        if self == Self::Crossed { LANES } else { 1 }
    }
}

/// Where a query sits in its tile. Equal queries may share a cell.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    pub query: u32,
    pub block: u8,
    pub lane: u8,
}

pub struct Tile {
    pub slots: Vec<Group>,
    pub cells: Vec<Cell>,
}

impl Tile {
    /// The point of an argument of g.
    #[inline]
    pub fn point(&self, layout: Layout, cell: Cell, argument: usize) -> u32 {
        match layout {
            Layout::Diagonal => self.slots[0][cell.lane as usize],
            Layout::Crossed if argument == 0 => self.slots[0][cell.block as usize],
            _ => self.slots[argument][cell.lane as usize],
        }
    }

    /// What the derivatives by each slot of a crossed tile depend on: the slot, unless g is
    /// symmetric, and the other slot's points.
    pub fn derivatives(&self, symmetric: bool) -> [(usize, &Group); 2] {
        [(0, &self.slots[1]), (usize::from(!symmetric), &self.slots[0])]
    }

    fn paired(slots: Vec<Group>, queries: &[u32]) -> Self {
        let cells = queries.iter().zip(0..).map(|(&query, lane)| Cell { query, block: 0, lane });
        Self { slots, cells: cells.collect() }
    }
}

pub fn diagonal_tiles(windows: &Windows) -> Vec<Tile> {
    windows.groups.iter().map(|points| Tile::paired(vec![padded(points)], points)).collect()
}

pub fn tuple_tiles(windows: &Windows, tuples: ArrayView2<u32>, layout: Layout) -> Vec<Tile> {
    let neighbours = windows.groups.concat();
    let mut place_of = vec![0; neighbours.len()];
    neighbours.iter().zip(0u32..).for_each(|(&point, place)| place_of[point as usize] = place);
    if layout == Layout::Crossed {
        return crossed_tiles(&neighbours, &place_of, tuples);
    }
    let order = tuples.ncols();
    let places: Vec<u32> = tuples.iter().map(|&point| place_of[point as usize]).collect();
    let places = |query: &u32| &places[*query as usize * order..][..order];
    let mut queries: Vec<u32> = (0..tuples.nrows() as u32).collect();
    queries.sort_by(|a, b| places(a).cmp(places(b)));
    let distinct = queries.chunk_by(|a, b| places(a) == places(b)).collect_vec();
    let tile = |runs: &[&[u32]]| {
        let points = |slot| runs.iter().map(move |run| places(&run[0])[slot] as usize);
        let slot = |slot| padded(&points(slot).map(|place| neighbours[place]).collect_vec());
        let cells = runs
            .iter()
            .zip(0..)
            .flat_map(|(run, lane)| run.iter().map(move |&query| Cell { query, block: 0, lane }));
        Tile { slots: (0..order).map(slot).collect(), cells: cells.collect() }
    };
    distinct.chunks(LANES).map(tile).collect()
}

/// In the order of their second slots, and then of their first.
fn crossed_tiles(neighbours: &[u32], place_of: &[u32], pairs: ArrayView2<u32>) -> Vec<Tile> {
    let groups: Vec<Group> = neighbours.chunks(LANES).map(padded).collect();
    let entry = |query: usize| {
        let places = [0, 1].map(|slot| place_of[pairs[(query, slot)] as usize]);
        let [block, lane] = places.map(|place| (place % LANES as u32) as u8);
        (places.map(|place| place / LANES as u32), Cell { query: query as u32, block, lane })
    };
    let mut entries = (0..pairs.nrows()).map(entry).collect_vec();
    for slot in 0..2 {
        let mut places = entries.iter().map(|entry| entry.0[slot]).collect_vec();
        counting_sort(&mut places, groups.len());
        entries = scatter(&entries, &places);
    }
    let tile = |entries: &[([u32; 2], Cell)]| Tile {
        slots: entries[0].0.map(|group| groups[group as usize]).into(),
        cells: entries.iter().map(|entry| entry.1).collect(),
    };
    entries.chunk_by(|a, b| a.0 == b.0).map(tile).collect()
}

/// Which tiles gain from being summed together.
#[derive(Clone, Copy)]
pub enum Sharing {
    Nothing,
    /// Crossed tiles with the same second slot share its sweep.
    Sweeps,
    /// Crossed tiles of comparisons share the sweeps of all their slots.
    Blocks,
    /// Crossed tiles share the derivatives of this many terms, where that takes fewer visits to rows.
    Derivatives {
        terms: usize,
        symmetric: bool,
    },
    /// Tiles whose rows overlap share evaluations of g. Each tile needs this many arrays of lanes.
    Evaluations {
        arrays: usize,
    },
}

/// Consecutive tiles and all their rows.
pub struct Stretch {
    pub tiles: Range<usize>,
    pub rows: Rows,
}

pub fn stretches(windows: &Windows, tiles: &[Tile], sharing: Sharing) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for (index, tile) in tiles.iter().enumerate() {
        let rows = windows.rows_of(tile.slots.iter().flatten());
        let joined = stretches.last().and_then(|last| {
            let union = || Rows::union([&last.rows, &rows]);
            let same_sweep = tiles[index - 1].slots.last() == tile.slots.last();
            let few = last.tiles.len() < MOST_TILES;
            match sharing {
                Sharing::Nothing => None,
                Sharing::Sweeps => same_sweep.then(union),
                Sharing::Blocks | Sharing::Derivatives { .. } => Some(union())
                    .filter(|union| few && (same_sweep || union.len() <= 4 * rows.len())),
                Sharing::Evaluations { arrays } => Some(union()).filter(|union| {
                    let bytes = (last.tiles.len() + 1) * arrays * union.len() * size_of::<Lanes>();
                    few && union.len() <= 8 * rows.len() && bytes <= BATCH_BYTES
                }),
            }
        });
        match (joined, stretches.last_mut()) {
            (Some(rows), Some(last)) => {
                *last = Stretch { tiles: last.tiles.start..index + 1, rows }
            }
            _ => stretches.push(Stretch { tiles: index..index + 1, rows }),
        }
    }
    let Sharing::Derivatives { terms, symmetric } = sharing else { return stretches };
    let rows_of =
        |tiles: &[Tile]| windows.rows_of(tiles.iter().flat_map(|tile| tile.slots.as_flattened()));
    let pays = |Stretch { tiles: range, rows }: &Stretch| {
        let own = &tiles[range.clone()];
        let visits =
            own.iter().flat_map(|tile| tile.derivatives(symmetric)).unique().count() * rows.len();
        visits * terms * size_of::<Lanes>() <= BATCH_BYTES
            && visits <= own.chunks(1).map(|tile| 2 * rows_of(tile).len()).sum()
    };
    let mut kept = Vec::new();
    stretches.reverse();
    while let Some(stretch) = stretches.pop() {
        if stretch.tiles.len() == 1 || pays(&stretch) {
            kept.push(stretch);
            continue;
        }
        let Range { start, end } = stretch.tiles;
        for half in [start.midpoint(end)..end, start..start.midpoint(end)] {
            stretches.push(Stretch { rows: rows_of(&tiles[half.clone()]), tiles: half });
        }
    }
    kept
}

/// What a sum works on: some tiles, over a frame that holds their rows.
pub struct Batch<'a> {
    pub windows: &'a Windows,
    pub layout: Layout,
    pub tiles: &'a [Tile],
    pub frame: Frame<'a>,
    /// The fraction of the whole call that one costly sum over this batch stands for.
    pub share: f64,
}

impl Batch<'_> {
    pub fn weights(&self, points: &Group) -> Weights<'_> {
        Weights::new(self.windows, &self.frame, points)
    }

    /// The distinct groups of points of crossed tiles, and which each tile has in its two slots.
    pub fn distinct_groups(&self) -> (Vec<Weights<'_>>, Vec<[usize; 2]>) {
        let points = self.tiles.iter().flat_map(|tile| &tile.slots).sorted().dedup().collect_vec();
        let index = |group| points.partition_point(|&other| other < group);
        let slots = self.tiles.iter().map(|tile| [0, 1].map(|slot| index(&tile.slots[slot])));
        (points.iter().map(|points| self.weights(points)).collect(), slots.collect())
    }

    /// The rows of the frame that a slot's derivatives are held for. The slots of a crossed tile
    /// often lie apart, and holding only their own rows halves the memory.
    pub fn held_rows<'b>(&self, points: impl IntoIterator<Item = &'b u32>) -> Range<usize> {
        if self.layout == Layout::Crossed {
            self.frame.local_range(self.windows.hull_of(points))
        } else {
            0..self.frame.len()
        }
    }

    pub fn zero_partials(&self) -> Vec<Vec<Vec<Lanes>>> {
        let slot = |points| vec![Lanes::ZERO; self.held_rows(points).len()];
        self.tiles.iter().map(|tile| tile.slots.iter().map(slot).collect()).collect()
    }

    pub fn n_slots(&self) -> usize {
        self.tiles[0].slots.len()
    }

    /// One value for each block of each tile.
    pub fn zero_blocks(&self) -> Vec<Lanes> {
        vec![Lanes::ZERO; self.tiles.len() * self.layout.n_blocks()]
    }

    /// Each cell, with its tile's index and its block's index in the batch.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize, Cell)> + '_ {
        self.tiles.iter().enumerate().flat_map(move |(index, tile)| {
            let first = index * self.layout.n_blocks();
            tile.cells.iter().map(move |&cell| (index, first + cell.block as usize, cell))
        })
    }

    /// Like [`Self::cells`], but a cell that several queries share comes once.
    pub fn distinct_cells(&self) -> impl Iterator<Item = (usize, usize, Cell)> + '_ {
        self.cells().unique_by(|&(_, block, cell)| (block, cell.lane))
    }
}
