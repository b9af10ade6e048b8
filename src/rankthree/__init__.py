"""3-D shape and camera motion from 2-D feature tracks, by Tomasi–Kanade factorization."""

from ._kernels.status import Status
from .factorization.pipeline import factorize
from .factorization.reconstruction import Reconstruction, TrackStatus
from .factorization.tracks import Tracks
from .io.readers import read_tracks
from .linalg.metric import MetricMatrix, metric_matrix
from .linalg.records import DegenerateSceneError
from .linalg.svd import TruncatedSVD, truncated_svd

__version__ = "0.1.0"

__all__ = [
    "DegenerateSceneError",
    "MetricMatrix",
    "Reconstruction",
    "Status",
    "TrackStatus",
    "Tracks",
    "TruncatedSVD",
    "factorize",
    "metric_matrix",
    "read_tracks",
    "truncated_svd",
]
