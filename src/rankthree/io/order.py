"""The order of frames that have names."""

import itertools
import re
from collections.abc import Sequence

# A hyphen after a letter or a digit only separates, as in img-3 or 2020-01-15. After anything else it is a sign.
_NUMBER = re.compile(r"((?:(?<![^\W_])[-+])?\d+(?:\.\d+)?)")
_DECIMALS = re.compile(r"\d\.\d+")


def in_order(names: Sequence[str]) -> list[str]:
    """By the numbers in them, which may have signs and decimals: tilt_-30, tilt_-2.5, tilt_0, tilt_10.

    Raises if a point seems to join two counters instead, as 1.1 and 1.10 are.
    """
    ordered = sorted(names, key=lambda name: (_key(name), name))
    for first, second in itertools.pairwise(ordered):
        if _key(first) == _key(second) and _DECIMALS.findall(first) != _DECIMALS.findall(second):
            raise ValueError(f"the order of {first} and {second} is not clear; give their numbers equal lengths")
    return ordered


def pattern_of(name: str) -> str:
    """What is left of a name without its numbers."""
    return _NUMBER.sub("0", name.casefold())


def _key(name: str) -> tuple[str | float | int, ...]:
    parts = _NUMBER.split(name.casefold())
    return tuple((float(part) if "." in part else int(part)) if k % 2 else part for k, part in enumerate(parts))
