"""Recover three sensitivity curves under each option: `python examples/spectral.py`."""

import matplotlib.pyplot as plt
import numpy as np

from rankthree import calibration

rng = np.random.default_rng(0)
wavelengths = np.linspace(400, 700, 41)


def bumps(centers, widths):
    return np.exp(-0.5 * ((wavelengths - np.c_[centers]) / np.c_[widths]) ** 2)


truth = bumps([610, 540, 460], [28, 35, 25]).T
spectra = bumps(rng.uniform(380, 720, 200), rng.uniform(6, 60, 200))
responses = spectra @ truth * rng.normal(1, 0.01, (200, 3))

OPTIONS = {
    "plain": {"nonnegative": False, "smoothness": 0},
    "non-negative": {"smoothness": 0},
    "smooth": {"nonnegative": False},
    "both (the default)": {},
}
figure, panels = plt.subplots(2, 2, figsize=(8, 5), sharex=True, layout="constrained")
for axes, (name, options) in zip(panels.flat, OPTIONS.items(), strict=True):
    curves = calibration.calibrate_spectral(spectra, responses, **options).sensitivities
    axes.set_prop_cycle(color=["tab:red", "tab:green", "tab:blue"])
    axes.plot(wavelengths, curves)
    axes.plot(wavelengths, truth, ":", color="black")
    axes.set_title(f"{name}: {np.linalg.norm(curves - truth) / np.linalg.norm(truth):.0%} off", size=11)
figure.supxlabel("wavelength (nm)", size=10)
plt.savefig("spectral.png", dpi=90)
