"""
Switching generators on
=======================

A generator that runs must make at least its minimum. ``when=`` states that rule without a big M.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import wellposed as wp

units = pd.DataFrame(
    [[60, 150, 20, 400], [30, 100, 35, 150], [5, 60, 70, 30]],
    ["coal", "gas", "diesel"],
    ["least", "most", "price", "running"],
)
demand = np.array([50, 70, 140, 160, 230, 270, 190, 90])

m = wp.Model("commitment")
on = m.binary("on", (8, units.index))
made = m.continuous("made", (8, units.index), lower=0, upper=units.most)
m.minimize((made * units.price + on * units.running).sum())
m.constraint("demand", made.sum(axis=1) == demand)
m.constraint("minimum", made >= units.least, when=on)
m.constraint("idle", made <= 0, when=1 - on)
s = m.solve()

# %%
# Check: the periods are independent, so try each set of generators in each.
cost = 0
for load in demand:
    sets = (units.iloc[list(c)] for k in (1, 2, 3) for c in combinations(range(3), k))
    runs = [
        (u, linprog(u.price, None, None, [[1] * len(u)], [load], u[["least", "most"]]))
        for u in sets
    ]
    cost += min(run.fun + u.running.sum() for u, run in runs if run.success)
assert np.isclose(s.objective, cost)

s["made"].plot.bar(stacked=True, xlabel="period", ylabel="MW", rot=0)
