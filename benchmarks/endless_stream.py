"""`python -m benchmarks.endless_stream`: follow an orbit for 100,000 frames, with the time and memory of each tenth.

With `--pinhole`, the camera has a field of view of 65°.
"""

import argparse
import itertools
import pickle
import time

import numpy as np
from scipy.spatial.transform import Rotation

from .cases.library import r3

IN_VIEW, LIFE, NOISE = 500, 60, 0.5
SIZE, FOCAL = (1280, 720), 1005.0


def endless_orbit(rng, perspective):
    """`perspective` is one over the focal length, or 0."""
    ids, points, unused = np.arange(IN_VIEW), rng.uniform(-200, 200, (IN_VIEW, 3)), IN_VIEW
    for angle in itertools.count(0, np.radians(0.5)):
        lost = np.flatnonzero(rng.random(IN_VIEW) < 1 / LIFE)
        ids[lost], points[lost] = unused + np.arange(len(lost)), rng.uniform(-200, 200, (len(lost), 3))
        unused += len(lost)
        seen = Rotation.from_euler("yxz", [angle, 0.1 * np.sin(3.1 * angle), 0.05 * np.sin(2.3 * angle)]).apply(points)
        middle = (np.array(SIZE) - 1) / 2
        yield ids, seen[:, :2] / (1 + perspective * seen[:, 2:]) + rng.normal(middle, NOISE, (IN_VIEW, 2))


def main(frames=100_000, pinhole=False):
    stream, feed = r3.Stream(size=SIZE), endless_orbit(np.random.default_rng(0), pinhole / FOCAL)
    for tenth in range(1, 11):
        seconds = []
        for ids, xy in itertools.islice(feed, frames // 10):
            start = time.perf_counter()
            result = stream.update(ids, xy)
            seconds.append(time.perf_counter() - start)
        figures = f"{1e6 * np.mean(seconds):.0f} µs a frame, {len(pickle.dumps(stream)) / 1e3:.0f} kB of state"
        found = f"focal {result.lens.focal:.1f}" if result.lens else f"scale {np.linalg.norm(result.camera[0, :3]):.4f}"
        print(f"{tenth * frames // 10:>7,} frames: {result.state}, {found}, {figures}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--pinhole", action="store_true")
    main(**vars(parser.parse_args()))
