"""Functions in numba's subset of Python, which run interpreted or compiled and allocate nothing.

An array named `first_x` gives where each owner's entries of x begin, and then their number.
"""
