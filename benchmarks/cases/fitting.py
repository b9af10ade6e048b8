"""Per-pixel fitting with its statistics, and triangulation."""

import dataclasses
from functools import partial

import numpy as np

from .case import Case, Peer
from .library import r3

SERIES, SLAB = 360_000, 10_000


def make_series(count=SERIES, m=138, outliers=0.05):
    """Six years of a vegetation index: a trend and two harmonics, with clouds missing and some left in."""
    rng, years = np.random.default_rng(0), np.arange(m) / 23
    waves = [wave(2 * np.pi * k * years) for k in (1, 2) for wave in (np.sin, np.cos)]
    a = np.column_stack([years**0, years, *waves])
    b = rng.standard_normal((count, 6)) @ a.T + 0.05 * rng.standard_normal((count, m))
    chance = rng.random(b.shape, np.float32)
    b[chance > 1 - outliers] -= 0.5
    b[chance < 0.35] = np.nan
    return a, b


def _normal_equations(a, filled, weights):
    n = a.shape[1]
    return (weights @ (a[:, :, None] * a[:, None, :]).reshape(len(a), -1)).reshape(-1, n, n), (weights * filled) @ a


def numpy_errors(a, b, rows=SLAB):
    """In slabs of so many `rows`, which stay in cache."""
    results = []
    for slab in np.split(b, range(rows, len(b), rows)):
        valid = ~np.isnan(slab)
        filled = np.where(valid, slab, 0)
        grams, sides = _normal_equations(a, filled, valid.astype(float))
        inverses = np.linalg.inv(grams)
        x = (inverses @ sides[..., None])[..., 0]
        variance = (np.einsum("ij,ij->i", filled, filled) - np.einsum("ij,ij->i", x, sides)) / (valid.sum(1) - len(a.T))
        results.append(np.sqrt(np.diagonal(inverses * variance[:, None, None], axis1=1, axis2=2)))
    return np.concatenate(results)


def numpy_huber(a, b, tolerance=1e-7):
    """The same reweighting to the same tolerance, on one slab. A series that has settled drops out."""
    b = b[:SLAB]
    valid, x, active = ~np.isnan(b), np.zeros((len(b), a.shape[1])), np.arange(len(b))
    filled, weights, limit = np.where(valid, b, 0), valid.astype(float), 0.0
    while len(active):
        grams, sides = _normal_equations(a, filled[active], weights)
        step = np.linalg.solve(grams, sides[..., None])[..., 0] - x[active]
        x[active] += step
        active = active[np.einsum("bi,bij,bj->b", step, grams, step) > limit]
        sizes, counts = np.abs(b[active] - x[active] @ a.T), valid[active].sum(axis=1, keepdims=True)
        middles = np.take_along_axis(np.sort(sizes, axis=1), np.hstack([(counts - 1) // 2, counts // 2]), axis=1)
        scale = middles.mean(axis=1, keepdims=True) / 0.6744897501960817
        weights, limit = (
            np.nan_to_num(1.345 * scale / np.maximum(sizes, 1.345 * scale), copy=False),
            (tolerance * scale[:, 0]) ** 2,
        )
    return x


def stderr_error(stderr, a, b):
    kept = ~np.isnan(b[0])
    rss, inverse = np.linalg.lstsq(a[kept], b[0, kept])[1], np.linalg.pinv(a[kept])
    return np.abs(stderr[0] / np.sqrt(rss / (kept.sum() - 6) * np.square(inverse).sum(axis=1)) - 1).max()


def huber_error(x, a, b):
    return np.abs(x[:20] - numpy_huber(a, b[:20], 1e-11)).max()


def make_two_views(count=1_000_000):
    rng, K = np.random.default_rng(0), [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
    cameras = K @ np.array([np.eye(3, 4), [[0.96, 0, 0.28, -2], [0, 1, 0, 0], [-0.28, 0, 0.96, 0.3]]])
    pixels = r3.transform(cameras, rng.uniform([-2, -2, 5], [2, 2, 9], (count, 3))).swapaxes(0, 1)
    return cameras, np.ascontiguousarray(pixels) + rng.normal(0, 0.5, pixels.shape)


def opencv_triangulate(cameras, pixels):
    import cv2

    found = cv2.triangulatePoints(*cameras, *np.ascontiguousarray(pixels[:100_000].transpose(1, 2, 0)))
    return (found[:3] / found[3]).T


def reprojection_rms(points, cameras, pixels):
    return np.sqrt(np.square(r3.transform(cameras, points[:1000]).swapaxes(0, 1) - pixels[:1000]).mean())


CASES = [
    Case(
        "lstsq with errors 360000x138x6, 35% missing",
        make_series,
        lambda a, b: r3.lstsq(a, b, errors=True, nan_policy="omit").stderr,
        stderr_error,
        1e-12,
        peers=(
            Peer("NumPy Gram products, in slabs", numpy_errors),
            Peer("the same at once", partial(numpy_errors, rows=SERIES)),
        ),
        speedup=5,
        gated=False,
        headline="`lstsq` with standard errors, 360,000 series with gaps",
    ),
    Case(
        "lstsq huber 360000x138x6, 35% missing",
        make_series,
        lambda a, b: r3.lstsq(a, b, loss="huber", nan_policy="omit").x,
        huber_error,
        1e-7,
        peers=(Peer("NumPy reweighting", numpy_huber, share=SLAB / SERIES),),
        speedup=15,
        gated=False,
    ),
    Case(
        "triangulate 1000000x2",
        make_two_views,
        lambda cameras, pixels: r3.geometry.triangulate(cameras, pixels).points,
        reprojection_rms,
        0,
        peers=(Peer("OpenCV", opencv_triangulate, "cv2", share=0.1),),
        speedup=30,
        gated=False,
    ),
]

# For the gate, which has to be quick.
SMALL = [
    dataclasses.replace(case, name=case.name.replace(size, str(count)), make=partial(case.make, count), gated=True)
    for case, size, count in zip(CASES, ["360000", "360000", "1000000"], [10_000, 2_000, 200_000], strict=True)
]
