"""
A robust fit
============

A few wild points pull a least-squares line away. The least absolute deviations ignore them.
"""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

rng = np.random.default_rng(0)
t = np.linspace(0, 10, 40)
y = 1 + 0.5 * t + 0.2 * rng.normal(size=40)
y[[30, 34, 38]] -= 6

m = wp.Model("line")
intercept, slope = m.continuous("intercept"), m.continuous("slope")
m.minimize(abs(intercept + slope * t - y).sum())
s = m.solve()

# %%
# Check: the best line passes through two of the points, so try every pair.
through = (np.polyfit(t[list(pair)], y[list(pair)], 1) for pair in combinations(range(40), 2))
assert np.isclose(s.objective, min(abs(np.polyval(line, t) - y).sum() for line in through))

plt.plot(t, y, ".", color="grey")
plt.plot(t, s["intercept"] + s["slope"] * t, label="least absolute deviations")
plt.plot(t, np.polyval(np.polyfit(t, y, 1), t), label="least squares")
plt.legend()
