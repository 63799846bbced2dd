"""Lower bounds, from relaxations. Their multipliers, or prices, also guide the searches."""
