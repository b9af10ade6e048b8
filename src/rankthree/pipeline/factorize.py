"""`factorize`: the stages of a reconstruction, in their order."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.affine.examine import Doubt
from .._kernels.helper_process import helped
from ..affine.complete import Factorization, tomasi_kanade
from ..judge import refusals
from ..judge.outliers import median, screen
from ..linalg.records import DegenerateSceneError
from ..linalg.subspace import OutOfRangeError
from ..scene.lens import Lens
from ..scene.model import Solution
from ..scene.report import Progress, rising
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Tracks, as_tracks
from .formats import formats_of
from .parts import every_part, largest_part
from .reconstruction import Reconstruction
from .request import Request
from .runs import gathered_if_small, solve_in_runs
from .sampled import solve_by_sample

FOOTAGE_FIELDS = "frame_ids", "track_ids", "colors", "size", "times"  # that a result takes over from its tracks


def factorize(
    tracks: Tracks | ArrayLike,
    *,
    camera: str = "auto",
    robust: bool = True,
    intrinsics: Lens | ArrayLike | None = None,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> Reconstruction:
    """Recover 3-D points, cameras and the lens from 2-D tracks.

    Args:
        tracks: A `Tracks`, or (F, P, 2) pixels with NaN where a track is unseen, or a Dask data frame with the
            columns `frame`, `track`, `x` and `y`.
        camera: `"auto"` gives pinhole cameras if the tracks show perspective, and scaled orthographic ones if not.
            `"pinhole"`, `"scaled"`, `"orthographic"` and `"affine"` ask for one model, and `"tripod"` is for a
            camera that only turns.
        robust: Whether to drop observations and tracks that fit badly, and points with too little parallax.
        intrinsics: What is known of the lens: a `Lens`, or a 3×3 K. A focal length asks for pinhole cameras.
        seed: For the random numbers.
        progress: Called with the stage's name and the share that is done.

    Returns:
        The points and cameras, with their uncertainty. Frames that could not be placed are NaN. Of several
        rigid bodies or shots, it is the largest body in the longest shot, and `others` names the rest.

    Raises:
        DegenerateSceneError: If the tracks do not fix the scene's depth to 10%. The message says why, and what to try.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> walk = synthetic.shot("walk", frames=100, fov=65)
        >>> model = r3.factorize(walk.tracks)
        >>> model.model, model.centers.shape, round(model.lens.focal / walk.lens.focal, 2)
        ('pinhole', (100, 3), 1.0)
    """
    return _reconstruct(tracks, Request.of(camera, intrinsics, robust, seed), progress, every=False)[0]


def factorize_all(
    tracks: Tracks | ArrayLike,
    *,
    camera: str = "auto",
    robust: bool = True,
    intrinsics: Lens | ArrayLike | None = None,
    seed: int | None = 0,
    progress: Progress | None = None,
) -> list[Reconstruction]:
    """`factorize` for every rigid body, in every unbroken run of frames.

    Args:
        tracks: As for `factorize`.
        camera: As for `factorize`. With `"auto"`, each body gets its own model.
        robust: As for `factorize`. Bodies are told apart only if it is true.
        intrinsics: What is known of the lens.
        seed: For the random numbers.
        progress: Called with the stage's name and the share that is done.

    Returns:
        The bodies, the largest first. Each has a row for every frame and track, and `placed` and `used` tell which
        are its own. A body whose depth is not fixed is left out, and named with the cause in each result's `others`.

    Raises:
        DegenerateSceneError: If no body can be solved.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> first, second = synthetic.scene(30, 70, turn=40), synthetic.scene(30, 30, turn=-60, seed=1)
        >>> [int(body.used.sum()) for body in r3.factorize_all(np.hstack([first.xy, second.xy + 200]))]
        [70, 30]
    """
    return _reconstruct(tracks, Request.of(camera, intrinsics, robust, seed), progress, every=True)


def _reconstruct(
    given: Tracks | ArrayLike, request: Request, progress: Progress | None, every: bool
) -> list[Reconstruction]:
    tracks, report = as_tracks(given), rising(progress)
    if request.lens.aspect is None and tracks.aspect:
        request = request._replace(lens=replace(request.lens, aspect=tracks.aspect))
    if request.lens.center is None and tracks.center is not None:
        request = request._replace(lens=replace(request.lens, center=tracks.center))
    footage, formats = {name: getattr(tracks, name) for name in FOOTAGE_FIELDS}, formats_of(tracks, request.lens)

    def result(solution: Solution, refusal: str | None = None) -> Reconstruction:
        solution = formats.solution(solution, tracks) if formats else solution
        return Reconstruction(**solution._asdict(), **footage, refusal=refusal).fitted_to(tracks)

    report("starting", 0.0)
    with np.errstate(all="ignore"), helped():
        try:
            problem = (formats.tracks(tracks), formats.request(request)) if formats else (tracks, request)
            results = [*map(result, solve(*problem, report, every))]
        except DegenerateSceneError as error:
            raise _for_the_caller(error, tracks, result) from None
    report("done", 1.0)
    return results


def _for_the_caller(
    error: DegenerateSceneError, tracks: Tracks, result: Callable[[Solution, str], Reconstruction]
) -> DegenerateSceneError:
    """With advice on the layout only for a bare matrix, and with its best fit as a result."""
    may_be_garbled = isinstance(error, refusals.GarbledSceneError) and tracks.dense is not None and tracks.size is None
    final = DegenerateSceneError(f"{error} {refusals.CHECK_LAYOUT}" if may_be_garbled else str(error))
    final.model = error.model and result(error.model, str(final))
    return final


def solve(tracks: Tracks, request: Request, report: Progress, every: bool = False) -> list[Solution]:
    """The largest body, or `every` one."""
    _check_sizes(tracks, request)
    tracks = gathered_if_small(tracks)
    first = _factorize_if_complete(tracks, request, report)
    if first and first.solution and first.doubt is Doubt.NONE:
        return [first.solution]
    _refuse_if_flat(tracks, first, request)
    try:
        refined, *others = _refine(tracks, request, report, every)
    except DegenerateSceneError:
        _refuse_if_transposed(tracks, request, np.inf)
        raise
    _refuse_if_transposed(tracks, request, refined.rms)
    _refuse_if_distorted(first, refined)
    return [_confirmed(first, refined) or refined, *others]


def _check_sizes(tracks: Tracks, request: Request) -> None:
    request.check_frames(len(tracks.frame_ids))
    needs_three = request.camera == "pinhole" and request.lens.focal is None
    refusals.check_size(len(tracks.frame_ids), len(tracks.track_ids), "auto" if needs_three else request.camera)


def _factorize_if_complete(tracks: Tracks, request: Request, report: Progress) -> Factorization | None:
    """Its first pass over the tracks is what finds any gap."""
    if tracks.dense is None or not request.allows_factorization:
        return None
    try:
        found = tomasi_kanade(
            tracks.dense, request.first_model, request.robust, np.random.default_rng(request.seed), report
        )
    except OutOfRangeError:
        return None
    if (
        found.doubt is Doubt.NONE
        and found.solution
        and request.may_be_normalized(found.solution.cameras, found.solution.points)
    ):
        return found._replace(doubt=Doubt.MODEL)
    return found


def _refuse_if_flat(tracks: Tracks, first: Factorization | None, request: Request) -> None:
    """No refinement helps tracks without a third view, or a third dimension, which perspective would add."""
    if (
        first is None
        or tracks.dense is None
        or request.camera == "affine"
        or len(tracks.track_ids) < THRESHOLDS.few_points
    ):
        return
    factors = first.factors
    if refusals.is_degenerate(factors):
        some = tracks.dense[:: len(tracks.frame_ids) // 16 + 1]
        is_precise = factors.noise <= THRESHOLDS.plain_miss * np.abs(some).max()  # or bad data may hide the rest
        if is_precise and screen(some, np.random.default_rng(0)).all():
            error = refusals.explain(factors, request.camera)
            error.model = first.solution
            raise error


def _refine(tracks: Tracks, request: Request, report: Progress, every: bool) -> list[Solution]:
    if solution := solve_by_sample(tracks, request, report) or solve_in_runs(tracks, request, report):
        return [solution]
    return every_part(tracks, request, report) if every else [largest_part(tracks, request, report)]


def _refuse_if_transposed(tracks: Tracks, request: Request, rms: float) -> None:
    """A (P, F, 2) array is of low rank too. Its points move less from track to track than from frame to frame."""
    if not isinstance(xy := tracks.dense, np.ndarray) or np.ndim(request.lens.focal):
        return
    corner = xy[:64, :64]
    steps = [np.abs(np.diff(corner, axis=axis)).sum(axis=2) for axis in (0, 1)]
    by_frame, by_track = (median(np.append(step[np.isfinite(step)], np.inf)) for step in steps)
    if 4 * by_track < by_frame:
        with contextlib.suppress(DegenerateSceneError, np.linalg.LinAlgError):
            swapped = solve(Tracks.from_array(xy, layout="points-frames", size=tracks.size), request, lambda *_: None)
            rms = -1.0 if swapped[0].rms < 0.9 * rms else rms
        if rms < 0:
            raise refusals.transposed()


def _refuse_if_distorted(first: Factorization | None, refined: Solution) -> None:
    """True rotations should fit nearly as well as affine cameras do."""
    if first and refined.model in ("scaled", "orthographic"):
        misfit = math.sqrt(max(refined.rms**2 - first.factors.noise**2, 0.0))
        if misfit > THRESHOLDS.plain_miss * (np.nanmax(refined.points[:, :2]) - np.nanmin(refined.points[:, :2])):
            raise refusals.distorted(misfit, refined.model)


def _confirmed(first: Factorization | None, refined: Solution) -> Solution | None:
    """Tomasi–Kanade's answer, if the refinement has found nothing to change."""
    if first is None or (found := first.solution) is None or first.doubt is not Doubt.MODEL:
        return None
    across, down = np.linalg.norm(refined.cameras[0, :2, :3], axis=1)
    if refined.model != found.model or not np.isclose(across, down) or found.rms > 1.01 * refined.rms:
        return None
    return found._replace(depth_uncertainty=max(found.depth_uncertainty or 0, refined.depth_uncertainty or 0))
