"""Long orbits with gaps and no perspective. We start from nothing; the peers start near the truth."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from . import ceres
from .case import Case, Peer
from .library import r3, synthetic

MIRROR = np.outer([1, 1, -1], [1, 1, -1])


def make_orbit(frames, in_view, life=60):
    orbit = synthetic.orbit(frames, in_view, life=life)
    return r3.Tracks.from_observations(orbit.frame, orbit.track, orbit.xy), orbit


def rotation_error(result, _, orbit):
    rotations = result.rotations @ result.rotations[0].T @ orbit.rotations[0]
    options = rotations, rotations * MIRROR
    return min(np.degrees(Rotation.from_matrix(r @ orbit.rotations.mT).magnitude().max()) for r in options)


def good_start(orbit):
    """Cameras within about 0.1°, and points within a pixel."""
    rng, frames = np.random.default_rng(0), len(orbit.rotations)
    turns = Rotation.from_rotvec(rng.normal(0, 1e-3, (frames, 3))) * Rotation.from_matrix(orbit.rotations)
    scales = np.linspace(1, 1.1, frames)[:, None]
    seen = orbit.points[orbit.track].reshape(frames, -1, 3) @ orbit.rotations[:, :2].mT * scales[..., None]
    shifts = (orbit.xy.reshape(frames, -1, 2) - seen).mean(axis=1)
    return np.hstack([turns.as_rotvec(), scales, shifts]), orbit.points + rng.normal(0, 0.5, orbit.points.shape)


@cache
def ceres_problem(orbit):
    return ceres.Problem(orbit.frame, orbit.track, orbit.xy, good_start(orbit))


def with_ceres(solver, _, orbit):
    problem = ceres_problem(orbit)
    problem.solve(solver)
    return problem


def with_scipy(_, orbit):
    from scipy.optimize import least_squares
    from scipy.sparse import csr_array

    cameras, points = good_start(orbit)

    def residuals(unknowns):
        own, seen = unknowns[: cameras.size].reshape(-1, 6), unknowns[cameras.size :].reshape(-1, 3)[orbit.track]
        rows = own[:, 3, None, None] * Rotation.from_rotvec(own[:, :3]).as_matrix()[:, :2]
        return (np.einsum("nij,nj->ni", rows[orbit.frame], seen) + own[orbit.frame, 4:] - orbit.xy).ravel()

    columns = np.hstack(
        [6 * orbit.frame[:, None] + np.arange(6), cameras.size + 3 * orbit.track[:, None] + np.arange(3)]
    )
    columns = np.repeat(columns, 2, axis=0)
    pattern = csr_array((np.ones(columns.size), columns.ravel(), 9 * np.arange(len(columns) + 1)))
    fit = least_squares(residuals, np.append(cameras, points), jac_sparsity=pattern, x_scale="jac", ftol=1e-5)
    return SimpleNamespace(rotations=Rotation.from_rotvec(fit.x[: cameras.size].reshape(-1, 6)[:, :3]).as_matrix())


CERES = ceres.peers(with_ceres, lambda _, orbit: ceres_problem(orbit))

CASES = [
    Case(
        f"factorize orbit {frames}x{in_view} in view",
        partial(make_orbit, frames, in_view),
        lambda tracks, _: r3.factorize(tracks),
        rotation_error,
        0.1,
        peers=peers,
        speedup=target,
        gated=frames == 200,
    )
    for frames, in_view, peers, target in [
        (200, 500, (*CERES, Peer("scipy least_squares", with_scipy)), None),
        (2_000, 500, CERES[:1], 12),
    ]
]

# For asv alone. With F/life + 1 tracks for each place in view, `gaps` of all entries are missing.
GRID = [
    Case(
        f"factorize orbit {frames}x{in_view} in view, {gaps:.0%} gaps",
        partial(make_orbit, frames, in_view, frames * (1 - gaps) / gaps),
        lambda tracks, _: r3.factorize(tracks),
        rotation_error,
        0.2,
        gated=False,
    )
    for frames in (200, 2_000)
    for in_view in (100, 500)
    for gaps in (0.5, 0.9)
]
