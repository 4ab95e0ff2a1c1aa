"""np.interp and SciPy's interpolators at unknowns, against NumPy, SciPy and enumeration."""

import pickle
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, optimize

import wellposed as wp
from wellposed.expressions.operations import operation_at

V = wp.Verdict
KNOTS, ZIGZAG = np.array([0, 1, 3, 4.5, 6, 7]), np.array([2, 0.5, 4, -1, 3, 3.5])
BOWL = (KNOTS - 2.8) ** 2
GRID = KNOTS, KNOTS[1:] - 2
HEIGHTS = np.sin(GRID[0])[:, None] + np.outer(GRID[0], GRID[1] ** 2) / 9
CURVES = {
    "cubic": interpolate.CubicSpline(KNOTS, ZIGZAG),
    "periodic": interpolate.CubicSpline(KNOTS, [*ZIGZAG[:-1], 2], bc_type="periodic"),
    "pchip": interpolate.PchipInterpolator(KNOTS, ZIGZAG),
    "bspline": interpolate.make_interp_spline(KNOTS, ZIGZAG, 4),
    "line": interpolate.make_interp_spline(KNOTS, ZIGZAG, 1),
    "vector": interpolate.CubicSpline(KNOTS, HEIGHTS),
    "fitted": interpolate.UnivariateSpline(KNOTS, ZIGZAG, s=1, ext=3),
    "bernstein": interpolate.BPoly([[1, 2], [3, 0], [2, 5.0]], [0, 2, 7]),
}


def derivatives(function, point):
    m = wp.Model()
    m.minimize(function(m.continuous("x", len(point))).sum())
    problem = m.declaration.posed()
    return problem.objective(point), problem.gradient(point), problem.hessian(point, []).toarray()


@pytest.mark.parametrize("name", CURVES)
def test_a_spline_has_scipys_values_and_derivatives(name):
    spline, x = (
        CURVES[name],
        np.array([0.4, 2.2, 5.1, 6.9, -0.7, 8.3])[: 4 if name == "fitted" else 6],
    )
    value, slopes, bends = derivatives(wp.function(spline), x)
    assert value == pytest.approx(spline(x).sum())
    for order, found in [(1, slopes), (2, bends.diagonal())]:
        assert found == pytest.approx(spline(x, order).reshape(len(x), -1).sum(axis=1), abs=1e-9)


@pytest.mark.parametrize("name", [*sorted(CURVES.keys() - {"vector"}), "interp", "jumps"])
def test_a_tables_claims_hold_at_sampled_points(name):
    ends = {"interp": (), "jumps": (7, -7)}.get(name)
    x = wp.Model().continuous("x")
    found = wp.function(CURVES[name])(x) if ends is None else np.interp(x, KNOTS, ZIGZAG, *ends)
    op, rng = operation_at(found.__MX__())[0], np.random.default_rng(0)
    a = tuple(np.sort(rng.choice([*KNOTS, -1, 0.5, 2, 2.5, 4, 5, 8], (2, 300)), axis=0))
    values = op.at(np.linspace(*a, 41).ravel()).reshape(41, -1)
    (low, high), shape = op.bounds(a, a), op.shape(a, a)
    assert ((low - 1e-9 <= values) & (values <= high + 1e-9)).all()
    assert name == "jumps" or (high - low <= np.ptp(values, axis=0) + 0.7).all()
    for flag, order, sign in zip(shape, (2, 2, 1, 1), (1, -1, 1, -1), strict=True):
        assert not (flag & (sign * np.diff(values, order, axis=0) < -1e-9).any(axis=0)).any()
    assert np.any(shape) or name == "bspline"


@pytest.mark.parametrize(
    "table",
    [
        interpolate.RegularGridInterpolator(GRID, HEIGHTS),
        interpolate.RegularGridInterpolator(GRID, HEIGHTS, "cubic"),
        interpolate.RectBivariateSpline(*GRID, HEIGHTS, ky=2),
    ],
    ids=["linear", "cubic", "bivariate"],
)
def test_a_grid_has_scipys_values_and_slopes(table):
    def read(f, x):
        return f(*x) if isinstance(table, interpolate.RectBivariateSpline) else f(x)

    point = np.array([3.7, 0.4])
    value, slopes, _ = derivatives(lambda x: read(wp.function(table), x), point)
    expected = optimize.approx_fprime(point, lambda x: read(table, x).item())
    assert value == pytest.approx(read(table, point).item()) and slopes == pytest.approx(
        expected, abs=1e-6
    )


