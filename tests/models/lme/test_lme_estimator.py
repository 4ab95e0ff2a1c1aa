import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wellposed as wp
from wellposed.models.lme import LMEWarning, fitting


def lows_and_peaks(lme):
    """Count g's turning points from its values alone, without the report's code."""
    z = np.linspace(*lme.extent_[:, 0], 20_001)
    turns = np.diff(np.sign(np.diff(lme.g(z))))
    return z[1:-1][turns > 0], z[1:-1][turns < 0]


@pytest.mark.parametrize("name", ["lme", "smooth"])
def test_the_camel_has_exactly_its_three_minima(name, request, camel):
    lme = request.getfixturevalue(name)
    lows, _ = lows_and_peaks(lme)
    Z = lme.transform(camel.X)
    np.testing.assert_allclose(lows, np.sort(Z[camel.minima, 0]), atol=0.01)
    np.testing.assert_allclose(lme.predict(camel.X[:3]), camel.f[:3], atol=1e-5)
    assert np.all((lme.samples_.V - lme.samples_.U) @ lme.g(Z) >= -1e-6)
    assert lme.solution_.status is wp.Status.CONVERGED
    assert lme.report_.passed
    assert (lme.map_, lme.centres_) == (
        ("basins", "grid") if name == "lme" else ("kernel", "samples")
    )


def test_both_r_squared_are_what_score_gives(lme, camel, known):
    assert lme.report_.r2 == pytest.approx(lme.score(camel.X, camel.f))
    assert lme.report_.held_out_r2 == pytest.approx(lme.score(*known["held_out"]))
    assert 0.5 < lme.report_.held_out_r2 < lme.report_.r2


def test_cross_validation_does_not_flatter():
    rng = np.random.default_rng(0)
    X, f = rng.random((60, 3)), rng.random(60)
    report = wp.LME(centres="grid").fit(X, f, minima=[f.argmin()]).report_
    assert report.held_out_r2 < 0.1
    assert "cross-validated" in report.held_out_by


def test_two_components_keep_the_minima(plane, camel):
    Z = plane.embedding_[camel.minima]
    ring = 0.05 * np.column_stack([np.cos(np.arange(12)), np.sin(np.arange(12))])
    assert all(np.all(plane.g(z + ring) > plane.g(z)) for z in Z)
    assert plane.report_.passed
    assert plane.report_.held_out_r2 > 0.7


@pytest.mark.parametrize("name", ["lme", "plane"])
def test_the_gradient_agrees_with_finite_differences(name, request):
    fitted = request.getfixturevalue(name)
    Z = fitted.embedding_[::7]
    steps = 1e-5 * np.eye(Z.shape[1])
    numeric = np.column_stack([(fitted.g(Z + h) - fitted.g(Z - h)) / 2e-5 for h in steps])
    np.testing.assert_allclose(fitted.gradient(Z), numeric, atol=1e-6)


@pytest.fixture(scope="module")
def on_grid(camel, known):
    return wp.LME(centres="grid").fit(camel, held_out=known["held_out"])


@pytest.mark.parametrize("options", [{}, {"centres": "grid"}])
@settings(max_examples=2)
@given(
    st.lists(st.sampled_from([1e-6, 0.3, 40, 1e7]), min_size=3, max_size=3), st.floats(-100, 100)
)
def test_units_do_not_change_the_picture(lme, on_grid, camel, options, scales, shift):
    first = on_grid if options else lme
    scale, unit = np.array(scales[:2]), scales[2]
    X, f = (camel.X + shift) * scale, (camel.f + shift) * unit
    passes = (camel.measured.heights + shift) * unit
    passes[np.diag_indices(3)] = 0
    moved = wp.LME(**options).fit(
        X,
        f,
        minima=[0, 1, 2],
        radius=0.4 * scale,
        basins=camel.basins,
        passes=passes,
        held_out=(X, f),
    )
    np.testing.assert_allclose(moved.embedding_, first.embedding_, atol=1e-3)
    np.testing.assert_allclose(moved.predict(X) / unit - shift, first.predict(camel.X), atol=1e-3)


