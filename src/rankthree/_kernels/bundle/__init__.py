"""Tracks with gaps, as a list of observations. Cameras are 3×4 matrices here, whatever their model."""
