"""Scheduling on public logs: python -m benchmarks scheduling PART --data FOLDER."""
