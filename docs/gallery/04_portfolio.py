"""
A portfolio's efficient frontier
================================

Markowitz's model finds the least variance for each expected return. ``sweep`` traces the frontier.
"""

import matplotlib.pyplot as plt
import numpy as np

import wellposed as wp

rng = np.random.default_rng(0)
mean, loadings = np.linspace(0.03, 0.12, 6), rng.normal(0, 0.08, (6, 3))
covariance = loadings @ loadings.T + np.diag(mean**2 * 3)

m = wp.Model("portfolio")
weights = m.continuous("weights", 6, lower=0)
m.minimize(weights @ covariance @ weights)
m.constraint("invested", weights.sum() == 1)
m.constraint("return", weights @ mean == m.data("wanted", 0.08))
wanted = np.linspace(0.04, 0.115, 16)
risk = np.sqrt(wp.sweep(m, {"wanted": wanted}, progress=False).table.objective)

# %%
# Check: no random portfolio lies to the left of the frontier.
others = rng.dirichlet(np.full(6, 0.5), 2000)
spread = np.sqrt(((others @ covariance) * others).sum(axis=1))
inside = (wanted[0] < others @ mean) & (others @ mean < wanted[-1])
assert (spread >= 0.99 * np.interp(others @ mean, wanted, risk))[inside].all()

plt.scatter(spread, others @ mean, s=4, color="lightgrey")
plt.plot(risk, wanted)
plt.gca().set(xlabel="standard deviation", ylabel="expected return")
