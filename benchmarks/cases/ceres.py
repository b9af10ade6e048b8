"""Ceres as a peer. Neither compiling it nor setting up its problem is held against it."""

import ctypes
import os
import subprocess
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from .case import Peer

HEADER = "/usr/include/ceres/ceres.h"
SOLVERS = "ITERATIVE_SCHUR", "SPARSE_SCHUR", "DENSE_SCHUR"


def peers(solve, prepare, name="Ceres", **options):
    """One for each of its linear solvers. `solve` takes that first."""
    return tuple(
        Peer(
            f"{name} {solver.lower().replace('_schur', '')}", partial(solve, solver), HEADER, prepare=prepare, **options
        )
        for solver in SOLVERS
    )


@cache
def library():
    source = Path(__file__).with_name("ceres_peer.cpp")
    binary = source.parents[2] / "build" / "ceres_peer.so"
    if not binary.exists() or binary.stat().st_mtime < source.stat().st_mtime:
        binary.parent.mkdir(exist_ok=True)
        flags = ["-O3", "-DNDEBUG", "-std=c++17", "-shared", "-fPIC", "-I/usr/include/eigen3"]
        subprocess.run(["g++", *flags, source, "-o", binary, "-lceres", "-lglog"], check=True)
    loaded, pointer = ctypes.CDLL(str(binary)), ctypes.c_void_p
    loaded.build.restype, loaded.build.argtypes = pointer, [ctypes.c_long, *[pointer] * 6]
    loaded.build_bal.restype = pointer
    loaded.build_bal.argtypes = [ctypes.c_long, *[pointer] * 5]
    loaded.solve.restype = ctypes.c_double
    loaded.solve.argtypes = [pointer, ctypes.c_char_p, ctypes.c_int, ctypes.c_double, ctypes.c_double]
    return loaded


class Problem:
    """`start` is the cameras, (F, 6) or BAL's (F, 9), the points and, for pinholes, the focal length, (1,)."""

    def __init__(self, frame, track, xy, start):
        self.start, self.unknowns = start, [array.copy() for array in start]
        addresses = [array.ctypes.data for array in (frame, track, xy, *self.unknowns)]
        if start[0].shape[1] == 9:
            self.handle = library().build_bal(len(xy), *addresses)
        else:
            self.handle = library().build(len(xy), *addresses, *[None] * (3 - len(start)))

    def solve(self, solver="ITERATIVE_SCHUR", tolerance=1e-5, enough=0.0):
        """From the start again. Gives the sum of squares."""
        for array, values in zip(self.unknowns, self.start, strict=True):
            array[:] = values
        return library().solve(self.handle, solver.encode(), os.cpu_count(), tolerance, enough)

    @property
    def rotations(self):
        return Rotation.from_rotvec(self.unknowns[0][:, :3]).as_matrix()


def from_problem(problem):
    """The start of a rankthree `Problem`: with one lens, its focal length is free, and with one each, k₁ and k₂ too."""
    frame, track, xy = problem.observations
    lenses = [problem.lenses[row] for row in problem.lens_of_frame]
    centered = xy - np.array([lens.center for lens in lenses])[frame]
    turns = Rotation.from_matrix(problem.rotations.copy()).as_rotvec()
    if len(problem.lenses) == 1:
        start = np.hstack([turns, problem.centers]), problem.points, np.array([lenses[0].focal])
    else:
        translations = -np.einsum("fij,fj->fi", problem.rotations, problem.centers)
        start = np.hstack([turns, translations, [(lens.focal, *lens.distortion) for lens in lenses]]), problem.points
    return Problem(frame, track, centered, start)


def start_near(shot):
    """Pinholes within about 0.1°, points within about a pixel, and the focal length 1% off."""
    rng, frames = np.random.default_rng(0), len(shot.rotations)
    turns = Rotation.from_rotvec(rng.normal(0, 1e-3, (frames, 3))) * Rotation.from_matrix(shot.rotations)
    depths = np.linalg.norm(shot.points[shot.track] - shot.centers[shot.frame], axis=1)
    pixel = np.median(depths) / shot.lens.focal
    cameras = np.hstack([turns.as_rotvec(), shot.centers + rng.normal(0, 0.5 * pixel, (frames, 3))])
    return cameras, shot.points + rng.normal(0, 0.5 * pixel, shot.points.shape), np.array([1.01 * shot.lens.focal])


def near_the_truth(shot):
    lasting = np.bincount(shot.track)[shot.track] >= 2
    return Problem(shot.frame[lasting], shot.track[lasting], shot.xy[lasting] - shot.lens.center, start_near(shot))
