"""Solvers for flow time and tardiness with fixed durations on identical machines."""
