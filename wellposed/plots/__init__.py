"""Figures. Each function takes or returns matplotlib Axes, and none calls show()."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
