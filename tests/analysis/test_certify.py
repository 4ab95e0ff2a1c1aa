"""Proofs, against optima that are known as exact fractions or to many digits."""

import json
import pickle
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import casadi as ca
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import wellposed as wp
from wellposed.analysis.proof_wording import digits
from wellposed.cli.main import app
from wellposed.verify.optimality import examine
from wellposed.verify.proof import balls, sweep
from wellposed.verify.proof.failure import Cause, NoProof
from wellposed.verify.proof.kkt import MAX_UNKNOWNS, System
from wellposed.verify.proof.prove import prove


def model(objective, rows=(), start=(0, 0), **bounds):
    m = wp.Model("m")
    v = m.variable("v", 2, start=start, **bounds)
    names = vars(ca) | {"v": v, "x": v[0], "y": v[1]}
    m.minimize(eval(objective, names))
    for k, row in enumerate(rows):
        m.constraint(f"c{k}", eval(row, names))
    return m


def holds(enclosure, *exact):
    """Whether it holds these numbers, and is no wider than a few doubles."""
    lower, upper = (np.ravel(end).tolist() for end in enclosure)
    ends = zip(lower, exact, upper, strict=True)
    return all(a <= value <= b <= a + 1e-15 * abs(a) + 1e-30 for a, value, b in ends)


def test_the_enclosures_hold_an_optimum_that_is_known_in_closed_form():
    c = wp.certify(model("x**2 + 2 * y**2", ["x + y >= 1", "x <= 5"]).solve())
    third = Fraction(1, 3)
    assert c and c.scope == "global" and "only global one" in c.reason
    assert holds(c.box["v"], 2 * third, third) and holds(c.objective, 2 * third)
    assert holds(c.dual("c0"), 4 * third) and c.dual("c1") == (0, 0)
    assert pickle.loads(pickle.dumps(c)).objective == c.objective


def test_a_maximum_with_labels_parameters_and_bounds():
    m, root = wp.Model(), Decimal(2).sqrt()
    x = m.continuous("x", pd.Index(["a", "b", "<c>"]), upper=[9, 9, 0])
    m.maximize(x.sum())
    m.constraint("ball", (x**2).sum() <= m.parameter("r", value=1))
    c = wp.certify(m.solve(parameters={"r": 4}))
    assert c.scope == "global" and "global maximum" in repr(c)
    assert holds(c.box["x"], *[Fraction(root)] * 2, 0) and holds(c.objective, Fraction(2 * root))
    assert holds(c.dual("ball"), Fraction(root / 4)) and holds(c.dual("x"), 0, 0, 1)
    assert list(c.box["x"][0].index) == ["a", "b", "<c>"]
    assert "&lt;c&gt;" in c._repr_html_() and "<c>" not in c._repr_html_()


def test_duals_have_the_solutions_signs():
    m = model("(x - 2)**2 + exp(y) * x", ["x**2 + y == 1"], lower=[-9, 0.5], upper=[9, 0.5])
    for s in (m.solve(start={"v": [1, 0.5]}), wp.problems.hs(71).solve()):
        c = wp.certify(s)
        assert c.scope == "local"
        for name in [*s.model.constraints, *s.model.variables]:
            np.testing.assert_allclose(c.dual(name), [s.dual(name)] * 2, atol=1e-6)


def test_a_rounded_point_needs_a_tolerance():
    m, point = wp.problems.hs(71), {"x": [1, 4.743, 3.821, 1.379]}
    assert not wp.certify(m, point)
    assert wp.certify(m, point, tolerance=1e-3).objective == wp.certify(m.solve()).objective
    with pytest.raises(TypeError, match=r"certify\(model, point\)"):
        wp.certify(m)


