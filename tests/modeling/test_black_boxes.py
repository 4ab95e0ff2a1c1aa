"""Python functions in a model, against the same model written out."""

import pickle
import subprocess
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from scipy.optimize import rosen, rosen_der

import wellposed as wp

V, S = wp.Verdict, wp.Status


class Watched:
    def __init__(self, code):
        self.code, self.points, self.__name__ = code, [], "simulate"

    def __call__(self, *given):
        self.points.append(tuple(np.concatenate(list(map(np.ravel, given)))))
        return self.code(*given)


def jitter(x):
    return zlib.crc32(np.asarray(x).tobytes()) / 2**31 - 1


@pytest.mark.parametrize("solver", ["auto", "ipopt"])
def test_it_is_never_called_outside_the_bounds_or_twice(solver):
    code = Watched(lambda x: [x[0] * x[3] * x[:3].sum() + x[2], x.prod()])
    m = wp.Model()
    x = m.continuous("x", 4, lower=1, upper=5, start=[1, 5, 5, 1])
    z = wp.function(code, shape=["cost", "size"])(x)
    m.minimize(z["cost"])
    m.constraint("size", z["size"] >= 25)
    m.constraint("ball", x @ x == 40)
    s, exact = m.solve(solver), wp.problems.hs(71).solve()
    assert s["x"] == pytest.approx(exact["x"], 1e-6) and s.dual("size") == pytest.approx(
        0.552294, 1e-5
    )
    audit = wp.audit(s)
    assert audit.verdict is V.LOCAL_OPTIMUM and audit.scope == "local"
    assert "differences of 'simulate'" in audit.summary and "simulate" in m.latex() and repr(s)
    assert s.value(z)["size"] == pytest.approx(25) and len(s.history.objective) > 1
    points = np.array(code.points)
    assert len(set(code.points)) == len(points) < 150 and points.min() >= 1 and points.max() <= 5


def test_new_bounds_and_changed_code_are_followed():
    aim, m = [2.0], wp.Model()
    code = Watched(lambda x, shift: (x - aim[0] - shift) ** 2)
    m.minimize(wp.function(code)(m.continuous("x"), m.data("shift", 0)))
    assert m.solve()["x"] == pytest.approx(2)
    aim[0] = 3.0
    assert m.solve(parameters={"shift": 1})["x"] == pytest.approx(4)
    m.set_bounds("x", lower=5)
    m.minimize(abs(m.terms["objective"] + wp.Array(1)))
    code.points.clear()
    assert m.solve()["x"] == 5 == min(code.points)[0]


def test_a_gradient_is_used_and_checked():
    code, m = Watched(rosen), wp.Model()
    x = m.continuous("x", 6, start=0.5)
    m.minimize(wp.function(code, rosen_der)(2 * x))
    m.minimize(wp.function(code, rosen_der)(3 * x))
    s = m.solve()
    assert s["x"] == pytest.approx(np.full(6, 1 / 3), 1e-5) and s.verdict is V.LOCAL_OPTIMUM
    assert len(code.points) < 150
    m.minimize(wp.function(lambda x: x @ x, lambda x: 2 * x + 1, name="bowl")(x))
    with pytest.raises(ValueError, match="gradient that was given for 'bowl'"):
        m.solve()


def test_matrices_several_arguments_nesting_and_kinks():
    aim, m = np.arange(6.0).reshape(2, 3), wp.Model()
    X, t = m.continuous("X", (2, 3)), m.continuous("t", start=3)
    miss = wp.function(lambda X, t: X - aim * t, shape=(2, 3))
    m.minimize(wp.function(lambda R: (R**2).sum())(miss(X, t)) + abs(t - 2))
    s = m.solve()
    assert s["X"] == pytest.approx(2 * aim, abs=1e-5) and s.verdict is V.LOCAL_OPTIMUM


def test_nan_makes_the_solver_step_back():
    m = wp.Model()
    code = wp.function(lambda x: x - 0.1 * np.log(x) if x > 0 else np.nan)
    m.minimize(code(m.continuous("x", start=5)))
    s = m.solve()
    assert s["x"] == pytest.approx(0.1, 1e-5) and s.verdict is V.LOCAL_OPTIMUM
    assert m.solve(start={"x": -1}).status is S.EVALUATION_ERROR


