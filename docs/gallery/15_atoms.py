"""
A cluster of atoms
==================

Seven atoms with the Lennard-Jones potential have four stable shapes. Many starts find the best
one, a pentagonal bipyramid.
"""

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

i, j = np.triu_indices(7, 1)
m = wp.Model("cluster")
x = m.continuous("x", (7, 3), lower=-3, upper=3, start=np.random.default_rng(0).random((7, 3)))
sixth = ((x[i] - x[j]) ** 2).sum(axis=1) ** -3
m.minimize(4 * (sixth**2 - sixth).sum())
optima = wp.multistart(m, 20, box={"x": (-0.9, 0.9)}, symmetric=True, progress=False)
print([round(s.objective, 3) for s in optima])

# %%
# Check: the least energy that is known for seven atoms.
assert np.isclose(optima[0].objective, -16.505384)

atoms, ax = optima[0]["x"], plt.figure().add_subplot(projection="3d")
for pair in np.column_stack([i, j])[np.linalg.norm(atoms[i] - atoms[j], axis=1) < 1.3]:
    ax.plot(*atoms[pair].T, color="grey")
ax.scatter(*atoms.T, s=400)
ax.set_aspect("equal")
ax.set_axis_off()
