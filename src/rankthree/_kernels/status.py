"""How a problem ended, and what became of a track."""

from enum import IntEnum


class Status(IntEnum):
    """How one problem of a batch ended. `OK` and `RANK_DEFICIENT` come with an answer; the others have none.

    Attributes:
        OK: It was solved.
        RANK_DEFICIENT: It was solved, but other answers fit as well.
        NOT_FINITE: The input holds NaN or infinity, a weight is negative, or the answer overflows.
        NOT_CONVERGED: An iteration reached its limit.
        DEGENERATE: There is no solution of the kind that was asked for.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> fit = r3.lstsq(np.eye(2), [[1, 2], [1, np.nan]])
        >>> [r3.Status(status).name for status in fit.status]
        ['OK', 'NOT_FINITE']
    """

    OK = 0
    RANK_DEFICIENT = 1
    NOT_FINITE = 2
    NOT_CONVERGED = 3
    DEGENERATE = 4


class TrackStatus(IntEnum):
    """Whether a track has a point, and why not.

    Attributes:
        USED: It has one.
        TOO_FEW_VIEWS: It is seen in under two placed frames.
        NO_PARALLAX: The views leave its depth open.
        OUTLIER: It does not fit the rigid scene. It may belong to another body.
        STILL: It is fixed in the picture while the scene moves, as a logo or a turntable's background is.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> xy = synthetic.scene().xy
        >>> xy[25:, 7] += 20
        >>> r3.TrackStatus(r3.factorize(xy).track_status[7]).name
        'OUTLIER'
    """

    USED = 0
    TOO_FEW_VIEWS = 1
    NO_PARALLAX = 2
    OUTLIER = 3
    STILL = 4
