"""Declare a constrained problem once, solve it with any solver, and audit the answer.

>>> import wellposed as wp
>>> m = wp.Model()
>>> x = m.continuous("x", lower=0)
>>> m.minimize((x - 3) ** 2)
>>> m.constraint("limit", x <= 2)
>>> s = m.solve()
>>> print(s.verdict, round(s["x"], 6), round(s.dual("limit"), 6))
LOCAL_OPTIMUM 2.0 2.0

Read on with help(wp.Model), help(wp.Solution) and help(wp.audit).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
