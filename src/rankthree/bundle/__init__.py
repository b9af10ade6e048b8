"""Bundle adjustment by variable projection: linearise, solve, apply."""
