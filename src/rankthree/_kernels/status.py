"""How a problem ended, and what became of a track."""

from enum import IntEnum


class Status(IntEnum):
    """`OK` and `RANK_DEFICIENT` come with an answer; the others have none."""

    OK = 0
    RANK_DEFICIENT = 1
    NOT_FINITE = 2
    NOT_CONVERGED = 3
    DEGENERATE = 4


class TrackStatus(IntEnum):
    """Whether the fit kept a track, and why not."""

    USED = 0
    TOO_FEW_VIEWS = 1
    NO_PARALLAX = 2
    OUTLIER = 3
