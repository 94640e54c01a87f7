"""The log posterior and its gradient, compiled. Everything here sees arrays and no tables."""
