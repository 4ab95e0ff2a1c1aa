import casadi as ca
import numpy as np
import pytest
from scipy.optimize import minimize

import wellposed as wp
from wellposed.solvers import registry


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def bowl():
    m = wp.Model()
    m.maximize(-ca.sumsqr(m.variable("x", 2, lower=[1, -5], start=3)))
    return m


def test_one_function_makes_a_solver():
    def lbfgs(problem, run):
        bounds = list(zip(problem.lower, problem.upper, strict=True))
        found = minimize(
            problem.objective, problem.x0, jac=problem.gradient, bounds=bounds, callback=run.record
        )
        return wp.Result(found.x, wp.Status.CONVERGED, found.message)

    wp.register_solver("lbfgs", lbfgs)
    s = bowl().solve("lbfgs")
    assert "lbfgs" in wp.available_solvers()
    assert (s.solver, s.status) == ("lbfgs", wp.Status.CONVERGED) and len(s.history) > 0
    np.testing.assert_allclose(s.dual("x"), [2, 0], atol=1e-6)


def test_a_false_claim_of_success_is_not_believed():
    s = bowl().solve(lambda problem, run: wp.Result(problem.x0, wp.Status.CONVERGED, "Perfect"))
    assert s.status is wp.Status.FAILED
    assert "Perfect" in s.message and "our residuals say otherwise" in s.message


def test_huge_multipliers_do_not_excuse_a_gradient():
    m = bowl()
    m.constraint("once", ca.sum1(m["x"]) == 4)
    m.constraint("twice", ca.sum1(2 * m["x"]) == 8)
    claim = wp.Result([3, 1], wp.Status.CONVERGED, y=[2e15, -1e15])
    assert m.solve(lambda problem, run: claim).status is wp.Status.FAILED


def test_a_faulty_solver_is_named():
    with pytest.raises(TypeError, match="not a Result"):
        bowl().solve(lambda problem, run: problem.x0)
    with pytest.raises(ValueError, match="1 values of x, not 2"):
        bowl().solve(lambda problem, run: wp.Result([1], wp.Status.CONVERGED))


@pytest.mark.parametrize("solver", ["highs", "osqp"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m, x: m.minimize(x[0] ** 4), "not quadratic"),
        (lambda m, x: m.minimize(x[0] * x[1]), "not convex"),
        (lambda m, x: m.constraint("disc", ca.sumsqr(x) <= 9), "not linear"),
    ],
)
def test_a_solver_says_why_it_cannot_take_a_model(solver, change, reason):
    m = bowl()
    change(m, m["x"])
    with pytest.raises(ValueError, match=f"{reason}.*These can: ipopt, .*slsqp"):
        m.solve(solver)


def test_ipopt_takes_the_other_route_without_cyipopt(monkeypatch):
    assert bowl().solve("ipopt").solver == "cyipopt"
    monkeypatch.setattr(registry, "_has_cyipopt", lambda: False)
    assert (
        bowl().solve("ipopt").solver == "casadi-ipopt" and "cyipopt" not in wp.available_solvers()
    )
    with pytest.raises(ImportError, match="install_cyipopt"):
        bowl().solve("cyipopt")


def test_every_status_explains_itself():
    assert len({status.explain() for status in wp.Status}) == 7


@pytest.mark.parametrize("name", ["piqp", "auto", "ipopt"])
def test_a_users_name_wins_over_a_built_in_one(name):
    wp.register_solver(name, lambda problem, run: wp.Result([1, 0], wp.Status.CONVERGED, "Mine"))
    assert bowl().solve(name).message.startswith("Mine")
    assert wp.available_solvers().count(name) == 1
    assert not registry.resolve(name).is_built_in
    assert "Mine" not in bowl().solve(registry.built_in(name)).message
