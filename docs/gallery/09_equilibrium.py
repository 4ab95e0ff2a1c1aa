"""
Chemical equilibrium
====================

Titrate 0.1 M acetic acid with sodium hydroxide. The model is four equations, with no objective,
whose unknowns span twelve orders of magnitude.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import brentq

import wellposed as wp

m = wp.Model("titration")
h, oh, acetate, acid = (m.continuous(name, lower=0) for name in ("H", "OH", "A", "HA"))
sodium = m.data("sodium", 0.0)
m.constraint("water", h * oh == 1e-14)
m.constraint("dissociation", h * acetate == 1.8e-5 * acid)
m.constraint("mass", acetate + acid == 0.1)
m.constraint("charge", h + sodium == oh + acetate)
added = np.linspace(0, 0.2, 41)
ph = [-np.log10(m.solve(parameters={"sodium": amount})["H"]) for amount in added]

# %%
# Check: the root of the charge balance, by bisection in the pH.


def charge(ph, amount):
    return 10**-ph + amount - 10 ** (ph - 14) - 0.1 / (1 + 10**-ph / 1.8e-5)


assert np.allclose(ph, [brentq(charge, 0, 14, args=amount) for amount in added], atol=1e-4)

plt.plot(added, ph, ".-")
plt.gca().set(xlabel="NaOH added, mol/L", ylabel="pH")
