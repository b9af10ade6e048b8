"""The public calls, each a list of stages, and their results."""
