"""Schedules for any problem, with no proof: priority rules, then simulated annealing."""
