"""Plans for durations that are only forecast, and their replay against a log."""
