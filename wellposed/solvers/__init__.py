"""The registry of solvers, an adapter for each, and the textbook methods."""
