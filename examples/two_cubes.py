"""Two cubes that claim to be parallel, and the lines that prove they are not: `python examples/two_cubes.py`."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import geometry

view = Rotation.from_euler("yx", [40, 20], degrees=True).as_matrix()
camera = geometry.Camera([[500, 0, 0], [0, 500, 0], [0, 0, 1]], view, [0, 0, 4])
along_x = np.array([[[-0.5, y, z], [0.5, y, z]] for y, z in itertools.product([-0.5, 0.5], repeat=2)])
edges = np.stack([np.roll(along_x, axis, axis=-1) for axis in range(3)])  # (direction, edge, end, xyz)


def cube(center, degrees):
    turn = geometry.rotation(Rotation.from_euler("y", degrees, degrees=True))
    return camera.project(r3.transform(geometry.compose(turn, geometry.translation(center)), edges))


cubes = cube([-0.8, 0, -0.6], 0), cube([0.8, 0, 0.6], 7)
check = geometry.check_perspective(dict(zip(["width", "height", "depth"], np.concatenate(cubes, axis=1), strict=True)))
print(*check.findings, sep="\n")

_, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
for segments, color in zip(cubes, ["C0", "C1"], strict=True):
    axes.plot(*segments.reshape(-1, 2, 2).T, color=color, linewidth=2)
    for group in segments[[0, 2]]:
        point = geometry.from_homogeneous(geometry.vanishing_point(group).point)
        axes.plot(*np.stack([group[:, 0], np.tile(point, (4, 1))], axis=1).T, color=color, linewidth=0.5)
        axes.plot(*point, "o", color=color)
axes.set(aspect="equal", title="Parallel edges would share their vanishing points")
axes.invert_yaxis()
axes.set_axis_off()
plt.savefig("two_cubes.png", dpi=90)
