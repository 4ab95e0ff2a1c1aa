"""The numerics of a status and of a verdict, on the standard form and with no names."""
