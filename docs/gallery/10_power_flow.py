"""
Optimal power flow
==================

Two generators feed a town over alternating-current lines. The cheap one is held back by a line's
limit, so power has another price at each bus. ``wp.problems.power_flow`` reads real networks.
"""

import numpy as np

import wellposed as wp

buses, lines = ["hydro", "gas", "town"], [(0, 1), (0, 2), (1, 2)]
admittance, load = 1 / (0.02 + 0.1j), np.array([0, 0.3 + 0.1j, 1.5 + 0.4j])

m = wp.Model("power flow")
v = m.continuous("voltage", buses, lower=0.95, upper=1.05, start=1)
angle = m.continuous("angle", buses)
p = m.continuous("p", buses, lower=0, upper=[2, 2, 0])
q = m.continuous("q", buses, lower=[-1, -1, 0], upper=[1, 1, 0])
m.fix(angle["hydro"], 0)
g, b, real, reactive = admittance.real, admittance.imag, [0] * 3, [0] * 3
for i, j in lines + [line[::-1] for line in lines]:
    both, turn = v.iloc[i] * v.iloc[j], angle.iloc[i] - angle.iloc[j]
    drop, across = v.iloc[i] ** 2 - both * np.cos(turn), both * np.sin(turn)
    real[i] += g * drop - b * across
    reactive[i] -= b * drop + g * across
    m.constraint(f"limit {i} to {j}", g * drop - b * across <= 0.9)
m.constraint("real", p - np.stack(real) == load.real)
m.constraint("reactive", q - np.stack(reactive) == load.imag)
m.minimize(p @ [20, 50, 0])
s = m.solve()

# %%
# Check: Kirchhoff's laws, in complex numbers.
phasor = (s["voltage"] * np.exp(1j * s["angle"])).to_numpy()
injected = phasor * np.conj(admittance * (3 * phasor - phasor.sum()))
assert np.allclose(injected, s["p"] + 1j * s["q"] - load) and s.verdict == "LOCAL_OPTIMUM"

(-s.dual("real")).plot.bar(ylabel="cost of one more unit of load", rot=0)
