"""The audit, solver comparison, multistart and sensitivity."""
