"""Learn models from logs."""
