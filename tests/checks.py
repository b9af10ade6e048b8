"""Assertions that several test modules share."""

import dataclasses

import numpy as np

from rankthree.scene.model import Solution


def assert_agree(model, expected, tolerance=1e-5):
    """In everything that the fit decides."""
    assert (model.model, model.others) == (expected.model, expected.others)
    for name in set(Solution._fields) - {"model", "others"}:
        found, wanted = getattr(model, name), getattr(expected, name)
        if name in ("more_lenses", "lens_of_frame") and isinstance(wanted, list):
            found, wanted = ([np.size(item) for item in items] for items in (found, wanted))
        if name == "lens":
            found, wanted = (lens and lens_numbers(lens) for lens in (found, wanted))
        assert (found is None) == (wanted is None), name
        if wanted is not None:
            np.testing.assert_allclose(found, wanted, atol=tolerance, err_msg=name)


def lens_numbers(lens):
    """Of a lens, or of each in a batch's list."""
    if isinstance(lens, list):
        return np.hstack([lens_numbers(each) if each else np.nan for each in lens])
    fields = dataclasses.asdict(lens) | {"model": lens.model == "fisheye"}
    return np.hstack(list(fields.values()))


def check_residuals(model, tracks):
    """The figures of a result describe its own points and cameras."""
    squares = np.square(tracks.to_array() - model.project())
    np.testing.assert_allclose(np.nanmean(model.residuals(tracks) ** 2), np.nanmean(squares))
    squares[*model.rejected.T] = np.nan
    np.testing.assert_allclose(model.rms, np.sqrt(np.nanmean(squares)), rtol=1e-8)
    by_frame, by_track = np.nanmean(squares[model.placed], axis=(1, 2)), np.nanmean(squares[:, model.used], axis=(0, 2))
    np.testing.assert_allclose(model.frame_rms[model.placed], np.sqrt(by_frame), rtol=1e-8)
    np.testing.assert_allclose(model.track_rms[model.used], np.sqrt(by_track), rtol=1e-6)
    np.testing.assert_array_equal(np.isnan(model.points).any(axis=1), ~model.used)
    if model.model != "tripod":
        np.testing.assert_allclose(model.points[model.used].mean(axis=0), 0, atol=1e-9)


def finite_differences(function, steps):
    """The Jacobian at zero of a function of a vector, by central differences with a step for each of its items."""
    return np.column_stack([(function(step) - function(-step)).ravel() / (2 * step.sum()) for step in np.diag(steps)])


def assert_is_jacobian(jacobian, function, steps):
    """Each column is held to its own size."""
    expected = finite_differences(function, steps)
    sizes = np.linalg.norm(expected, axis=0) + 1e-300
    np.testing.assert_allclose(jacobian / sizes, expected / sizes, atol=1e-6)
