"""Arrays that stay where they are, on disk or on a cluster, and are worked on a tile at a time."""

import functools
import itertools
import math
import mmap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .inputs import FILE_LIBRARIES, real_array
from .passes import three_runs

TILE_BYTES = 2**25

Edges = list[int]
# What a task makes of a tile: a part that belongs to its rows, and one to be summed down its columns.
Task = Callable[..., tuple[Any, Array]]
Part = tuple[list[Any], Array]  # the same for several tiles


class Tile(NamedTuple):
    place: tuple[int, ...]  # in the grid
    slices: tuple[slice, ...]  # into the array
    rows: slice  # of the matrix, which has two for each frame of tracks
    columns: slice  # among the kept ones


@dataclass(frozen=True)
class Store:
    """A matrix, or `(F, P, 2)` tracks, in a file: anything that gives an array when it is sliced."""

    array: Any
    edges: list[Edges]  # of the tiles, along each axis
    keep: Array | None = None  # of the columns
    exponent: int = 0  # a power of two to take out
    _samples: list[Array] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        height, width, *rest = self.array.shape
        return height, width if self.keep is None else int(self.keep.sum()), *rest

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.array.dtype.type is np.float32 else np.float64)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.array.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        return _prepare(self._fetch([rows]), self.keep, self.exponent)

    def read(self, rows: slice, columns: slice) -> Array:
        """A copy of a part of the array as it is stored."""
        values = np.array(self.array[rows, columns], self.dtype)
        self._release()
        return values

    def columns(self, keep: Array) -> Array:
        """The columns of a mask, in memory. Tiles of tracks must hold whole pixels."""
        kept = replace(self, keep=keep)
        out = np.empty(kept.shape, self.dtype)
        for tile, values in kept.map(lambda values: (values, np.zeros(0)), lambda _: ())[0]:
            out[tile.slices[0], tile.columns] = values
        return out

    def with_whole_pixels(self) -> "Store":
        """With each x in the same tile as its y."""
        return self

    def sample(self, rows: int) -> Array:
        """About that many rows, from few chunks. Later calls get the same ones, without reading."""
        if not self._samples:
            self._samples.append(self._fetch(three_runs(self.shape, rows)))
        return _prepare(self._samples[0], self.keep, self.exponent)

    def tiles(self) -> Iterator[Tile]:
        width, rows_per_index = self.array.shape[1], math.prod(self.array.shape[2:])
        before = np.arange(width + 1) if self.keep is None else np.append(0, self.keep.cumsum())
        for place in np.ndindex(*(len(edges) - 1 for edges in self.edges)):
            slices = tuple(slice(*edges[k : k + 2]) for k, edges in zip(place, self.edges, strict=True))
            along, across, *axes = slices
            rows = slice(rows_per_index * along.start, rows_per_index * along.stop)
            if axes and axes[0].stop - axes[0].start == 1:  # x and y lie in different chunks
                rows = slice(rows.start + axes[0].start, rows.stop, 2)
            kept = slice(int(before[across.start]), int(before[across.stop]))
            if all(part.stop > part.start for part in (*slices, kept)):
                yield Tile(place, slices, rows, kept)

    def map(self, task: Task, arguments: Callable[[Tile], tuple[Any, ...]]) -> tuple[list[tuple[Tile, Any]], Array]:
        """Run `task(values, *arguments(tile))` on each tile. Gives the parts by rows, and the sums by column."""
        tiles = sorted(self.tiles(), key=lambda tile: tile.place[1])
        columns = [list(column) for _, column in itertools.groupby(tiles, lambda tile: tile.place[1])]
        by_rows, sums = zip(*self._map_columns(task, arguments, columns), strict=True)
        return list(zip(tiles, itertools.chain(*by_rows), strict=True)), np.concatenate(sums, axis=-1)

    def _map_columns(self, task: Task, arguments: Callable[[Tile], tuple[Any, ...]], columns: list[list[Tile]]) -> Any:
        def run(tile: Tile) -> Part:
            part = run_task(task, self.array[tile.slices], *self._preparation(tile), *arguments(tile))
            self._release()
            return part

        return [merge(map(run, tiles)) for tiles in columns]

    def _preparation(self, tile: Tile) -> tuple[Array | None, int]:
        return None if self.keep is None else self.keep[tile.slices[1]], self.exponent

    def _fetch(self, bands: list[slice]) -> Array:
        """Some rows, from one tile at a time."""
        spans, pieces = [slice(*span) for span in itertools.pairwise(self.edges[1])], []
        for rows in bands:
            chosen = np.arange(len(self))[rows]
            for part in filter(len, np.split(chosen, chosen.searchsorted(self.edges[0]))):
                own = slice(int(part[0]), int(part[-1]) + 1, rows.step)
                pieces.append(np.hstack([self.read(own, span) for span in spans]))
        return np.concatenate(pieces)

    def _release(self) -> None:
        """Pages that were read count against the process until they are given back to the system's cache."""
        if (mapping := _shared_mapping(self.array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "to_delayed") and hasattr(array, "chunks")


def is_stored(array: Any) -> bool:
    """Whether `array` is of Dask, HDF5 or Zarr, or is a large mapped file."""
    if isinstance(array, np.ndarray):
        return array.nbytes > 2 * TILE_BYTES and not hasattr(array, "_mask") and _shared_mapping(array) is not None
    return is_dask(array) or type(array).__module__.partition(".")[0] in FILE_LIBRARIES


def file_store(array: Any) -> Store:
    (height, width, *rest), (down, across) = array.shape, chunk_shape(array)[:2]
    items = TILE_BYTES // (8 * math.prod(rest))
    # Whole rows need one read a pass. Where a chunk's rows are too many for that, tiles are narrower.
    tile_width = width if down * width <= 4 * items else across * max(items // (down * across), 1)
    tile_height = down * max(items // (down * tile_width), 1)
    edges = [_cuts(height, tile_height), _cuts(width, tile_width), *([0, length] for length in rest)]
    return Store(array, edges)


def chunk_shape(array: Any) -> tuple[int, ...]:
    """Without chunks, a row can be read by itself, or a column if that is how the array lies."""
    if chunks := getattr(array, "chunks", None):
        return chunks
    by_columns = isinstance(array, np.ndarray) and abs(array.strides[0]) < abs(array.strides[1])
    return (len(array), 1) if by_columns else (1,) * len(array.shape)


def _cuts(length: int, step: int) -> Edges:
    return [*range(0, length, step), length]


def _shared_mapping(array: Any) -> mmap.mmap | None:
    """A private mapping does not count: giving its pages back would lose changes."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
            return array.base
        array = array.base
    return None


def _prepare(values: Any, keep: Array | None, exponent: int) -> Array:
    values = real_array(values, "the array")
    values = values if keep is None else values.compress(keep, axis=1)
    return np.ldexp(values, -exponent) if exponent else values


def run_task(task: Task, values: Any, keep: Array | None, exponent: int, *arguments: Any) -> Part:
    with np.errstate(all="ignore"):
        own, summand = task(_prepare(values, keep, exponent), *arguments)
    return [own], summand


def merge(parts: Iterable[Part]) -> Part:
    return functools.reduce(lambda first, second: (first[0] + second[0], first[1] + second[1]), parts)
