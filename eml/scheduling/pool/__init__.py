"""Replay a cluster's log on a simulated pool, under eml's dispatcher and the usual ones."""
