"""What people do in notebooks: run a cell again, fix a variable, move a bound."""

import casadi as ca
import numpy as np
import pandas as pd
import pytest

import wellposed as wp


def cell(m, cap=3.0, **replace):
    x = m.continuous("x", ["a", "b"], lower=0, **replace)
    target = m.data("target", pd.Series({"a": 2.0, "b": 4.0}))
    weights = m.constant("weights", [1, 1])
    m.minimize(((x - target) ** 2).sum())
    m.constraint("cap", x @ weights <= cap, **replace)
    m.constraint("each", {key: entry <= 9 for key, entry in x.items()})
    return x


def test_running_a_cell_again_changes_nothing():
    m = wp.Model()
    first = cell(m)
    m.set_bounds("x", upper=2)
    before = m.declaration
    with pytest.warns(UserWarning, match="'x' is declared already") as caught:
        again = cell(m)
    assert caught[0].filename == __file__ and m.declaration is before
    s = m.solve("highs")
    assert s.value(first).tolist() == s.value(again).tolist() == pytest.approx([1, 2])


@pytest.mark.parametrize(
    "different",
    [
        lambda m, **k: m.continuous("x", ["a", "b"], lower=1, **k),
        lambda m, **k: m.data("target", {"a": 2.0, "b": 4.5}, **k),
        lambda m, **k: m.constraint("cap", m["x"] @ m["weights"] <= 2, **k),
        lambda m, **k: m.constraint("cap", m["x"] @ [1, 1 + 1e-3] <= 3, **k),
    ],
)
def test_a_different_declaration_needs_replace(different):
    m = wp.Model()
    cell(m)
    with pytest.raises(ValueError, match="replace=True"):
        different(m)
    assert m.solve("highs").objective == pytest.approx(4.5)
    different(m, replace=True)
    assert m.solve("highs").objective > 4.501


def test_what_uses_a_variable_that_was_reshaped_is_named():
    m = wp.Model()
    cell(m)
    m.minimize((m.continuous("x", 3, replace=True) ** 2).sum())
    with pytest.raises(ValueError, match=r"'cap' uses the symbol 'x'.*replaced"):
        m.solve()
    m.remove("cap"), m.remove("each")
    assert m.solve("highs")["x"].shape == (3,)


@pytest.mark.parametrize(
    "solver", ["cyipopt", "casadi-ipopt", "highs", "osqp", "uno", "sqp", "slsqp"]
)
def test_fixing_and_bounding_build_no_derivatives(solver, monkeypatch):
    m = wp.Model()
    x = cell(m)
    first = m.solve(solver)
    for builder in ("gradient", "jacobian", "hessian"):
        monkeypatch.delattr(ca, builder)

    def point():
        s = m.solve(solver)
        assert s.status is wp.Status.CONVERGED
        return pytest.approx(s["x"].tolist(), abs=1e-4)

    m.fix(x.loc["a"], 2)
    assert point() == [2, 1]
    m.set_bounds("x", upper=pd.Series({"b": 0.5, "a": 2.5}))
    assert point() == [2, 0.5]
    m.fix("x", {"b": 0.25, "a": 1})
    m.unfix(x[1:])
    assert point() == [1, 0.5]
    m.unfix("x")
    m.set_bounds(x, upper=None)
    assert point() == first["x"].tolist() and np.isinf(first.model.variables["x"].upper).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m, x: m.fix("y", 1), "no variable 'y'"),
        (lambda m, x: m.fix(2 * x, 1), "selection"),
        (lambda m, x: m.fix(m["target"], 1), "selection"),
        (lambda m, x: m.fix(x, [1, -1]), r"'x\[b\]' would be fixed at -1, outside"),
        (lambda m, x: m.set_bounds(x["b"], upper=-1), r"'x\[b\]' are crossed"),
    ],
)
def test_a_wrong_edit_changes_nothing(mistake, message):
    m = wp.Model()
    with pytest.raises((ValueError, TypeError), match=message):
        mistake(m, cell(m))
    assert m.solve("highs").objective == pytest.approx(4.5)
