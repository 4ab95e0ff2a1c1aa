import casadi as ca
import numpy as np
import pytest

import wellposed as wp


def sample(model, *box, **options):
    return wp.Landscape(model, *box).sample(budget=5000, n_others=40, progress=False, **options)


def test_the_optima_of_a_model_are_drawn():
    m = wp.Model()
    x, y = m.variable("x", lower=-2, upper=2), m.variable("y", lower=-1, upper=1)
    m.maximize(m.parameter("tilt", value=0.2) * x - (x**2 - 1) ** 2 - y**2)
    samples = sample(m)
    assert samples.names == ["x", "y"]
    assert samples.X[samples.minima, 0] == pytest.approx([1.024, -0.974], abs=1e-3)
    assert samples.objective([1, 1]) == pytest.approx(0.8)
    lme = wp.LME().fit(samples)
    assert lme.report_.passed


def test_samples_lie_on_an_equality_constraint():
    m = wp.Model()
    v = m.variable("v", 2)
    m.minimize(v[0] * v[1])
    m.constraint("circle", ca.sumsqr(v) == 2)
    samples = sample(m, -2, 2, n_neighbours=5)
    assert samples.f[samples.minima] == pytest.approx([-1, -1])
    assert len(samples.f) == 52
    assert (samples.X**2).sum(axis=1) == pytest.approx(np.full(52, 2), abs=1e-5)
    assert np.isnan(samples.objective([0, 0]))


def test_matrix_variables_flatten_as_in_numpy_and_inequalities_hold():
    m = wp.Model()
    A = m.variable("A", (2, 2), lower=0, upper=5)
    m.minimize(ca.sumsqr(A - np.array([[1, 2], [3, 4]])))
    m.constraint("cap", A[1, 0] <= 2.5)
    samples = sample(m)
    assert samples.names[1] == "A[0, 1]"
    assert samples.X[samples.minima].ravel() == pytest.approx([1, 2, 2.5, 4], abs=1e-5)
    assert samples.X[:, 2].max() <= 2.5 + 1e-6


def test_a_ring_of_optima_is_one_minimum():
    m = wp.Model()
    m.minimize((ca.sumsqr(m.variable("v", 2, lower=-2, upper=2)) - 1) ** 2)
    assert len(sample(m).minima) == 1


def test_level_optima_that_the_starts_missed_do_not_join_their_neighbours():
    m = wp.Model()
    m.minimize(-ca.cos(2 * np.pi * m.variable("x", lower=-0.4, upper=20.4)))
    with pytest.warns(UserWarning, match="ran out"):
        samples = wp.Landscape(m).sample(budget=1500, n_others=10, progress=False)
    found = [optimum["x"] for optimum in wp.multistart(m, starts=5, seed=0, progress=False)]
    assert len(samples.minima) == len(found) >= 3


def test_the_result_of_multistart_can_be_sampled_around():
    m = wp.Model()
    x = m.variable("x", 2, lower=-2, upper=2)
    m.minimize((x[0] ** 2 - 1) ** 2 + x[0] / 5 + x[1])
    optima = wp.multistart(m, starts=8, progress=False)
    samples = wp.Landscape(m).around(optima, n_others=10)
    assert len(optima) == 2
    assert samples.f[samples.minima] == pytest.approx([s.objective for s in optima])


def test_a_model_needs_a_box():
    m = wp.Model()
    m.minimize(m.variable("speed", lower=0) ** 2)
    with pytest.raises(ValueError, match="speed needs finite bounds"):
        wp.Landscape(m)
    with pytest.raises(ValueError, match="2 entries for 1 inputs"):
        wp.Landscape(m, [0, 0], [1, 1])
    with pytest.raises(TypeError, match="function or a Model"):
        wp.Landscape("camel")


def test_a_way_that_a_constraint_blocks_names_it():
    m = wp.Model()
    x = m.variable("x", lower=-2, upper=2)
    m.minimize(x**2)
    m.constraint("loose", x <= 5)
    m.constraint("gap", x**2 >= 1)
    samples = wp.Landscape(m).around([[-1], [1]], n_neighbours=0, n_others=8, label_budget=0)
    with pytest.raises(ValueError, match="constraint 'gap' fails by"):
        samples.passes()
