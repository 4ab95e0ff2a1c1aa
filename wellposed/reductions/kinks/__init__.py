"""Rewrite abs, max and min exactly with extra variables, where they stand in a convex position."""
