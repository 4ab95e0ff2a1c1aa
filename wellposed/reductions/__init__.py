"""Rewrites of a problem, each with the way back for its points and multipliers."""
