"""The conformance suite of the solvers that take integers."""

import itertools
import multiprocessing
import os
import signal
import threading

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed import Status
from wellposed.solvers import registry
from wellposed.solvers.adapters import scip

every = pytest.mark.parametrize("solver", ["highs", "scip", "bonmin"])


def market_split(rows=4, seed=0):
    """Cornuéjols and Dawande's problem: any choice is feasible, and a proof takes hours."""
    weights = np.random.default_rng(seed).integers(0, 100, (rows, 10 * (rows - 1)))
    m = wp.Model()
    z, miss = m.binary("z", weights.shape[1]), m.continuous("miss", (2, rows), lower=0)
    m.minimize(miss.sum() + 1)
    m.constraint("share", weights @ z + miss[0] - miss[1] == weights.sum(axis=1) // 2)
    return m


def production(sign=1, scale=1.0):
    m = wp.Model()
    n, x = m.integer("n", lower=0, upper=10), m.continuous("x", lower=0)
    (m.maximize if sign > 0 else m.minimize)(sign * scale * (3 * n + 2 * x + 7))
    m.constraint("hours", scale * (2 * n + 4 * x) <= scale * 7.5)
    return m


@every
@pytest.mark.parametrize(("sign", "scale"), [(1, 1), (-1, 1), (1, 1e-11)])
def test_optimum_bound_and_the_duals_of_the_fixed_model(solver, sign, scale):
    s = production(sign, scale).solve(solver)
    assert s.status is Status.CONVERGED and s.solver == solver
    assert s["n"] == 3 and s["x"] == pytest.approx(0.375)
    assert [s.objective / scale, s.bound / scale] == pytest.approx([sign * 16.75] * 2)
    assert s.gap < 1e-6
    assert [s.dual("hours"), s.dual("n") / scale] == pytest.approx([0.5, 2])
    assert s.history["n"][-1] == 3


@every
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_that_of_an_enumeration(solver, seed):
    rng = np.random.default_rng(seed)
    A, b, c = rng.normal(size=(3, 3)), rng.uniform(0.5, 3, 3), rng.normal(size=3)
    curve = 0.3 * (solver != "highs")
    m = wp.Model()
    n = m.integer("n", 3, lower=-2.5, upper=3)
    m.minimize(c @ n + curve * ((n - b) ** 2).sum() if curve else c @ n)
    m.constraint("rows", A @ n <= b)
    points = np.array(list(itertools.product(range(-2, 4), repeat=3)))
    points = points[(points @ A.T <= b).all(axis=1)]
    values = points @ c + curve * ((points - b) ** 2).sum(axis=1)
    s = m.solve(solver)
    assert s["n"].tolist() == points[values.argmin()].tolist()
    assert s.bound == pytest.approx(values.min(), abs=1e-5)


@every
def test_no_whole_number_fits(solver):
    m = wp.Model()
    n = m.integer("n", 2, lower=0, upper=3)
    m.minimize(n.sum())
    m.constraint("odd", 2 * n.sum() == 5)
    s = m.solve(solver)
    assert s.status is Status.LOCALLY_INFEASIBLE and "relaxation is feasible" in s.message
    assert (s.bound, s.gap, list(s.violations())) == (np.inf, np.inf, ["n"])


@every
def test_unbounded_needs_a_whole_point(solver):
    m = wp.Model()
    n, x = m.integer("n", lower=0, upper=5), m.continuous("x")
    m.maximize(x + n)
    s = m.solve(solver)
    assert s.status is Status.UNBOUNDED and s["n"] == round(s["n"])
    m.constraint("half", 2 * n == 3)
    assert m.solve(solver).status in (Status.LOCALLY_INFEASIBLE, Status.FAILED)


@every
@pytest.mark.parametrize(
    ("limit", "status"),
    [({"time_limit": 0.3}, Status.TIME_LIMIT), ({"max_iter": 2}, Status.ITERATION_LIMIT)],
)
def test_a_run_cut_short_gives_its_best_point_and_gap(solver, limit, status):
    m = market_split()
    start = {"z": 0, "miss": [m.constraints["share"].lower, np.zeros(4)]}
    s = m.solve(solver, start=start, **limit)
    assert s.status is status and not s.violations() and set(s["z"]) <= {0, 1}
    assert s.bound <= 1 + 1e-6 < s.objective and s.gap > 0.1
    assert s.gap == pytest.approx((s.objective - s.bound) / (s.objective - 1))  # 1 is the constant
    assert wp.audit(s).scope == "local"


@every
def test_the_start_is_never_lost(solver):
    m, z = market_split(), np.random.default_rng(1).integers(0, 2, 30)
    weights = np.random.default_rng(0).integers(0, 100, (4, 30))
    body = weights @ m["z"] + m["miss"][0] - m["miss"][1]
    m.constraint("share", body == weights @ z, replace=True)
    s = m.solve(solver, start={"z": z}, max_iter=1 if solver == "bonmin" else None, time_limit=20)
    assert s.objective == pytest.approx(1) and s["z"].tolist() == z.tolist()
    assert s.status is Status.CONVERGED or solver == "bonmin"  # It takes no first solution.


@every
def test_ctrl_c_raises_and_the_solver_still_works(solver):
    m, handler = market_split(), signal.getsignal(signal.SIGINT)
    production().solve(solver)
    for _ in range(2):  # Bonmin's own handler would end the process at the second.
        timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            m.solve(solver, time_limit=60)
        timer.join()
    assert signal.getsignal(signal.SIGINT) is handler
    assert production().solve(solver).status is Status.CONVERGED


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_the_callback_sees_improving_points_and_can_stop(solver):
    seen = []
    s = market_split().solve(
        solver, callback=lambda it: seen.append(it.objective) or len(seen) == 2, time_limit=60
    )
    assert s.status is Status.ITERATION_LIMIT and "callback" in s.message
    assert s.objective <= seen[1] + 1e-6 < seen[0]


@every
def test_quiet_unless_verbose_and_options_are_checked(solver, capfd):
    production().solve(solver)
    assert capfd.readouterr() == ("", "")
    production().solve(solver, verbose=True)
    assert capfd.readouterr().out
    with pytest.raises(ValueError, match="no_such_option"):
        production().solve(solver, options={"no_such_option": 1})
    key = {"highs": "mip_max_nodes", "scip": "limits/nodes", "bonmin": "node_limit"}[solver]
    assert market_split().solve(solver, options={key: 0}).status is Status.ITERATION_LIMIT


def test_scip_is_quiet_about_tolerances_and_passes_on_what_others_write(capfd):
    m = wp.Model()
    x = m.continuous("x", 2, lower=-3, upper=3)
    m.minimize(np.sin(3 * x[0]) * x[1] + x[0] ** 2 * x[1] ** 2)
    m.solve("scip", max_iter=1, options={"numerics/dualfeastol": 1e-12},
            callback=lambda it: it.iteration or os.write(2, b"mine\n"))  # fmt: skip
    assert capfd.readouterr() == ("", "mine\n")


def test_scip_is_left_behind_if_it_does_not_stop(monkeypatch):
    release = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(scip, "_search", lambda *_: release.wait(60))
        patch.setattr(scip, "_AFTER_LIMIT", 0.01)
        s = production().solve("scip", time_limit=0.3)
    assert s.status is Status.TIME_LIMIT and s.bound is None
    assert production().solve("scip").status is Status.CONVERGED
    release.set()


def _objective(solver):
    return production().solve(solver).objective


@every
def test_a_forked_child_can_solve(solver):
    _objective(solver)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_objective, [solver]).get(60) == pytest.approx(16.75)


