"""Model, Solution, import from Pyomo, and typesetting."""
