"""The footage, tracks and problems in a folder, known by their layout. docs/development/regressions.md describes it."""

import mimetypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .case import Case
from .library import r3, synthetic
from .pinhole import DATA, FILM_SIZES

FOOTAGE, TRACKS, PROBLEM = "footage", "tracks", "problem"
NO_MODEL = 180.0  # degrees, as the error of a refusal
_BAL_HEAD = re.compile(rb"\s*\d+ +\d+ +\d+\s*\n\s*\d+ +\d+ ")


class Reference(NamedTuple):
    """The true cameras of some frames."""

    frames: np.ndarray
    rotations: np.ndarray
    centers: np.ndarray | None = None
    focal: float | None = None

    def shared(self, numbers, is_placed):
        """The rows of the placed frames that it has: among `numbers`, and its own."""
        rows = np.flatnonzero(is_placed)
        _, theirs, own = np.intersect1d(numbers[rows], self.frames, return_indices=True)
        return rows[theirs], own

    def degrees(self, numbers, rotations):
        """The rows among `numbers` that can be compared, and the errors of their rotations."""
        rows, own = self.shared(numbers, np.isfinite(rotations[:, 0, 0]))
        return rows, synthetic.rotation_errors(rotations[rows], self.rotations[own])


class Refused(NamedTuple):
    """Stands for the model, so that a refusal counts as the loss of every frame."""

    placed: np.ndarray
    reason: str


class Dataset(NamedTuple):
    name: str
    kind: str
    path: Path

    def reference(self) -> Reference | None:
        table = self.path.with_name(self.path.name.replace("_tracks.csv", "_rotations.csv"))
        if table != self.path and table.exists():
            rows = np.loadtxt(table, delimiter=",", skiprows=1, encoding="utf-8-sig")
            return Reference(rows[:, 0].astype(int), rows[:, 1:].reshape(-1, 3, 3))
        path = _poses_of(self.path) if self.kind == FOOTAGE else self.path
        if "rotations" not in _arrays_in(path):
            return None
        with np.load(path) as saved:
            frames = saved.get("frames", np.arange(len(saved["rotations"])))
            focal = saved["K"][0, 0] if "K" in saved else saved.get("focal")
            return Reference(frames, saved["rotations"], saved.get("centers"), _median(focal))

    def tracks(self, progress: Callable | None = None):
        if self.kind == FOOTAGE:
            return r3.track_video(self.path, progress=progress)
        if self.path.suffix == ".csv":
            return r3.read_tracks(self.path, size=FILM_SIZES.get(self.path.name.removesuffix("_tracks.csv")))
        with np.load(self.path) as saved:
            return r3.Tracks.from_observations(saved["frame"], saved["track"], saved["xy"], size=saved.get("size"))

    def solve(self, progress: Callable | None = None):
        """From the file to the model."""
        tracks = None
        try:
            tracks = self.tracks(progress)
            return r3.factorize(tracks, progress=progress)
        except ValueError as error:
            return Refused(np.zeros(0 if tracks is None else len(tracks.frame_ids), bool), str(error))


def frame_numbers(frame_ids):
    """Pictures that go by their file names are counted from 0."""
    return frame_ids if frame_ids.dtype.kind in "iu" else np.arange(len(frame_ids))


def datasets_in(folder: Path) -> list[Dataset]:
    found = [(kind, path) for path in sorted(folder.rglob("*")) if (kind := _kind_of(path))]
    return [Dataset(_name_of(path.relative_to(folder)), kind, path) for kind, path in found]


def _kind_of(path):
    if path.is_dir() and any(path.glob("points3D.*")):
        return PROBLEM
    if path.is_dir():
        is_footage = sum(_media_of(file) == "image" for file in path.iterdir()) > 1
    else:
        is_footage = _media_of(path) == "video"
    if is_footage or _poses_of(path).exists():
        return FOOTAGE
    if path.name.endswith("_tracks.csv") or {"frame", "track", "xy"} <= _arrays_in(path):
        return TRACKS
    if path.suffix in (".txt", ".bal"):
        with path.open("rb") as file:
            return PROBLEM if _BAL_HEAD.match(file.read(200)) else None
    return None


def _media_of(path):
    return (mimetypes.guess_type(path)[0] or "").partition("/")[0]


def _poses_of(path):
    return path.with_name(f"{path.name if path.is_dir() else path.stem}_poses.npz")


def _arrays_in(path):
    if path.suffix != ".npz" or not path.is_file():
        return set()
    with np.load(path) as saved:
        return set(saved.files)


def _name_of(path):
    return path.as_posix().removesuffix("_tracks.csv")


def _median(values):
    return None if values is None else float(np.median(values))


def error_of(result, dataset):
    """The median rotation error in degrees or, without a reference, the RMS in pixels."""
    if isinstance(result, Refused):
        return NO_MODEL
    if (reference := dataset.reference()) is None:
        return result.rms
    return np.median(reference.degrees(frame_numbers(result.frame_ids), result.rotations)[1])


def _run(dataset):
    return r3.bundle_adjust(r3.Problem.read(dataset.path)) if dataset.kind == PROBLEM else dataset.solve()


def case_of(dataset):
    return Case(f"data {dataset.name}", lambda: (dataset,), _run, error_of, 0.02, is_coarse=True)


CASES = [case_of(dataset) for dataset in datasets_in(DATA)]
