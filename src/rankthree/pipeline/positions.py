"""Known positions of cameras, as from GPS."""

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..bundle.given import Start
from ..linalg.similarity import Similarity
from ..storage.inputs import numeric_array


def checked_positions(
    positions: ArrayLike | None, error: ArrayLike | None, frames: int
) -> tuple[Array | None, Array | None]:
    """The positions and their errors, both as (F, 3), or `None` if no position is known."""
    if positions is None:
        if error is not None:
            raise ValueError("position_error goes only with positions")
        return None, None
    places = numeric_array(positions, "positions").astype(np.float64)
    if places.shape != (frames, 3):
        raise ValueError(f"positions must have shape {(frames, 3)}, not {places.shape}")
    is_known = np.isfinite(places).sum(axis=1) == 3
    if not (is_good := is_known | np.isnan(places).all(axis=1)).all():
        raise ValueError(f"positions[{is_good.argmin()}] must be finite, or else wholly NaN")
    errors = numeric_array(1.0 if error is None else error, "position_error")
    if errors.shape == (frames,):
        errors = errors[:, None]
    elif errors.shape not in ((), (3,), (frames, 3)):
        raise ValueError(f"position_error must be a number, or of shape (F,), (3,) or (F, 3), not {errors.shape}")
    errors = np.where(is_known[:, None], errors, np.ones((frames, 3)))
    if not (np.isfinite(errors) & (errors > 0)).all():
        raise ValueError("position_error must be positive and finite wherever there is a position")
    return (places, errors) if is_known.any() else (None, None)


def moved_to(start: Start, positions: Array, errors: Array) -> Start:
    """The start after the similarity that brings its cameras nearest to their positions.

    That changes no residual in the pictures, and the solver's small steps could not make a large turn.
    """
    is_known = ~np.isnan(positions[:, 0]) & (np.bincount(start.frame, minlength=len(positions)) > 0)
    if not is_known.any():
        return start
    weights = 1 / np.square(errors[is_known]).mean(axis=1)
    change = Similarity.between(start.centers[is_known], positions[is_known], weights)
    rotations = start.rotations @ change.rotation.T
    return start._replace(rotations=rotations, centers=change(start.centers), points=change(start.points))
