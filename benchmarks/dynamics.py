"""Optimal control and fits of differential equations: accuracy, and speed beside CasADi's Opti.

    python benchmarks/dynamics.py CONTROL_FOLDER FITS_FOLDER [PYTHON_WITH_YAPSS]

The first folder has optima.csv. The second has the measurements of the COPS fits and of Boehm's.
Opti gets the same equations, start and scales, with three Radau points in each of 4, 8, 16, ...
even intervals. Only the first mesh that is accurate enough is timed.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import casadi as ca
import numpy as np
import pandas as pd
from _report import cpu_timed, table, target
from scipy.integrate import solve_ivp
from scipy.stats import gmean

import wellposed as wp
from wellposed.modeling.time.guessing import Guess
from wellposed.modeling.time.system import System

ACCURATE, KNOWN_TO = 1e-5, 1e-7  # the target, and how well the optima themselves are known
FINEST = 1024  # intervals. An Opti that needs more is charged for this many.
POINTS = ca.collocation_points(3, "radau")
SLOPES, _, WEIGHTS = (np.array(part) for part in ca.collocation_coeff(POINTS))
QUIET = {"expand": True, "print_time": False, "detect_simple_bounds": True}
IPOPT = {"print_level": 0, "sb": "yes", "max_cpu_time": 60.0}
SHARP = {"tol": 1e-10, "bound_relax_factor": 0.0}  # or its own tolerance would limit its accuracy


def by_hand(m, intervals):
    """The model in Opti, and its data as a parameter."""
    declared, opti = m.declaration, ca.Opti()
    system, p = System.of(declared), opti.parameter(declared.inputs.size)
    opti.set_value(p, declared.flat_parameters())
    guess, n, k = Guess(declared, None, declared.flat_parameters()), system.n, system.v.numel()
    lower, upper = (
        np.concatenate([getattr(declared.variables[name], side) for name in system.layout.slices])
        for side in ("lower", "upper")
    )
    scale = np.maximum(np.abs(guess(np.linspace(0, 1, 9))).max(axis=0), 1)

    def unknown(entries, share):
        scaled = opti.variable(len(scale[entries]))
        if not scaled.numel():
            return ca.MX(0, 1)
        opti.set_initial(scaled, (guess(np.array([share]))[0] / scale)[entries])
        if np.isfinite([lower[entries], upper[entries]]).any():
            opti.subject_to(
                opti.bounded((lower / scale)[entries], scaled, (upper / scale)[entries])
            )
        return scaled * scale[entries]

    states, controls = slice(n), slice(n, len(scale) - k)
    v, x, sums = unknown(slice(len(scale) - k, None), 0), unknown(states, 0), 0
    ends, rows = [], [declared.constraints[name] for name in system.paths]
    for i in range(intervals):
        shares = (i + np.array(POINTS)) / intervals
        inner = [unknown(states, share) for share in shares]
        slopes = ca.horzcat(x, *inner) @ SLOPES
        for j, share in enumerate(shares):
            if j == 0 or 1 not in system.counts.values():
                u = unknown(controls, share)
            ends += [ca.vertcat(x, u, v)] * (i == j == 0)
            f = system.along.function(w := ca.vertcat(inner[j], u, v), ca.vertcat(share, p))
            opti.subject_to((slopes[:, j] - f[:n] / intervals) / scale[:n] == 0)
            sums += WEIGHTS[j].item() * f[n : system.increments, 0] / intervals
            for row in rows:
                opti.subject_to(f[system.increments :] <= row.upper)
        x = inner[-1]
    ends.append(w)
    samples = [
        s.pointwise.function(ends[int(s.shares[0])], ca.vertcat(s.shares, p))
        for s in system.samples
    ]
    outer = system.outer.function(ca.vertcat(sums, *samples, v), p)
    own = [declared.constraints[name] for name in system.rows if name in declared.constraints]
    sides = np.concatenate([row.lower for row in own])
    opti.subject_to(outer[1 : 1 + len(sides)] == sides)
    opti.minimize(outer[0])
    return opti, p


def with_opti(m, intervals):
    opti, _ = by_hand(m, intervals)
    opti.solver("ipopt", QUIET, IPOPT | SHARP)
    try:
        return m.declaration.sign * opti.solve().value(opti.f)
    except RuntimeError:
        return np.nan


def confirmed(make):
    s = make().solve()
    return s, s.verdict


def control(folder):
    rows, coarse = [], 0
    for name, best in pd.read_csv(folder / "optima.csv", index_col=0).reproduced.items():
        heated = name == "shuttle-heating"
        make = partial(wp.problems.shuttle, 70) if heated else partial(wp.problems.get, name)
        seconds, (s, verdict) = cpu_timed(partial(confirmed, make))
        row = {"problem": name, "verdict": verdict, "error": abs(s.objective / best - 1)}
        row |= {"intervals": len(s.mesh) - 1, "seconds": seconds}
        for intervals in 2 ** np.arange(2, int(np.log2(FINEST)) + 1):
            theirs, value = cpu_timed(partial(with_opti, make(), int(intervals)))
            for key, limit in [("to 1e-5", ACCURATE), ("as accurate", max(row["error"], KNOWN_TO))]:
                if abs(value / best - 1) <= limit or intervals == FINEST:
                    row.setdefault(f"Opti's intervals, {key}", intervals)
                    row.setdefault(f"speed, {key}", theirs / seconds)
            if {"speed, to 1e-5", "speed, as accurate"} <= row.keys():
                break
        for intervals in (2, 5, 12, 30):
            forced = make().solve("ipopt", intervals=intervals, max_iter=300)
            coarse += (
                abs(forced.objective / best - 1) > ACCURATE and forced.verdict == "LOCAL_OPTIMUM"
            )
        rows.append(row)
    table(rows)
    runs = pd.DataFrame(rows)
    print(f"speed over Opti on a mesh that is good to 1e-5: {gmean(runs['speed, to 1e-5']):.3g}")
    return [
        target("largest error", runs.error.max(), at_most=ACCURATE),
        target("confirmed", (runs.verdict == "LOCAL_OPTIMUM").sum(), at_least=9),
        target("confirmed at a wrong value on a coarse mesh", coarse, at_most=0),
        target("speed over Opti, as accurate", gmean(runs["speed, as accurate"]), at_least=2),
    ]


def scipys_errors(m, s, measured):
    """Standard errors from differences of SciPy's integrator, with a rate on its bound held."""
    system, times = System.of(m.declaration), measured.index.to_numpy(float)
    best = np.concatenate([s[name] for name in system.statics])

    def residuals(v):
        first = v[-system.n :] if "y0" in system.statics else s.at("y", 0)

        def rates(t, y):
            return system.along.function(np.append(y, v), 0).full().ravel() / times[-1]

        y = solve_ivp(rates, (0, times[-1]), first, "DOP853", times, rtol=1e-11, atol=1e-13).y
        return (y.T - measured.to_numpy()).ravel()

    free = best > 0
    steps = np.diag(1e-4 * best)[free]
    J = np.array([(residuals(best + d) - residuals(best - d)) / (2 * d.max()) for d in steps]).T
    variance = (residuals(best) ** 2).sum() / (J.shape[0] - J.shape[1])
    return free, np.sqrt(variance * (np.linalg.pinv(J * best[free]) ** 2).sum(axis=1)) * best[free]


