"""Put a predictor inside a host model, optimise over it, and check the answer."""
