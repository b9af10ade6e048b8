"""Every sequence, shot and problem in `RANKTHREE_DATA`, solved and scored beside COLMAP or Ceres."""
