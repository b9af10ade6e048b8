"""Disjoint sets, joined many at a time."""

import numpy as np

from .._kernels.runtime.jit import Array


class Forest:
    def __init__(self, count: int) -> None:
        self._parents = np.arange(count)

    def roots(self, items: Array) -> Array:
        """The least item of each one's set."""
        roots = self._parents[items]
        while (roots != (above := self._parents[roots])).any():
            roots = above
        self._parents[items] = roots
        return roots

    def join(self, first: Array, second: Array) -> None:
        """Pair by pair."""
        while len(first):
            first, second = self.roots(first), self.roots(second)
            self._parents[np.maximum(first, second)] = np.minimum(first, second)
            is_apart = self.roots(first) != self.roots(second)  # where two wrote to the same root
            first, second = first[is_apart], second[is_apart]
