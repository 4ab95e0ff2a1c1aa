"""Differential equations, against closed forms and SciPy's integrator."""

import pickle
from operator import itemgetter

import casadi as ca
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import wellposed as wp
from wellposed.modeling.time.refining import discretized
from wellposed.nlp.functions import Functions

OPTIMA = {  # by calculus
    "brachistochrone": 1.801603122453,
    "bryson-denham": 4.0,
    "hypersensitive": 6.724113809886,
}


def regulator():
    """x = cosh(1 - t) / cosh 1, and the optimum is x(0)² tanh 1."""
    m = wp.Model("regulator")
    m.time(0, 1)
    x, u = m.state("x", initial=m.data("x0", 1.0)), m.control("u")
    m.ode(x, u)
    m.minimize({"miss": m.integral(x**2), "effort": m.integral(u**2)})
    return m


def car():
    """Full throttle for a third of the way, and then the weaker brake: T = sqrt 3."""
    m = wp.Model("car")
    T = m.continuous("T", lower=0.1, start=3)
    m.time(0, T)
    x = m.state("x", ["position", "speed"], initial=0, final=[1, 0])
    m.ode(x["position"], x["speed"])
    m.ode(x["speed"], m.control("u", lower=-1, upper=2))
    m.minimize(T)
    return m


def car_with_effort():
    m = wp.Model()
    T = m.continuous("T", lower=1, upper=3, start=2)
    m.time(0, T)
    x, u = m.state("x", 2, initial=0, final=[1, 0]), m.control("u")
    m.ode(x, np.stack([x[1], u]))
    m.minimize({"time": T, "effort": m.integral(u**2)})
    return m


@pytest.mark.parametrize("name", OPTIMA)
def test_the_mesh_is_refined_until_the_optimum_is_right(name):
    s = wp.problems.get(name).solve()
    assert s.objective == pytest.approx(OPTIMA[name], rel=1e-5) and s.mesh_error <= 1e-5
    a = wp.audit(s)
    assert (a.verdict, a.scope, s.bound) == ("LOCAL_OPTIMUM", "local", None)
    assert "independent integrator agrees" in a.summary


@pytest.mark.parametrize("name", OPTIMA)
@pytest.mark.parametrize("intervals", [1, 4, 25])
def test_a_coarse_mesh_is_not_confirmed_at_a_wrong_value(name, intervals):
    s = wp.problems.get(name).solve("ipopt", intervals=intervals)
    assert s.verdict != "LOCAL_OPTIMUM" or s.objective == pytest.approx(OPTIMA[name], rel=1e-5)


def test_a_coarse_mesh_says_why():
    s = wp.problems.hypersensitive().solve(intervals=50)
    assert (s.status, s.verdict) == ("CONVERGED", "UNDECIDED") and s.objective > 50
    assert "too coarse" in wp.audit(s).summary and s.mesh_error > 1e-3


def test_a_switch_is_found_and_a_singular_arc_does_not_chatter():
    s = car().solve()
    assert s["T"] == pytest.approx(3**0.5, rel=1e-5) and s.verdict == "LOCAL_OPTIMUM"
    assert s.at("u", [0.57, 0.585]).tolist() == [2, -1]
    assert car().solve(intervals=7).verdict == "UNDECIDED"
    mixing = wp.problems.catalyst_mixing().solve()
    assert mixing.at("u", np.linspace(0.25, 0.6, 50)).between(0.22, 0.235).all()


def test_a_short_pulse_is_not_stepped_over():
    m = wp.Model()
    t = m.time(0, 100)
    x, u = m.state("x", initial=1), m.control("u")
    m.ode(x, u + np.where(abs(t - 41.3) <= 0.02, 25, 0))
    m.minimize(m.integral(u**2) + m.final(x) ** 2)
    s = m.solve()
    assert s.objective == pytest.approx(4 / 101, rel=1e-4) and s.verdict == "LOCAL_OPTIMUM"
    assert m.solve(intervals=10).verdict == "UNDECIDED"


