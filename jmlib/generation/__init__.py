"""Simulated readings and events, at given parameters."""
