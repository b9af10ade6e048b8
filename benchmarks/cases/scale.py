"""Many clips, and tracks on a cluster."""

import atexit
import functools

import numpy as np

from .case import Case, Peer
from .factorization import make_matrix, subspace_error
from .library import r3, synthetic


def make_clips(count=4_000):
    """Each clip has its own points and noise."""
    rng, rotations = np.random.default_rng(0), synthetic.scene(30).rotations
    points = rng.uniform(-200, 200, (count, 1, 100, 3))
    xy = rng.standard_normal((count, 30, 100, 2))
    xy *= 0.5
    xy += points @ rotations[:, :2].mT + synthetic.IMAGE_CENTER
    return xy, [*points[:20, 0]]


def with_gram_matrices(xy, _):
    matrices = (xy - xy.mean(axis=2, keepdims=True)).swapaxes(2, 3).reshape(len(xy), -1, xy.shape[2])
    motion = np.linalg.eigh(matrices @ matrices.mT)[1][..., -3:]
    return motion, motion.mT @ matrices


def clip_error(result, _, truths):
    return max(map(synthetic.shape_error, result.points, truths)) if result.ok.all() else np.nan


@functools.cache
def cluster():
    from distributed import Client

    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50)
    atexit.register(client.shutdown)
    return client


def make_scattered():
    import dask.array
    from distributed import wait

    (matrix,) = make_matrix(2_000, 20_000, "float64")
    blocks = cluster().scatter(np.split(matrix, 8))
    parts = [dask.array.from_delayed(block, (500, 20_000), float) for block in blocks]
    array = dask.array.concatenate(parts).persist()
    wait(array)
    return array, [matrix]


def with_svd_compressed(array, _, steps=1):
    """One power step is the least that comes within our tolerance."""
    import dask.array

    centered = array - array.mean(axis=1, keepdims=True)
    return dask.compute(*dask.array.linalg.svd_compressed(centered, 3, n_power_iter=steps, seed=0))


CASES = [
    Case(
        "factorize_many 4000x30x100",
        make_clips,
        lambda xy, _: r3.factorize_many(xy),
        clip_error,
        0.01,
        peers=(Peer("NumPy Gram and eigh, affine only", with_gram_matrices, is_comparable=False),),
        speedup=8,
        headline="`factorize_many`, 4,000 clean clips without perspective",
        gated=False,
    ),
    Case(
        "factorize_many 300x30x100",
        functools.partial(make_clips, 300),
        lambda xy, _: r3.factorize_many(xy),
        clip_error,
        0.01,
    ),
    Case(
        "truncated_svd on Dask 2000x20000",
        make_scattered,
        lambda array, _: r3.truncated_svd(array, center=True),
        lambda result, _, matrices: subspace_error(result, *matrices),
        1e-8,
        peers=(Peer("svd_compressed", with_svd_compressed, "dask"),),
        speedup=3,
        tracked=False,
    ),
]
