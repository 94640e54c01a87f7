"""What a model says: its parameters, effects, markers, terms, baselines and causes."""
