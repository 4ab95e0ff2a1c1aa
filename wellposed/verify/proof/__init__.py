"""A proof of optimality in ball arithmetic. Floating point only proposes; Arb checks."""
