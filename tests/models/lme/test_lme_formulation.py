"""Each term and each row of each variant, against plain NumPy at a point that is no solution."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pytest

import wellposed as wp
from wellposed.models.lme import LiteralLME, LMEWarning
from wellposed.models.lme.shape import lme_model

SMALL = wp.problems.camel(0, n_samples=39)
PASS = 0.87736
LABELS = {"minima": SMALL.minima, "radius": SMALL.radius}
VARIANTS = {
    "basins": {"barriers": False},
    "basins in the plane": {"n_components": 2},
    "barriers": {},
    "grid": {"centres": "grid", "barriers": False},
    "samples": {"centres": "samples", "barriers": False},
    "samples in the plane": {"centres": "samples", "n_components": 2},
    "linear": {"embedding": "linear"},
}
APART = np.linalg.norm(SMALL.X[:, None] - SMALL.X, axis=2)
U = 1.0 * (APART <= 0.4) * (np.arange(39) < 3)
V = np.diag(U.sum(axis=1))


def formulate(**options):
    lme = wp.LME(**options)
    return lme, lme.formulate(SMALL, passes=np.full((3, 3), PASS) if lme.at_passes else None)


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request):
    return formulate(**VARIANTS[request.param])


def kernel(A, B):
    return np.exp(-((A[:, None] - B) ** 2).sum(axis=2) / 2)


def gradient(g, Z, h=1e-4):
    return np.stack([(g(Z + s) - g(Z - s)) / (2 * h) for s in h * np.eye(Z.shape[1])], axis=-1)


def evaluator(model, point):
    parts = {**model.variables, **model.parameters}
    values = [point.get(name, getattr(part, "value", None)) for name, part in parts.items()]
    symbols = [model[name] for name in parts]
    return lambda expression: ca.Function("at", symbols, [expression]).call(values)[0].full()


def assert_rows(model, at, wanted):
    """Compare each constraint, as its room on either side, with (value, lower, upper)."""
    assert set(wanted) == set(model.constraints)
    for name, (value, lower, upper) in wanted.items():
        row = model.constraints[name]
        body = at(row.body).ravel(order="F")
        ours = np.sort([body - row.lower, row.upper - body], axis=0)
        theirs = np.sort(
            [np.ravel(side, order="F") for side in (value - lower, upper - value)], axis=0
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=name)


def test_every_term_and_row_is_what_the_docs_say(variant):
    lme, model = variant
    p, rng = lme._posed[1], np.random.default_rng(0)
    point = {
        name: v.start.reshape(v.symbol.shape, order="F")
        + 0.05 * rng.standard_normal(v.symbol.shape)
        for name, v in model.variables.items()
    }
    at, (w, alpha, z) = evaluator(model, point), (point[name] for name in ("w", "alpha", "z"))
    layout, rays, inf, k = (
        p.layout,
        p.start.rays if p.start.features.wells else None,
        np.inf,
        p.parameters,
    )
    # `transform` picks a point's flank by its level, and the model by its true height.
    Z = rays(p.start.P @ w) if lme.at_passes else p.start.features.times(w)(SMALL.X)

    def g_on(centres):
        return lambda A: (kernel(A, centres if p.grid is None else p.grid) @ alpha)[:, 0]

    f = (SMALL.f - SMALL.f[0]) / SMALL.f.std() + p.y[0]
    assert np.allclose(p.y, f)
    cell = np.zeros(39) if rays is None else rays.basin + 0.5 * (rays.direction[:, 0] > 0)
    cell = (
        np.searchsorted(layout.g.z, rays(0.5 * rays.rise - rays.shift)[:, 0])
        if lme.at_passes
        else cell
    )
    X = SMALL.X / SMALL.X.std(axis=0) / p.start.sigma_x
    Kx = (kernel(X, X) - np.eye(39)) * (cell[:, None] == cell)
    L = (np.diag(Kx.sum(axis=1)) - Kx) / Kx.sum() / p.start.Z.var(axis=0).sum()
    terms = {
        "fit": np.mean((g_on(Z)(Z) - p.y) ** 2),
        "smoothness": 1e-3 * np.trace(Z.T @ L @ Z),
        "ridge": k["mu"] * np.sum((w - p.start.w) ** 2)
        + k["nu"] * np.sum((alpha.T - p.alpha) ** 2),
    }
    if lme.at_passes:
        terms["drift"] = np.mean((p.start.P @ (w - p.start.w)) ** 2)
    assert {name: at(term).item() for name, term in model.terms.items()} == pytest.approx(terms)

    g, stars, near, home = g_on(z), z[:3], p.neighbour_rows, p.basin_rows
    fixed = layout.positions if p.start.features.pinned and p.grid is not None else stars
    probes, owner = layout.probes + layout.carriers() @ (fixed - layout.positions), U.argmax(axis=1)
    H = gradient(lambda A: gradient(g, A), fixed)
    bends = (
        H[:, 0]
        if z.shape[1] == 1
        else H[:, [0, 0, 1, 1], [0, 0, 1, 1]] + H[:, :1, 1] * [1, -1, 1, -1]
    )
    homes = (Z[home] if rays is None else z[np.searchsorted(p.tracked, home)]) - stars[owner[home]]
    rows = {
        "neighbours": ((V - U)[near][:, p.tracked] @ g(z), -0.1, inf),
        "stationarity": (gradient(g, fixed), 0, 0),
        "separation": (((stars[[0, 0, 1]] - stars[[1, 2, 2]]) ** 2).sum(axis=1), k["rho"], inf),
        "embedding": (z - Z[p.tracked], 0, 0),
        "basins": (homes, *layout.reach[:, owner[home]]),
        "curvature": (bends.T, layout.curvature, inf),
        "heights": (g(fixed), f[:3], f[:3]),
        "slopes": ((gradient(g, probes) * layout.outward).sum(axis=1), layout.slopes, inf),
    }
    if p.start.features.pinned:
        rows["positions"] = (stars - layout.positions, 0, 0)
    if lme.at_passes:
        rows["barriers"] = (g(layout.peaks) - f[0] - PASS / SMALL.f.std(), 0, 0)
    elif z.shape[1] == 1:
        rows["ceiling"] = (g(layout.peaks), -inf, np.maximum(layout.tops, f.max()))
    if rays is not None:
        rows["levels"] = (point["u"] - p.start.P[home] @ w, 0, 0)
        along = rays.take(home)(point["u"]) - layout.positions[owner[home]]
        rows["embedding"] = (homes - along, 0, 0)
        rows |= {"peaks": (gradient(g, layout.peaks), 0, 0)} if z.shape[1] == 1 else {}
        rows |= {"hollow": (alpha, -inf, 0)} if z.shape[1] == 2 else {}
    assert_rows(model, at, rows)


def test_the_printed_equation_is_the_papers():
    printed, rng = LiteralLME(epsilon=0.3, rho=2), np.random.default_rng(0)
    model = printed.formulate(SMALL.X, SMALL.f, **LABELS)
    point = {"alpha": rng.standard_normal(39), "beta": rng.standard_normal(39)}
    Kx, at = kernel(SMALL.X, SMALL.X), evaluator(model, point)
    Z, L = Kx @ point["beta"][:, None], np.diag(Kx.sum(axis=1)) - Kx

    def g(A):
        return kernel(A, Z) @ point["alpha"]

    terms = {"fit": np.sum((g(Z) - SMALL.f) ** 2), "smoothness": 1e-3 * np.trace(Z.T @ L @ Z)}
    assert {name: at(term).item() for name, term in model.terms.items()} == pytest.approx(terms)
    rows = {
        "neighbours": ((V - U) @ g(Z), 0, np.inf),
        "stationarity": (gradient(g, Z[:3]) ** 2, -np.inf, 0.3),
        "separation": ((Z[[0, 0, 1]] - Z[[1, 2, 2]]) ** 2, 2, np.inf),
    }
    assert_rows(model, at, rows)
    solution = model.solve("ipopt", start=point, max_iter=0)
    np.testing.assert_allclose(printed.adopt(solution).predict(SMALL.X), g(Z), atol=1e-8)
    assert not printed.report_.passed


def test_structured_derivatives_agree_with_casadi(variant, monkeypatch):
    monkeypatch.setattr("wellposed.models.lme.derivatives._BLOCK", 16)
    p = variant[0]._posed[1]
    few = replace(p.start, P=p.start.P[:, -6:], w=p.start.w[-6:] + 0.1)  # CasADi is slow on all
    errors = lme_model(replace(p, start=few)).check_derivatives()
    assert set(errors) == {"fit", "smoothness", *["drift"] * variant[0].at_passes}
    assert max(errors.values()) < 1e-8


def test_the_start_satisfies_every_row_and_none_typesets_as_a_raw_kernel(variant):
    model = variant[1]
    at = evaluator(
        model, {n: v.start.reshape(v.symbol.shape, order="F") for n, v in model.variables.items()}
    )
    for name, row in model.constraints.items() if variant[0].centres != "samples" else ():
        value = at(row.body).ravel(order="F")
        assert np.all((row.lower - 1e-3 <= value) & (value <= row.upper + 1e-3)), name
    assert r"\exp" not in model.latex()
    assert r"(V - U) K_z \alpha" in model.latex()


def test_the_fit_term_is_that_of_the_picture_and_the_solver_makes_it(plain):
    lme = plain
    assert lme.solution_.value(lme.model_.terms["fit"]) == pytest.approx(1 - lme.report_.r2)
    assert lme.solution_.history.objective[0] == pytest.approx(1 - lme.report_.start_r2, abs=1e-3)
    assert 1 - lme.report_.r2 < 0.05 * (1 - lme.report_.start_r2)


@pytest.mark.parametrize("options", [{}, {"centres": "grid"}])
def test_a_user_can_add_a_constraint_and_solve_with_plain_defaults(options):
    lme, model = formulate(**options)
    free = model.solve("ipopt")
    size = model["w"].T @ model["w"]
    model.constraint("small", size <= 0.9 * free.value(size))
    solution = model.solve("ipopt")
    assert solution.status is wp.Status.CONVERGED
    assert solution.dual("small") > 0
    assert lme.adopt(solution).report_.passed


def test_dropping_the_rows_on_minima_is_caught_by_the_report():
    lme, model = formulate()
    for name in (
        "stationarity",
        "slopes",
        "neighbours",
        "curvature",
        "heights",
        "barriers",
        "peaks",
    ):
        model.remove(name)
    model.constraint("tilt", model["alpha"] == np.linspace(-1, 0, model["alpha"].numel()))
    with pytest.warns(LMEWarning, match="not a local minimum of g|foreign well"):
        lme.adopt(model.solve("ipopt", max_iter=20))
    assert lme.report_.minima_kept == 0


def test_adopt_needs_a_solution_of_its_own_model(lme):
    with pytest.raises(ValueError, match="call formulate first"):
        wp.LME().adopt(lme.solution_)
    with pytest.raises(ValueError, match="not of the model"):
        formulate()[0].adopt(lme.solution_)