@every
def test_a_big_m_gives_no_wrong_global_optimum(solver):
    m = wp.Model()
    z, x = m.binary("z"), m.continuous("x", 2, lower=0, upper=1e9)
    m.minimize(x.sum())
    m.constraint("first", x[0] + 1 <= x[1] + 1e8 * (1 - z))
    m.constraint("second", x[1] + 2 <= x[0] + 1e8 * z)
    s = m.solve(solver)
    assert s.objective == pytest.approx(1) and s.bound == pytest.approx(1)


@every
def test_a_faint_cost_counts_over_a_long_range(solver):
    m = wp.Model()
    n, z = m.integer("n", lower=0), m.binary("z")
    m.maximize(1e-8 * n + 1e-3 * z)
    assert m.solve(solver).status is Status.UNBOUNDED
    m.constraint("either", n <= 1e6 * (1 - z))
    m.maximize(1e-8 * n + 1e-3 * z + 0.1 * m.binary("other"))
    assert m.solve(solver).objective == pytest.approx(0.11)


@pytest.mark.parametrize("solver", ["highs", "scip"])
@pytest.mark.parametrize("second", [1, 1e5, 1e9])
def test_a_schedule_has_its_optimum_in_any_unit(solver, second):
    lasts, weights = np.array([2, 2, 2, 5, 5]) * second, np.array([5, 1, 6, 3, 7])
    orders = map(list, itertools.permutations(range(5)))
    best = min(np.cumsum(lasts[order]) @ weights[order] for order in orders)
    m, (i, j) = wp.Model(), np.triu_indices(5, 1)
    t, later = m.continuous("t", 5, lower=0, upper=lasts.sum()), m.binary("later", 10)
    m.constraint("before", t[i] + lasts[i] <= t[j] + 2 * lasts.sum() * later)
    m.constraint("after", t[j] + lasts[j] <= t[i] + 2 * lasts.sum() * (1 - later))
    m.minimize((t + lasts) @ weights)
    assert m.solve(solver).bound == pytest.approx(best)


