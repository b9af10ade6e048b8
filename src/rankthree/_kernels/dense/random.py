"""Random numbers for routines, by Steele, Lea and Flood's SplitMix64."""

import math

import numpy as np

from ..runtime.jit import compact
from ..runtime.structs import struct

_GAMMA, _FIRST, _SECOND = map(np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


@struct
class Random:
    state: int

    @classmethod
    def seeded(cls, seed: int | None) -> "Random":
        return cls(int(np.random.SeedSequence(seed).generate_state(1)[0]))

    def generator(self) -> np.random.Generator:
        """For NumPy code. It takes a draw, so the next one differs."""
        generator = np.random.default_rng(self.state % 2**64)
        self.state = int(generator.integers(2**63))
        return generator


@compact
def uniform(random: Random) -> float:
    """In [0, 1)."""
    bits = np.uint64(random.state) + _GAMMA
    random.state = int(np.int64(bits))
    bits = (bits ^ bits >> np.uint64(30)) * _FIRST
    bits = (bits ^ bits >> np.uint64(27)) * _SECOND
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@compact
def random_sign(random: Random) -> float:
    return math.copysign(1.0, uniform(random) - 0.5)


@compact
def normal(random: Random) -> float:
    """By Box and Muller's method."""
    return math.sqrt(-2 * math.log(1 - uniform(random))) * math.cos(2 * math.pi * uniform(random))
