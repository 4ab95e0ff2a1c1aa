"""Declare a constrained problem once, solve it with any solver, and audit the answer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
