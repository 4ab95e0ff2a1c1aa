from fractions import Fraction

import casadi as ca
import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lfilter

import wellposed as wp
from wellposed.kkt import least_squares

T = np.linspace(0, 4, 40)
SIGMA = 0.02 + 0.02 * T
Y = 2.5 * np.exp(-1.3 * T) + 0.5 + SIGMA * np.random.default_rng(0).normal(size=40)


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def fitted(m, residuals, **options):
    m.minimize((residuals**2).sum())
    return wp.covariance(m.solve(), residuals, **options)


@pytest.mark.parametrize("absolute", [False, True])
def test_it_is_curve_fits(absolute):
    m = wp.Model()
    p = m.continuous("p", ["a", "k", "c"], start=1)
    found = fitted(m, (decay(T, *p) - Y) / SIGMA, absolute=absolute)
    _, expected = curve_fit(decay, T, Y, sigma=SIGMA, absolute_sigma=absolute)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert found.index.tolist() == found.columns.tolist() == ["p[a]", "p[k]", "p[c]"]


def test_binding_constraints_remove_directions_and_others_do_not():
    m = wp.Model()
    a, k, c = m.continuous("a", start=1), m.continuous("k", upper=1.1), m.continuous("c", lower=0)
    m.constraint("at zero", a + c == 3)
    m.constraint("slack", a <= 9)
    found = fitted(m, decay(T, a, k, c) - Y)
    variance = curve_fit(lambda t, a: decay(t, a, 1.1, 3 - a), T, Y)[1].item()
    np.testing.assert_allclose(found, variance * np.outer([1, 0, -1], [1, 0, -1]), rtol=1e-5)


def test_states_that_equalities_determine_get_their_share():
    m = wp.Model()
    slope, line = m.continuous("slope"), m.continuous("line", (2, 20))
    m.constraint("model", line == slope * T.reshape(2, 20))
    found = fitted(m, line - Y.reshape(2, 20))
    variance = curve_fit(lambda t, slope: slope * t, T, Y)[1].item()
    np.testing.assert_allclose(found.loc["slope"], variance * np.r_[1, T], rtol=1e-5, atol=1e-12)
    assert found.index[2] == "line[0, 1]"


def test_an_ill_conditioned_fit_matches_exact_arithmetic():
    powers = np.vander(np.arange(1990.0, 2020), 4)  # Its condition number is 1e17.
    exact = np.array([[Fraction(v) for v in row] for row in powers])
    work = np.hstack([exact.T @ exact, np.eye(4, dtype=int)])
    for k in range(4):
        work[k] /= work[k, k]
        work -= np.outer(work[:, k] * (np.arange(4) != k), work[k])
    best = (work[:, 4:] @ exact.T @ [Fraction(y) for y in Y[:30]]).astype(float)
    m = wp.Model()
    residuals = powers @ m.continuous("c", 4) - Y[:30]
    m.minimize((residuals**2).sum())
    s = m.solve(lambda problem, run: wp.Result(best, wp.Status.FAILED))
    found = wp.covariance(s, residuals, absolute=True)
    np.testing.assert_allclose(found, work[:, 4:].astype(float), rtol=1e-5)


def test_what_the_data_cannot_determine_is_named_and_the_rest_is_right():
    m = wp.Model()
    a, b, k, c, _ = (m.continuous(name, start=1) for name in ["a", "b", "k", "c", "idle"])
    with pytest.warns(UserWarning, match="cannot determine a, b, idle:") as caught:
        found = fitted(m, decay(T, a * b, k, c) - Y)
    assert caught[0].filename == __file__
    assert np.isinf(found.loc["a", "a"]) and np.isnan(found.loc["a", "k"])
    expected = curve_fit(decay, T, Y)[1][1:, 1:]
    np.testing.assert_allclose(found.loc[["k", "c"], ["k", "c"]], expected, rtol=1e-4)


