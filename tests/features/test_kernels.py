"""Each kernel against a plain version."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import coo_array, csgraph

from rankthree._kernels.matching.blur import blur
from rankthree._kernels.tracking import peaks
from rankthree.features.blobs import BlobFinder
from rankthree.features.corners import find_peaks
from rankthree.features.forest import Forest
from rankthree.features.keypoints import keypoints_of
from rankthree.features.motion import places_of, with_flow, with_neighbours
from rankthree.features.neighbours import largest_products
from rankthree.features.picture import Picture, similarities
from rankthree.features.templates import transferred
from tests import renders

GRAY = renders.texture((240, 320)).astype(np.uint8)
GRID = np.mgrid[100:221:20, 80:161:20].reshape(2, -1).T.astype(float)


def picture(warp=None, gain=1.0):
    gray = GRAY if warp is None else cv2.warpAffine(GRAY, warp, (320, 240), flags=cv2.INTER_CUBIC)
    return Picture.of((gain * gray).astype(np.uint8), None, lambda xy: xy)


def test_blur(rng):
    source, weights = rng.random((9, 32), np.float32), np.float32([0.4, 0.2, 0.1])
    out, difference = np.empty((2, 9, 32), np.float32)
    blur(source, weights, np.zeros((1, 64), np.float32), out, difference)
    both = np.r_[weights[:0:-1], weights]
    np.testing.assert_allclose(out, ndimage.convolve(source, np.outer(both, both), mode="nearest"), atol=1e-6)
    np.testing.assert_allclose(difference, out - source, atol=1e-6)


def test_corner_strength():
    gray, out = GRAY[:30, :50].copy(), np.empty((24, 32), np.float32)
    peaks.corner_strength(gray, np.zeros((3, 48), np.float32), out)
    slopes = np.gradient(gray.astype(float))
    tensor = np.array([[ndimage.uniform_filter(a * b, 5) for a in slopes] for b in slopes]).transpose(2, 3, 0, 1)
    values = np.linalg.eigvalsh(tensor)[3:27, 3:35]
    np.testing.assert_allclose(out, np.maximum(values[..., 0] - peaks.EDGE_SHARE * values.mean(axis=2), 0), atol=0.01)


@pytest.mark.parametrize("layers", [1, 4])
def test_peaks(layers, rng):
    stack = ndimage.gaussian_filter(rng.standard_normal((layers, 40, 45)), (0.5, 1.5, 1.5)).astype(np.float32)
    is_peak = (abs(stack) == ndimage.maximum_filter(abs(stack), 3)) & (abs(stack) > 0.1)
    inner = is_peak[1:-1, 1:-1, 1:-1] if layers > 1 else is_peak[:, 1:-1, 1:-1]
    found = find_peaks(stack, 0.1)
    assert len(found) > 10
    assert (
        found[:, [peaks.LAYER, peaks.Y, peaks.X]].round().tolist()
        == np.add(np.argwhere(inner), [layers > 1, 1, 1]).tolist()
    )


@pytest.mark.parametrize(("queries", "targets"), [(70, 33), (1, 2), (0, 5)])
def test_largest_products(queries, targets, rng):
    a, b = rng.random((queries, 7), np.float32), rng.random((targets, 7), np.float32)
    nearest, products = largest_products(a, b), a @ b.T
    np.testing.assert_array_equal(nearest.rows, products.argmax(axis=1))
    np.testing.assert_allclose([nearest.second, nearest.best], np.sort(products)[:, -2:].T, rtol=1e-5)


def test_the_forest_finds_connected_components(rng):
    first, second = rng.integers(0, 300, (2, 200))
    forest = Forest(300)
    forest.join(first, second)
    labels = csgraph.connected_components(coo_array((np.ones(200), (first, second)), (300, 300)))[1]
    np.testing.assert_array_equal(np.unique(forest.roots(np.arange(300)), return_inverse=True)[1], labels)


def test_flow_and_neighbours_find_a_shift():
    warps, shift = similarities(GRID, 1.0), np.array([7.3, -4.6])
    flowed = with_flow(warps, picture(), picture(np.column_stack([np.eye(2), shift]), gain=0.6))
    assert np.median(abs(flowed[:, :, 2] - GRID - shift)) < 0.2
    moves = np.where(GRID[:, :1] < 160, shift, -shift)
    xy = np.array([[105.0, 110], [215, 110]])
    carried = with_neighbours(similarities(xy, 1.0), places_of(xy), places_of(GRID), moves)
    np.testing.assert_allclose(carried[:, :, 2], [xy[0] + shift, xy[1] - shift], atol=0.1)


def test_alignment_finds_an_affine_warp():
    warp = np.array([[1.05, 0.12, -20], [-0.08, 0.93, 22]])
    truth = GRID @ warp[:, :2].T + warp[:, 2]
    source, target = picture().pyramid, picture(warp, gain=0.6).pyramid
    found, misfits = transferred(source, similarities(GRID, 1.0), target, similarities(truth + 0.7, 1.0))
    assert misfits.max() < 1
    assert np.median(abs(found[:, :, 2] - truth)) < 0.03
    np.testing.assert_allclose(np.median(found[:, :, :2], axis=0), warp[:, :2], atol=0.02)


def test_descriptors_survive_a_turn_and_a_change_of_scale():
    warp = cv2.getRotationMatrix2D((160, 120), 130, 1.5)
    one, other = (keypoints_of(each, BlobFinder()(each, 150_000), 500) for each in (picture(), picture(warp)))
    nearest = largest_products(other.unit_descriptors(slice(None)), one.unit_descriptors(slice(None)))
    is_right = np.hypot(*(one.xy[nearest.rows] @ warp[:, :2].T + warp[:, 2] - other.xy).T) < 2
    assert is_right.mean() > 0.3
    change = np.median(other.axes[is_right] / one.axes[nearest.rows[is_right]])
    assert abs(change - 1.5 * np.exp(-1j * np.radians(130))) < 0.1
