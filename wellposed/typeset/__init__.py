"""Models as mathematics: CasADi graphs are read into formulas, then written as text or LaTeX."""
