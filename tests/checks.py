"""Assertions that several test modules share."""

import dataclasses

import numpy as np

from rankthree.scene.model import Solution


def assert_agree(model, expected, tolerance=1e-5):
    """In everything that the fit decides."""
    assert model.model == expected.model
    for name in set(Solution._fields) - {"model"}:
        found, wanted = getattr(model, name), getattr(expected, name)
        if name == "lens":
            found, wanted = (
                np.hstack(dataclasses.astuple(lens)) if np.ndim(lens) == 0 and lens else None
                for lens in (found, wanted)
            )
        assert (found is None) == (wanted is None), name
        if wanted is not None:
            np.testing.assert_allclose(found, wanted, atol=tolerance, err_msg=name)
