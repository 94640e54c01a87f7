"""Refusals and warnings that need both a model and its data."""
