"""
Landing a rocket
================

Land on the Moon with the most fuel left. The best plan is to fall freely, and then burn at full
thrust.
"""

import numpy as np

import wellposed as wp

m = wp.Model("landing")
m.time(0, m.continuous("T", lower=1, start=40))
height = m.state("height", lower=0, initial=1000, final=0)
speed = m.state("speed", initial=-20, final=0)
mass = m.state("mass", lower=500, initial=1000)
thrust = m.control("thrust", lower=0, upper=4000, start=2000)
m.ode(height, speed)
m.ode(speed, thrust / mass - 1.62)
m.ode(mass, -thrust / 3000)
m.maximize(m.final(mass))
s = m.solve()

# %%
# Check: Tsiolkovsky's equation gives the mass, from the time and the change in speed.
assert np.isclose(s.objective, 1000 * np.exp(-(20 + 1.62 * s["T"]) / 3000))
assert s.at("thrust", [1, s["T"] - 1]).tolist() == [0, 4000] and s.verdict == "LOCAL_OPTIMUM"

wp.plots.trajectories(s)
