"""How a problem ended."""

from enum import IntEnum


class Status(IntEnum):
    """`OK` and `RANK_DEFICIENT` come with an answer; the others have none."""

    OK = 0
    RANK_DEFICIENT = 1
    NOT_FINITE = 2
    NOT_CONVERGED = 3
    DEGENERATE = 4
