"""Long sums, rounded integers and fixed variables, against NumPy and enumeration."""

from itertools import product

import numpy as np
import pytest

import wellposed as wp


def nonzeros(solution):
    functions = solution.examined().found.at.problem.functions
    return len(functions.jacobian_pattern[0]) + len(functions.hessian_pattern[0])


N = 1200
DATA = np.random.default_rng(0).normal(size=N)


@pytest.mark.parametrize(
    "term",
    ["x.var()", "(x.mean() - 1) ** 2", "np.exp(x).var()", "(np.cumsum(x) ** 2).mean() / N"],
)
def test_long_sums_keep_derivatives_sparse_and_the_optimum(term):
    def cost(x):
        return ((x - DATA) ** 2).sum() + N * eval(term, {"np": np, "x": x, "N": N})

    m = wp.Model()
    m.minimize(cost(m.continuous("x", N)))
    s = m.solve()
    assert s.verdict is wp.Verdict.LOCAL_OPTIMUM and nonzeros(s) < 8 * N and repr(s)
    assert s.objective == pytest.approx(cost(s["x"]))
    way = np.random.default_rng(1).normal(size=N) * 1e-5
    assert abs(cost(s["x"] + way) - cost(s["x"] - way)) < 1e-8 * s.objective / N
    assert "exp" in term or wp.audit(s).scope == "global"
    assert "copysign" not in m.latex()


def test_running_totals_along_an_axis_have_their_duals():
    need, price = np.abs(DATA).reshape(2, -1), 2 + np.sin(np.arange(N // 2))
    m = wp.Model()
    made = m.continuous("made", need.shape, lower=0)
    m.minimize((made * price).sum())
    m.constraint("stock", np.cumsum(made, axis=1) >= need.cumsum(axis=1))
    s, cheapest = m.solve(), np.minimum.accumulate(price)
    assert s.objective == pytest.approx((need * cheapest).sum()) and nonzeros(s) < 5 * N
    assert s.dual("stock")[:, ::-1].cumsum(axis=1)[:, ::-1] == pytest.approx(
        np.tile(cheapest, (2, 1))
    )


def test_a_sum_in_a_linear_place_is_left_alone():
    m = wp.Model()
    x = m.continuous("x", 300, lower=0)
    m.minimize(m.data("price", 2) * x.sum())
    m.constraint("mean", x.mean() >= 1)
    assert m.solve().examined().declared.columns.size == 300


@pytest.mark.parametrize(
    "row",
    ["x % 4 == 1", "(x - 2) // 6 >= -1", "np.ceil(x / 3) <= 1", "(2 * x + 1) // 3 % 2 == 0"],
)
def test_rounded_integers(row):
    m, gain = wp.Model(), np.array([5, -4])
    x = m.integer("x", 2, lower=-7, upper=12)
    m.maximize(x @ gain)
    m.constraint("room", x.sum() <= 3)
    m.constraint("row", eval(row))
    plans = (np.array(plan) for plan in product(range(-7, 13), repeat=2) if sum(plan) <= 3)
    best = max(gain @ x for x in plans if eval(row, {"np": np, "x": x}).all())
    s = m.solve()
    assert s.objective == best and s.solver == "highs" and wp.audit(s).scope == "global"


@pytest.mark.parametrize("row", ["x % 2.5 == 0", "np.where(x > 3, 1, 0) >= 1", "x**2 // 3 >= 2"])
def test_other_jumps_of_integers_are_refused_by_name(row):
    m = wp.Model()
    x = m.integer("x", lower=1, upper=9)
    m.minimize(x)
    m.constraint("row", eval(row))
    with pytest.raises(wp.UnsupportedModelError, match=r"(rounding|condition) of an integer"):
        m.solve()


@pytest.mark.parametrize("power", [0.5, 0.3])
def test_a_variable_that_is_fixed_under_a_root_is_a_constant(power):
    m = wp.Model()
    x = m.continuous("x", 3, lower=0, start=1)
    m.maximize((x**power).sum())
    m.constraint("budget", x.sum() <= 6)
    m.fix(x[1], 0)
    s = m.solve()
    assert s["x"] == pytest.approx([3, 0, 3]) and wp.audit(s).scope == "global"
    m.unfix(x[1])
    assert m.solve()["x"] == pytest.approx([2, 2, 2])
