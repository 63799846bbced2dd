"""One file a modelling layer: copy a `Fragment` in, read values out."""