def test_a_jump_in_time_gets_an_edge():
    m = wp.Model()
    t, dose = m.time(0, 100), m.continuous("dose", lower=0)
    x = m.state("x", initial=0, upper=1)
    m.ode(x, dose * np.where((t > 41) & (t < 41.05), 1, 0) - x)
    m.maximize(dose)
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM" and len(s.mesh) < 300
    assert s.objective == pytest.approx(1 / (1 - np.exp(-0.05)), rel=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e6, 0), (1, 1e6)])
def test_the_verdict_depends_on_no_unit_or_offset(unit, offset):
    m = wp.Model()
    T = m.continuous("T", lower=0.1, start=10)
    m.time(0, T)
    x, v = m.state("x", initial=offset, final=offset + 100 * unit), m.state("v", initial=0, final=0)
    m.ode(x, v)
    m.ode(v, m.control("u", lower=-3 * unit, upper=2 * unit))
    m.minimize(T)
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM" and s.objective == pytest.approx((500 / 3) ** 0.5, rel=1e-5)


def test_a_peak_between_the_nodes_buys_nothing():
    m = wp.Model()
    t, gain = m.time(0, 10), m.continuous("gain", lower=0)
    x = m.state("x", initial=0)
    m.ode(x, gain * np.cos(7 * t))
    m.constraint("limit", x <= 1)
    m.maximize(gain)
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM" and s.objective == pytest.approx(7, rel=1e-5)


def test_data_that_varies_in_time_is_a_table():
    m = wp.Model()
    t, u = m.time(0, 24), m.control("u")
    x = m.state("x", initial=0)
    m.ode(x, u + np.interp(t, [0, 7.31, 7.42, 7.5, 24], [0, 0, 10, 0, 0]))
    m.minimize(m.integral(u**2) + m.final(x) ** 2)
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM" and s.objective == pytest.approx(0.95**2 / 25)
    assert np.isclose(s.mesh, 7.42).sum() == 1 and len(s.mesh) < 100


def test_tables_values_and_costates():
    m = regulator()
    s, t = m.solve(), np.linspace(0, 1, 7)
    assert s["x"].index.name == "t" and s["x"].index.equals(s["u"].index)
    assert s.at("x", t).to_numpy() == pytest.approx(np.cosh(1 - t) / np.cosh(1), abs=1e-7)
    assert s.at(m["x"] * m["t"], 0.5) == pytest.approx(0.5 * np.cosh(0.5) / np.cosh(1))
    assert s.value(m.integral(m["u"])) == pytest.approx(1 / np.cosh(1) - 1)
    assert s.value(m["x"] - m.initial(m["x"])).iloc[0] == 0
    costate = s.dual("x.ode")
    assert costate.to_numpy() == pytest.approx(
        -2 * np.sinh(1 - costate.index) / np.cosh(1), abs=1e-5
    )
    assert wp.sensitivity(s).objective["x0"] == pytest.approx(2 * np.tanh(1))
    again = pickle.loads(pickle.dumps(s))
    assert again.verdict == "LOCAL_OPTIMUM" and again.at(m["x"], 0.3) == s.at("x", 0.3)
    assert m.solve(start=s.values).objective == pytest.approx(np.tanh(1))


def test_an_algebraic_variable_and_a_kink():
    m = wp.Model()
    t = m.time(1, 2)
    x, y = m.state("x", initial=1), m.control("y", start=1)
    m.ode(x, y)
    m.constraint("root", y**3 == t)
    assert m.solve().at("x", 2) == pytest.approx(1 + 0.75 * (2 ** (4 / 3) - 1))
    m = wp.Model()
    m.time(0, 3)
    x, u = m.state("x", 2, initial=0, final=[1, 0]), m.control("u", lower=-1, upper=1)
    m.ode(x, np.stack([x[1], u]))
    m.minimize(m.integral(abs(u)))
    assert m.solve().objective == pytest.approx(3 - 5**0.5, rel=1e-5)


