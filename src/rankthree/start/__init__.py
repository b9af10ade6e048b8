"""First cameras: from an affine fit, from two views, and by growth along the sequence."""
