"""The axes and the unit in which a model goes to other 3-D programs."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...linalg.similarity import Similarity
from ...scene.model import Model
from . import views
from .upright import upright

RADIUS = 5.0  # that the scene and its cameras get, since a model has no true size

# From right, down and away.
Y_DOWN = np.eye(3)
Z_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def to_world(model: Model, axes: Array) -> Similarity:
    """It stands the scene upright about the origin. A model that the user has aligned stays as it is."""
    if model.is_aligned:
        return Similarity(np.eye(3), 1.0, np.zeros(3))
    rotation, scale = axes @ upright(model), RADIUS / views.reach(model)
    return Similarity(rotation, scale, -scale * rotation @ views.Bounds.of(model).middle)
