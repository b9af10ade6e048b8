"""Could a picture be a true perspective view?"""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..linalg.null_vector import null_vector
from ..linalg.records import Record
from .fitting import shaped, unit
from .vanishing import misses, normalized_ends, vanishing_point

FALSE_ALARMS = 0.0075  # for a whole picture, shared among its tests


@dataclass(frozen=True, eq=False)
class PerspectiveCheck(Record):
    """The result of `check_perspective`.

    Attributes:
        findings: A sentence for each test that failed.
        status: Always `Status.OK`, since input that cannot be tested raises.

    Examples:
        >>> import rankthree as r3
        >>> edges = [[[0, 0], [200, 50]], [[0, 200], [200, 150]], [[0, 100], [200, 130]]]
        >>> check = r3.geometry.check_perspective({"edges": edges})
        >>> check.consistent, check.findings[0].split(":")[0]
        (False, "the 3 segments of group 'edges' do not meet in one point")
    """

    findings: tuple[str, ...]

    @property
    def consistent(self) -> bool:
        """Whether every test passed."""
        return not self.findings


@dataclass(frozen=True)
class _Test:
    failure: str  # what to say if it fails
    squares: float  # of the moves of the segments' ends that would mend it
    freedom: int


def check_perspective(
    groups: Sequence[ArrayLike] | Mapping[Any, ArrayLike],
    *,
    coplanar: Iterable[Iterable[Hashable]] = (),
    noise: float = 1.0,
) -> PerspectiveCheck:
    """Test, by χ², whether the lines in one picture agree with a true perspective view.

    Segments that are parallel in the scene must meet in one vanishing point, and directions that lie in
    one plane must have collinear vanishing points. A test needs three segments, or three groups, to fail.

    Args:
        groups: A list or dictionary of groups. Each holds segments, (N, 2, 2) as (segment, end, xy), that
            should be parallel in the scene.
        coplanar: Each entry lists groups, by index or by key, that should lie in one plane.
        noise: The standard deviation of each coordinate of each end, in pixels.

    Returns:
        Whether the picture is `consistent`, and the `findings` if it is not.

    Examples:
        >>> import rankthree as r3
        >>> rails = [[[0, 0], [200, 50]], [[0, 200], [200, 150]], [[0, 100], [200, 100]]]
        >>> r3.geometry.check_perspective([rails]).consistent
        True
    """
    from scipy.special import chdtri

    if not 0 < noise < math.inf:
        raise ValueError(f"noise must be a positive number of pixels, not {noise}")
    named = groups.items() if isinstance(groups, Mapping) else enumerate(groups)
    segments = {name: _checked_group(name, group) for name, group in named}
    planes = [_checked_plane(plane, segments) for plane in coplanar]
    fits = {}
    for name, group in segments.items():
        try:
            fits[name] = vanishing_point(group)
        except ValueError as error:
            raise ValueError(f"group {name!r}: {error}") from None

    squares = {name: 2 * len(segments[name]) * fit.rms**2 for name, fit in fits.items()}
    tests = [
        _Test(f"the {len(group)} segments of group {name!r} do not meet in one point", squares[name], len(group) - 2)
        for name, group in segments.items()
    ]
    for plane in planes:
        if len(plane) > 2:
            on_one_line = _collinear_squares([segments[name] for name in plane], [fits[name].point for name in plane])
            failure = f"the vanishing points of groups {', '.join(map(repr, plane))} are not collinear"
            tests.append(_Test(failure, on_one_line - sum(squares[name] for name in plane), len(plane) - 2))
    tests = [test for test in tests if test.freedom > 0]

    findings = []
    for test in tests:
        limit = chdtri(test.freedom, FALSE_ALARMS / len(tests))
        if test.squares > limit * noise**2:
            findings.append(
                f"{test.failure}: that would take {math.sqrt(test.squares / test.freedom):.3g} px of noise, not "
                f"{noise:g} (χ² = {test.squares / noise**2:.1f}, where up to {limit:.1f} would pass)"
            )
    return PerspectiveCheck(tuple(findings), status=Status.OK)


def _checked_group(name: Hashable, group: ArrayLike) -> Array:
    segments = shaped(group, f"group {name!r}", "N", 2, 2).astype(np.float64)
    if segments.ndim != 3:
        raise ValueError(f"group {name!r} must have shape (N, 2, 2), not {segments.shape}; check one picture at a time")
    return segments[(segments[:, 0] != segments[:, 1]).any(axis=1)]


def _checked_plane(plane: Iterable[Hashable], groups: Mapping[Any, Array]) -> list[Hashable]:
    if isinstance(plane, str) or not isinstance(plane, Iterable):
        raise ValueError(f"each entry of coplanar must list groups, as in coplanar=[(0, 1, 2)], not be {plane!r}")
    names = list(dict.fromkeys(name.item() if isinstance(name, np.generic) else name for name in plane))
    if unknown := [name for name in names if name not in groups]:
        raise ValueError(f"coplanar names group {unknown[0]!r}, but the groups are {list(groups)}")
    return names


def _collinear_squares(groups: list[Array], points: list[Array]) -> float:
    """The least squared moves of all ends that put the groups' vanishing points on one line."""
    from scipy.optimize import least_squares

    (all_ends,), (center,), (spread,) = normalized_ends(np.concatenate(groups)[None])
    sizes = [len(group) for group in groups]
    ends = np.split(all_ends, np.cumsum(sizes)[:-1])
    points = [np.append((point[:2] - point[2] * center) / spread, point[2]) for point in points]

    def residuals(parameters: Array, axes: Array) -> Array:
        """Two parameters tilt the plane of the first two `axes`, and the others are angles within it."""
        plane, angles = axes[:2] + np.outer(parameters[:2], axes[2]), np.repeat(parameters[2:], sizes)
        return misses(all_ends[:, None], np.column_stack([np.cos(angles), np.sin(angles)]) @ plane)[0][:, 0]

    def start(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        axes = np.linalg.svd(unit(np.array(pair)))[2]
        within = [null_vector(np.cross(group[:, 0], group[:, 1]) @ axes[:2].T).x for group in ends]
        return np.array([0, 0, *(math.atan2(y, x) for x, y in within)]), axes

    # The line through the two best known points is a good start, and its cost tells which those are.
    starts = sorted(map(start, itertools.combinations(points, 2)), key=lambda s: float(np.square(residuals(*s)).sum()))
    fits = [least_squares(residuals, first, args=(axes,), method="lm") for first, axes in starts[:2]]
    return 2 * spread**2 * min(fit.cost for fit in fits)
