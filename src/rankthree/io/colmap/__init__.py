"""COLMAP models: their cameras, their binary files, and their way to and from a problem."""
