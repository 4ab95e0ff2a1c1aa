"""What can be read off a CasADi graph."""
