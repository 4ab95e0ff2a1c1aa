"""One file for each solver, and what some of them share."""
