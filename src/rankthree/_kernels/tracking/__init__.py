"""The tracker's inner loop."""
