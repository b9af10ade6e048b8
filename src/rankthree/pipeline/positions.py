"""Known positions of cameras, as from GPS."""

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..bundle.given import Start
from ..storage.inputs import numeric_array

TIE_BREAK = 1e-9  # favours the least turn, where positions along a line leave it open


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
    old_middle = np.average(start.centers[is_known], axis=0, weights=weights)
    new_middle = np.average(positions[is_known], axis=0, weights=weights)
    old = start.centers[is_known] - old_middle
    new = positions[is_known] - new_middle
    turn = np.eye(3)
    scale = 1.0
    if np.ptp(old, axis=0).any() and np.ptp(new, axis=0).any():
        moments = np.einsum("f,fi,fj->ij", weights, old, new)
        u, _, vt = np.linalg.svd(moments + TIE_BREAK * np.abs(moments).max() * np.eye(3))
        turn = (u * [1, 1, np.linalg.det(u @ vt)]) @ vt
        scale = np.sqrt(weights @ np.square(new).sum(axis=1) / (weights @ np.square(old).sum(axis=1)))
    return start._replace(
        rotations=start.rotations @ turn,
        centers=new_middle + (start.centers - old_middle) @ (scale * turn),
        points=new_middle + (start.points - old_middle) @ (scale * turn),
    )
