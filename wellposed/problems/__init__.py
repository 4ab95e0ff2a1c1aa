"""Ready-made problems: textbook NLPs, landscapes for LME and data sets for LCC."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
