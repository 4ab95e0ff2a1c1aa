"""Work checked by hand: KKT points, duals and exercises."""