def test_an_exception_keeps_its_traceback():
    def fragile(x):
        return (x - 2) ** 2 if x < 1 else {}["missing"]

    m = wp.Model()
    m.minimize(wp.function(fragile)(m.continuous("x")))
    with pytest.raises(KeyError, match="missing") as caught:
        m.solve()
    assert caught.traceback[-1].name == "fragile"


@pytest.mark.parametrize("noise", [1e-10, 1e-7, 1e-2])
def test_noise_is_allowed_for(noise):
    m = wp.Model()
    code = wp.function(lambda x: np.cosh(x - [1, 2]).sum() + noise * jitter(x))
    m.minimize(code(m.continuous("x", 2)))
    s = m.solve()
    assert (s.verdict is V.LOCAL_OPTIMUM) == (noise < 1e-3)
    assert noise > 1e-3 or s["x"] == pytest.approx([1, 2], abs=1e-3)


@pytest.mark.parametrize(
    "code, verdict",
    [
        (lambda x: x @ x, V.LOCAL_OPTIMUM),
        (lambda x: x @ x + 3 * x[0] * x[1], V.NOT_OPTIMUM),
        (lambda x: x @ x + x[0], V.NOT_STATIONARY),
        (lambda x: x[0] ** 2 + x[1] ** 3, V.UNDECIDED),
        (lambda x: x[0] ** 2 - x[1] ** 4, V.UNDECIDED),
        (lambda x: abs(x[0] - x[1]) - x @ x / 2, V.UNDECIDED),
        (lambda x: 1e-9 * jitter(x), V.UNDECIDED),
        (lambda x: round(1 + x.sum() / 1e4, 3), V.UNDECIDED),
    ],
)
def test_verdicts_at_zero(code, verdict):
    m = wp.Model()
    m.minimize(wp.function(code)(m.continuous("x", 2)))
    assert wp.audit(m, {"x": [0, 0]}).verdict is verdict


@pytest.mark.parametrize("t", 10.0 ** np.arange(-7, -2))
def test_the_curvature_beside_an_inflection_confirms_nothing(t):
    m = wp.Model()
    m.minimize(wp.function(lambda x: (x[0] - x[1]) ** 2 + (x.sum() - 2) ** 3)(m.continuous("x", 2)))
    assert wp.audit(m, {"x": [1 + t, 1 + t]}).verdict is not V.LOCAL_OPTIMUM


def test_limits_hold():
    m = wp.Model()
    m.minimize(wp.function(rosen)(m.continuous("x", 5)))
    s = m.solve(max_iter=3)
    assert s.status is S.ITERATION_LIMIT and s.iterations == 3 and repr(s)
    assert m.solve(time_limit=1e-4).status is S.TIME_LIMIT


def test_a_model_passes_to_another_process():
    m = wp.Model()
    m.minimize(wp.function(rosen)(m.continuous("x", 2)))
    assert pickle.loads(pickle.dumps(m.solve())).verdict is V.LOCAL_OPTIMUM
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).solve()['x'][1])"
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(m), capture_output=True
    )
    assert float(done.stdout) == pytest.approx(1, 1e-4)


@pytest.mark.parametrize(
    "call",
    [
        "m.to_pyomo()",
        "m.solve('scip')",
        "wp.sensitivity(m.solve())",
        "wp.covariance(m.solve(), z)",
        "(m.constraint('c', m.integer('n') <= z), m.solve())",
        "(m.minimize(wp.function(lambda x: [x, x], name='simulate')(z)), m.solve())",
    ],
)
def test_what_cannot_take_it_names_it(call):
    m = wp.Model()
    z = wp.function(Watched(lambda x: x - 1))(m.continuous("x"))
    m.minimize(z**2 + m.data("d", 1))
    with pytest.raises(ValueError, match="simulate"):
        eval(call, {"m": m, "z": z, "wp": wp})


def test_there_is_no_proof_and_the_conditions_are_typeset():
    m = wp.Model()
    m.minimize(wp.function(rosen)(m.continuous("x", 2)))
    s = m.solve()
    assert "rosen" in repr(wp.certify(s)) and "rosen" in m.kkt().source() and s.kkt().source()


