"""Priors: their families, their defaults, and the coordinates that carry them."""
