"""Differential equations in a model, and their reduction to an ordinary one by collocation."""
