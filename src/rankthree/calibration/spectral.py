"""A camera's spectral sensitivities from its responses to known lights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..geometry.fitting import Problems, shaped
from ..linalg.lstsq import lstsq
from ..linalg.nnls import nnls
from ..linalg.pinv import pinv
from ..linalg.records import Record
from ..storage.inputs import real_array

CANDIDATES = np.logspace(-8, 4, 25)  # for the smoothness
STANDARD_ERRORS = 1.0


@dataclass(frozen=True, eq=False)
class SpectralCalibration(Record):
    """The result of `calibrate_spectral`. If the responses were 1-D, there is no axis of channels.

    Attributes:
        sensitivities: A curve for each channel, (..., n, channels).
        rms: The root mean square error of the predicted responses, (..., channels).
        smoothness: The weight of the penalty that was used, (..., channels).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> spectra = np.random.default_rng(0).random((40, 5))  # 40 lights at 5 wavelengths
        >>> fit = r3.calibration.calibrate_spectral(spectra, spectra @ np.ones((5, 3)))
        >>> fit.sensitivities.shape, fit.rms.shape, fit.smoothness.shape
        ((5, 3), (3,), (3,))
    """

    sensitivities: Array
    rms: Any
    smoothness: Any


@np.errstate(all="ignore")
def calibrate_spectral(
    spectra: ArrayLike, responses: ArrayLike, *, nonnegative: bool = True, smoothness: float | str = "auto"
) -> SpectralCalibration:
    """Estimate a camera's spectral sensitivities, so that `spectra @ sensitivities` ≈ `responses`.

    Real spectra are nearly linearly dependent, so a plain least-squares fit oscillates wildly. A penalty
    on the curves' squared second differences keeps them smooth.

    Args:
        spectra: m lights at n evenly spaced wavelengths, (..., m, n).
        responses: The camera's responses to them, (..., m, channels) or (m,).
        nonnegative: Keep the sensitivities at 0 or above.
        smoothness: The penalty's weight. It has no unit: at 1, the penalty's matrix is as large as `spectra`.
            `"auto"` picks it for each channel by leave-one-out cross-validation, and 0 turns it off.

    Returns:
        The `sensitivities`, (..., n, channels), and each channel's `rms` and `smoothness`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> spectra = np.random.default_rng(0).random((40, 5))  # 40 lights at 5 wavelengths
        >>> responses = spectra @ [1, 3, 4, 3, 1]
        >>> r3.calibration.calibrate_spectral(spectra, responses).sensitivities.round(3)
        array([1., 3., 4., 3., 1.])
    """
    automatic = isinstance(smoothness, str)
    if smoothness != "auto" if isinstance(smoothness, str) else not 0 <= smoothness < math.inf:
        raise ValueError(f"smoothness must be 'auto' or a number of at least 0, not {smoothness!r}")
    given = real_array(responses, "responses")
    columns = shaped(given[:, None] if given.ndim == 1 else given, "responses", "m", "channels")
    problems = Problems(2, spectra=shaped(spectra, "spectra", "m", "n"), responses=columns)
    lights, sides = problems.arrays[0], problems.arrays[1].mT
    m, n = lights.shape[1:]
    if n == 0:
        raise ValueError("spectra must have at least one wavelength")
    problems.refuse(m < (3 if automatic else 1), f"too few spectra: there are {m}")
    problems.refuse(~lights.any(axis=(1, 2)), "the spectra are all zero")

    peak = np.abs(lights).max(axis=(1, 2), keepdims=True, initial=0)
    weights = _cross_validate(lights / peak, sides) if automatic else np.full(sides.shape[:2], float(smoothness))
    system = _penalized(lights / peak, weights)
    padded = np.pad(sides, [(0, 0), (0, 0), (0, system.shape[-2] - m)])
    fit = nnls(system, padded) if nonnegative else lstsq(system, padded)
    problems.refuse((fit.status == Status.NOT_CONVERGED).any(axis=1), "the fit did not settle", Status.NOT_CONVERGED)
    problems.refuse(~fit.ok.all(axis=1), "the sensitivities overflow", Status.NOT_FINITE)
    problems.mark_deficient((fit.status == Status.RANK_DEFICIENT).any(axis=1))

    curves = fit.x / peak
    rms = np.hypot.reduce(curves @ lights.mT - sides, axis=-1, initial=0) / np.sqrt(m)
    outputs = curves.mT, rms, weights
    return SpectralCalibration(
        *(problems.output(values[..., 0] if given.ndim == 1 else values, problems.dtype) for values in outputs),
        status=problems.status,
    )


def _penalized(lights: Array, weights: Array) -> Array:
    """For each of k `weights`, (B, k), the lights with the weighted second differences below them."""
    bends = np.diff(np.eye(lights.shape[2]), 2, axis=0)
    factors = np.sqrt(weights * np.square(lights).sum(axis=(1, 2))[:, None] / np.square(bends).sum())
    repeated = np.broadcast_to(lights[:, None], weights.shape + lights.shape[1:])
    return np.concatenate([repeated, factors[..., None, None] * bends], axis=2)


def _cross_validate(lights: Array, sides: Array) -> Array:
    """The smoothest candidate whose leave-one-out residuals, r / (1 − h), are not clearly worse than the best.

    Generalized cross-validation takes all leverages h as equal, which narrow-band lights are far from.
    The best alone is often too rough, as the residuals hardly notice what the spectra cannot see.
    """
    sides, errors = sides / np.abs(sides).max(axis=-1, keepdims=True, initial=1e-300), []
    for candidate in CANDIDATES:
        inverse = pinv(_penalized(lights, np.full((len(lights), 1), candidate)))[:, 0, :, : lights.shape[1]]
        leverages = np.einsum("bmn,bnm->bm", lights, inverse)
        residuals = sides - np.einsum("bmn,bcn->bcm", lights, np.einsum("bnm,bcm->bcn", inverse, sides))
        errors.append(np.square(residuals / (1 - leverages[:, None])))
    squares = np.nan_to_num(errors, nan=np.inf)  # (candidates, B, channels, m)
    best = squares.sum(axis=-1, keepdims=True).argmin(axis=0, keepdims=True)
    excess = squares - np.take_along_axis(squares, best, axis=0)
    as_good = excess.sum(axis=-1) <= STANDARD_ERRORS * np.sqrt(np.square(excess).sum(axis=-1))
    return np.where(as_good, CANDIDATES[:, None, None], CANDIDATES[0]).max(axis=0)
