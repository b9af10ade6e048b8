"""Cameras without perspective: the metric step, its uncertainty, and sequential estimation."""
