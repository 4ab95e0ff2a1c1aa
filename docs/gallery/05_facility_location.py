"""
Facility location
=================

Which depots should open? Each costs a fixed sum, and a town can be served only from an open one.
"""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist

import wellposed as wp

rng = np.random.default_rng(2)
sites, towns = rng.random((8, 2)), rng.random((30, 2))
distance = cdist(sites, towns)

m = wp.Model("depots")
opened = m.binary("opened", 8)
serve = m.continuous("serve", (8, 30), lower=0)
m.minimize({"fixed": 1.2 * opened.sum(), "travel": (distance * serve).sum()})
m.constraint("served", serve.sum(axis=0) == 1)
m.constraint("open", serve <= opened[:, None])
s = m.solve()
s

# %%
# Check: try all 255 choices.
choices = [list(c) for k in range(1, 9) for c in combinations(range(8), k)]
assert np.isclose(s.objective, min(1.2 * len(c) + distance[c].min(axis=0).sum() for c in choices))

for town, site in zip(towns, s["serve"].argmax(axis=0), strict=True):
    plt.plot(*zip(town, sites[site], strict=True), ".-", color="grey")
plt.scatter(*sites[s["opened"] == 1].T, marker="s", s=120, zorder=3, label="open")
plt.scatter(*sites[s["opened"] == 0].T, marker="x", s=80, zorder=3, label="closed")
plt.legend()
