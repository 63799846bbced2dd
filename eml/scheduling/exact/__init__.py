"""Solvers that can prove an optimum for any small problem: a tree search, CP-SAT and a MILP."""
