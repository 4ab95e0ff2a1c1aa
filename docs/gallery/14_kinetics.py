"""
Reaction rates from data
========================

In A → B → C only B is measured. Fit both rates, with their standard errors.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import curve_fit

import wellposed as wp


def exact(t, first, second):
    return first / (second - first) * (np.exp(-first * t) - np.exp(-second * t))


times = np.linspace(0.5, 10, 14)
measured = exact(times, 1.0, 0.3) + 0.02 * np.random.default_rng(0).normal(size=14)

m = wp.Model("kinetics")
k = m.continuous("k", 2, lower=0, start=[2, 0.1])
m.time(0, 10)
a, b = m.state("A", initial=1), m.state("B", initial=0)
m.ode(a, -k[0] * a)
m.ode(b, k[0] * a - k[1] * b)
residuals = m.at(b, times) - measured
m.minimize((residuals**2).sum())
s = m.solve()
covariance = wp.covariance(s, residuals, of=["k"])
print(s["k"], "±", np.sqrt(np.diag(covariance)))

# %%
# Check: SciPy's fit of the closed form.
rates, theirs = curve_fit(exact, times, measured, [2, 0.1])
assert np.allclose(s["k"], rates, rtol=1e-4) and np.allclose(covariance, theirs, rtol=1e-2)

pd.DataFrame({"A": s["A"], "B": s["B"]}).plot()
plt.plot(times, measured, "o", color="C1")
