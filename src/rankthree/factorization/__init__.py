"""From tracks to a reconstruction: measurements → affine factors → metric → cameras and points → verdict."""
