"""3-D shape, camera motion and the lens from 2-D feature tracks."""

import importlib
from typing import TYPE_CHECKING

from ._kernels.status import Status, TrackStatus
from .linalg.lstsq import LeastSquares, lstsq
from .linalg.pinv import pinv
from .linalg.records import DegenerateSceneError
from .linalg.transform import transform

# The rest is imported on first use, so that a script that only solves least squares starts quickly.
_LATER = {
    ".io.footage.tracking": ["track_video"],
    ".io.read": ["read_tracks"],
    ".linalg.metric": ["MetricMatrix", "metric_matrix"],
    ".linalg.nnls": ["NonNegative", "nnls"],
    ".linalg.null_vector": ["NullVector", "null_vector"],
    ".linalg.svd": ["TruncatedSVD", "truncated_svd"],
    ".pipeline.bundle_adjust": ["Adjustment", "bundle_adjust"],
    ".pipeline.factorize": ["factorize", "factorize_all"],
    ".pipeline.many": ["Reconstructions", "factorize_many"],
    ".pipeline.problem": ["Problem"],
    ".pipeline.reconstruction": ["Reconstruction"],
    ".pipeline.stream": ["Stream", "StreamFrame", "StreamState"],
    ".scene.lens": ["Lens"],
    ".scene.report": ["Stop"],
    ".scene.tracks": ["Tracks"],
}

if TYPE_CHECKING:
    from . import calibration, geometry
    from .io.footage.tracking import track_video
    from .io.read import read_tracks
    from .linalg.metric import MetricMatrix, metric_matrix
    from .linalg.nnls import NonNegative, nnls
    from .linalg.null_vector import NullVector, null_vector
    from .linalg.svd import TruncatedSVD, truncated_svd
    from .pipeline.bundle_adjust import Adjustment, bundle_adjust
    from .pipeline.factorize import factorize, factorize_all
    from .pipeline.many import Reconstructions, factorize_many
    from .pipeline.problem import Problem
    from .pipeline.reconstruction import Reconstruction
    from .pipeline.stream import Stream, StreamFrame, StreamState
    from .scene.lens import Lens
    from .scene.report import Stop
    from .scene.tracks import Tracks
else:

    def __getattr__(name: str) -> object:
        if name in ("calibration", "geometry"):
            return importlib.import_module(f".{name}", __name__)
        for module, names in _LATER.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(module, __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__version__ = "0.1.0"

__all__ = [
    "Adjustment",
    "DegenerateSceneError",
    "LeastSquares",
    "Lens",
    "MetricMatrix",
    "NonNegative",
    "NullVector",
    "Problem",
    "Reconstruction",
    "Reconstructions",
    "Status",
    "Stop",
    "Stream",
    "StreamFrame",
    "StreamState",
    "TrackStatus",
    "Tracks",
    "TruncatedSVD",
    "bundle_adjust",
    "calibration",
    "factorize",
    "factorize_all",
    "factorize_many",
    "geometry",
    "lstsq",
    "metric_matrix",
    "nnls",
    "null_vector",
    "pinv",
    "read_tracks",
    "track_video",
    "transform",
    "truncated_svd",
]