@pytest.mark.parametrize("kind", [pd.Series, dict])
def test_a_result_goes_by_its_labels(kind):
    def wing(x):
        return kind({"lift": x[0] * x[1], "drag": x[0] ** 2 + 2 * x[1] ** 2})

    m = wp.Model()
    x = m.continuous("x", 2, lower=1, upper=9, start=2)
    result = wp.function(wing, shape=["drag", "lift"])(x)
    m.minimize(result["drag"])
    m.constraint("lift", result["lift"] >= 4)
    assert m.solve().objective == pytest.approx(8 * 2**0.5)
    m.minimize(wp.function(wing, shape=["drag", "weight"])(x)["drag"])
    with pytest.raises(wp.LabelError, match="weight"):
        m.solve()


def apart(x, wanted):
    return (x["w"] - wanted["w"]) ** 2 + ((x - wanted) ** 4).sum() + (x["h"] - wanted["h"]) ** 2


def apart_slopes(x, wanted):
    slopes = (2 * (x - wanted) + 4 * (x - wanted) ** 3).sort_index()
    return slopes, -slopes


@pytest.mark.parametrize("gradient", [None, apart_slopes])
def test_labelled_arguments_come_as_tables(gradient):
    m = wp.Model()
    x = m.continuous("x", ["w", "h"], lower=0, upper=9, start=2)
    m.minimize(wp.function(apart, gradient)(x, pd.Series({"h": 5.0, "w": 3.0})))
    s = m.solve()
    assert s.verdict is V.LOCAL_OPTIMUM
    assert s["x"].to_dict() == pytest.approx({"w": 3, "h": 5}, abs=1e-4)


def test_a_poor_fit_does_not_replace_a_better_point():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0, upper=3, start=1)
    m.minimize(wp.function(lambda x: (x[0] - 4) ** 2 + np.sqrt(x[1]) + x[1])(x))
    assert m.solve().objective == pytest.approx(1, abs=1e-5)


def test_a_solve_that_ends_beside_nan_names_the_box():
    def walled(x):
        return np.nan if x.sum() > 7 else (x[0] - 4) ** 2 + 2 * (x[1] - 4.5) ** 2

    m = wp.Model()
    m.minimize(wp.function(walled)(m.continuous("x", 2, lower=0, upper=10, start=1)))
    s = m.solve()
    assert s.verdict is not V.LOCAL_OPTIMUM and s.objective < 2
    assert s.status is not S.EVALUATION_ERROR or "'walled'" in s.message


@pytest.mark.parametrize(
    "bowl",
    [
        lambda best: wp.function(lambda x: (x - best) ** 2, name="simulate"),
        lambda best: wp.function(CubicSpline(np.arange(9), (np.arange(9) - best) ** 2)),
        lambda best: lambda x: np.interp(x, np.arange(9), (np.arange(9) - best) ** 2),
    ],
)
def test_edited_code_of_the_same_name_is_another_function(bowl):
    m = wp.Model()
    x = m.continuous("x", lower=0, upper=8, start=2)
    for best in (1, 5):
        m.minimize(bowl(best)(x))
        assert m.solve()["x"] == pytest.approx(best, abs=1e-4)
    m.constraint("near", (first := bowl(1))(x) <= 4)
    m.constraint("near", first(x) <= 4)
    with pytest.raises(ValueError, match="replace=True"):
        m.constraint("near", bowl(2)(x) <= 4)


def test_an_earlier_solution_is_not_judged_by_code_that_has_changed():
    m, k, runs = wp.Model(), [1], []
    x = m.continuous("x", lower=0, upper=9)
    m.maximize(x)
    m.constraint("c", wp.function(lambda x: k[0] * x * x)(x) <= 4)
    for k[0] in (1, 4):
        runs.append(m.solve())
    assert [s.verdict for s in runs] == [V.LOCAL_OPTIMUM] * 2
    assert [s.value(2 * x) for s in runs] == pytest.approx([4, 2])
    assert runs[1].to_frame().value["c"] == pytest.approx(4) and "no longer" in repr(runs[0])
    for use in (runs[0].to_frame, lambda: wp.audit(runs[0], tolerance=1e-5)):
        with pytest.raises(ValueError, match="no longer gives"):
            use()
