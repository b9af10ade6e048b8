"""Which keyframes look alike, by a vector for each (VLAD: Jégou and others, 2010). The set gives the words."""

from collections.abc import Sequence

import numpy as np

from .._kernels.runtime.jit import Array
from .keypoints import Keypoints
from .neighbours import largest_products

WORDS, ROUNDS, SAMPLE = 32, 4, 4_000  # of the vocabulary, and of the k-means that finds it
QUERIES_AT_A_TIME = 512


def most_alike(pictures: Sequence[Keypoints], count: int) -> Array:
    """For each picture, up to `count` others, the most alike first."""
    words = _vocabulary(pictures)
    vectors = np.array([_summary(picture.unit_descriptors(slice(None)), words) for picture in pictures])
    vectors = _normalized(vectors - vectors.mean(axis=0))  # what all share tells none apart
    count, lists = min(count, len(pictures) - 1), []
    for start in range(0, len(vectors), QUERIES_AT_A_TIME):
        unlike = -vectors[start : start + QUERIES_AT_A_TIME] @ vectors.T
        np.fill_diagonal(unlike[:, start:], np.inf)
        chosen = np.argpartition(unlike, count)[:, :count]
        lists.append(np.take_along_axis(chosen, np.take_along_axis(unlike, chosen, 1).argsort(), 1))
    return np.vstack(lists)


def _vocabulary(pictures: Sequence[Keypoints]) -> Array:
    stride = sum(len(picture.xy) for picture in pictures) // SAMPLE + 1
    sample = np.vstack(
        [picture.unit_descriptors(slice(k % stride, None, stride)) for k, picture in enumerate(pictures)]
    )
    words = sample[np.random.default_rng(0).choice(len(sample), WORDS)]
    for _ in range(ROUNDS):
        words = _normalized(_sums_by_word(sample, words)[0])
    return words


def _summary(descriptors: Array, words: Array) -> Array:
    """Each word counts alike, so that a repeated pattern cannot dominate (Arandjelović and Zisserman, 2013)."""
    sums, counts = _sums_by_word(descriptors, words)
    return _normalized(sums - counts[:, None] * words).ravel()


def _sums_by_word(descriptors: Array, words: Array) -> tuple[Array, Array]:
    nearest = largest_products(descriptors, words).rows.astype(np.uint8)
    counts, sums = np.bincount(nearest, minlength=WORDS), np.zeros_like(words)
    starts = (counts.cumsum() - counts)[counts > 0]
    sums[counts > 0] = np.add.reduceat(descriptors[np.argsort(nearest, kind="stable")], starts)
    return sums, counts.astype(np.float32)


def _normalized(vectors: Array) -> Array:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
