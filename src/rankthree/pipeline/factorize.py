"""`factorize`: check the input, and choose its route."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..affine.complete import fit_complete, fit_without_outliers
from ..factorization.general import GeneralFit
from ..factorization.sightings import Sightings
from ..factorization.solution import Progress, Solution
from ..linalg.metric import METRIC_CAMERAS
from ..linalg.subspace import OutOfRangeError
from ..quality import refusals as verdict
from ..scene.tracks import Tracks, as_tracks
from ..storage.inputs import check_choice, real_array
from ..storage.tiled import Measurements
from .reconstruction import Reconstruction

CAMERAS = (*METRIC_CAMERAS, "affine")


def factorize(
    tracks: Tracks | ArrayLike,
    *,
    camera: str = "scaled",
    robust: bool = True,
    intrinsics: ArrayLike | None = None,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Reconstruction:
    """Recover 3-D points and cameras from `tracks`: a `Tracks`, or `(F, P, 2)` pixels with NaN where unseen.

    `camera` is `"scaled"` (orthographic, with a scale per frame), `"orthographic"`, or `"affine"`, which
    skips the metric step. `intrinsics`, a 3×3 K, asks for pinhole cameras instead. `robust` drops tracks
    that fit badly or have too little parallax. `progress(stage, fraction)` is called as the work goes on.

    Raises `DegenerateSceneError` if the tracks do not fix the scene's depth to 10%, or the frames do not
    hang together. Without `intrinsics`, the depth-reversed twin, `mirrored()`, fits equally well.
    """
    K = check_cameras(camera, intrinsics)
    tracks, report = as_tracks(tracks), _rising(progress)
    verdict.check_size(len(tracks.frame_ids), len(tracks.track_ids), camera)
    report("starting", 0.0)
    solution = None
    with np.errstate(all="ignore"):
        if K is None and tracks.dense is not None:
            solution = _fit_if_complete(tracks.dense, camera, robust, np.random.default_rng(seed), report)
        if solution is None:
            rng = np.random.default_rng(seed)  # afresh, however far the other route got
            solution = GeneralFit(_sightings(tracks, K), tracks.frame_ids, robust, rng, report).solve(camera, K)
    report("done", 1.0)
    model = camera if K is None else "pinhole"
    return Reconstruction(tracks.frame_ids, tracks.track_ids, model, *solution, colors=tracks.colors)


def _fit_if_complete(
    xy: Measurements, camera: str, robust: bool, rng: np.random.Generator, report: Progress
) -> Solution | None:
    if isinstance(xy, np.ndarray) and np.isnan(xy[[0, -1], ::7]).any():
        return None
    try:
        return (fit_without_outliers if robust else fit_complete)(xy, camera, rng, report)
    except OutOfRangeError:  # gaps, after all
        return None


def _rising(progress: Progress | None) -> Progress:
    """Stages may be repeated, but the fraction never falls."""
    reached = 0.0

    def report(stage: str, fraction: float) -> None:
        nonlocal reached
        reached = max(reached, fraction)
        if progress:
            progress(stage, reached)

    return report


def _sightings(tracks: Tracks, intrinsics: Array | None) -> Sightings:
    seen = tracks.observations()
    if not len(seen.xy):
        raise ValueError("the tracks are empty: no point is seen in any frame")
    extent = float(seen.xy.max()) - float(seen.xy.min())
    if not math.isfinite(extent):
        row = np.isinf(seen.xy).any(axis=1).argmax()
        raise ValueError(
            f"track {tracks.track_ids[seen.track[row]]} is infinite in frame {tracks.frame_ids[seen.frame[row]]}; "
            "coordinates must be finite"
        )
    if extent and not 1e-30 < extent < 1e30:
        raise ValueError(f"the tracks span {extent:.3g} units, too far from pixels to compute with; rescale them")
    return Sightings.of(seen, len(tracks.frame_ids), len(tracks.track_ids), intrinsics)


def check_cameras(camera: str, intrinsics: ArrayLike | None) -> Array | None:
    """The intrinsics, if any, as a normalised K."""
    check_choice(camera, "camera", CAMERAS)
    if intrinsics is None:
        return None
    if camera != "scaled":
        raise ValueError(f"intrinsics ask for pinhole cameras, so they do not go with camera={camera!r}")
    K = real_array(intrinsics, "intrinsics").astype(np.float64)
    if K.shape != (3, 3) or not np.isfinite(K).all() or np.tril(K, -1).any() or not (K.diagonal() > 0).all():
        raise ValueError("intrinsics must be a 3×3 matrix [[fx, skew, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0")
    return K / K[2, 2]
