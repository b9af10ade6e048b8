import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rankthree as r3

solvers = pytest.mark.parametrize("solve", [r3.lstsq, r3.nnls])
DESIGN = np.vander(np.arange(6.0), 2)
NAMED = xr.DataArray(DESIGN, dims=("time", "term"))


@pytest.fixture
def truth(rng):
    return rng.uniform(1, 2, (4, 6, 2))


@pytest.fixture
def cube(truth):
    """As many columns as times."""
    return xr.DataArray(np.moveaxis(truth @ DESIGN.T, -1, 0), dims=("time", "y", "x"))


@solvers
def test_the_fit_runs_along_the_named_rows(solve, cube, truth):
    np.testing.assert_allclose(solve(NAMED, cube).x, truth)
    np.testing.assert_allclose(solve(NAMED, cube.transpose("y", "time", "x").chunk(y=2)).x, truth)
    cube[2] = np.nan
    np.testing.assert_allclose(solve(NAMED, cube, weights=cube.notnull()).x, truth)
    np.testing.assert_allclose(solve(DESIGN, cube, weights=cube[:, 0, 0].notnull()).x, truth)


def test_names_that_leave_no_doubt_are_not_needed(cube, truth):
    np.testing.assert_allclose(r3.lstsq(DESIGN, cube[..., :5].transpose(..., "time")).x, truth[:, :5])
    np.testing.assert_allclose(r3.lstsq(xr.DataArray(DESIGN), xr.DataArray(truth @ DESIGN.T)).x, truth)
    np.testing.assert_allclose(r3.lstsq(DESIGN, pd.DataFrame(truth[:, 0] @ DESIGN.T)).x, truth[:, 0])


@solvers
def test_doubt_is_an_error(solve, cube):
    times = np.arange(6)
    for a, b, weights, message in [
        (DESIGN, cube, None, "along which of them"),
        (DESIGN.tolist(), cube[..., :5], None, "along which of them"),
        (NAMED.rename(time="t"), cube, None, "along which of them"),
        (DESIGN, cube.values.T.swapaxes(0, 1), cube, "along which of them"),
        (NAMED.T, cube, None, "transpose A"),
        (NAMED.expand_dims(x=6, axis=1), cube.transpose("y", "x", "time"), None, "transpose both"),
        (NAMED, cube[:, :4, :4], cube[:, :4, :4].transpose("time", "x", "y"), "different places"),
        (NAMED.assign_coords(time=times), cube.assign_coords(time=times[::-1]), None, "different 'time' coordinates"),
        (DESIGN, cube[:, 0].to_pandas(), None, "square table"),
    ]:
        with pytest.raises(ValueError, match=message):
            solve(a, b, weights=weights)


def test_matches_with_their_batch_axes_in_another_order_are_an_error(rng):
    points = xr.DataArray(rng.random((3, 3, 5, 2)), dims=("shot", "frame", "point", "xy"))
    with pytest.raises(ValueError, match="different places"):
        r3.geometry.fit_homography(points, points.transpose("frame", ...))
    with pytest.raises(ValueError, match="different places"):
        r3.transform(xr.DataArray(rng.random((3, 3, 3, 3)), dims=("frame", "shot", "row", "column")), points)