def test_a_stiff_fit_of_two_experiments_has_scipys_standard_errors():
    times, doses = np.linspace(0.5, 6, 12), pd.Series({"low": 1e-6, "high": 3e-6})

    def predicted(_, slow, gain):
        def rates(t, y):
            return [-slow * y[0], 1e4 * (gain * y[0] - y[1])]

        unit = solve_ivp(rates, (0, 6), [1, 0], "LSODA", times, rtol=1e-11, atol=1e-13).y[1]
        return np.outer(unit, doses).ravel()

    data = predicted(0, 0.5, 2) + 2e-8 * np.random.default_rng(0).normal(size=24)
    best, spread = curve_fit(predicted, None, data, [0.4, 1.5], epsfcn=1e-10)
    m = wp.Model()
    p = m.continuous("p", 2, lower=0, start=[0.2, 1])
    m.time(0, 6)
    a, b = m.state("a", doses.index, initial=doses[::-1]), m.state("b", doses.index, initial=0)
    m.ode(a, -p[0] * a)
    m.ode(b, 1e4 * (p[1] * a - b))
    residuals = m.at(b, times) - data.reshape(12, 2)
    m.minimize((residuals**2).sum())
    s = m.solve()
    assert s.verdict == "LOCAL_OPTIMUM" and s["p"] == pytest.approx(best, rel=1e-5)
    assert list(s["b"].columns) == ["low", "high"]
    errors = np.sqrt(np.diag(wp.covariance(s, residuals, of=["p"])))
    assert errors == pytest.approx(np.sqrt(np.diag(spread)), rel=1e-3)


@pytest.mark.parametrize("make", [car, wp.problems.orbit_raising, wp.problems.bryson_denham])
def test_the_chain_rule_gives_casadis_derivatives(make):
    m = make()
    m.minimize(m.integral(m["t"] * ca.sumsqr(m["u"])) ** 2 + m.final(ca.sumsqr(m["u"])))
    p = m.declaration.flat_parameters()
    model = discretized(m.declaration, 3, None, p)
    ours, plain = model.posed(), m.discretized(3).declaration.posed()
    assert type(plain.functions) is Functions and ours.functions is not plain.functions
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0.5, 1.5, ours.n), rng.normal(size=ours.m)
    assert ours.gradient(x) == pytest.approx(plain.gradient(x))
    assert ours.jacobian(x).toarray() == pytest.approx(plain.jacobian(x).toarray())
    assert ours.hessian(x, y, 0.7).toarray() == pytest.approx(plain.hessian(x, y, 0.7).toarray())


def test_a_receding_horizon_builds_nothing_again():
    m, s = regulator(), None
    for solver in ("ipopt", "fatrop"):
        for x0 in (1.0, 0.7, 0.4):
            before, s = s, m.solve(solver, intervals=10, parameters={"x0": x0}, start=s)
            assert s.status == "CONVERGED" and s.objective == pytest.approx(x0**2 * np.tanh(1))
            assert before is None or before.problem.functions is s.problem.functions
    assert s.verdict == "LOCAL_OPTIMUM"
    with pytest.raises(wp.UnsupportedModelError, match="fixed in time"):
        car().solve("fatrop")


def test_comparisons_sweeps_and_fronts():
    m = regulator()
    table = wp.compare(m, ["ipopt", "fatrop", "piqp"], progress=False).table
    assert set(table.outcome) == {"best"}
    swept = wp.sweep(m, {"x0": [1, 2]}, progress=False).table
    assert swept.objective.to_numpy() == pytest.approx(np.tanh(1) * np.array([1, 4]))
    front = wp.pareto(car_with_effort(), "time", "effort", points=4, progress=False).table
    assert front.effort.to_numpy() == pytest.approx(12 / front.time.to_numpy() ** 3, rel=1e-4)


def test_it_typesets_and_draws():
    source = wp.problems.bryson_denham().latex()
    assert (
        r"\dot{x} = v" in source and r"\int_{0}^{1} u^{2} \, dt" in source and "v(1) = -1" in source
    )
    assert "d x/dt == v" in repr(wp.problems.bryson_denham())
    control = wp.plots.trajectories(car().solve()).axes[1]
    assert sorted(line.get_ydata()[0] for line in control.lines[1:]) == [-1, 2]


