"""Models fitted to a few points, and searches among such samples."""
