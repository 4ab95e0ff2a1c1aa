"""
Packing circles
===============

How large can nine equal circles in a unit square be? There are many local optima.
"""

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

i, j = np.triu_indices(9, 1)
m = wp.Model("packing")
centres = m.continuous("centres", (9, 2), lower=0, upper=1, start=0.5)
radius = m.continuous("radius", lower=0, upper=0.5)
m.maximize(radius)
m.constraint("apart", ((centres[i] - centres[j]) ** 2).sum(axis=1) >= 4 * radius**2)
m.constraint("inside", abs(centres - 0.5) <= 0.5 - radius)
best = wp.multistart(m, 12, progress=False)[0]

# %%
# Check: Schaer proved that the 3 × 3 grid is best.
assert np.isclose(best.objective, 1 / 6)

ax = plt.subplots()[1]
for centre in best["centres"]:
    ax.add_patch(plt.Circle(centre, best.objective, alpha=0.6))
ax.set(aspect="equal", xticks=[], yticks=[])
