"""An objective on a box: the search for its minima, and the samples that LME needs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
