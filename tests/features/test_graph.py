"""Pairs and tracks, from links that are made up."""

from types import SimpleNamespace

import numpy as np

from rankthree.features import pairs
from rankthree.features.matched import matched_tracks
from rankthree.features.matching import Link

COUNT = 40
ROWS = np.arange(COUNT)


def keyframes(xy):
    colors, axes = np.zeros((COUNT, 3), np.uint8), np.full(COUNT, 2j)
    return [
        SimpleNamespace(frame=k, colors=colors, keypoints=SimpleNamespace(xy=own, axes=axes))
        for k, own in enumerate(xy)
    ]


def test_a_link_that_contradicts_stronger_ones_is_dropped_whole():
    """The third also joins ten keypoints that nothing else knows."""
    chain = [Link(k, k + 1, np.column_stack([ROWS, ROWS])[:30], np.zeros(30, complex)) for k in range(2)]
    shifted = Link(0, 2, np.column_stack([ROWS[20:39], ROWS[21:]]), np.zeros(19, complex))
    found = matched_tracks(keyframes(np.zeros((3, COUNT, 2))), [shifted, *chain])
    assert np.bincount(found.track).tolist() == [3] * 30


def test_alignments_overrule_the_positions_of_the_blobs(rng):
    errors = rng.normal(0, 0.4, (4, COUNT, 2))
    matches = np.column_stack([ROWS, ROWS])
    links = [Link(a, b, matches, (errors[a] - errors[b]) @ [1, 1j]) for a, b in [(0, 1), (1, 2), (0, 2), (2, 3)]]
    xy = matched_tracks(keyframes(errors), links).xy.reshape(errors.shape)
    assert xy.std(axis=0).mean() < 0.02


def test_a_link_in_no_triangle_is_braced(monkeypatch):
    """Keyframes overlap their next two, but retrieval finds none of those."""
    count = 30
    monkeypatch.setattr(pairs, "most_alike", lambda *_: (np.arange(count)[:, None] + [10, 12, 14]) % count)
    monkeypatch.setattr(pairs, "link", lambda _, a, b: Link(a, b, ROWS, ROWS) if b - a <= 2 else None)
    links = pairs.find_links(keyframes(np.zeros((count, COUNT, 2))), lambda *_: None)
    assert {found.first for found in links if found.second - found.first == 2} == set(range(count - 2))