MISTAKES = {
    "no differential equation": lambda m: (m.state("y"), m.solve()),
    "equation already": lambda m: m.ode(m["x"], 2 * m["u"]),
    "must be a state": lambda m: m.ode(m["u"], 1),
    "still depends on time": lambda m: (m.minimize(m["u"] ** 2), m.solve()),
    "outside the horizon": lambda m: m.at(m["x"], [0.5, 1.5]),
    "stands inside": lambda m: (m.constraint("c", m["u"] <= m.final(m["x"])), m.solve()),
    "has its time": lambda m: m.time(0, 2),
    "shape": lambda m: m.ode(m.state("y", 2), [1, 2, 3]),
    "no proofs": lambda m: wp.certify(m.solve()),
    "discretized": lambda m: m.to_pyomo(),
    "whole number": lambda m: m.solve(intervals=0),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_mistakes_are_named(cause):
    with pytest.raises(ValueError, match=cause):
        MISTAKES[cause](regulator())


def cart(**limits):
    m = wp.Model()
    m.time(0, 2)
    x, v = m.state("x", initial=0, final=1), m.state("v", initial=0, final=0)
    m.ode(x, v)
    m.ode(v, m.control("u", **limits))
    return m


@pytest.mark.parametrize(
    "along",
    [np.mean, np.max, np.sum, np.ptp, np.var, np.cumsum, np.diff, np.linalg.norm, itemgetter(-1)],
)
def test_numpy_does_not_run_along_time(along):
    for m in (cart(), pickle.loads(pickle.dumps(cart()))):
        for function_of_time in (m["v"], m["u"] ** 2, m["t"]):
            with pytest.raises(TypeError, match=r"m\.integral"):
                along(function_of_time)


def test_what_is_a_number_or_has_entries_can_be_summed():
    m = cart()
    m.minimize(m.integral(np.stack([m["u"], m["u"]]).mean() ** 2).sum())
    assert m.solve().objective == pytest.approx(1.5)


def test_a_control_does_not_overshoot_where_it_switches():
    m = cart(lower=-2, upper=2)
    m.minimize(m.integral(abs(m["u"])))
    s = m.solve()
    assert s.objective == pytest.approx(4 - 8**0.5, rel=1e-5)
    assert s.at("u", np.linspace(1.6, 1.8, 20_001)).max() < 1e-6


def filling(rate):
    m = wp.Model()
    t, w = m.time(0, m.data("H", 2.0)), m.continuous("w", lower=0.1, upper=1.9, start=0.5)
    x, _ = m.state("x", initial=0), m.data("other", 1.5)
    m.ode(x, rate(t, x, w))
    m.minimize((m.final(x) - m["other"]) ** 2 + (w - 0.7) ** 2 / 100)
    return m


@pytest.mark.parametrize(
    "rate",
    [
        lambda t, x, w: np.where(t < w, 1, 0),
        lambda t, x, w: np.where(x < w, 1, 0.5),
        lambda t, x, w: np.floor(t / w) / 4,
        lambda t, x, w: t % w,
    ],
)
def test_a_jump_that_an_unknown_moves_decides_nothing(rate):
    s = filling(rate).solve(intervals=50)
    assert s.verdict != "LOCAL_OPTIMUM"
    assert s.status != "CONVERGED" or "jump" in wp.audit(s).summary


@pytest.mark.parametrize(
    "rate",
    [lambda t, x, w: np.where(t < w, (w - t) ** 2, 0), lambda t, x, w: np.where(x < 9, w, 0)],
)
def test_a_switch_without_a_jump_and_a_jump_that_is_not_met_do_no_harm(rate):
    assert filling(rate).solve().verdict == "LOCAL_OPTIMUM"


def test_data_that_moves_a_jump_has_no_derivative():
    m = filling(lambda t, x, w: np.where(t < 1, w, 0))
    s = m.solve()
    with pytest.warns(UserWarning, match="by H are NaN"):
        found = wp.sensitivity(s)
    assert s.verdict == "LOCAL_OPTIMUM" and np.isnan([found.objective["H"], found["w", "H"]]).all()
    assert found["w", "other"] == pytest.approx(1 / 1.01)


@pytest.mark.filterwarnings("ignore:.*declared already")
def test_an_edit_takes_effect_or_is_refused_whole():
    m = cart()
    m.minimize(m.integral(m["u"] ** 2))
    for edit, cause in [
        (lambda: m.state("x", initial=0), "final value already"),
        (lambda: m.state("x", upper=0.5, initial=[1, 2], replace=True), "shape"),
        (lambda: m.integer("u", replace=True), "function of time"),
        (lambda: m.continuous("u"), "function of time"),
    ]:
        with pytest.raises(ValueError, match=cause):
            edit()
    assert m.solve().objective == pytest.approx(1.5)
    for days in (2, 4):
        m.time(2_460_000.5, 2_460_000.5 + days, replace=True)
        assert m.solve().objective == pytest.approx(12 / days**3)


def test_a_stored_solution_is_a_start():
    m = wp.Model()
    m.time(0, m.continuous("T", lower=0.1, start=3))
    x, u = m.state("x", ["a", "b"], initial=0, final={"a": 1, "b": 2}), m.control("u", ["a", "b"])
    m.ode(x, u)
    m.minimize(m.integral((u**2).sum()) + m["T"])
    s = m.solve()
    first = m.solve("ipopt", start=s.to_dict(), intervals=4, max_iter=0)
    assert first.at("x", s["T"] / 2).tolist() == pytest.approx([0.5, 1], abs=1e-3)
    assert first.objective == pytest.approx(2 * 5**0.5, rel=1e-3)


def test_a_dose_that_starts_at_zero_is_not_missed():
    m = wp.Model()
    t, x, dose = m.time(0, 24), m.state("x", initial=1), m.continuous("dose", lower=0)
    m.ode(x, dose * np.exp(-(((t - 7.3) / 0.01) ** 2)) / (0.01 * np.pi**0.5) - 0.2 * x)
    m.minimize((m.final(x) - 1) ** 2 + 0.001 * dose)
    left, s = np.exp(-0.2 * (24 - 7.3)), m.solve()
    assert s["dose"] == pytest.approx((1 - np.exp(-4.8) - 0.0005 / left) / left, rel=1e-4)
    assert s.verdict == "LOCAL_OPTIMUM" and m.solve(intervals=34).verdict == "UNDECIDED"


def test_samples_go_by_their_labels_and_may_have_gaps():
    table = pd.DataFrame({"t": [4, 0.5, 2, 8, 1]})
    table["y"] = np.exp(-0.3 * table.t) + np.array([0.01, -0.01, np.nan, 0, 0.01])
    by_time, full = table.set_index("t").y, table.dropna()
    best, spread = curve_fit(lambda t, k: np.exp(-k * t), full.t, full.y, 1)
    for times, data in [(by_time.index, by_time.sort_index()), (table.t, table.y[::-1])]:
        m = wp.Model()
        m.time(0, 8)
        x = m.state("x", initial=1)
        m.ode(x, -m.continuous("k", start=1) * x)
        m.minimize(np.nansum((residuals := m.at(x, times) - data) ** 2))
        s = m.solve()
        assert s["k"] == pytest.approx(best[0], rel=1e-4)
        assert wp.covariance(s, residuals, of=["k"]).to_numpy() == pytest.approx(spread, rel=1e-3)


def test_a_frame_has_times_whatever_the_horizon_is_made_of():
    m = wp.Model()
    m.time(0, m.data("T", 2.0))
    m.ode(m.state("x", initial=1), m.control("u"))
    m.minimize(m.integral(m["x"] ** 2 + m["u"] ** 2))
    found = m.solve(intervals=8).to_frame().value
    assert found["x[0.5]"] == pytest.approx(np.cosh(1.5) / np.cosh(2), rel=1e-5)


def test_an_infimum_that_needs_an_impulse_is_no_optimum():
    m = wp.Model()  # Weierstrass's example
    t, x, u = m.time(0, 1), m.state("x", initial=0, final=1), m.control("u")
    m.ode(x, u)
    m.minimize(m.integral(t**2 * u**2))
    assert m.solve().verdict == "UNDECIDED"
