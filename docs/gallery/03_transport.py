"""
Transport
=========

Ship from plants to towns at the least cost. Tables keep their labels, in the model and in its
answer.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import wellposed as wp

rng = np.random.default_rng(1)
plants = pd.DataFrame(rng.random((3, 2)), ["A", "B", "C"])
towns = pd.DataFrame(rng.random((12, 2)), list("abcdefghijkl"))
distance = pd.DataFrame(cdist(plants, towns), plants.index, towns.index)

m = wp.Model("transport")
ship = m.continuous("ship", (plants.index, towns.index), lower=0)
m.minimize((distance * ship).sum())
m.constraint("supply", ship.sum(axis=1) <= 4)
m.constraint("demand", ship.sum(axis=0) >= 1)
s = m.solve()

# %%
# Check: with four copies of each plant this is an assignment, which SciPy solves.
copies = distance.to_numpy().repeat(4, axis=0)
assert np.isclose(s.objective, copies[linear_sum_assignment(copies)].sum())

for plant, town in s["ship"].stack().loc[lambda flow: flow > 0].index:
    plt.plot(*zip(plants.loc[plant], towns.loc[town], strict=True), color="grey")
plt.scatter(plants[0], plants[1], marker="s", s=120, zorder=2, label="plants")
plt.scatter(towns[0], towns[1], zorder=2, label="towns")
plt.legend()
