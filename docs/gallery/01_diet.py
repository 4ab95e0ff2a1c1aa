"""
The diet problem
================

Which foods meet a day's needs at the least cost? This is a linear program. The dual of each need
is what one more unit of it would cost. The foods and their figures are made up.
"""

import numpy as np
import pandas as pd

import wellposed as wp

foods = pd.DataFrame(
    [[0.3, 250, 8, 20], [0.5, 150, 8, 300], [0.6, 230, 18, 60], [1.1, 400, 25, 700]],
    ["bread", "milk", "beans", "cheese"],
    ["price", "energy", "protein", "calcium"],
)
needs = pd.Series({"energy": 2200, "protein": 100, "calcium": 1000})

m = wp.Model("diet")
servings = m.continuous("servings", foods.index, lower=0)
m.minimize(servings @ foods.price)
m.constraint("needs", servings @ foods[needs.index] >= needs)
s = m.solve()
s

# %%
# Check: by strong duality, the needs at their shadow prices are worth exactly the cost.
assert np.isclose(s.dual("needs") @ needs, s.objective) and s.verdict == "LOCAL_OPTIMUM"

supplied = foods[needs.index].mul(s["servings"], axis=0) / needs
supplied.T.plot.barh(stacked=True, xlabel="share of the need that each food supplies")
