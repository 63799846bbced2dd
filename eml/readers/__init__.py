"""One file a framework: a trained model in, a `Predictor` out."""
