import numpy as np
import pytest

import rankthree as r3
from rankthree.calibration import calibrate_spectral


def bumps(centers, widths):
    return np.exp(-0.5 * ((np.linspace(400, 700, 31) - np.c_[centers]) / np.c_[widths]) ** 2)


def error(found, truth):
    return (np.linalg.norm(found - truth, axis=0) / np.linalg.norm(truth, axis=0)).max()


def test_smoothing_tames_a_fit_that_oscillates(rng):
    spectra, truth = bumps(rng.uniform(380, 720, 150), rng.uniform(20, 60, 150)), bumps([460, 540, 610], [30] * 3).T
    responses = spectra @ truth * rng.normal(1, 0.01, (150, 3))
    assert error(calibrate_spectral(spectra, responses, nonnegative=False, smoothness=0).sensitivities, truth) > 1
    fit = calibrate_spectral(spectra, responses)
    assert error(fit.sensitivities, truth) < 0.1
    assert fit.sensitivities.min() >= 0
    one = calibrate_spectral(spectra, responses[:, 1], smoothness=fit.smoothness[1])
    np.testing.assert_allclose(one.sensitivities, fit.sensitivities[:, 1], atol=1e-10, rtol=0)

    batch = calibrate_spectral([spectra, spectra * np.nan], responses)
    np.testing.assert_allclose(batch.sensitivities[0], fit.sensitivities, atol=1e-10, rtol=0)
    assert batch.status.tolist() == [r3.Status.OK, r3.Status.NOT_FINITE]


@pytest.mark.parametrize(("nonnegative", "rms"), [(False, [7.4110, 5.3863, 3.8726]), (True, [12.885, 9.014, 7.084])])
def test_published_residuals(nonnegative, rms, data):
    spectra, responses = (np.loadtxt(data / "spectral" / f"{name}.txt") for name in ("light_spectra", "responses"))
    fit = calibrate_spectral(spectra, responses, nonnegative=nonnegative, smoothness=0)
    np.testing.assert_allclose(fit.rms, rms, rtol=1e-4)


def test_real_sensors_are_recovered_in_any_units(data, rng):
    spectra, truth = (np.loadtxt(data / "spectral" / f"{name}.txt") for name in ("light_spectra", "rgb_sensors"))
    responses = spectra @ truth * rng.normal(1, 0.01, (12, len(spectra), 3))
    curves = calibrate_spectral(spectra, responses).sensitivities
    errors = [error(draw, truth) for draw in curves]
    assert np.median(errors) < 0.05
    assert max(errors) < 0.11
    assert error(calibrate_spectral(spectra * 1e12, responses[0] * 1e-9).sensitivities * 1e21, curves[0]) < 1e-9


@pytest.mark.parametrize(
    ("spectra", "options", "message"),
    [
        (np.eye(5), {"smoothness": -1}, "smoothness must"),
        (np.eye(5), {"smoothness": "gcv"}, "smoothness must"),
        (np.eye(4), {}, "equally many"),
        (np.zeros((5, 4)), {}, "all zero"),
    ],
)
def test_bad_input(spectra, options, message):
    with pytest.raises(ValueError, match=message):
        calibrate_spectral(spectra, np.ones((5, 3)), **options)
