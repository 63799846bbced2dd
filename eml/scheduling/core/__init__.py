"""The problem in whole numbers, how an order of jobs is timed, and what all solvers share."""