def boehm(folder, off):
    known = pd.read_csv(folder / "boehm-parameters.csv", index_col=0)
    m, data = wp.Model("boehm"), pd.read_csv(folder / "boehm.csv")
    start = (known.published * off).clip(known.lower, known.upper)
    logs = {
        "lower": np.log10(known.lower),
        "upper": np.log10(known.upper),
        "start": np.log10(start),
    }
    k, t = 10 ** m.continuous("log", known.index, **logs), m.time(0, data.t.max())
    free = m.state("free", 2, initial=[207.6 * 0.693, 207.6 * 0.307])
    pairs, nuclear = (m.state(name, ["AA", "AB", "BB"], initial=0) for name in ("pairs", "nuclear"))
    (A, B), r, share = free, 0.45 / 1.4, 0.107
    made = (
        k["k_phos"]
        * 1.25e-7
        * np.exp(-k["Epo_degradation_BaF3"] * t)
        * np.stack([A * A, A * B, B * B])
    )
    into, out = (
        np.stack([k[f"k_{way}_{kind}"] for kind in ("homo", "hetero", "homo")])
        for way in ("imp", "exp")
    )
    m.ode(free, np.array([[2, 1, 0], [0, 1, 2]]) @ (r * out * nuclear - made))
    m.ode(pairs, made - into * pairs)
    m.ode(nuclear, into * pairs / r - out * nuclear)
    bound = pairs["AB"] + 2 * share * pairs["AA"], pairs["AB"] + 2 * (1 - share) * pairs["BB"]
    a, b = bound[0] + share * A, bound[1] + (1 - share) * B
    seen = {"pSTAT5A_rel": bound[0] / a, "pSTAT5B_rel": bound[1] / b, "rSTAT5A_rel": a / (a + b)}
    terms = {}
    for name, rows in data.groupby("observable"):
        sd = k[f"sd_{name}"]
        miss = (100 * m.at(seen[name], rows.t) - rows.value.to_numpy()) / sd
        terms[name] = (np.log(2 * np.pi * sd**2) + miss**2).sum() / 2
    m.minimize(terms)
    return m


