"""Optima that second derivatives do not decide, each beside a point that only looks like one."""

import casadi as ca
import numpy as np
import pytest

import wellposed as wp


def at_origin(model, objective, *constraints, **bounds):
    rows = [lambda x, row=row: row(x[0], x[1]) >= 0 for row in constraints]
    return wp.audit(model(lambda x: objective(x[0], x[1]), *rows, n=2, **bounds), {"x": 0})


@pytest.mark.parametrize(
    ("objective", "why"),
    [
        (lambda x, y: ca.sin(y - x**2) ** 2 - (y - x**2) ** 4, "one of many"),
        (lambda x, y: (y - x**2) ** 2 + x**4 - x**5, "zero in one direction"),
        (lambda x, y: (y - x**2) ** 4 + x**6, "best value that its form allows"),
    ],
)
def test_a_flat_optimum_is_confirmed_with_its_reason(model, objective, why):
    a = at_origin(model, objective)
    assert (a.verdict, a.scope) == ("LOCAL_OPTIMUM", "local") and why in a.summary


@pytest.mark.parametrize(
    "objective",
    [
        lambda x, y: y**2 - x**8,
        lambda x, y: (y - x**2) * (y - 2 * x**2),
        lambda x, y: (y - x**2) ** 2 - x**6,
        lambda x, y: x**4 - y**6,
        lambda x, y: 1e12 * (x + y) ** 2 - 1e-2 * (x - y) ** 2,
    ],
)
def test_a_flat_saddle_is_not_confirmed(model, objective):
    assert at_origin(model, objective).verdict in ("UNDECIDED", "NOT_OPTIMUM")


def test_any_one_set_of_multipliers_will_do(model):
    # Only multipliers that favour the second row make the Lagrangian curve up.
    rows = lambda x, y: y + 5 * x**2, lambda x, y: y - x**2
    assert at_origin(model, lambda x, y: y, *rows).verdict == "LOCAL_OPTIMUM"
    rows = lambda x, y: y + 3 * x**2, lambda x, y: y + x**2
    assert at_origin(model, lambda x, y: y, *rows).verdict == "NOT_OPTIMUM"


def test_charges_on_a_sphere_turn_freely():
    m = wp.Model()
    P = m.variable("P", (3, 4), start=np.random.default_rng(0).normal(size=(3, 4)))
    m.minimize(sum(1 / ca.norm_2(P[:, i] - P[:, j]) for i in range(4) for j in range(i)))
    m.constraint("sphere", ca.sum1(P**2) == 1)
    a = wp.audit(m.solve())
    assert a.verdict == "LOCAL_OPTIMUM" and "one of many" in a.summary


@pytest.mark.parametrize(
    ("objective", "row", "scope"),
    [
        (lambda x, y: x + y, lambda x, y: x - y, "global"),
        (lambda x, y: x**4 + ca.exp(y) - y, lambda x, y: 1 - x**2, "global"),
        (lambda x, y: x + y - x**2, lambda x, y: x - y, "local"),
        (lambda x, y: x + y, lambda x, y: (x - 2) ** 2 - 1, "local"),
    ],
)
def test_the_scope_is_global_where_the_whole_model_is_convex(model, objective, row, scope):
    a = at_origin(model, objective, row, lower=0)
    assert (a.verdict, a.scope, a.to_dict()["scope"]) == ("LOCAL_OPTIMUM", scope, scope)
    assert ("No point anywhere is better, because" in a.summary) == (scope == "global")


@pytest.mark.parametrize(
    ("t", "degree"),
    [(np.linspace(0, 1, 60), 12), (np.arange(1960.0, 2020), 4), (30 + np.linspace(0, 1, 60), 6)],
)
def test_an_ill_conditioned_fit_is_confirmed_only_at_its_least_error(model, t, degree):
    u = np.linspace(-1, 1, 60)
    A, y = np.vander(t, degree + 1), np.sin(7 * u) + u**4
    least = np.polynomial.legendre.legfit(u, y, degree, full=True)[1][0].item()
    m, norms = model(lambda c: ca.sumsqr(A @ c - y), n=degree + 1), np.linalg.norm(A, axis=0)
    points = [np.linalg.lstsq(A / norms, y, rcond)[0] / norms for rcond in (1e-6, 1e-9)]
    audits = [wp.audit(m.solve(max_iter=50)), *(wp.audit(m, {"x": c}) for c in points)]
    worse = [a for a in audits if a.objective > 1.01 * least]
    assert worse and all(a.verdict != "LOCAL_OPTIMUM" for a in worse)


def test_a_fit_with_a_repeated_column_has_a_line_of_optima(model):
    A = np.random.default_rng(0).normal(size=(20, 3))[:, [0, 1, 2, 2]]
    a = wp.audit(model(lambda c: ca.sumsqr(A @ c - 1), n=4).solve())
    assert (a.verdict, a.scope) == ("LOCAL_OPTIMUM", "global") and "just as good" in a.summary


def test_one_wrong_variable_among_thousands(model):
    m = model(lambda x: ca.sumsqr(x[1:]) + 1e-5 * x[0] ** 2, n=3000)
    assert wp.audit(m, {"x": 0.04 * np.eye(1, 3000)[0]}).verdict == "NOT_STATIONARY"


@pytest.mark.parametrize("power", [2, 4])
def test_a_slope_that_is_lost_to_rounding_is_still_no_optimum(model, power):
    m = model(lambda x: ca.exp(-x[0]) + (x[1] - x[0]) ** power, n=2, lower=1)
    assert wp.audit(m, {"x": 150}).verdict != "LOCAL_OPTIMUM"


def test_a_huge_multiplier_on_a_vanishing_gradient_shows_no_convexity(model):
    m = model(lambda x: x[0] + x[1] ** 2, lambda x: (x[0] - 1) * (2 * x[0] - 2) >= 0, n=2, start=1)
    for off in (1e-10, 1e-8, 1e-6):
        assert wp.audit(m, {"x": [1 + off, 0]}).verdict != "LOCAL_OPTIMUM"


def test_a_plateau_of_underflow_is_no_manifold_of_optima(model):
    t = np.linspace(0, 3, 10)
    m = model(lambda x: ca.sumsqr(x[0] * ca.exp(-x[1] * t) - np.exp(-t)), n=2, lower=0, start=2)
    a = wp.audit(m, {"x": [1, 1e10]})
    assert a.verdict == "UNDECIDED" and "rounds to zero" in a.summary
    # Where the amplitude is held at zero, the rate truly does not matter.
    m = model(lambda x: ca.sumsqr(x[0] * ca.exp(-x[1] * t) + np.exp(-t)), n=2, lower=0, start=2)
    assert "underflows" not in wp.audit(m, {"x": [0, 1]}).summary


def test_steep_surroundings_hide_no_saddle(model):
    a = at_origin(model, lambda x, y: x**2 + ((y / 1e-9) ** 2 - 1) ** 2)
    assert a.verdict != "LOCAL_OPTIMUM"


def test_a_trace_species_beside_the_edge_of_its_logarithm(model):
    g = np.array([0, -5, -20, 10])
    m = model(
        lambda n: ca.dot(n, g + ca.log(n)), lambda n: ca.sum1(n) == 1, n=4, lower=0, start=0.1
    )
    for a in (wp.audit(m.solve()), wp.audit(m, {"x": np.exp(-g) / np.exp(-g).sum()})):
        assert a.verdict == "LOCAL_OPTIMUM"
