"""Linear algebra at a point: multipliers, the active set, the reduced Hessian, Newton's step."""
