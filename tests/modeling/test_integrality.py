import pickle

import numpy as np
import pyomo.environ as pyo
import pytest

import wellposed as wp


def depot():
    m = wp.Model("depot")
    opened, trucks = m.binary("opened", ["north", "south"]), m.integer("trucks", lower=0.5, upper=9)
    load = m.continuous("load", lower=0)
    m.minimize(opened @ np.array([3, 4]) + trucks + (load - 2.5) ** 2)
    m.constraint("room", load <= 2 * opened.sum())
    m.constraint("fleet", load <= trucks)
    return m


def mask(model):
    whole = model.declaration.integer
    return None if whole is None else whole.tolist()


def test_declarations_keep_their_kind_through_copies_and_edits():
    m = depot()
    assert m.variables["trucks"].start == 1
    m.fix("opened", [1, 0])
    m.unfix("opened")
    m.set_bounds("trucks", upper=4)
    for twin in (m, m.copy(), pickle.loads(pickle.dumps(m))):
        assert mask(twin) == [True, True, True, False]


@pytest.mark.parametrize("solver", ["ipopt", "slsqp", "osqp", lambda problem, run: None])
def test_a_continuous_solver_refuses_integers_by_name(solver):
    with pytest.raises(ValueError, match=r"\('opened', 'trucks'\).*relaxed"):
        depot().solve(solver)


def test_the_relaxation_is_another_model_with_the_same_bounds():
    m = depot()
    m.fix(m["opened"].loc["south"], 0)
    relaxed = m.relaxed()
    relaxed.unfix("opened")
    assert mask(relaxed) is None and mask(m) is not None
    s = relaxed.solve("ipopt")
    assert [s["load"], s["trucks"], *s["opened"]] == pytest.approx([1.25, 1.25, 0.625, 0], abs=1e-6)


def test_integers_that_are_all_fixed_suit_any_solver():
    m = depot()
    m.fix("opened", [1, 0])
    m.fix("trucks", 3)
    assert m.solve("ipopt")["load"] == pytest.approx(2, abs=1e-6)


def test_bounds_must_hold_a_whole_number():
    m = depot()
    with pytest.raises(ValueError, match=r"'n\[1\]' is a whole number.*\[0.2, 0.8\]"):
        m.integer("n", 2, lower=[0, 0.2], upper=0.8)
    with pytest.raises(ValueError, match=r"'opened\[south\]'.*fixed at 0.5"):
        m.fix("opened", [1, 0.5])
    with pytest.raises(ValueError, match="'trucks' is a whole number"):
        m.set_bounds("trucks", upper=0.9)
    assert "n" not in m.variables and m.variables["trucks"].upper == 9


def test_declaring_again_as_another_kind_is_a_change():
    m = depot()
    with pytest.raises(ValueError, match="replace=True"):
        m.integer("load", lower=0)
    m.integer("load", lower=0, replace=True)
    assert mask(m) == [True] * 4


def test_kinds_are_shown_and_typeset():
    m = depot()
    text, latex, kkt = repr(m), m.latex(), m.kkt().source()
    assert "4 variables (3 integer)" in text and "binary" in text and "<= 9, integer" in text
    assert r"\in \{0, 1\}^{2}" in latex and r"\in \mathbb{Z}" in latex
    assert "integers are fixed" in kkt and kkt.count(r"\nabla") == 1
    assert "mathbb{Z}" not in m.relaxed().latex()


def test_pyomo_domains_come_in_entry_by_entry():
    p = pyo.ConcreteModel()
    p.x, p.z = pyo.Var(range(3), bounds=(0, 5)), pyo.Var(domain=pyo.Binary)
    p.x[1].domain = pyo.NonNegativeIntegers
    p.cost = pyo.Objective(expr=sum(p.x.values()) + p.z)
    m = wp.Model.from_pyomo(p)
    assert mask(m) == [False, True, False, True]
    assert m.variables["z"].upper == 1
    assert "1 of its 3 entries" in m.latex()