def test_optima_of_splines_are_confirmed_and_a_range_that_is_left_is_named():
    m, spline = wp.Model(), CURVES["cubic"]
    x, y = (
        m.continuous("x", start=4),
        m.continuous("y", 2, lower=[0, -1], upper=[7, 5], start=[4, 1]),
    )
    surface = wp.function(
        interpolate.RegularGridInterpolator(GRID, HEIGHTS, "cubic"), name="height"
    )
    m.minimize(wp.function(spline, name="depth")(x) + surface(y))
    s = m.solve()
    assert s.verdict is V.LOCAL_OPTIMUM and spline(s["x"], 1) == pytest.approx(0, abs=1e-7)
    assert "outside" not in s.message and "depth" in m.latex() and "height" in m.latex()
    assert (
        "'depth' is read at 9, outside its range from 0 to 7"
        in wp.audit(m, s.values | {"x": 9}).summary
    )
    m.set_bounds(y[1], lower=5.5, upper=6)
    assert "'height' is read at 5." in m.solve().message
    with pytest.raises(ValueError, match=r"the table '(depth|height)'"):
        m.to_pyomo()
    assert "interval arithmetic" in " ".join(repr(wp.certify(s)).split())


def test_a_convex_table_is_rows_with_the_right_duals():
    m, plants = wp.Model(), ["a", "b", "c"]
    made = m.continuous("made", plants, lower=0, upper=7)
    m.minimize((np.interp(made, KNOTS, KNOTS**2) * pd.Series({"c": 4, "b": 2, "a": 1})).sum())
    m.constraint("demand", made.sum() >= m.data("need", 8))
    s = m.solve()
    assert s["made"].tolist() == pytest.approx([4.5, 2.5, 1]) and s.solver == "highs"
    assert s.dual("demand") == pytest.approx(8) and wp.audit(s).scope == "global"
    s = m.solve(parameters={"need": 0.5})
    assert s.dual("made").tolist() == pytest.approx([0, 1, 3]) and s.kkt().source()


@pytest.mark.parametrize("seed", range(6))
def test_a_linear_model_with_any_tables_is_solved_globally(seed):
    heights = np.random.default_rng(seed).normal(size=(2, 6))
    m = wp.Model()
    x, y = m.continuous("x", 2, lower=-1, upper=6.5), m.continuous("y")
    m.minimize(y + np.interp(x[1], KNOTS, heights[1]))
    m.constraint("curve", y == np.interp(x[0], KNOTS, heights[0]))
    m.constraint("total", x.sum() == 5.25)
    first = np.linspace(-1, 6.25, 30)
    best = (np.interp(first, KNOTS, heights[0]) + np.interp(5.25 - first, KNOTS, heights[1])).min()
    for solver in ("auto", "scip"):
        s = m.solve(solver)
        assert s.objective == pytest.approx(best) and wp.audit(s).scope == "global"
        assert s.verdict is V.LOCAL_OPTIMUM and s.dual("curve") == pytest.approx(-1)


@pytest.mark.parametrize("seed, solver", [*product(range(5), ["auto", "ipopt"])])
def test_a_local_solve_can_end_on_knots(seed, solver):
    rng = np.random.default_rng(seed)
    aim = rng.uniform(0, 7, 4)
    m = wp.Model()
    x, y = m.continuous("x", 4, start=rng.uniform(0, 7, 4)), m.continuous("y", 4)
    m.minimize(y.sum() + ((x - aim) ** 2).sum() / 2)
    m.constraint("curve", y == np.interp(x, KNOTS, ZIGZAG))
    s = m.solve(solver)
    assert s.status is wp.Status.CONVERGED and s.verdict is V.LOCAL_OPTIMUM
    around = s["x"] + [[-1e-4], [0], [1e-4]]
    assert ((np.interp(around, KNOTS, ZIGZAG) + (around - aim) ** 2 / 2).argmin(axis=0) == 1).all()
    assert wp.audit(s).scope == "local"


