"""`python -m benchmarks.beyond_memory`: solve a long shot from Parquet on a local cluster, and give the peak memory.

The shot is written a partition at a time, so no process ever holds it. `--compare` also solves it in memory.
"""

import argparse
import resource
import sys
import tempfile
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic

SIZE, FOCAL, NOISE = (1280, 720), 1000.0, 0.5
LIFE, PARTITION = 60, 1000  # frames


def poses(motion, frames):
    """World-to-camera rotations and positions. An orbit turns 0.5° a frame, and a walk advances 5 cm."""
    sway = np.sin(2 * np.pi * frames[:, None] / [190, 130, 160, 37, 19, 43, 230] + np.arange(7))
    aim = Rotation.from_euler("yxz", sway[:, :3] * [3, 1, 2], degrees=True)
    if motion == "walk":
        return aim.as_matrix(), 0.03 * sway[:, 3:6] + np.outer(0.05 * frames, [0, 0, 1])
    around = Rotation.from_euler("yx", np.column_stack([np.radians(0.5) * frames, 0.15 * sway[:, 6]]))
    return (aim * around).as_matrix(), -around.as_matrix()[:, 2]


def births(motion, in_view, part):
    """The tracks that begin in a partition: their numbers, first frames, lengths and points."""
    rng, count = np.random.default_rng([0, part + 1]), in_view * PARTITION // LIFE
    first = np.sort(rng.integers(0, PARTITION, count)) + part * PARTITION
    lengths = np.minimum(rng.geometric(1 / LIFE, count), PARTITION)
    if motion == "orbit":
        points = rng.uniform(-0.16, 0.16, (count, 3))
    else:  # in the picture when the track ends, and so, further off, before that
        rotations, centers = poses(motion, first + lengths)
        rays = np.column_stack([rng.uniform(-0.45, 0.45, (count, 2)) * SIZE / FOCAL, np.ones(count)])
        points = centers + np.einsum("ni,nij->nj", 3 * 10 ** rng.random((count, 1)) * rays, rotations)
    return (part + 1) * count + np.arange(count), first, lengths, points


def partition(part, motion, in_view):
    track, first, lengths, points = map(
        np.concatenate, zip(*(births(motion, in_view, k) for k in (part - 1, part)), strict=True)
    )
    row = np.arange(len(track)).repeat(lengths)
    frame = first[row] + np.arange(len(row)) - (lengths.cumsum() - lengths)[row]
    inside = np.flatnonzero(frame // PARTITION == part)
    inside = inside[frame[inside].argsort(kind="stable")]
    row, frame = row[inside], frame[inside]
    rotations, centers = (
        values[frame % PARTITION] for values in poses(motion, part * PARTITION + np.arange(PARTITION))
    )
    seen = np.einsum("nij,nj->ni", rotations, points[row] - centers)
    noise = np.random.default_rng([1, part]).normal(0, NOISE, (len(row), 2))
    x, y = (FOCAL * seen[:, :2] / seen[:, 2:] + (np.array(SIZE) - 1) / 2 + noise).astype(np.float32).T
    return pd.DataFrame({"frame": frame, "track": track[row], "x": x, "y": y})


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def solve(name, table, motion):
    start = time.perf_counter()

    def progress(stage, _):
        print(f"  {time.perf_counter() - start:5.0f} s  {peak_gigabytes():.2f} GB  {stage}", flush=True)

    tracks = r3.Tracks.from_observations(table.frame, table.track, table[["x", "y"]], size=SIZE)
    model = r3.factorize(tracks, progress=progress)
    seconds, placed, (rotations, centers) = time.perf_counter() - start, model.placed, poses(motion, model.frame_ids)
    turn = np.sqrt(np.nanmean(synthetic.rotation_errors(model.rotations, rotations) ** 2))
    print(
        f"{name}: {seconds:.0f} s, {placed.sum():,} frames placed, {model.used.sum():,} points, {model.rms:.4f} px; "
        f"errors: rotations {turn:.3g}°, path {synthetic.shape_error(model.centers[placed], centers[placed]):.3%}, "
        f"focal length {abs(model.lens.focal / FOCAL - 1):.4%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motion", choices=["orbit", "walk"], default="orbit")
    parser.add_argument("--frames", type=int, default=100_000, help=f"a multiple of {PARTITION}")
    parser.add_argument("--in-view", type=int, default=505)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--compare", action="store_true", help="also solve in memory, which takes far more of it")
    options = parser.parse_args()
    cluster = {"n_workers": options.workers, "threads_per_worker": 1, "memory_limit": "2GB"}
    with tempfile.TemporaryDirectory() as folder:
        with Client(**cluster, host="127.0.0.1", dashboard_address=None) as client:
            parts = range(options.frames // PARTITION)
            dd.from_map(partition, parts, args=[options.motion, options.in_view]).to_parquet(folder, write_index=False)
            table = dd.read_parquet(folder)
            print(f"{options.motion}: {options.frames:,} frames, {len(table):,} observations", flush=True)
            solve("on Dask", table, options.motion)
            workers = ", ".join(f"{peak:.2f}" for peak in client.run(peak_gigabytes).values())
            print(f"peak memory: client and scheduler {peak_gigabytes():.2f} GB, workers {workers} GB", flush=True)
        if options.compare:
            solve("in memory", pd.read_parquet(folder), options.motion)


if __name__ == "__main__":
    main()
