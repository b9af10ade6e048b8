import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rankthree import geometry as g

CAMERA = g.Camera(
    [[800, 0, 400], [0, 800, 300], [0, 0, 1]],
    Rotation.from_euler("yx", [35, 25], degrees=True).as_matrix(),
    [0, 0, 6.5],
)


def cube_edges(center, degrees):
    """Three groups of four edges, of a cube about 160 px wide."""
    edges = [
        [np.roll([[-0.5, a, b], [0.5, a, b]], axis, axis=1) for a, b in itertools.product([-0.5, 0.5], repeat=2)]
        for axis in range(3)
    ]
    return CAMERA.project(np.array(edges) @ Rotation.from_euler("y", degrees, degrees=True).as_matrix().T + center)


def two_cubes(degrees):
    return np.concatenate([cube_edges([-1, 0, 0], 0), cube_edges([1, 0, 0], degrees)], axis=1)


def floor_groups(count, size, rng, lift=0.0):
    angles = np.arange(count) * np.pi / count
    directions = np.column_stack([np.cos(angles), np.where(angles > 0, 0, lift), np.sin(angles)])
    starts = rng.uniform(-2, 2, (count, size, 3)) * [1, 0, 1]
    return CAMERA.project(np.stack([starts, starts + 1.5 * directions[:, None]], axis=2))


def alarm_rate(draw, rng, trials, noise=1.0, **options):
    pictures = (draw() for _ in range(trials))
    return np.mean(
        [
            not g.check_perspective(p + rng.normal(0, noise, p.shape), noise=noise, **options).consistent
            for p in pictures
        ]
    )


def test_true_drawings_seldom_raise_an_alarm(rng):
    assert alarm_rate(lambda: two_cubes(0), rng, 200, noise=2.0) < 0.02
    assert alarm_rate(lambda: floor_groups(20, 4, rng), rng, 60) < 0.02
    assert alarm_rate(lambda: floor_groups(4, 2, rng), rng, 100, coplanar=[range(4)]) < 0.02


@pytest.mark.parametrize(("degrees", "least", "most"), [(0, 0.002, 0.01), (5, 0.97, 1)])
def test_alarm_rates_on_two_cubes(degrees, least, most, rng):
    picture = two_cubes(degrees)
    assert least <= alarm_rate(lambda: picture, rng, 1000) <= most


def test_findings_say_what_fails_and_by_how_much(rng):
    check = g.check_perspective(dict(zip("xyz", two_cubes(10), strict=True)))
    assert [finding.split("'")[1] for finding in check.findings] == ["x", "z"]
    assert "px of noise, not 1" in check.findings[0]
    (finding,) = g.check_perspective(floor_groups(3, 6, rng, lift=0.3), coplanar=[(0, 1, 2)]).findings
    assert "groups 0, 1, 2 are not collinear" in finding


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (two_cubes(0), {"noise": 0}, "noise must be"),
        (two_cubes(0), {"coplanar": [0, 1, 2]}, "must list groups"),
        (two_cubes(0), {"coplanar": [(0, 1, 5)]}, "names group 5"),
        (two_cubes(0)[:, :1], {}, "group 0: too few"),
        (two_cubes(0)[0], {}, "group 0 must have shape"),
    ],
)
def test_bad_input(groups, options, message):
    with pytest.raises(ValueError, match=message):
        g.check_perspective(groups, **options)
