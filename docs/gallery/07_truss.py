"""
The lightest truss
==================

Of all the bars between the points of a grid, which carry a load to the wall with the least
material? A bar's volume is its length times its force, so ``abs`` makes this a linear program.
"""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

points = np.array([(x, y) for x in range(9) for y in range(5)], float)
pairs = combinations(range(len(points)), 2)
bars = np.array([p for p in pairs if np.gcd(*np.diff(points[list(p)], axis=0)[0].astype(int)) == 1])
along = points[bars[:, 1]] - points[bars[:, 0]]
length, each = np.linalg.norm(along, axis=1), np.arange(len(bars))
pull = np.zeros((len(points), 2, len(bars)))
pull[bars[:, 0], :, each], pull[bars[:, 1], :, each] = along, -along
free, load = points[:, 0] > 0, np.where((points == [8, 2]).all(axis=1)[:, None], [0, -1.0], 0)

m = wp.Model("truss")
force = m.continuous("force", len(bars))
m.minimize(abs(force) @ length)
m.constraint("balance", (pull / length)[free].reshape(-1, len(bars)) @ force == -load[free].ravel())
s = m.solve()

# %%
# Check: the duals are displacements that stretch no bar by more than its length, and the load's
# work on them is the volume. That proves that no truss is lighter.
moves = s.dual("balance")
assert (abs(moves @ (pull / length)[free].reshape(-1, len(bars))) <= length + 1e-7).all()
assert np.isclose(moves @ load[free].ravel(), s.objective)

for bar, carried in zip(bars, s["force"], strict=True):
    if abs(carried) > 1e-9:
        plt.plot(*points[bar].T, linewidth=3 * abs(carried), color="C0" if carried > 0 else "C3")
plt.gca().set(aspect="equal", title="Tension in blue, compression in red")