def bowl():
    X = np.vstack([np.zeros(3), np.random.default_rng(0).uniform(-1, 1, (40, 3))])
    return X, (X**2).sum(axis=1), [0]


def awkward_tables():
    s, x = wp.problems.camel(1, n_samples=48), np.linspace(-2, 2, 41)
    return {
        "a single minimum": bowl(),
        "a minimum at the edge": (x, x, [0]),
        "one input": (x, (x**2 - 1) ** 2, [10, 30]),
        "duplicate rows": (np.vstack([s.X, s.X]), np.append(s.f, s.f), [0, 1, 2]),
        "a constant column": (np.column_stack([s.X, np.full(48, 7)]), s.f, [0, 1, 2]),
        "a repeated column": (s.X[:, [0, 1, 1]], s.f, [0, 1, 2]),
        "five rows": ([0, 1, 2, 3, 4], [3, 1, 2, 0, 4], [1, 3]),
        "ten orders of magnitude": (s.X, np.exp(23 * s.f / s.f.max()), [0]),
    }


@pytest.mark.parametrize("name", awkward_tables())
def test_awkward_tables_give_exactly_their_minima(name):
    X, f, minima = awkward_tables()[name]
    fitted = wp.LME().fit(X, f, minima=minima, held_out=(X, f))
    assert fitted.report_.passed
    assert len(lows_and_peaks(fitted)[0]) == len(minima)


def test_a_large_table_goes_on_the_grid_with_few_neighbour_rows():
    s = wp.problems.camel(0, n_samples=1500)
    fitted = wp.LME(embedding="kernel").fit(
        s.X, s.f, minima=s.minima, radius=s.radius, held_out=s.held_out(500)
    )
    assert fitted.centres_ == "grid"
    assert fitted.model_.constraints["neighbours"].shape[0] < 100 < fitted.report_.neighbours
    assert fitted.report_.passed
    assert fitted.report_.held_out_r2 > 0.7
    with pytest.raises(ValueError, match=r'at most 500 samples.*"grid"'):
        wp.LME(centres="samples").fit(s.X, s.f, minima=s.minima, radius=s.radius)


def test_barriers_stand_at_the_passes_of_an_unlabelled_table():
    s = wp.problems.muller_brown(0)
    X, f = s.held_out(1500)
    fitted = wp.LME(barriers=True).fit(X, f, held_out=s.held_out(300, seed=1))
    lows, peaks = lows_and_peaks(fitted)
    np.testing.assert_allclose(np.sort(fitted.g(lows)), [-146.70, -108.17, -80.77], atol=3)
    np.testing.assert_allclose(np.sort(fitted.g(peaks)), [-72.25, -40.66], atol=3)
    # Samples deep in the lowest basin are drawn on its side of the higher pass.
    wall, z = peaks[fitted.g(peaks).argmax()], fitted.embedding_[:, 0]
    assert np.mean(np.sign(z[f < -110] - wall) == np.sign(z[f.argmin()] - wall)) > 0.95


def test_given_passes_decide_the_order_and_the_peaks(camel, known):
    passes = np.array([[0, np.inf, 2], [np.inf, 0, 0.9], [2, 0.9, 0]])
    with pytest.warns(LMEWarning, match="a lower way than a pass"):  # the true ones are at 0.877
        fitted = wp.LME().fit(camel, passes=passes, held_out=known["held_out"])
    assert np.argsort(fitted.embedding_[:3, 0])[1] != 0
    np.testing.assert_allclose(np.sort(fitted.g(fitted.peaks_)), [0.9, 2], atol=1e-3)


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        (np.ones((2, 2)), "must be 3 by 3"),
        (np.full((3, 3), 0.1), "above both"),
        (np.full((3, 3), np.inf), "do not connect"),
    ],
)
def test_impossible_passes_are_refused(camel, known, passes, message):
    with pytest.raises(ValueError, match=message):
        wp.LME().fit(camel, passes=passes, held_out=known["held_out"])