@pytest.mark.parametrize(
    "objective, rows, cause",
    [
        ("x**2 - y**2", [], "better feasible points"),
        ("(x + y)**2 - 1e-20 * (x - y)**2", [], "saddle"),
        ("x**2 + y**4", [], "moves v[1]."),
        ("(x - 1)**2 + y**2", [], "not stationary"),
        ("x**2 + y**2", ["x >= 0"], "gains nothing"),
        ("x + y**2", ["x >= 0", "2 * x >= 0"], "c0, c1 are linearly dependent"),
        ("x + y**2", ["x**3 >= 0"], "not stationary"),
        ("x + y**2", ["x >= 1"], "violates c0"),
        ("x**2 + y**2 + fabs(x)", [], "kink or a jump of fabs in the objective"),
        ("x**2 + y**2", ["fmax(x, y) <= 1"], "fmax in c0"),
        ("x + x**2.5 + y**2", ["x >= 0"], "domain of a power"),
        ("sumsqr(solve(diag(v + 2), v))", [], "cannot be evaluated"),
    ],
)
def test_the_reason_names_the_cause(objective, rows, cause):
    c = wp.certify(model(objective, rows), {"v": [0, 0]})
    assert (c.proved, c.scope, c.box, c.objective) == (False, None, {}, None)
    assert cause in c.reason and "no proof" in repr(c) and "no verdict" in c._repr_html_()
    with pytest.raises(ValueError, match="no proof"):
        c.dual("v")


@pytest.mark.parametrize(
    "objective, rows, side, cause",
    [
        ("x + y**2", ["x >= 0", "x <= -1e-22"], [-1, 0], Cause.VIOLATED),
        ("x**2 + y**2 - 1e-22 * x", ["x >= 0"], [-1], Cause.WRONG_SIGN),
        ("x + 0.999999999999999 * y**2", ["x + y**2 >= 0"], [-1], Cause.CURVATURE),
        ("x**3 + 1e-60 * x + y**2", [], [], Cause.FLAT),
        ("exp(x) + y**2", [], [], Cause.FLAT),
    ],
)
def test_the_proof_does_not_lean_on_the_audit(objective, rows, side, cause):
    problem = model(objective, rows).solve(max_iter=0).problem
    program, side = sweep.Program(problem.functions.tape, problem.p), np.r_[side, 0.0, 0.0]
    with balls.precise(), pytest.raises(NoProof) as failure:
        System(problem, program, np.array([1e-9, 0]), side).prove(side, np.ones(2))
    assert failure.value.cause is cause


def test_a_minimum_whose_curvature_is_far_below_rounding_error():
    c = wp.certify(model("(x + y)**2 + 1e-20 * (x - y)**2"), {"v": [0, 0]})
    assert c.scope == "global" and holds(c.box["v"], 0, 0)


def test_an_ill_conditioned_fit_is_proved_only_beside_its_least_error():
    t = np.linspace(0, 1, 60)
    A, y, m = np.vander(t, 13), np.sin(6 * t), wp.Model()
    m.minimize(ca.sumsqr(A @ m.variable("c", 13) - y))
    best, truncated = (np.linalg.lstsq(A, y, rcond)[0] for rcond in (None, 1e-8))
    assert wp.certify(m, {"c": best}).scope == "global"
    assert "leads away" in wp.certify(m, {"c": truncated}).reason


def test_a_row_whose_slack_is_below_rounding_error():
    assert Fraction(0.1) + Fraction(0.2) < Fraction(0.1 + 0.2)
    m = model("x + y", ["x + y <= 0.1 + 0.2"], lower=[0.1, 0.2])
    assert wp.certify(m, {"v": [0.1, 0.2]}).scope == "global"
    m = model("x + y", ["x + y <= 0.3"], lower=[0.1, 0.2])
    assert not wp.certify(m, {"v": [0.1, 0.2]})


def test_convexity_that_holds_only_up_to_rounding_is_not_global():
    m = model("x**2 + 0.2 * x * y + 0.01 * y**2 + x + y", lower=0)
    assert Fraction(0.2) ** 2 > 4 * Fraction(0.01)
    assert wp.certify(m, {"v": [0, 0]}).scope == "local"


def test_constants_are_not_folded_in_a_model_that_is_expanded():
    m, a = wp.Model(), ca.SX.sym("a")
    x, tenth = m.variable("x", 60), ca.Function("tenth", [a], [0.1 * a])
    m.minimize(sum((x[k] + 0.30000000000000004 - tenth(ca.MX(3))) ** 2 for k in range(60)))
    s = m.solve()
    assert isinstance(s.problem.functions.x, ca.SX)
    assert holds(wp.certify(s).box["x"], *[3 * Fraction(0.1) - Fraction(0.30000000000000004)] * 60)


