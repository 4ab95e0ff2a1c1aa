"""Random plans with `when=`, in random units, judged by trying every choice of the binaries.

Plants that are opened make at least so much, and the others nothing. Some have a bound so far away
that a binary of 1e-7, which a solver takes for 0, would let them serve the whole demand.
"""

from itertools import product

import numpy as np

import wellposed as wp

PLANTS = 4


def _loads(opened, least, most, price, demand):
    """The cheapest loads of these plants, or None: each its least, and then the cheapest first."""
    load = opened * least
    for k in np.argsort(price):
        load[k] += opened[k] * np.clip(demand - load.sum(), 0, most[k] - least[k])
    return load if load.sum() >= demand * (1 - 1e-12) else None


def audits(seed):
    """The kind of each point, its audit, and any claim of that which is false."""
    rng, m = np.random.default_rng(seed), wp.Model()
    fee, price, least = rng.uniform([[1], [1], [0.2]], [[5], [4], [1]], (3, PLANTS))
    most = least + 10 ** rng.choice([0, 0.3, 4, 8], PLANTS)
    demand, units = rng.uniform(1, 4), 10 ** rng.uniform(-4, 4, PLANTS)
    z, x = m.binary("z", PLANTS), m.continuous("x", PLANTS, lower=0, upper=most * units)
    m.minimize(10 ** rng.uniform(-4, 4) * (fee @ z + price / units @ x + rng.choice([0, 1e5])))
    m.constraint("demand", (x / units).sum() >= demand)
    m.constraint("least", x >= least * units, when=z)
    m.constraint("closed", x == 0, when=1 - z)

    choices = np.array(list(product([0.0, 1.0], repeat=PLANTS)))
    plans = [(opened, _loads(opened, least, most, price, demand)) for opened in choices]
    plans = sorted((p for p in plans if p[1] is not None), key=lambda p: fee @ p[0] + price @ p[1])
    (opened, load), (other, its_load) = plans[0], plans[rng.integers(1, len(plans))]
    wasteful = load + 0.1 * opened * np.minimum(most - load, 1)

    def at(opened, load):
        return wp.audit(m, {"z": opened, "x": load * units})

    s = m.solve()
    found = {"best": at(opened, load), "other": at(other, its_load), "solved": wp.audit(s)}
    found["leaking"] = at(1e-7 * opened, load)
    found["too little"] = at(np.ones(PLANTS), np.append(least[0] / 2, most[1:].clip(max=4)))
    if (wasteful > load + 0.01).any():
        found["wasteful"] = at(opened, wasteful)
    right = (s["z"] == opened).all() and np.allclose(s["x"] / units, load, atol=1e-5)
    for kind, audit in found.items():
        best = kind == "best" or (kind == "solved" and right)
        # With its binaries fixed, another plan is a minimum too. A solve must not end at one.
        false = {
            "LOCAL_OPTIMUM": audit.verdict == "LOCAL_OPTIMUM" and not best and kind != "other",
            "NOT_OPTIMUM": audit.verdict.name.startswith(("NOT_", "INFEASIBLE")) and best,
            "global": audit.scope == "global" and not best,
        }
        yield f"logic: {kind}", audit, next((claim for claim in false if false[claim]), None)
