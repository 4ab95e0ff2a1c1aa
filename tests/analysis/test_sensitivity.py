import casadi as ca
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp

pytestmark = pytest.mark.filterwarnings("error")


def check_against_resolves(m, step=1e-4, solver="ipopt"):
    s = m.solve(solver, tol=1e-11)
    d = wp.sensitivity(s)
    for name, value in s.parameters.items():
        for index in np.ndindex(np.shape(value)):
            move = np.zeros(np.shape(value))
            move[index] = step
            up, down = (
                m.solve(solver, parameters={name: value + k * move}, tol=1e-11) for k in (1, -1)
            )
            pairs = [(d.objective[name], up.objective - down.objective)]
            pairs += [(d[x, name], up[x] - down[x]) for x in m.variables]
            pairs += [(d.dual(c, name), up.dual(c) - down.dual(c)) for c in m.constraints]
            for derivative, change in pairs:
                ours = np.asarray(derivative)[(..., *index)]
                assert ours == pytest.approx(change / (2 * step), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(
    "build",
    [
        wp.problems.tin_can,
        wp.problems.portfolio,
        lambda: wp.problems.hanging_chain(300),
        lambda: wp.problems.rocket_car(12),
    ],
)
def test_the_teaching_models(build):
    check_against_resolves(build())


@pytest.mark.parametrize("sense", ["minimize", "maximize"])
def test_matrix_variables_and_parameters_in_both_senses(sense):
    m = wp.Model()
    X = m.variable("X", (2, 3), upper=2)
    P = m.parameter("P", value=[[1, 2, 9], [0.5, -1, 0.3]])
    total = m.parameter("total", value=[1, 0.5])
    cost = ca.sumsqr(X - P) + 0.1 * ca.sum1(ca.sum2(ca.exp(X * P[1, 2])))
    m.minimize(cost) if sense == "minimize" else m.maximize(-cost)
    m.constraint("rows", ca.sum2(X[:, :2]) == total)
    m.constraint("floor", X[1, 2] ** 3, lower=1, upper=5)
    assert wp.sensitivity(m.solve())["X", "P"].shape == (2, 3, 2, 3)
    check_against_resolves(m)


@given(st.floats(100, 800))
def test_the_slope_by_a_right_hand_side_is_the_dual(volume):
    s = wp.problems.tin_can().solve(parameters={"volume": volume})
    assert wp.sensitivity(s).objective["volume"] == pytest.approx(s.dual("capacity"), rel=1e-6)


def test_a_changing_active_set_warns_only_for_the_parameter_that_changes_it():
    m = wp.Model()
    x = m.variable("x", 2, lower=[0, -9])
    m.minimize((x[0] - m.parameter("a", value=0)) ** 2 + (x[1] - m.parameter("b", value=1)) ** 2)
    d = wp.sensitivity(m.solve())
    assert d["x", "b"] == pytest.approx([0, 1])
    with pytest.warns(UserWarning, match=r"one side at most.*x\[0\]"):
        d["x", "a"]


def test_dependent_rows_that_part_make_a_corner():
    m = wp.Model()
    x = m.variable("x", lower=1)
    m.minimize(x)
    m.constraint("floor", x >= m.parameter("p", value=1))
    for solver in ("ipopt", "highs"):
        with pytest.warns(UserWarning, match="corner"):
            wp.sensitivity(m.solve(solver))


def test_an_optimum_that_is_not_unique_has_only_a_value_to_differentiate():
    m = wp.Model()
    x = m.variable("x", 2, lower=0)
    m.minimize(3 * ca.sum1(x))
    m.constraint("demand", ca.sum1(x) >= m.parameter("p", value=1))
    for solver in ("ipopt", "highs"):
        d = wp.sensitivity(m.solve(solver))
        assert d.objective == {"p": pytest.approx(3)}
        assert "not unique" in repr(d)
        with pytest.raises(ValueError, match="not a unique"):
            d["x", "p"]


def test_refusals():
    with pytest.raises(ValueError, match="no parameters"):
        wp.sensitivity(wp.problems.hs(71).solve())
    can = wp.problems.tin_can()
    with pytest.raises(ValueError, match="INFEASIBLE"):
        wp.sensitivity(can.solve(parameters={"volume": 1e5}))
    with pytest.raises(TypeError, match="Solution"):
        wp.sensitivity(can)
    d = wp.sensitivity(can.solve())
    for key in ("r", ("r", "size"), ("size", "volume")):
        with pytest.raises(KeyError):
            d[key]
    assert "by volume" in d._repr_html_()
