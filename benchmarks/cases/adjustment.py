"""Bundle adjustment from a given start. Each peer gets the same one. The error is the RMS in pixels at the end."""

import copy
import importlib.util
from functools import cache, partial

import numpy as np

from . import ceres
from .case import Case, Peer
from .library import fast_pycolmap, r3, synthetic
from .pinhole import DATA

PROBLEMS = DATA / "problems"
COLMAP_MODELS = ["photos_23", "two_sizes", "six_lenses"] if importlib.util.find_spec("pycolmap") else []
LADYBUG = "`bundle_adjust`, Ladybug-49"
SAME_COST = 1.002  # Ceres stops as soon as it is within this factor of the cost at which we end


def make_ladybug():
    return (r3.Problem.read(PROBLEMS / "ladybug.txt"),)


def make_collection(count, layout):
    return (synthetic.photographs(count, layout, lenses=None, distortion=-0.05).problem(),)


def make_walk():
    """From the start that Ceres has against `factorize`. Tracks of one view are left out."""
    from scipy.spatial.transform import Rotation

    shot = synthetic.shot("walk", 2_000, 500)
    cameras, points, focal = ceres.start_near(shot)
    lasting = np.bincount(shot.track)[shot.track] >= 2
    seen = shot.frame[lasting], shot.track[lasting], shot.xy[lasting]
    rotations = Rotation.from_rotvec(cameras[:, :3]).as_matrix()
    return (r3.Problem(seen, rotations, cameras[:, 3:], points, r3.Lens(focal[0], shot.lens.center)),)


def adjust(problem):
    return r3.bundle_adjust(problem).rms


@cache
def ceres_problem(problem):
    """With the sum of squares that is enough."""
    return ceres.from_problem(problem), SAME_COST * problem.observations.xy.size * adjust(problem) ** 2


def with_ceres(solver, problem):
    peer, enough = ceres_problem(problem)
    return np.sqrt(peer.solve(solver, 1e-9, enough) / problem.observations.xy.size)


def itself(rms, _):
    return rms


def make_colmap_model(name):
    import pycolmap

    pycolmap.logging.minloglevel = 3
    return (pycolmap.Reconstruction(PROBLEMS / name),)


def with_the_drop_in(model):
    """Both sides work in place, so both pay for a copy."""
    model = copy.deepcopy(model)
    fast_pycolmap.bundle_adjustment(model)
    return model


def with_pycolmap(least_for_threads, model, tolerance=None):
    import pycolmap

    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.min_num_residuals_for_cpu_multi_threading = least_for_threads
    if tolerance:
        options.ceres.solver_options.function_tolerance = tolerance
    model = copy.deepcopy(model)
    pycolmap.bundle_adjustment(model, options)
    return model


def colmap_rms(model, _):
    residuals = [
        keypoint.xy - image.project_point(model.point3D(keypoint.point3D_id).xyz)
        for image in model.images.values()
        for keypoint in image.get_observation_points2D()
    ]
    return np.sqrt(np.mean(np.square(residuals)))


CERES = ceres.peers(with_ceres, ceres_problem)
PYCOLMAP = (  # by default it keeps to one thread below 50,000 residuals
    Peer("pycolmap", partial(with_pycolmap, 50_000), "pycolmap"),
    Peer("pycolmap with threads", partial(with_pycolmap, 0), "pycolmap"),
)
LARGE = {"peers": CERES[:2], "gated": False}  # a dense system of thousands of cameras takes minutes for each step

CASES = [
    Case(
        "bundle_adjust street 300 photographs",
        partial(make_collection, 300, "street"),
        adjust,
        itself,
        0.0,
        CERES,
        speedup=6,
    ),
    Case(
        "bundle_adjust site 300 photographs",
        partial(make_collection, 300, "site"),
        adjust,
        itself,
        0.0,
        CERES,
        speedup=6,
        gated=False,
    ),
    *(
        Case(
            f"bundle_adjust {layout} 3000 photographs",
            partial(make_collection, 3_000, layout),
            adjust,
            itself,
            0.0,
            speedup=6,
            **LARGE,
        )
        for layout in ("street", "site")
    ),
    Case("bundle_adjust walk 2000x500 in view", make_walk, adjust, itself, 0.0, speedup=25, **LARGE),
]
if PROBLEMS.is_dir():
    CASES.append(
        Case(
            "bundle_adjust Ladybug-49",
            make_ladybug,
            adjust,
            itself,
            0.0,
            CERES,
            speedup=4,
            tracked=False,
            headline=LADYBUG,
        )
    )
    CASES += [
        Case(
            f"drop-in pycolmap.bundle_adjustment {name}",
            partial(make_colmap_model, name),
            with_the_drop_in,
            colmap_rms,
            0.0,
            peers=PYCOLMAP,
            speedup=2,  # for each. Their geometric mean is to reach 5
            tracked=False,
        )
        for name in COLMAP_MODELS
    ]
