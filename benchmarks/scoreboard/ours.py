"""rankthree's score on a data set, under the defaults."""

import collections
import re
import time

import numpy as np

from ..cases.datasets import PROBLEM, Refused, frame_numbers
from ..cases.library import r3, synthetic
from .score import Score, median_degrees, timed

NAME = "rankthree"
ROUNDS = 2  # the first may have to load kernels


class Stopwatch:
    """A listener for `progress` that adds up the seconds of each stage."""

    def __init__(self):
        self.seconds = collections.Counter()
        self._stage, self._since = "reading", time.perf_counter()

    def __call__(self, stage, _):
        now = time.perf_counter()
        self.seconds[self._stage] += now - self._since
        self._stage, self._since = re.split(r",| frame \d", stage)[0], now


def score(dataset):
    return _adjust(dataset) if dataset.kind == PROBLEM else _reconstruct(dataset)


def _adjust(dataset):
    problem = r3.Problem.read(dataset.path)
    fit, seconds = timed(lambda: r3.bundle_adjust(problem), 5 * ROUNDS)
    return Score(NAME, seconds, fit.rms, frames=len(problem.centers))


def _reconstruct(dataset):
    def solve():
        model = dataset.solve(stopwatch := Stopwatch())
        stopwatch("", 1.0)
        return model, dict(stopwatch.seconds)

    (model, stages), seconds = timed(solve, ROUNDS)
    counts = int(model.placed.sum()), len(model.placed)
    if isinstance(model, Refused):
        return Score(NAME, seconds, np.nan, *counts, stages, refusal=model.reason)
    reference, numbers = dataset.reference(), frame_numbers(model.frame_ids)
    error = median_degrees(reference, numbers, model.rotations)
    return Score(NAME, seconds, error, *counts, stages, {} if np.isnan(error) else _errors(model, reference, numbers))


def _errors(model, reference, numbers):
    """Those for which the reference and the model have what it takes."""
    rows, own = reference.shared(numbers, model.placed)
    errors = {}
    if model.rotation_uncertainty is not None:
        degrees = reference.degrees(numbers, model.rotations)[1]
        errors["rotation"] = np.median(degrees), np.median(degrees / model.rotation_uncertainty[rows])
    if model.path_uncertainty and reference.centers is not None:
        error = synthetic.shape_error(model.centers[rows], reference.centers[own])
        errors["path"] = error, error / model.path_uncertainty
    if model.focal_uncertainty and reference.focal:
        error = abs(np.median([model.lens_at(row).focal for row in rows]) / reference.focal - 1)
        errors["focal"] = error, error / model.focal_uncertainty
    return errors