def fits(folder):
    rows, optima = [], pd.read_csv(folder / "optima.csv", index_col=0)
    for name in ("pinene", "gasoil", "methanol", "marine"):
        m = wp.problems.kinetics(name, measured := pd.read_csv(folder / f"{name}.csv", index_col=0))
        seconds, (s, verdict) = cpu_timed(partial(confirmed, m.copy))
        residuals = m.at(m["y"], measured.index) - measured.to_numpy()
        ours = np.sqrt(
            np.diag(wp.covariance(s, residuals, of=[v for v in m.variables if v in ("p", "y0")]))
        )
        free, theirs = scipys_errors(m, s, measured)
        row = {
            "fit": name,
            "verdict": verdict,
            "error": abs(s.objective / optima.published[name] - 1),
        }
        rows.append(
            row | {"seconds": seconds, "standard errors apart": abs(ours[free] / theirs - 1).max()}
        )
    off = 1 + 0.2 * (-1) ** np.arange(9)
    seconds, (s, verdict) = cpu_timed(partial(confirmed, partial(boehm, folder, off)))
    error = abs(s.objective / optima.published["boehm"] - 1)
    table(rows := [*rows, {"fit": "boehm", "verdict": verdict, "error": error, "seconds": seconds}])
    runs = pd.DataFrame(rows)
    return [
        target("largest error of a fit", runs.error.max(), at_most=ACCURATE),
        target("standard errors apart", runs["standard errors apart"].max(), at_most=1e-2),
    ]


def pendulum():
    m = wp.Model("pendulum")
    m.time(0, 2)
    x, u = m.state("x", 2, initial=m.data("now", [1.0, 0.0])), m.control("u", lower=-9, upper=9)
    m.ode(x, np.stack([x[1], 9.81 * np.sin(x[0]) - 0.1 * x[1] + u]))
    m.minimize(m.integral(10 * x[0] ** 2 + x[1] ** 2 + 0.1 * u**2))
    return m


def receding_horizon(steps=100):
    """Each step starts where the last plan is after 0.05 s, with a push."""
    states, values = [np.array([1.0, 0.0])], {}

    def ours(solver):
        m, s, rng = pendulum(), None, np.random.default_rng(0)
        for step in range(steps):
            s = m.solve(solver, intervals=40, parameters={"now": states[step]}, start=s)
            states[step + 1 : step + 2] = [s.at("x", 0.05) + [0, 0.1] * rng.normal(size=2)]
        values[solver] = s.objective

    def theirs():
        opti, now = by_hand(pendulum(), 40)
        warm = {"warm_start_init_point": "yes", "mu_init": 1e-6}
        warm |= {f"warm_start_{key}_push": 1e-9 for key in ("bound", "mult_bound", "slack_bound")}
        opti.solver("ipopt", QUIET, IPOPT | warm)
        for state in states[:steps]:
            opti.set_value(now, state)
            found = opti.solve()
            opti.set_initial(opti.x, found.value(opti.x))
            opti.set_initial(opti.lam_g, found.value(opti.lam_g))
        values["Opti"] = found.value(opti.f)

    seconds = {
        solver: cpu_timed(partial(ours, solver))[0] for solver in ("fatrop", "ipopt", "auto")
    }
    reference = cpu_timed(theirs)[0]
    table([
        {"solver": k, "ms a step": 1e3 * v / steps, "speed": reference / v, "last": values[k]}
        for k, v in (seconds | {"Opti": reference}).items()
    ])  # fmt: skip
    return [
        target("receding horizon, speed over Opti", reference / min(seconds.values()), at_least=2)
    ]


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    confirmed(pendulum), with_opti(pendulum(), 4)  # loads the libraries
    for python in sys.argv[3:]:
        subprocess.run(
            [python, Path(__file__).with_name("dynamics_yapss.py"), sys.argv[1]], check=True
        )
    sys.exit(not all(control(Path(sys.argv[1])) + fits(Path(sys.argv[2])) + receding_horizon()))
