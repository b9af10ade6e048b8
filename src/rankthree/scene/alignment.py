"""The similarity that brings a model onto positions that its user knows."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..linalg.similarity import Similarity
from ..storage.inputs import real_array

LEAST_WIDTH = 0.01  # of the positions across their longest direction, as a share of their length


def best_similarity(pairs: Mapping[str, tuple[Array | None, ArrayLike | None]]) -> Similarity:
    """From the model's positions and the known ones, by the argument's name. Rows with NaN are left out."""
    sources, targets = [np.zeros((0, 3))], [np.zeros((0, 3))]
    for name, (own, given) in pairs.items():
        if own is None or given is None:
            continue
        known = real_array(given, name)
        if known.shape != own.shape or np.isinf(known).any():
            raise ValueError(f"{name} must be finite or NaN, with the shape {own.shape}; its shape is {known.shape}")
        is_paired = ~np.isnan(own + known).any(axis=1)
        sources.append(own[is_paired])
        targets.append(known[is_paired])
    source, target = np.concatenate(sources), np.concatenate(targets)
    if len(source) < 3:
        raise ValueError(f"aligning needs three known positions of placed cameras or used points, not {len(source)}")
    if _is_a_line(source) or _is_a_line(target):
        raise ValueError("the known positions lie on a line, which leaves the turn about it open; add a point off it")
    return Similarity.between(source, target, np.ones(len(source)))


def _is_a_line(positions: Array) -> bool:
    length, width, _ = np.linalg.svd(positions - positions.mean(axis=0), compute_uv=False)
    return bool(width <= LEAST_WIDTH * length)
