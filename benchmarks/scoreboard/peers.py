"""The scores of COLMAP and Ceres. They take minutes, so they are kept under build/ until the data set changes."""

import contextlib
import dataclasses
import importlib.util
import itertools
import json
import math
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ..cases import adjustment, colmap
from ..cases.datasets import FOOTAGE, TRACKS, frame_numbers
from ..cases.library import cv2, r3
from ..publish import ROOT
from .score import Score, median_degrees, timed

SAVED = ROOT / "build" / "scoreboard"
MAPPERS = "global", "incremental"
MOST_PICTURES = 150  # of a video, which COLMAP would take far longer to solve whole
MOST_DENSE_CAMERAS = 500  # beyond which each of Ceres' dense steps takes seconds
TOLERANCES = None, 1e-4, 1e-2  # of the change in the cost, at which COLMAP's adjustment stops
FEWER_FRAMES, MORE_ERROR, ERROR_FLOOR = 0.95, 1.5, 0.05  # within which a quicker setting is as good as the best


def best_score(dataset):
    """That of the quickest of the peer's settings that does about as well as the best. `None` if there is no peer."""
    scores = _saved_scores(dataset)
    most = max((score.placed for score in scores), default=0)
    scores = [score for score in scores if score.placed >= FEWER_FRAMES * most]
    least = min((score.error for score in scores if not math.isnan(score.error)), default=math.nan)
    scores = [score for score in scores if math.isnan(least) or score.error <= MORE_ERROR * least + ERROR_FLOOR]
    return min(scores, key=lambda score: score.seconds, default=None)


def _saved_scores(dataset):
    path, status = SAVED / f"{quote(dataset.name, safe='')}.json", dataset.path.stat()
    stamp = [str(dataset.path), status.st_size, status.st_mtime_ns]
    with contextlib.suppress(FileNotFoundError):
        if (saved := json.loads(path.read_text()))["stamp"] == stamp:
            return [Score(**score) for score in saved["scores"]]
    if scores := list(_scores(dataset)):
        SAVED.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"stamp": stamp, "scores": [*map(dataclasses.asdict, scores)]}))
    return scores


def _scores(dataset):
    if dataset.path.suffix in (".txt", ".bal"):
        return _on_bal(dataset)
    if not importlib.util.find_spec("pycolmap"):
        return []
    return {FOOTAGE: _on_footage, TRACKS: _on_tracks}.get(dataset.kind, _on_colmap_model)(dataset)


def _on_bal(dataset):
    problem = r3.Problem.read(dataset.path)
    for peer in adjustment.CERES:
        if peer.available and ("dense" not in peer.name or len(problem.centers) <= MOST_DENSE_CAMERAS):
            peer.prepare(problem)
            rms, seconds = timed(partial(peer.run, problem), 3)
            yield Score(peer.name, seconds, rms)


def _on_colmap_model(dataset):
    """By default it goes on long after the cost has settled, so it is also stopped early, if that ends as low."""
    (model,), least = adjustment.make_colmap_model(dataset.path), math.inf
    for tolerance, peer in itertools.product(TOLERANCES, adjustment.PYCOLMAP):
        adjusted, seconds = timed(partial(peer.run, model, tolerance), 3)
        least = min(least, rms := adjustment.colmap_rms(adjusted, model))
        if rms**2 <= adjustment.SAME_COST * least**2:
            yield Score(f"{peer.name}, tolerance {tolerance}", seconds, rms)


def _on_tracks(dataset):
    tracks = dataset.tracks()
    if tracks.size is not None and np.ndim(tracks.size) == 1:  # its project has one camera
        yield from _mapped(dataset, colmap.Project(tracks), frame_numbers(tracks.frame_ids), 0.0)


def _on_footage(dataset):
    """Pictures are matched with their neighbours. If that leaves some of a folder out, all pairs are tried too."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, numbers, names = _pictures(dataset, Path(scratch))
        for all_pairs in (False, True):
            project, seconds = timed(partial(colmap.PictureProject, folder, names, all_pairs))
            scores = list(_mapped(dataset, project, numbers, seconds, ", all pairs" * all_pairs))
            yield from scores
            if folder != dataset.path or max(score.placed for score in scores) >= 0.9 * len(names):
                return


def _mapped(dataset, project, numbers, matching_seconds, setting=""):
    for mapper in MAPPERS:
        (rotations, _), seconds = timed(partial(project.map, mapper))
        error = median_degrees(dataset.reference(), numbers, rotations)
        placed = int(np.isfinite(rotations[:, 0, 0]).sum())
        yield Score(f"COLMAP {mapper}{setting}", matching_seconds + seconds, error, placed, len(numbers))


def _pictures(dataset, scratch):
    """A folder, and its pictures' numbers and names. Of a video, they are some of the frames that can be scored."""
    from rankthree.io.footage.source import open_footage

    footage, reference = open_footage(dataset.path), dataset.reference()
    if dataset.path.is_dir():
        names = [frame.label for frame in footage.frames]
        return dataset.path, np.arange(len(names)), names
    wanted = reference.frames if reference else np.arange(footage.length)
    wanted, names = set(wanted[:: math.ceil(len(wanted) / MOST_PICTURES)].tolist()), {}
    for frame in (frame for frame in footage.frames if frame.number in wanted):
        names[frame.number] = f"{frame.number:07}.jpg"
        cv2.imwrite(str(scratch / names[frame.number]), frame.color()[..., ::-1])
    return scratch, np.array(list(names)), list(names.values())
