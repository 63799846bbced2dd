"""eml's own solver, for linear programs that hold models."""
