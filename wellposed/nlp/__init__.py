"""The standard form: problems, evaluators, residuals and tolerances."""
