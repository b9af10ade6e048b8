"""The models of lenses. A camera's `LENS_MODEL` is a place in this list, and its lanes may differ in it."""

from typing import Any

from .._kernels.runtime.jit import inline
from .._kernels.runtime.simd import any_lane, where
from .fisheye import FISHEYE
from .pinhole import PINHOLE

LENS_MODELS = PINHOLE, FISHEYE

MODEL_NAMES = [model.name for model in LENS_MODELS]


def _chosen_among(steps: list[Any]) -> Any:
    """A step that takes the model first. Only the first model costs anything where the others are not in use."""
    *earlier, last = steps
    code = len(earlier)

    @inline
    def only(_: float, what: Any, rho: float, x: float, y: float) -> Any:
        return last(what, rho, x, y)

    if not earlier:
        return only
    otherwise = _chosen_among(earlier)

    @inline
    def either(model: float, what: Any, rho: float, x: float, y: float) -> Any:
        found = otherwise(model, what, rho, x, y)
        if any_lane(model == code):
            return where(model == code, last(what, rho, x, y), found)
        return found

    return either


distort = _chosen_among([model.distort for model in LENS_MODELS])
by_coefficient = _chosen_among([model.by_coefficient for model in LENS_MODELS])
invert = _chosen_among([model.invert for model in LENS_MODELS])
