"""Geometric and spectral camera calibration."""

from .geometric import CameraCalibration, calibrate_camera
from .spectral import SpectralCalibration, calibrate_spectral

__all__ = ["CameraCalibration", "SpectralCalibration", "calibrate_camera", "calibrate_spectral"]
