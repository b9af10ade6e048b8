"""How far a reconstruction is from the truth."""

import numpy as np

from .._kernels.runtime.jit import Array


def rotation_errors(rotations: Array, truth: Array) -> Array:
    """Each camera's angle from its true rotation, in degrees, after the best turn of the world.

    Args:
        rotations: (F, 3, 3), world to camera. A frame that is NaN stays NaN.
        truth: The same shape.

    Examples:
        >>> from rankthree import synthetic
        >>> truth = synthetic.scene().rotations
        >>> bool(synthetic.rotation_errors(truth @ truth[9], truth).max() < 1e-9)
        True
    """
    u, _, vt = np.linalg.svd(np.nansum(rotations.mT @ truth, axis=0))
    turned = rotations @ (u * [1, 1, np.linalg.det(u @ vt)]) @ vt
    return np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(turned - truth, axis=(1, 2)) / np.sqrt(8), 1)))
