"""Schedule jobs whose durations come from a learned model."""
