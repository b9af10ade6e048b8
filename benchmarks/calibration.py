"""Errors beside their reported uncertainties, over every kind of scene.

python -m benchmarks.calibration [SCENES [FIRST_SEED]]
"""

import sys
from typing import NamedTuple

import numpy as np

import rankthree as r3
from rankthree import synthetic


class Figures(NamedTuple):
    """NaN for what a model lacks."""

    rotation: float  # degrees; the others are relative
    path: float
    focal: float
    shape: float


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def errors(model, shot):
    mirrors = [model] if model.lens else [model, model.mirrored()]
    rotation = min(rms(synthetic.rotation_errors(each.rotations, shot.rotations)) for each in mirrors)
    is_scene = model.used & np.isfinite(shot.points[:, 0])
    shape = synthetic.shape_error(model.points[is_scene], shot.points[is_scene])
    if model.lens is None:
        return Figures(rotation, np.nan, np.nan, shape)
    path = synthetic.shape_error(model.centers[model.placed], shot.centers[model.placed])
    focals = (model.cameras[:, 0, :3] * model.rotations[:, 0]).sum(axis=1)
    return Figures(rotation, path, rms(focals / shot.lens.focal - 1), shape)


def uncertainties(model):
    path, focal = model.path_uncertainty or np.nan, model.focal_uncertainty or np.nan
    return Figures(rms(model.rotation_uncertainty), path, focal, model.depth_uncertainty)


def solved(kind, seeds):
    """(scenes, 2, 4): the errors and the uncertainties of those that are accepted."""
    rows = []
    for seed in seeds:
        shot = synthetic.kind(kind, seed)
        try:
            model = r3.factorize(shot.tracks)
        except r3.DegenerateSceneError:
            continue
        rows.append([errors(model, shot), uncertainties(model)])
    return np.reshape(rows, (-1, 2, 4))


def under_three(rows):
    ratios = rows[:, 0] / rows[:, 1]
    return (ratios < 3).sum(axis=0) / np.isfinite(ratios).sum(axis=0)


def medians(rows):
    return np.nanmedian(rows[:, 0] / rows[:, 1], axis=0)


def line(name, rows, scenes):
    if not len(rows):
        return f"| {name} | 0 of {scenes} | | | |"
    shares = ", ".join(f"{100 * share:.1f}" for share in under_three(rows))
    ratios = ", ".join(f"{ratio:.2f}" for ratio in medians(rows))
    return f"| {name} | {len(rows)} of {scenes} | {shares} | {ratios} | {rows[:, 0, 3].max():.1%} |"


def main(scenes=1000, first_seed=0):
    seeds = range(first_seed, first_seed + -(-scenes // len(synthetic.KINDS)))
    print(f"Each cell has {', '.join(Figures._fields)}.\n")
    print("| Kind | Accepted | Under three times, % | Median ratio | Worst shape |\n|---|---|---|---|---|")
    every = []
    for kind in synthetic.KINDS:
        every.append(solved(kind, seeds))
        print(line(kind, every[-1], len(seeds)), flush=True)
    print(line("all", np.concatenate(every), len(seeds) * len(every)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
