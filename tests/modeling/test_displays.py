"""What a learner reads: labels, rounded numbers, active constraints and plain errors."""

import numpy as np
import pandas as pd
import pytest

import wellposed as wp


def words(shown):
    return " ".join(repr(shown).split())


def plan():
    m = wp.Model()
    x = m.continuous("x", ["doors", "windows"], lower=0)
    m.maximize(3 * x["doors"] + 5 * x["windows"])
    m.constraint("a", x["doors"] <= 4)
    m.constraint("b", 2 * x["windows"] <= 12)
    m.constraint("c", 3 * x["doors"] + 2 * x["windows"] <= 18)
    return m


def shipping():
    m = wp.Model()
    cost = pd.DataFrame([[1, 4, 3], [5, 2, 8]], ["P", "Q"], ["a", "b", "c"])
    ship = m.continuous("ship", (cost.index, cost.columns), lower=0)
    m.minimize((m.data("cost", cost) * ship).sum())
    m.constraint("supply", ship.sum(axis=1) <= [30, 50])
    m.constraint("demand", ship.sum(axis=0) >= m.data("need", {"c": 15, "b": 10, "a": 20}))
    return m


def test_noise_is_rounded_away_and_active_constraints_are_named():
    s = plan().solve("ipopt")
    assert s.objective != 36 and s.dual("a") != 0
    assert "objective 36 " in words(s) and "objective 36 " in words(wp.audit(s))
    assert words(s).endswith("a slack 2 0 b active 1.5 c active 1")
    assert "ship a b c P 15 0 15 Q 5 10 0" in words(shipping().solve("ipopt"))


def test_what_is_small_but_real_is_not_rounded_away():
    m = wp.Model()
    y = m.continuous("y")
    m.minimize((y - 1e-7) ** 2 + 3e-12)
    assert "y 1e-07" in words(m.solve("ipopt")) and "objective 3e-12" in words(m.solve("ipopt"))
    stopped = plan().solve("ipopt", max_iter=5)
    assert f"objective {stopped.objective:.10g}" in words(stopped)


def test_subscripts_are_labels():
    assert r"3\,x_{\mathrm{doors}} + 5\,x_{\mathrm{windows}}" in plan().latex()
    stock = wp.Model().continuous("stock", [2020, 2021, 2022, 2023])
    assert repr(stock.loc[2021]).startswith("Array(stock.loc[2021],")
    assert repr(stock.iloc[1:]).startswith("Array(stock.loc[2021:2023],")


@pytest.mark.parametrize("count", [3, 30])
def test_matching_labels_is_no_subscript_but_another_pairing_is(count):
    m, names = wp.Model(), [f"k{k}" for k in range(count)]
    x, need = m.continuous("x", names), m.data("need", pd.Series(range(count), names[::-1]))
    assert repr(x >= need).startswith("Array(x >= need,")
    assert "x.loc[" in repr(x.values >= x.values[::-1] + 1)
    assert "need.loc[" in repr(np.diff(need.reindex(x.index).values - x.values) >= 0)
    assert "need.loc[" in repr(x + need >= m.continuous("plain", count))


def test_the_numbers_of_the_kkt_conditions_and_the_sensitivity_have_labels():
    s = shipping().solve()
    assert r"\mathrm{P} & 15 & 0 & 15" in s.kkt().source()
    assert r"\text{ in }\,[\mathrm{P}]" in s.kkt().source()
    assert "by need[c]" in words(wp.sensitivity(s))


def test_the_dual_of_a_transport_problem_reads_as_in_a_book():
    dual = wp.dual(shipping())
    row = r"{\lambda}_{\mathrm{demand},j} - {\lambda}_{\mathrm{supply},i} \le \mathrm{cost}_{i,j}"
    assert row in dual.latex() and r"\mathrm{need}^{\top}" in dual.latex()
    assert dual.solve().objective == pytest.approx(shipping().solve().objective)


def test_a_rate_and_an_unnamed_matrix_can_be_read():
    m = wp.Model()
    m.time(0, 1)
    m.ode(angle := m.state("angle"), -angle)
    assert r"\frac{d\,\mathrm{angle}}{dt}" in m.latex()
    m = wp.Model()
    m.constraint("c", m.continuous("X", (5, 2)) >= m.continuous("y", 2) - np.eye(5, 2))
    assert r"(A_{1})_{i,j}" in m.latex() and r"A_{1} \in" in m.latex()


def test_expressions_print_and_typeset_as_models_do():
    m = plan()
    assert repr(m["x"].sum() >= 1) == "Array(sum(x) >= 1, shape=())"
    assert r"\mathbf{1}^{\top}\,x \ge 1" in (m["x"].sum() >= 1)._repr_latex_()
    assert repr(m.continuous("y", 10_000)) == "Array(y, shape=(10000,))"
    assert repr(m.continuous("z", (2, 3, 4))[1, 2, 3]).startswith("Array(z[1, 2, 3],")
    assert r"\$\_" in m.continuous("w", ["$_"])._repr_latex_()
    assert m.variable("v", 2).sum().shape == (1, 1)


def test_common_slips_get_plain_errors():
    m = plan()
    x = m["x"]
    for slip, said in [
        (lambda: m.constraint(x.sum() <= 1), "has no name"),
        (lambda: m.constraint("d", x.sum()), r"is sum\(x\), not one comparison"),
        (lambda: x["doors"] ^ 2, r"x\*\*2"),
        (lambda: x.value, r"s\['x'\]"),
    ]:
        with pytest.raises((TypeError, ValueError, AttributeError), match=said):
            slip()


def test_no_optimum_is_said_plainly():
    m = plan()
    m.constraint("d", m["x"]["doors"] >= 5)
    shown = words(m.solve("ipopt"))
    assert "'model': infeasible" in shown and "dual" not in shown and "another start" not in shown
    m = wp.Model()
    m.maximize(m.continuous("y", lower=0))
    assert wp.audit(m.solve("ipopt")).summary.startswith("The model is unbounded")
    m = wp.Model()
    y = m.continuous("y", 2)
    m.minimize(np.sqrt(y @ y + y[0] ** 3))
    assert "sqrt(0)" in wp.audit(m, {"y": [0, 0]}).summary
    m.minimize(y.sum())
    m.constraint("disc", y @ y <= 1)
    assert "the Lagrangian curves up" in wp.audit(m.solve()).summary