@pytest.mark.parametrize(
    ("formula", "status"),
    [
        (np.tan, Status.FAILED),
        (lambda x: 1 / (x - 1), Status.FAILED),
        (lambda x: (x - 2) ** 2 + 1e-12 / (x - 1), Status.CONVERGED),  # It ends far from the pole.
    ],
)
def test_scip_has_no_bound_across_a_pole(formula, status):
    m = wp.Model()
    m.minimize(formula(m.continuous("x", lower=0, upper=3, start=0.5)))
    s = m.solve("scip", time_limit=20)
    assert s.status is status and s.bound is None and "pole" in s.message


def test_bonmin_claims_no_bound_where_the_relaxation_is_not_convex(tmp_path, monkeypatch):
    m = production()
    m.maximize(m["n"] ** 2 + m["x"])
    s = m.solve("bonmin")
    assert s.bound is None and s.gap is None and "heuristic" in s.message
    (tmp_path / "bonmin.opt").write_text("bonmin.allowable_gap 100\n")
    monkeypatch.chdir(tmp_path)
    assert production().solve("bonmin").bound is None


@pytest.mark.parametrize("solver", ["highs", "scip"])
def test_no_bound_rests_on_a_dropped_coefficient(solver):
    m = wp.Model()
    n, x = m.integer("n", lower=0, upper=10), m.continuous("x", lower=0, upper=1e12)
    m.maximize(n)
    m.constraint("row", n - 1e-11 * x <= 2.5)
    s = m.solve(solver)
    assert s["n"] == s.bound == 10


FORMULAS = {
    "quotients": lambda a, b: a / b + 1 / (a + 2) + a * b**3,
    "powers": lambda a, b: b**a + 2**a + b**1.5 + ca.sqrt(b) - (a + 1.5) ** -2,
    "logs": lambda a, b: ca.log(b) + ca.log1p(a) + 2 * ca.expm1(a) + ca.exp(-b),
    "waves": lambda a, b: ca.sin(b) + 2 * ca.cos(a) + 3 * ca.tan(a),
    "hyperbolic": lambda a, b: ca.sinh(a) + 2 * ca.cosh(b) + 3 * ca.tanh(a) + 4 * ca.tanh(b),
    "inverses": lambda a, b: ca.asin(a) + 2 * ca.acos(a) + 3 * ca.atan(b) + 4 * ca.asinh(a),
    "area": lambda a, b: ca.acosh(b) + 2 * ca.atanh(a),
    "kinks": lambda a, b: ca.fabs(a) + 2 * ca.fmin(a, b) + 3 * ca.fmax(a, b) + ca.hypot(a, b),
    "shared": lambda a, b: _iterated(a, b),
}


