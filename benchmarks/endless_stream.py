"""`python -m benchmarks.endless_stream`: follow an orbit for 100,000 frames, with the time and memory of each tenth."""

import itertools
import pickle
import time

import numpy as np
from scipy.spatial.transform import Rotation

from .cases.library import r3

IN_VIEW, LIFE, NOISE = 500, 60, 0.5


def endless_orbit(rng):
    ids, points, unused = np.arange(IN_VIEW), rng.uniform(-200, 200, (IN_VIEW, 3)), IN_VIEW
    for angle in itertools.count(0, np.radians(0.5)):
        lost = np.flatnonzero(rng.random(IN_VIEW) < 1 / LIFE)
        ids[lost], points[lost] = unused + np.arange(len(lost)), rng.uniform(-200, 200, (len(lost), 3))
        unused += len(lost)
        rotation = Rotation.from_euler("yxz", [angle, 0.1 * np.sin(3.1 * angle), 0.05 * np.sin(2.3 * angle)])
        yield ids, rotation.apply(points)[:, :2] + rng.normal(300, NOISE, (IN_VIEW, 2))


def main(frames=100_000):
    stream, feed = r3.Stream(), endless_orbit(np.random.default_rng(0))
    for tenth in range(1, 11):
        seconds = []
        for ids, xy in itertools.islice(feed, frames // 10):
            start = time.perf_counter()
            result = stream.update(ids, xy)
            seconds.append(time.perf_counter() - start)
        figures = f"{1e6 * np.mean(seconds):.0f} µs a frame, {len(pickle.dumps(stream)) / 1e3:.0f} kB of state"
        scale = np.linalg.norm(result.camera[0, :3])
        print(f"{tenth * frames // 10:>7,} frames: {result.state}, scale {scale:.4f}, {figures}")


if __name__ == "__main__":
    main()
