"""Which keyframes are matched. Each proposes a bounded number of partners, however many there are."""

from collections.abc import Callable, Iterable, Iterator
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
ALIKE, DISTANT, APART = 3, 2, 4  # how many of those it tries: of any, of those over two links away, in other pieces
BRACES = 2  # pairs that are tried at each end of a link that is in no triangle

Pair = tuple[int, int]


class _Graph:
    def __init__(self, candidates: list[list[int]]) -> None:
        self.links: list[Link] = []
        self.tried: set[Pair] = set()
        self._candidates = candidates
        self._matches: list[dict[int, int]] = [{} for _ in candidates]  # how many, with each neighbour

    def add(self, found: Link) -> None:
        self.links.append(found)
        self._matches[found.first][found.second] = self._matches[found.second][found.first] = len(found.keypoints)

    def nearest(self) -> Iterator[Pair]:
        yield from ((k, k + 1) for k in range(len(self._candidates) - 1))
        yield from self._best(ALIKE, lambda *_: True)

    def distant(self) -> Iterator[Pair]:
        """Those that would close a loop."""
        return self._best(DISTANT, self._share_no_neighbour)

    def apart(self) -> Iterator[Pair]:
        """Those that would join two pieces of the graph."""
        forest = Forest(len(self._candidates))
        forest.join(*np.array([found[:2] for found in self.links], int).reshape(-1, 2).T)
        pieces = forest.roots(np.arange(len(self._candidates))).tolist()
        return self._best(APART, lambda one, other: pieces[one] != pieces[other])

    def bracing(self) -> Iterator[Pair]:
        """Those that would put a link in its first triangle. Only tracks of three views carry the scale across it."""
        for first, second, *_ in self.links:
            if self._share_no_neighbour(first, second):
                for one, middle in ((first, second), (second, first)):
                    others = sorted(self._matches[middle], key=self._matches[middle].__getitem__, reverse=True)
                    yield from islice(self._untried(one, others), BRACES)

    def _share_no_neighbour(self, one: int, other: int) -> bool:
        return self._matches[one].keys().isdisjoint(self._matches[other])

    def _best(self, most: int, is_wanted: Callable[[int, int], bool]) -> Iterator[Pair]:
        for one, others in enumerate(self._candidates):
            yield from islice((pair for pair in self._untried(one, others) if is_wanted(*pair)), most)

    def _untried(self, one: int, others: Iterable[int]) -> Iterator[Pair]:
        pairs = ((min(one, other), max(one, other)) for other in others if other != one)
        return (pair for pair in pairs if pair not in self.tried)


def find_links(keyframes: Keyframes, progress: Progress) -> list[Link]:
    if len(keyframes) < 2:
        return []
    progress("recognising places", 0.0)
    graph = _Graph(most_alike([keyframe.keypoints for keyframe in keyframes], CANDIDATES).tolist())
    rounds = {
        "matching neighbours": graph.nearest,
        "joining pieces": graph.apart,
        "bracing links": graph.bracing,
        "closing loops": graph.distant,
    }
    with ThreadPoolExecutor(usable_threads()) as pool:
        for stage, propose in rounds.items():
            pairs = sorted(set(propose()))
            graph.tried.update(pairs)
            for done, found in enumerate(pool.map(lambda pair: link(keyframes, *pair), pairs), 1):
                progress(f"{stage}, pair {done:,} of {len(pairs):,}", done / len(pairs))
                if found is not None:
                    graph.add(found)
    return graph.links