@pytest.mark.parametrize("slope, knot", [*product([0, 2, -2.5], KNOTS[1:-1])])
def test_the_audit_looks_at_both_sides_of_a_knot(slope, knot):
    m = wp.Model()
    x, y = m.continuous("x"), m.continuous("y")
    m.minimize(y + slope * x)
    m.constraint("curve", y == np.interp(x, KNOTS, ZIGZAG))
    around = knot + np.array([-1e-3, 0, 1e-3])
    values = np.interp(around, KNOTS, ZIGZAG)
    verdict = wp.audit(m, {"x": knot, "y": values[1]}).verdict
    assert verdict is (
        V.LOCAL_OPTIMUM if (values + slope * around).argmin() == 1 else V.NOT_STATIONARY
    )


def test_a_table_is_exported_and_passes_to_another_process(tmp_path):
    m = wp.Model()
    m.minimize(np.interp(m.continuous("x", lower=0, upper=7), KNOTS, ZIGZAG))
    m.write(tmp_path / "a.nl")
    for x in (-1, 2, 5, 9):
        read = wp.read(tmp_path / "a.nl").declaration.posed()
        assert read.objective(np.array([x])) == pytest.approx(np.interp(x, KNOTS, ZIGZAG))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).solve()['x'])"
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(m), capture_output=True
    )
    assert float(done.stdout) == pytest.approx(4.5)


def test_known_places_in_an_unknown_table_are_linear():
    m, places = wp.Model(), np.array([-1, 0.5, 2, 3, 4, 5, 6.5, 8])
    heights = m.continuous("heights", 6)
    m.minimize(((np.interp(places, KNOTS, heights) - np.interp(places, KNOTS, BOWL)) ** 2).sum())
    assert m.solve()["heights"] == pytest.approx(BOWL)


@pytest.mark.parametrize(
    "source, cause",
    [
        ("np.interp(x, KNOTS[::-1], BOWL)", "larger than the one before"),
        ("np.interp(x, KNOTS, BOWL * np.nan)", "finite"),
        ("np.interp(x, KNOTS, BOWL[1:])", "one length"),
        ("np.interp(x, KNOTS, m.data('f', BOWL))", "plain numbers"),
        ("np.interp(x, KNOTS, BOWL, period=3)", "period"),
        ("CURVES['cubic'](x)", "wp.function"),
        ("wp.function(interpolate.interp1d(KNOTS, BOWL))", "np.interp"),
        ("wp.function(interpolate.RegularGridInterpolator(GRID, HEIGHTS, 'nearest'))", "nearest"),
    ],
)
def test_what_is_no_table_is_refused(source, cause):
    m = wp.Model()
    with pytest.raises((TypeError, ValueError), match=cause):
        eval(source, globals() | {"m": m, "x": m.continuous("x")})


def pumps(demand, price=None):
    """Two tables of each flow. With a `price`, what is missing can be bought."""
    flows, m = np.arange(0, 300, 50), wp.Model()
    q = m.continuous("q", 2, lower=10, upper=250, start=100)
    bought = m.continuous("bought", lower=0, upper=500 if price else 0)
    head, efficiency = [62, 61, 57, 50, 39, 24], [0.05, 0.45, 0.7, 0.8, 0.74, 0.55]
    power = q / 367 * np.interp(q, flows, head) / np.interp(q, flows, efficiency)
    m.minimize(power.sum() + (price or 0) * bought)
    m.constraint("demand", q.sum() + bought >= m.data("need", demand))
    return m


def test_constraints_that_hold_a_knot_have_no_one_dual():
    s = pumps(300.0).solve()
    assert s.verdict is V.LOCAL_OPTIMUM and s["q"] == pytest.approx(150)
    assert np.isnan([s.dual("demand"), wp.audit(s).dual("demand")]).all()
    assert "knot" in s.message and "nan" in repr(s).split("demand")[-1].lower()
    with pytest.warns(UserWarning, match="corner"):
        assert np.isnan(wp.sensitivity(s).objective["need"])


@pytest.mark.parametrize(("demand", "price"), [(299.9, None), (300.1, None), (350.0, 0.07)])
def test_any_other_dual_is_the_slope_of_the_optimum(demand, price):
    m = pumps(demand, price)
    s = m.solve(start={"q": 150})
    more = m.solve(start=s, parameters={"need": demand + 0.01})
    assert np.isclose(s["q"], 150).any()
    assert s.dual("demand") == pytest.approx((more.objective - s.objective) / 0.01, rel=1e-2)