def _iterated(a, b):
    for _ in range(60):  # As a tree, this has 2**60 nodes.
        a = ca.sin(a) * b / 3 + 0.1 * a**2
    return a


@pytest.mark.parametrize("name", FORMULAS)
def test_scip_gets_the_value_that_casadi_computes(name):
    m = wp.Model()
    a, b = m.variable("a", lower=-0.9, upper=0.9), m.variable("b", lower=1.1, upper=3)
    m.minimize(FORMULAS[name](a, b))
    m.constraint("at", ca.vertcat(a, b) == [-0.4, 1.7])
    s = m.solve("scip")
    assert s.bound == pytest.approx(float(FORMULAS[name](ca.DM(-0.4), ca.DM(1.7))), abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        (lambda x: ca.erf(x) + ca.floor(x), "erf or for floor"),
        (lambda x: ca.if_else(x > 0, x, x**2), "a condition"),
        (lambda x: 1e21 * x, "for infinite"),
        (lambda x: x**x, "base that its bounds keep above zero"),
        (lambda x: ca.interpolant("t", "linear", [[-1, 0, 1]], [1, 0, 2])(x), "spline"),
    ],
)
def test_scip_names_what_it_has_no_formula_for(formula, named):
    m = wp.Model()
    m.minimize(formula(m.variable("x", lower=-1, upper=1)))
    with pytest.raises(ValueError, match=named):
        m.solve("scip")


def test_scip_bounds_a_quotient_of_squares():
    m = wp.Model()
    x = m.continuous("x", 3, lower=-2, upper=2)
    m.minimize(-1 / (1 + (x[0] - 2 * x[1] + x[2] - 0.3) ** 2))
    assert m.solve("scip", max_iter=5).bound == pytest.approx(-1, abs=1e-5)


def test_scip_follows_the_parameters_into_their_branch():
    m = wp.Model()
    x, p = m.variable("x", lower=-1, upper=2), m.parameter("p")
    m.minimize(ca.if_else(p > 0, ca.sqrt(p) * x + ca.erf(p), -(x**2)))
    assert m.solve("scip", parameters={"p": 4}).bound == pytest.approx(-1, abs=1e-5)
    assert m.solve("scip", parameters={"p": -4}).bound == pytest.approx(-4, abs=1e-5)


def test_the_default_is_the_first_solver_that_can(monkeypatch):
    linear, curved, opaque = production(), production(), production()
    curved.minimize((curved["n"] - 1.4) ** 2 + curved["x"])
    opaque.maximize(ca.erf(opaque["n"] / 4) - opaque["x"])
    for solver in (None, "auto"):
        chosen = [m.solve(solver).solver for m in (linear, curved, opaque)]
        assert chosen == ["highs", "scip", "bonmin"]
    with pytest.raises(ValueError, match=r"only in a linear model.*scip, bonmin"):
        curved.solve("highs")
    monkeypatch.setattr(registry, "_has_scip", lambda: False)
    assert "scip" not in wp.available_solvers() and curved.solve().solver == "bonmin"


@pytest.mark.parametrize("last", [3, 8, 21, 55, 144, 595])
def test_bonmin_can_be_interrupted_at_any_moment(monkeypatch, last):
    calls, asked = itertools.count(), wp.Run.should_stop

    def should_stop(run):
        if next(calls) == last:
            signal.raise_signal(signal.SIGINT)
        return asked(run)

    monkeypatch.setattr(wp.Run, "should_stop", should_stop)
    with pytest.raises(KeyboardInterrupt):
        market_split().solve("bonmin")


def test_a_nonlinear_search_that_runs_out_of_time_keeps_its_bound():
    m = market_split()
    m.minimize(m.terms["objective"] + np.exp(m.continuous("extra", lower=0, upper=1)))
    s = m.solve("scip", time_limit=0.5)
    assert s.status is wp.Status.TIME_LIMIT and s.bound is not None
