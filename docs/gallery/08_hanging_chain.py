"""
A hanging chain
===============

A chain of equal links takes the shape with the least potential energy. It is close to a catenary.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq

import wellposed as wp

links, length = 60, 1.5
m = wp.Model("chain")
x = m.continuous("x", links + 1, start=np.linspace(0, 1, links + 1))
y = m.continuous("y", links + 1)
m.minimize(y.sum())
m.constraint("links", np.diff(x) ** 2 + np.diff(y) ** 2 <= (length / links) ** 2)
m.fix(x[[0, -1]], [0, 1])
m.fix(y[[0, -1]], 0)
s = m.solve()

# %%
# Check: the catenary y = a cosh(x / a) of the same length.
a = brentq(lambda a: 2 * a * np.sinh(0.5 / a) - length, 0.1, 5)
catenary = a * (np.cosh((s["x"] - 0.5) / a) - np.cosh(0.5 / a))
assert np.allclose(s["y"], catenary, atol=1e-3) and wp.audit(s).scope == "global"

plt.plot(s["x"], catenary, label="catenary")
plt.plot(s["x"], s["y"], ".", label="joints")
plt.legend()
