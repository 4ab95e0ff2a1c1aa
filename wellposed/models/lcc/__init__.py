"""Local Coordinate Coding, after Yu, Zhang and Gong, and the methods to compare it with."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
