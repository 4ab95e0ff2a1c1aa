"""The standard form, Status, one file per solver, and the registry."""