def test_a_wrong_call_is_explained():
    m = wp.Model()
    x = m.variable("x", 3, start=1)
    curve = x[0] * ca.exp(-x[1] * T) + x[2]
    m.minimize((curve - Y).T @ (curve - Y))
    s = m.solve()
    halves = [(curve - Y)[:9], (curve - Y)[9:]]
    np.testing.assert_allclose(wp.covariance(s, halves), wp.covariance(s, curve - Y))
    with pytest.warns(UserWarning, match="does not minimize"):
        wp.covariance(s, curve)
    with pytest.raises(ValueError, match="not their sum"):
        wp.covariance(s, m.terms["objective"])
    with pytest.raises(ValueError, match="ITERATION_LIMIT"):
        wp.covariance(m.solve(max_iter=1), curve - Y)
    with pytest.raises(TypeError, match="must be an expression"):
        wp.covariance(s, s.value(curve - Y))


def test_a_kink_of_the_objective_is_not_taken_for_a_constraint():
    m = wp.Model()
    p = m.continuous("p", 2)
    residuals = p[0] * T + p[1] - Y
    m.minimize(abs(residuals).sum())
    with pytest.warns(UserWarning, match="does not minimize"):
        assert (np.diag(wp.covariance(m.solve(), residuals)) > 0).all()
    m.constraint("size", abs(p).sum() <= 0.1)
    assert abs(fitted(m, residuals).to_numpy()).max() < 1e-20


def tracked(n, idle=False):
    """A decaying state with a known start, whose rate, offset and pushes are all fitted."""
    rng, m = np.random.default_rng(0), wp.Model()
    rate, level = m.continuous("rate", start=0.5), m.continuous("level", 1 + idle).sum()
    x, push = m.continuous("x", n + 1), m.continuous("push", n)
    drive = np.sin(np.arange(n) / 3)
    m.constraint("motion", x[1:] == rate * x[:-1] + drive + push)
    m.constraint("start", np.stack([x[0], 2 * x[0]]) == 0)
    data = lfilter([0, 1], [1, -0.8], np.append(drive, 0)) + 1 + 0.1 * rng.normal(size=n + 1)
    residuals = np.concatenate([x + level - data, 2 * push])
    m.minimize((residuals**2).sum())
    return m, residuals


@pytest.mark.filterwarnings("ignore:The data cannot determine level")
@pytest.mark.parametrize("idle", [False, True])
def test_sparse_factors_agree_with_the_svd(idle, monkeypatch):
    m, residuals = tracked(150, idle)
    s = m.solve()
    with monkeypatch.context() as patch:
        patch.delattr(least_squares, "_dense")
        found = wp.covariance(s, residuals)
    monkeypatch.setattr(least_squares, "_sparse", lambda *_: None)
    np.testing.assert_allclose(found, wp.covariance(s, residuals), rtol=1e-7, atol=1e-13)
    assert np.isinf(found.loc["level[0]", "level[0]"]) == idle and (np.diag(found) >= 0).all()
    part = wp.covariance(s, residuals, of=[m["x"][[7, 2]], "rate", m["x"][2]])
    assert part.index.tolist() == ["x[7]", "x[2]", "rate"]
    np.testing.assert_allclose(part, found.loc[part.index, part.index], rtol=1e-7)


def test_a_large_fit_gives_the_variables_that_are_asked_for():
    m, residuals = tracked(3000)
    s = m.solve()
    assert (
        abs(s["rate"] - 0.8) < 3 * wp.covariance(s, residuals, of="rate").iloc[0, 0] ** 0.5 < 0.01
    )
    with pytest.raises(ValueError, match="of="):
        wp.covariance(s, residuals)


def test_a_direction_that_is_barely_determined_is_left_to_the_svd():
    m = wp.Model()
    x = m.continuous("x", 300)
    residuals = np.concatenate([np.diff(x), 1e-8 * x[:1]])
    m.minimize((residuals**2).sum())
    found = wp.covariance(m.solve(), residuals, absolute=True, of=x[0])
    assert found.iloc[0, 0] == pytest.approx(1e16, rel=1e-4)
