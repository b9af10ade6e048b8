"""`perspectiveTransform` as in OpenCV."""

from typing import Any

import numpy as np

from ..linalg.transform import ONE_SET, c_ordered, run_transform
from ._calls import DROP_INS

__all__ = ["perspectiveTransform"]

TRANSFORM = DROP_INS["cv2.perspectiveTransform"]

_DOUBLE = np.dtype(np.float64)
_POINT_TYPES = _DOUBLE, np.dtype(np.float32)


def perspectiveTransform(src: Any, m: Any, dst: Any = None) -> Any:
    """Transform points, as `cv2.perspectiveTransform` does.

    Unlike OpenCV, which gives zeros for a NaN point or a tiny w, it always divides by w.

    Args:
        src: Float32 or float64 points, (height, width, D).
        m: The matrix, (E+1, D+1).
        dst: An array for the result. It is ignored unless it has the result's shape and dtype.

    Returns:
        The mapped points, (height, width, E).

    Examples:
        >>> import numpy as np
        >>> from rankthree.compat.cv2 import perspectiveTransform
        >>> perspectiveTransform(np.array([[[1.0, 2.0]]]), np.diag([2.0, 3.0, 1.0]))
        array([[[2., 6.]]])
    """
    if type(src) is type(m) is np.ndarray and src.ndim == 3 and m.ndim == 2 and src.dtype in _POINT_TYPES:
        (height, width, before), (rows, columns) = src.shape, m.shape
        if src.size and columns == before + 1 and rows > 2 and m.dtype.char in "dfil":
            result = np.empty((height, width, rows - 1), src.dtype)
            matrix, points = np.ascontiguousarray(m, _DOUBLE), c_ordered(src)
            if dst is not None and _can_take(dst, result):
                result, points = dst, points.copy() if np.may_share_memory(dst, points) else points
            run_transform((height * width, before, rows - 1), matrix, points, ONE_SET, result)
            TRANSFORM.kernels += 1
            return result
    return TRANSFORM.hand_over()(src, m, dst)


def _can_take(dst: Any, result: Any) -> bool:
    """OpenCV ignores a `dst` of another shape or type."""
    return type(dst) is np.ndarray and dst.flags.carray and (dst.shape, dst.dtype) == (result.shape, result.dtype)
