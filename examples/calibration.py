"""Calibrate a camera from two chequered walls, and draw the residuals: `python examples/calibration.py`."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

from rankthree import calibration, geometry

grid = np.mgrid[1:7, -3:4].reshape(2, -1).T
points = np.concatenate([np.insert(grid, 2, 0, axis=1), np.insert(grid[:, ::-1], 0, 0, axis=1)])
turn = Rotation.from_euler("yx", [135, 20], degrees=True).as_matrix()
truth = geometry.Camera([[900, 0, 320], [0, 900, 240], [0, 0, 1]], turn, [0, 0, 20])
pixels = truth.project(points) + np.random.default_rng(0).normal(0, 0.5, (len(points), 2))

fit = calibration.calibrate_camera(points, pixels)
residuals = pixels - fit.camera.project(points)

_, axes = plt.subplots(figsize=(6, 4.6), layout="constrained")
axes.plot(*pixels.T, ".", color="0.3")
axes.quiver(*pixels.T, *residuals.T, angles="xy", scale_units="xy", scale=1 / 20, color="C3", width=0.004)
axes.set(xlim=(0, 640), ylim=(520, 0), aspect="equal", xlabel="x (px)", ylabel="y (px)")
axes.set_title(f"Residuals × 20. RMS {fit.rms:.2f} px, focal length {fit.camera.K[0, 0]:.0f} (true 900)", size=11)
plt.savefig("calibration.png", dpi=90)
