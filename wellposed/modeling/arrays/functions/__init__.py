"""NumPy's functions on Arrays. Each takes NumPy's own arguments, and is registered on import."""

from wellposed.modeling.arrays.functions import along, choosing, linalg, moving

__all__ = ["along", "choosing", "linalg", "moving"]
