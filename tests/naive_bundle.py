"""Bundle adjustment the slow, obvious way: the cost as it is documented, and MINPACK with finite differences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

# Of a residual's squared length s, at a scale of 1.
LOSSES = {
    None: lambda s: s,
    "huber": lambda s: np.where(s <= 1, s, 2 * np.sqrt(s) - 1),
    "soft_l1": lambda s: 2 * s / (np.sqrt(1 + s) + 1),
    "cauchy": np.log1p,
}


class Scene(NamedTuple):
    """A `Problem` will do as well."""

    rotations: np.ndarray
    centers: np.ndarray
    points: np.ndarray
    lenses: list
    lens_of_frame: np.ndarray


def project(lens, rays):
    """OpenCV's formulas."""
    x, y, z = np.moveaxis(rays, -1, 0)
    k = [*(lens.distortion or ()), 0, 0, 0, 0, 0]
    if lens.model == "fisheye":
        radius = np.hypot(x, y)
        angle = np.arctan2(radius, z)
        factor = angle * (1 + k[0] * angle**2 + k[1] * angle**4 + k[2] * angle**6 + k[3] * angle**8) / radius
        u, v = factor * x, factor * y
    else:
        x, y = x / z, y / z
        square = x**2 + y**2
        factor = 1 + k[0] * square + k[1] * square**2 + k[4] * square**3
        u = factor * x + 2 * k[2] * x * y + k[3] * (square + 2 * x**2)
        v = factor * y + 2 * k[3] * x * y + k[2] * (square + 2 * y**2)
    return lens.focal * np.stack([u + lens.skew * v, (lens.aspect or 1) * v], axis=-1) + lens.center


def residuals(observations, scene):
    frame, track, xy = observations
    rays = np.einsum("nij,nj->ni", scene.rotations[frame], scene.points[track] - scene.centers[frame])
    errors = np.array(xy)
    for number, lens in enumerate(scene.lenses):
        own = scene.lens_of_frame[frame] == number
        errors[own] -= project(lens, rays[own])
    return errors


def terms(observations, scene, weights=None, loss=None, loss_scale=1.0, positions=None, position_error=1.0):
    """Their sum of squares is the cost."""
    errors = residuals(observations, scene)
    squares = np.square(errors / loss_scale).sum(axis=1) + 1e-300
    factors = LOSSES[loss](squares) / squares * (1 if weights is None else weights)
    parts = [errors * np.sqrt(factors)[:, None]]
    if positions is not None:
        parts.append(np.nan_to_num((scene.centers - positions) / position_error))
    return np.concatenate(parts, axis=None)


def cost(observations, scene, **options):
    return np.square(terms(observations, scene, **options)).sum()


def adjust(observations, start, free, fixed_frames=(), fixed_points=(), **options):
    """`free` has a set of names for each lens: focal, center, aspect, and those of its coefficients."""
    frames = np.setdiff1d(observations[0], np.arange(len(start.centers))[np.array(fixed_frames, _kind(fixed_frames))])
    tracks = np.setdiff1d(observations[1], np.arange(len(start.points))[np.array(fixed_points, _kind(fixed_points))])
    sizes = [len(names) + ("center" in names) for names in free]
    ends = np.cumsum([3 * len(frames), 3 * len(frames), 3 * len(tracks), *sizes])

    def moved(step):
        turns, shifts, moves, *changes = np.split(step - 1, ends[:-1])  # about 1, where MINPACK's steps are sound
        rotations, centers, points = (np.array(values) for values in (start.rotations, start.centers, start.points))
        if len(frames):
            rotations[frames] = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix() @ rotations[frames]
        centers[frames] += shifts.reshape(-1, 3)
        points[tracks] += moves.reshape(-1, 3)
        lenses = list(map(_changed, start.lenses, free, changes))
        return Scene(rotations, centers, points, lenses, start.lens_of_frame)

    def function(step):
        return terms(observations, moved(step), **options)

    return moved(least_squares(function, np.ones(ends[-1]), method="lm", ftol=1e-9, x_scale=1.0).x)


def _kind(chosen):
    return bool if np.asarray(chosen).dtype == bool else int


def _changed(lens, names, change):
    steps = iter(change)
    for name in sorted(names):
        if name == "center":
            lens = replace(lens, center=np.add(lens.center, [100 * next(steps), 100 * next(steps)]))
        elif name in ("focal", "aspect"):
            lens = replace(lens, **{name: (getattr(lens, name) or 1) * np.exp(next(steps))})
        else:
            lens = replace(lens, distortion=lens.distortion + next(steps) * (np.array(lens.coefficients) == name))
    return lens
