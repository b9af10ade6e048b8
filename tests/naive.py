"""Slow, obviously right versions of the kernels, and measures of error."""

from fractions import Fraction

import numpy as np
import scipy.optimize
from scipy.spatial.transform import Rotation


def svd(matrix, rank, center=False):
    matrix = np.asarray(matrix, np.longdouble)
    if center:
        matrix = matrix - matrix.mean(axis=1, keepdims=True)
    u, s, vt = np.linalg.svd(matrix.astype(float), full_matrices=False)
    return u[:, :rank], s[:rank], vt[:rank]


def sine_between(columns, true_columns):
    """The sine of the largest angle between two column spaces."""
    basis = np.linalg.qr(columns.astype(float))[0]
    return np.linalg.norm(basis - true_columns @ (true_columns.T @ basis), 2)


def with_spectrum(shape, values, rng):
    u, v = (np.linalg.qr(rng.standard_normal((size, len(values))))[0] for size in shape)
    return (u * values) @ v.T


def metric_residuals(motion, q, camera):
    i, j = np.moveaxis(motion @ q, 1, 0)
    ii, jj, ij = (i * i).sum(1), (j * j).sum(1), (i * j).sum(1)
    if camera == "orthographic":
        return np.concatenate([ii - 1, jj - 1, ij])
    return np.concatenate([(ii - jj) / 2, ij]) / np.mean((ii + jj) / 2)


def metric_rms(motion, start, camera):
    fit = scipy.optimize.least_squares(
        lambda q: metric_residuals(motion, q.reshape(3, 3), camera), start.ravel(), xtol=1e-15, ftol=1e-15
    )
    return np.sqrt(np.mean(fit.fun**2))


def align(points, truth):
    """`points` under the similarity, mirrors allowed, that brings them closest to the centered `truth`."""
    points = points - points.mean(0)
    u, s, vt = np.linalg.svd(points.T @ (truth - truth.mean(0)))
    return points @ u @ vt * s.sum() / np.sum(points**2)


def shape_error(points, truth):
    truth = truth - truth.mean(0)
    return np.linalg.norm(align(points, truth) - truth) / np.linalg.norm(truth)


def rotation_error(rotations, truth):
    """The largest angle between matching rotations, in degrees, for the better mirror."""
    flip = np.diag([1.0, 1.0, -1.0])
    return min(
        np.degrees(Rotation.from_matrix(option @ truth.transpose(0, 2, 1)).magnitude().max())
        for option in (rotations, flip @ rotations @ flip)
    )


def weighted(a, b, weights):
    if weights is None:
        return np.asarray(a, float), np.asarray(b, float)
    kept = weights != 0
    roots = np.sqrt(weights[kept].astype(float))
    return a[kept] * roots[:, None], b[kept] * roots


def lstsq(a, b, weights=None, rcond=1e-10):
    """x, rss and rank of one problem whose rank is clear."""
    a, b = weighted(a, b, weights)
    x, _, rank, _ = np.linalg.lstsq(a, b, rcond)
    return x, np.sum((a @ x - b) ** 2), rank


def exact_lstsq(a, b, weights=None):
    """The solution for full column rank, in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    both = exact(np.column_stack([a, b]))
    system = (both[:, :-1].T * (1 if weights is None else exact(weights))) @ both
    for i in range(len(system)):
        system[i] /= system[i, i]
        for k in set(range(len(system))) - {i}:
            system[k] -= system[k, i] * system[i]
    return system[:, -1].astype(float)


def transform(h, points):
    mapped = points @ h[..., :-1].mT + h[..., None, :, -1]
    return mapped[..., :-1] / mapped[..., -1:]