def test_the_declared_term_is_proved_and_not_its_own_derivatives():
    m = wp.Model()
    x = m.variable("x")
    m.minimize({"fit": (x - 1) ** 2})
    shifted = 1 + 1e-9
    m.set_derivatives(
        "fit",
        [x],
        value=lambda x: (x - shifted) ** 2,
        gradient=lambda x: 2 * (x - shifted),
        hessian=lambda x: 2.0,
    )
    assert holds(wp.certify(m.solve()).box["x"], 1)


def test_integers_are_fixed_and_the_proof_is_never_global():
    m = wp.Model()
    k, x = m.integer("k", 2, lower=0, upper=9), m.continuous("x")
    m.minimize((x - k[0] / 3) ** 2 + (k[0] - 1) ** 2 + k[1])
    m.constraint("pair", k.sum() == 5)
    c = wp.certify(m, {"k": [5, 1e-9], "x": 5 / 3})
    assert (c.scope, c.fixed) == ("local", ["k"]) and "integers fixed" in repr(c)
    assert holds(c.box["x"], Fraction(5, 3)) and holds(c.box["k"], 5, 0) and "global" not in repr(c)
    assert "whole number in k[0]" in wp.certify(m, {"k": [4.5, 0], "x": 1.5}).reason
    assert "violates pair" in wp.certify(m, {"k": [3, 0], "x": 1}).reason
    assert "violates the bound on k[1]" in wp.certify(m, {"k": [6, -1], "x": 2}).reason


def test_kinks_are_proved_as_declared_or_once_reformulated():
    m = model("fabs(x) + fabs(y) + (x - 3)**2 + (y + 2)**2")
    assert holds(wp.certify(m.solve("auto")).box["v"], 2.5, -1.5)
    m = model("fabs(x) + fabs(y) + (x - 3)**2 + (y - 0.1)**2")
    assert "reformulated" in wp.certify(m.solve("auto")).reason
    assert holds(wp.certify(m.reformulated().solve()).box["v"], 2.5, 0)


def test_an_optimum_past_a_kink_is_not_beside_the_point():
    m = model("x**2 + y**2 + if_else(x < 0, 3 * x, 0)", lower=-1e4, upper=1e4)
    problem, best = m.solve(max_iter=0).problem, np.array([-1.5, 0])
    found = examine(problem, best, None, 1e-6)
    assert prove(found, 1e-6)
    with pytest.raises(NoProof):  # as if the audit had confirmed the other side
        prove(replace(found, at=found.at.moved(np.array([1.6, 0]))), 1e-6)


def test_size_limits(monkeypatch):
    m = wp.Model()
    m.minimize(ca.sumsqr(m.variable("x", MAX_UNKNOWNS + 1)))
    assert f"at most {MAX_UNKNOWNS:,}" in wp.certify(m, {"x": 0}).reason
    monkeypatch.setattr(sweep, "MAX_PRODUCTS", 3)
    assert "too long" in wp.certify(wp.problems.hs(71).solve()).reason


@pytest.mark.parametrize(
    "lower, upper, text",
    [
        (1.23412, 1.23438, "1.234"),
        (-2.04e-9, -1.96e-9, "-2.0e-09"),
        (1 - 1e-16, 1 + 2e-16, "1.00000000000000"),
        (-1.1e-30, 1e-31, "0 ± 2e-30"),
        (1.4, 1.6, "0 ± 2e+0"),
        (0.75, 0.75, "0.75 exactly"),
        (0.1, 0.1, "0.100000000000000"),
    ],
)
def test_only_proved_digits_are_shown(lower, upper, text):
    assert digits(lower, upper) == text


def test_the_command():
    shown = CliRunner().invoke(app, ["solve", "hs71", "--certify"])
    assert (
        shown.exit_code == 0 and "Krawczyk" in shown.stdout and "17.0140172891563" in shown.stdout
    )
    report = json.loads(CliRunner().invoke(app, ["solve", "hs35", "--certify", "--json"]).stdout)
    assert holds(report["certificate"]["objective"], Fraction(1, 9))
