"""Bundle adjustment on packets: the observations of one track in eight consecutive frames, one to a SIMD lane."""