def test_a_linear_embedding_tells_which_input_matters():
    X = np.random.default_rng(0).uniform(-1.6, 1.6, (300, 4)) * [1000, 1, 1, 1]
    X[:2] = [[0, 0, -1, 0], [0, 0, 1, 0]]
    f = (X[:, 2] ** 2 - 1) ** 2 + 0.01 * X[:, 1] ** 2
    fitted = wp.LME(embedding="linear").fit(
        X, f, minima=[0, 1], radius=[800, 0.8, 0.4, 0.8], held_out=(X, f)
    )
    assert fitted.report_.passed
    assert fitted.input_importance_[2] > 0.9
    np.testing.assert_allclose(fitted.transform(X), (X - X.mean(0)) @ fitted.components_, atol=1e-9)


def test_a_kernel_embedding_has_no_matrix_b(lme):
    assert not hasattr(lme, "components_")


def test_a_picture_that_cannot_be_right_is_retried_and_then_flagged():
    # No projection on a line parts the neighbourhoods of a square of minima that nearly touch.
    X = np.random.default_rng(0).uniform(-2, 2, (120, 2))
    X[:4] = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    f = ((X**2 - 1) ** 2).sum(axis=1)
    with pytest.warns(LMEWarning, match="failed its checks"):
        fitted = wp.LME(embedding="linear").fit(X, f, minima=range(4), radius=0.95, held_out=(X, f))
    assert not fitted.report_.passed
    assert fitted.report_.attempts == 2


def test_a_failed_first_start_is_followed_by_another(camel, known, monkeypatch):
    real, calls = fitting.run_solver, []

    def spoiled(model, solver, start, watch):
        calls.append(model["alpha"].numel())
        if calls[-1] != calls[0]:  # a roomier start has more centres
            return real(model, solver, start)
        return model.solve(solver, start={"alpha": 1.0}, max_iter=0)

    monkeypatch.setattr(fitting, "run_solver", spoiled)
    report = wp.LME(centres="grid").fit(camel.X, camel.f, **known).report_
    assert (report.passed, report.attempts) == (True, 2)


@pytest.mark.parametrize("solver", ["casadi-ipopt", "uno"])
def test_other_solvers_draw_the_same_picture(solver, lme, camel, known):
    other = wp.LME(solver=solver).fit(camel, held_out=known["held_out"])
    assert other.solution_.solver == solver
    assert other.report_.passed
    np.testing.assert_allclose(other.predict(camel.X), lme.predict(camel.X), atol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 3}, "n_components must be one of"),
        ({"centres": "lattice"}, "centres must be one of"),
        ({"sigma_x": 0}, "sigma_x must be None or a positive"),
        ({"max_minima": 1.5}, "max_minima must be None or a positive integer"),
        ({"smoothness": -1}, "smoothness"),
        ({"barriers": True, "n_components": 2}, "barriers=True needs"),
        ({"embedding": "basins", "extra_minima": True}, 'need embedding="kernel"'),
        ({"solver": "ipop"}, "ipop"),
    ],
)
def test_a_wrong_option_is_named(options, message, camel, known):
    with pytest.raises(ValueError, match=message):
        wp.LME(**options).fit(camel.X, camel.f, **known)


def test_wrong_points_are_refused(lme):
    with pytest.raises(NotFittedError):
        wp.LME().transform([[0, 0]])
    with pytest.raises(ValueError, match="3 features"):
        lme.transform([[0, 0, 0]])
    with pytest.raises(ValueError, match="NaN in row 1"):
        lme.predict([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="1 column"):
        lme.g([[0, 0]])


def test_it_works_in_a_pipeline_with_named_columns(camel):
    table = pd.DataFrame(camel.X, columns=["width", "height"])
    steps = make_pipeline(StandardScaler(), clone(wp.LME(centres="grid")))
    steps.set_output(transform="pandas").fit(table, y=camel.f, lme__minima=camel.minima)
    assert steps.transform(table).columns.tolist() == ["lme0"]
    assert steps.score(table, camel.f) > 0.9
    with pytest.raises(ValueError, match="same order"):
        steps[-1].predict(table[["height", "width"]])


def test_a_fit_pickles_with_its_model(lme, camel):
    twin = pickle.loads(pickle.dumps(lme))
    np.testing.assert_array_equal(twin.predict(camel.X), lme.predict(camel.X))
    assert list(twin.model_.constraints) == list(lme.model_.constraints)
