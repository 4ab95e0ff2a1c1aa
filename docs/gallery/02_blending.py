"""
Blending and pooling
====================

Haverly's refinery mixes two crudes in one pool, and blends that with a third into two products
with limits on sulphur. The pool's quality times its flow is bilinear, so there are several local
optima.
"""

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

m = wp.Model("pooling")
crude = m.continuous("crude", ["sour", "sweet"], lower=0, upper=300)
pooled = m.continuous("pooled", ["regular", "premium"], lower=0, upper=200)
direct = m.continuous("direct", ["regular", "premium"], lower=0, upper=200)
sulphur = m.continuous("sulphur", lower=1, upper=3, start=2.9)
sold = pooled + direct
m.maximize(sold @ [9, 15] - crude @ [6, 16] - 10 * direct.sum())
m.constraint("pool", crude.sum() == pooled.sum())
m.constraint("mixing", crude @ [3, 1] == sulphur * pooled.sum())
m.constraint("quality", sulphur * pooled + 2 * direct <= sold * [2.5, 1.5])
m.constraint("demand", sold <= [100, 200])
best = m.solve("scip")
best

# %%
# Check: with the pool's quality fixed the model is an LP. The best of those is Haverly's 400.
levels, profits = np.linspace(1, 3, 21), []
for level in levels:
    m.fix("sulphur", level)
    profits.append(m.solve().objective)
assert np.isclose(best.objective, 400) and np.isclose(max(profits), 400)

plt.plot(levels, profits)
plt.gca().set(xlabel="sulphur in the pool, %", ylabel="best profit")
