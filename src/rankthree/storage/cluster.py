"""A Dask array as a store: its chunks are the tiles, so tasks go to the data, on whichever cluster is in use."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.threads import one_thread
from ..extras import require
from .inputs import real_array
from .stores import Store, Task, Tile, merge, run_task

PARTS_PER_MERGE = 8
SHARED_BYTES = 2**15  # an argument this large goes into the graph once, for all the tasks that need it


class DaskStore(Store):
    @classmethod
    def of(cls, array: Any, name: str) -> "DaskStore":
        if any(map(math.isnan, array.shape)):
            raise ValueError(f"the sizes of the chunks of {name} are not known; call its compute_chunk_sizes() first")
        return cls(array, [[0, *itertools.accumulate(lengths)] for lengths in array.chunks])

    def with_whole_pixels(self) -> Store:
        return DaskStore.of(self.array.rechunk({2: -1}), "tracks")

    def read(self, rows: slice, columns: slice) -> Array:
        return real_array(self.array[rows, columns].compute(), "the array")

    def _fetch(self, bands: list[slice]) -> Array:
        return np.concatenate(
            [real_array(band, "the array") for band in require("dask").compute(*(self.array[rows] for rows in bands))]
        )

    def _map_columns(self, task: Task, arguments: Callable[[Tile], tuple[Any, ...]], columns: list[list[Tile]]) -> Any:
        dask, chunks = require("dask"), self.array.to_delayed()
        shared: dict[int, tuple[Array, Any]] = {}

        def once(value: Any) -> Any:
            if not isinstance(value, np.ndarray) or value.nbytes < SHARED_BYTES:
                return value
            return shared.setdefault(id(value), (value, dask.delayed(value, traverse=False)))[1]

        def submit(tile: Tile) -> Any:
            inputs = *self._preparation(tile), *arguments(tile)
            return dask.delayed(alone)(run_task, task, chunks[tile.place], *map(once, inputs))

        return dask.compute(*(_merge_as_tree([*map(submit, tiles)]) for tiles in columns))


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with one_thread():
        return function(*arguments)


def _merge_as_tree(parts: list[Any]) -> Any:
    """In a fixed order, so that the result does not depend on which worker finishes first."""
    while len(parts) > 1:
        groups = (parts[k : k + PARTS_PER_MERGE] for k in range(0, len(parts), PARTS_PER_MERGE))
        parts = [require("dask").delayed(merge)(group) for group in groups]
    return parts[0]
