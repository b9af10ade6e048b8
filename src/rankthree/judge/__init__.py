"""Outliers, the choice of camera model, uncertainty, and refusals with their messages."""
