"""Which keyframes are matched. Each proposes a bounded number of partners, however many there are."""

import functools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from .._kernels.runtime.threads import usable_threads
from ..scene.report import Progress
from .forest import Forest
from .keyframes import Keyframes
from .matching import Link, link
from .retrieval import most_alike

CANDIDATES = 40  # of each keyframe, by their looks
ALIKE, DISTANT, APART = 3, 2, 4  # of those, how many it tries in each round


class _Graph:
    def __init__(self, count: int) -> None:
        self.links: list[Link] = []
        self.tried: set[tuple[int, int]] = set()
        self.neighbours: list[set[int]] = [set() for _ in range(count)]
        self._pieces = Forest(count)

    def add(self, found: Link) -> None:
        self.links.append(found)
        self.neighbours[found.first].add(found.second)
        self.neighbours[found.second].add(found.first)
        self._pieces.join(np.array([found.first]), np.array([found.second]))

    def pieces(self) -> list[int]:
        return self._pieces.roots(np.arange(len(self.neighbours))).tolist()

    def untried(
        self, candidates: list[list[int]], most: int, is_wanted: Callable[[int, int], bool]
    ) -> list[tuple[int, int]]:
        """For each keyframe, the first of its candidates that are wanted."""
        return [
            (one, other)
            for one, others in enumerate(candidates)
            for other in islice((k for k in others if _ordered(one, k) not in self.tried and is_wanted(one, k)), most)
        ]


def find_links(keyframes: Keyframes, progress: Progress) -> list[Link]:
    if len(keyframes) < 2:
        return []
    progress("recognising places", 0.0)
    graph = _Graph(len(keyframes))
    candidates = most_alike([keyframe.keypoints for keyframe in keyframes], CANDIDATES).tolist()
    with ThreadPoolExecutor(usable_threads()) as pool:
        match = functools.partial(_match, pool, keyframes, graph, progress)
        following = [(k, k + 1) for k in range(len(keyframes) - 1)]
        match("matching neighbours", following + graph.untried(candidates, ALIKE, lambda *_: True))
        match(
            "closing loops",
            graph.untried(candidates, DISTANT, lambda a, b: graph.neighbours[a].isdisjoint(graph.neighbours[b])),
        )
        pieces = graph.pieces()
        match("joining pieces", graph.untried(candidates, APART, lambda a, b: pieces[a] != pieces[b]))
    return graph.links


def _match(
    pool: ThreadPoolExecutor,
    keyframes: Keyframes,
    graph: _Graph,
    progress: Progress,
    stage: str,
    proposed: Iterable[tuple[int, int]],
) -> None:
    pairs = sorted({_ordered(*pair) for pair in proposed} - graph.tried)
    graph.tried.update(pairs)
    for done, found in enumerate(pool.map(lambda pair: link(keyframes, *pair), pairs), 1):
        progress(f"{stage}, pair {done:,} of {len(pairs):,}", done / len(pairs))
        if found is not None:
            graph.add(found)


def _ordered(one: int, other: int) -> tuple[int, int]:
    return min(one, other), max(one, other)
