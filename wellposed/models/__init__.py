"""The flagship models: Local Minima Embedding, Local Coordinate Coding and image classification."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
