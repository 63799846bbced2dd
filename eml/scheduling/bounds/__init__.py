"""Lower bounds, from prices on the resources. The prices also guide the searches."""
