import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellposed as wp
from wellposed.models.lme import LiteralLME, LMEWarning, problem
from wellposed.models.lme.derivatives import Fit
from wellposed.models.lme.embedding import laplacian_form

SMALL = wp.problems.camel(0, n_samples=39)


def formulate(**options):
    lme = wp.LME(**options)
    return lme, lme.formulate(SMALL.X, SMALL.f, minima=SMALL.minima, radius=SMALL.radius)


def test_each_part_of_equation_11_has_its_name_and_its_notation(lme):
    model = lme.model_
    assert list(model.terms) == ["fit", "smoothness", "ridge"]
    assert {"neighbours", "stationarity", "separation", "curvature", "slopes"} <= set(
        model.constraints
    )
    assert model.constraints["neighbours"].shape[0] == 60
    assert r"(V - U) K_z \alpha" in model.latex()


@pytest.mark.parametrize("options", [{}, {"barriers": True}, {"embedding": "linear"}])
def test_no_row_typesets_as_a_raw_kernel(options):
    assert r"\exp" not in formulate(**options)[1].latex()


def test_the_declared_terms_are_those_of_the_picture(lme, camel):
    solution, samples = lme.solution_, lme.samples_
    assert solution.value(lme.model_.terms["fit"]) == pytest.approx(1 - lme.report_.r2)
    rows = ((samples.V - samples.U) @ lme.predict(camel.X))[samples.neighbours] / camel.f.std()
    declared = solution.value(lme.model_.constraints["neighbours"].sides[2])  # -delta <= rows
    np.testing.assert_allclose(declared, rows, atol=1e-5)


def test_the_laplacian_form_is_the_dense_one():
    rng = np.random.default_rng(0)
    features, P = rng.random((20, 4)), rng.standard_normal((20, 3))
    K = features @ features.T
    np.testing.assert_allclose(
        laplacian_form(features, P), P.T @ (np.diag(K.sum(1)) - K) @ P / K.sum()
    )


@given(st.integers(0, 1000), st.sampled_from([1, 2]), st.booleans())
def test_structured_derivatives_agree_with_finite_differences(seed, q, on_grid):
    rng = np.random.default_rng(seed)
    grid = rng.standard_normal((5, q)) if on_grid else None
    fit = Fit(rng.standard_normal((9, 3)), rng.standard_normal(9), grid)
    x = rng.standard_normal(3 * q + (5 if on_grid else 9))

    def at(function, x):
        return function(x[: 3 * q].reshape(3, q), x[3 * q :])

    for function, derivative in [(fit.value, fit.gradient), (fit.gradient, fit.hessian)]:
        numeric = [
            (at(function, x + h) - at(function, x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))
        ]
        np.testing.assert_allclose(at(derivative, x), numeric, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("centres", ["samples", "grid"])
@pytest.mark.parametrize("q", [1, 2])
def test_structured_derivatives_agree_with_casadi(centres, q, monkeypatch):
    monkeypatch.setitem(problem._GRID_SPACING, 2, 3.0)  # CasADi is slow on a full grid
    monkeypatch.setattr("wellposed.models.lme.derivatives._BLOCK", 16)
    _, model = formulate(n_components=q, centres=centres)
    assert model.check_derivatives()["fit"] < 1e-9


def test_the_start_satisfies_every_row():
    solution = formulate(centres="grid")[1].solve(max_iter=0)
    for name, row in solution.model.constraints.items():
        value = np.ravel(solution.value(row.body), order="F")
        assert np.all((row.lower - 1e-3 <= value) & (value <= row.upper + 1e-3)), name


def test_a_user_can_add_a_constraint_and_solve_with_plain_defaults():
    lme, model = formulate(centres="grid")
    free = model.solve()
    size = model["w"].T @ model["w"]
    model.constraint("small", size <= 0.9 * free.value(size))
    solution = model.solve()
    assert solution.status is wp.Status.CONVERGED
    assert solution.dual("small") > 0
    assert lme.adopt(solution).report_.passed


def test_dropping_the_rows_on_minima_is_caught_by_the_report():
    lme, model = formulate(centres="grid")
    for name in ("stationarity", "slopes", "neighbours", "curvature", "heights", "ceiling"):
        model.remove(name)
    model.constraint("tilt", model["alpha"] == np.linspace(-1, 0, model["alpha"].numel()))
    with pytest.warns(LMEWarning, match="not a local minimum of g"):
        lme.adopt(model.solve(max_iter=20))


def test_adopt_needs_a_solution_of_its_own_model(lme):
    with pytest.raises(ValueError, match="call formulate first"):
        wp.LME().adopt(lme.solution_)
    with pytest.raises(ValueError, match="not of the model"):
        formulate()[0].adopt(lme.solution_)


def test_the_printed_equation_is_the_papers():
    printed = LiteralLME()
    model = printed.formulate(SMALL.X, SMALL.f, minima=SMALL.minima, radius=SMALL.radius)
    solution = model.solve(max_iter=3)
    K_x = np.exp(-((SMALL.X[:, None] - SMALL.X) ** 2).sum(axis=2) / 2)
    z = K_x @ solution["beta"]
    fitted = np.exp(-((z[:, None] - z) ** 2) / 2) @ solution["alpha"]
    smoothness = 1e-3 * z @ (np.diag(K_x.sum(axis=1)) - K_x) @ z
    assert solution.objective == pytest.approx(np.sum((fitted - SMALL.f) ** 2) + smoothness)
    np.testing.assert_allclose(printed.adopt(solution).predict(SMALL.X), fitted, atol=1e-8)
    assert not printed.report_.passed
