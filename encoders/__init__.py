"""One formulation a file: a predictor and its bounds in, a `Fragment` out."""
