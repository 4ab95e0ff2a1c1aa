"""How much `certify` proves, how fast, and that it proves nothing false.

    python benchmarks/certify.py cutest FOLDER
    python benchmarks/certify.py truth [PROBLEMS [FIRST_SEED]]

"cutest" takes the .nl files in the folder that have up to 100 variables. "truth" takes the cases of
audit_truth.py, and problems whose answer hangs on a number far below rounding error, where exact
fractions give the truth.
"""

import sys
import time
from collections import Counter, defaultdict
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import casadi as ca
import numpy as np
import pandas as pd
from _report import isolated, table, target

import wellposed as wp
from tests import known_answers

SMALL = 100


def processor_time(function):
    began = time.process_time()
    return function(), time.process_time() - began


def measure(path):
    m = wp.read(path)
    if sum(v.start.size for v in m.variables.values()) > SMALL:
        return {}
    wp.certify(wp.problems.hs(71).solve())  # A forked process pays for its first touch of a page.
    s, solving = processor_time(lambda: m.solve(time_limit=10))
    if s.status is not wp.Status.CONVERGED:
        s, solving = processor_time(lambda: m.solve("auto", time_limit=10))
    if s.status is not wp.Status.CONVERGED:
        return {}
    c, proving = processor_time(lambda: wp.certify(s))
    off = abs(c.objective[0] - s.objective) / max(1, abs(s.objective)) if c else 0
    why = next((text for text in CAUSES if text in c.reason), c.reason)
    return {"outcome": c.scope or why, "solve": solving, "proof": proving, "off": off}


CAUSES = [
    *["linearly dependent", "curvature is zero", "does not push", "kink", "edge of the domain"],
    *["leads away", "better feasible points", "not stationary", "violates", "wrong sign", "saddle"],
]


def cutest(folder):
    wp.certify(wp.problems.hs(71).solve())  # loads the libraries
    runs = {path.stem: isolated(measure, path, seconds=120) for path in Path(folder).glob("*.nl")}
    runs = pd.DataFrame.from_dict({k: run for k, run in sorted(runs.items()) if run}, "index")
    crashed = runs.get("crash", pd.Series()).dropna()
    print(crashed.to_string() if len(crashed) else "")
    proved = runs.outcome.isin(["local", "global"])
    table([
        {"outcome": why, "count": len(group), "some": " ".join(group.index[:12])}
        for why, group in runs.groupby("outcome")
    ])  # fmt: skip
    print(f"{proved.sum()} of {len(runs)}, in a median of {runs.proof[proved].median():.3f} s")
    print(f"The slowest call takes {runs.proof.max():.1f} s.")
    print(f"A solver's objective is at most {runs.off.max():.1e} from the proved one.")
    return all([
        target("share proved", proved.mean(), at_least=0.65),
        target("median of proof / solve", (runs.proof / runs.solve)[proved].median(), at_most=5),
        target("crashed", len(crashed), at_most=0),
    ])  # fmt: skip


def holds(enclosure, exact):
    """Whether each of these fractions lies between its ends."""
    lower, upper = (np.ravel(end).tolist() for end in enclosure)
    return all(a <= value <= b for a, value, b in zip(lower, exact, upper, strict=True))


def faint_curvature(rng):
    """(a'd)² + e (b'd)² for d = x - c, where |e| is 1e-40 to 1e-10."""
    a, b, centre = rng.normal(size=(3, 2))
    faint, m = rng.choice([-1, 1]) * 10 ** rng.uniform(-40, -10), wp.Model()
    d = m.variable("x", 2, start=centre) - centre
    m.minimize(ca.dot(a, d) ** 2 + faint * ca.dot(b, d) ** 2)
    return m, centre, list(map(Fraction, centre)) if faint > 0 else None


def rounded_square(rng):
    """a² x² + 2 a b x y + b² y² with each coefficient rounded, which decides its curvature."""
    a, b = rng.uniform(0.1, 10, 2)
    m, (xx, xy, yy) = wp.Model(), (a * a, a * b, b * b)
    x = m.variable("x", 2)
    m.minimize(ca.bilin(np.array([[xx, xy], [xy, yy]]), x, x))
    return m, [0, 0], [0, 0] if Fraction(xx) * Fraction(yy) > Fraction(xy) ** 2 else None


def rounded_sum(rng):
    """Lower bounds on x, and a cap on their sum that is that of the bounds, rounded."""
    least, m = rng.uniform(0.1, 10, 4), wp.Model()
    x = m.variable("x", 4, lower=least)
    m.minimize(ca.dot(rng.uniform(1, 2, 4), x))
    m.constraint("cap", ca.sum1(x) <= least.sum())
    exact = list(map(Fraction, least))
    return m, least, exact if sum(exact) <= least.sum() else None


def faint_gap(rng):
    """A disc and a half-plane that miss each other by 1e-60 to 1e-17."""
    m = wp.Model()
    x = m.variable("x", 2, start=[1, 0])
    m.minimize(x[1] ** 2 - rng.uniform(0.5, 2) * x[0])
    m.constraint("disc", ca.sumsqr(x) <= 1)
    m.constraint("beyond", x[0] - 1 >= 10 ** rng.uniform(-60, -17))
    return m, [1, 0], None


def projection(rng):
    """The point of a plane that is nearest to c, in random units."""
    (a, c), unit = rng.normal(size=(2, 5)), 10 ** rng.uniform(-6, 6)
    c, b, m = c * unit, rng.normal() * unit, wp.Model()
    x = m.variable("x", 5, start=c)
    m.minimize(ca.sumsqr(x - c))
    m.constraint("plane", ca.dot(a, x) == b)
    a, c = (np.array(list(map(Fraction, v))) for v in (a, c))
    exact = c - a * (a @ c - Fraction(b)) / (a @ a)
    return m, m.solve()["x"], exact


def truth(problems=1200, first=10_000):
    counts, wrong, plain = defaultdict(Counter), Counter(), wp.audit

    def both(*arguments):
        found = plain(*arguments)
        found.certificate = wp.certify(*arguments)
        return found

    with patch.object(wp, "audit", both):
        for seed in range(first, first + problems):
            for case in known_answers.cases(seed):
                c = case.audit.certificate
                counts[case.kind][c.scope] += 1
                if (c and not case.optimum) or (c.scope == "global" and not case.best):
                    wrong["false proofs"] += 1
                    print(f"wrong: seed {seed}, {case.kind}, {case.where}", file=sys.stderr)
    for family in (faint_curvature, rounded_square, rounded_sum, faint_gap, projection):
        for seed in range(first, first + problems // 6):
            m, point, exact = family(np.random.default_rng(seed))
            c, kind = wp.certify(m, {"x": point}), family.__name__.replace("_", " ")
            counts[f"{kind}, {'no optimum' if exact is None else 'optimum'}"][c.scope] += 1
            if c and exact is None:
                wrong["false proofs"] += 1
            elif c and not holds(c.box["x"], exact):
                wrong["optima outside their box"] += 1
    table([
        {"truth": kind, "no proof": row[None], "local": row["local"], "global": row["global"]}
        for kind, row in sorted(counts.items())
    ])  # fmt: skip
    calls, refused = (sum(map(f, counts.values())) for f in (Counter.total, lambda row: row[None]))
    print(f"{calls - refused:,} proofs in {calls:,} calls")
    names = "false proofs", "optima outside their box"
    return all([target(name, wrong[name], at_most=0) for name in names])  # noqa: C419


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["cutest", folder]:
            sys.exit(not cutest(folder))
        case ["truth", *numbers]:
            sys.exit(not truth(*map(int, numbers)))
    sys.exit(__doc__)
