"""3-D shape, camera motion and the lens from 2-D feature tracks."""

from . import calibration, geometry
from ._kernels.status import Status, TrackStatus
from .io.footage.tracking import track_video
from .io.read import read_tracks
from .linalg.lstsq import LeastSquares, lstsq, pinv
from .linalg.metric import MetricMatrix, metric_matrix
from .linalg.nnls import NonNegative, nnls
from .linalg.null_vector import NullVector, null_vector
from .linalg.records import DegenerateSceneError
from .linalg.svd import TruncatedSVD, truncated_svd
from .linalg.transform import transform
from .pipeline.factorize import factorize, factorize_all
from .pipeline.many import Reconstructions, factorize_many
from .pipeline.reconstruction import Reconstruction
from .pipeline.stream import Stream, StreamFrame, StreamState
from .scene.lens import Lens
from .scene.tracks import Tracks

__version__ = "0.1.0"

__all__ = [
    "DegenerateSceneError",
    "LeastSquares",
    "Lens",
    "MetricMatrix",
    "NonNegative",
    "NullVector",
    "Reconstruction",
    "Reconstructions",
    "Status",
    "Stream",
    "StreamFrame",
    "StreamState",
    "TrackStatus",
    "Tracks",
    "TruncatedSVD",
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
