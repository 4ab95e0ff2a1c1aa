import numpy as np
import pyomo.environ as pyo
import pytest
from scipy import optimize, sparse

import wellposed as wp
from wellposed.models.lcc import Coder
from wellposed.models.lcc.codebook import direct, plugin
from wellposed.models.lcc.codebook import update as codebook
from wellposed.models.lcc.codebook.statistics import block_statistics
from wellposed.models.lcc.codebook.update import CodebookUpdate

X = np.random.default_rng(0).normal(size=(300, 3))
B = 0.9 * X[:12]
CODER = Coder(B, 0.2, sum_to_one=True)


@pytest.fixture(scope="module")
def statistics():
    return block_statistics(CODER, X)


def objective(anchors):
    """Straight from the definition, with the codes of B."""
    phi, distances = CODER.encode(X).toarray(), ((X[:, None] - anchors) ** 2).sum(axis=2)
    return ((X - phi @ anchors) ** 2).sum() + 0.2 * (np.abs(phi) * distances).sum()


def test_statistics_give_the_objective_of_any_anchors(statistics):
    step = np.random.default_rng(1).normal(size=B.shape)
    change = np.vdot(step, statistics.hessian @ step - 2 * statistics.pull)
    assert statistics.objective + change == pytest.approx(objective(B + step), rel=1e-12)


def test_statistics_add_up_over_blocks(statistics):
    total = block_statistics(CODER, X[:70]) + block_statistics(CODER, X[70:])
    assert (total.count, total.objective) == (300, pytest.approx(statistics.objective))
    np.testing.assert_allclose(total.hessian.toarray(), statistics.hessian.toarray())
    np.testing.assert_allclose(total.pull, statistics.pull)
    np.testing.assert_array_equal(total.worst, statistics.worst)


@pytest.mark.parametrize("bounds", [None, ([-0.5, -np.inf, -1], 0.7)])
@pytest.mark.parametrize(
    ("solver", "tolerance"),
    [("direct", 1e-9), ("cholesky", 1e-9), ("highs", 1e-6), ("ipopt", 1e-6), ("osqp", 1e-6)],
)
def test_every_solver_finds_the_least_squares_anchors(statistics, solver, tolerance, bounds):
    phi = CODER.encode(X).toarray()
    rows, anchors = phi.nonzero()
    root = np.sqrt(0.2 * np.abs(phi[rows, anchors]))[:, None]
    A, y = np.vstack([phi, root * np.eye(12)[anchors]]), np.vstack([X, root * X[rows]])
    low, high = bounds or ([-np.inf] * 3, np.inf)
    best = [optimize.lsq_linear(A, y[:, c], (low[c], high), "bvls").x for c in range(3)]
    found = CodebookUpdate(B.shape, solver, bounds).improve(B, statistics)
    np.testing.assert_allclose(found, np.transpose(best), atol=tolerance)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e7)])
def test_highs_is_accurate_in_any_units(statistics, scale, shift):
    anchors = B * scale + shift
    moved = block_statistics(Coder(anchors, 0.2, sum_to_one=True), X * scale + shift)
    found = CodebookUpdate(B.shape, "highs").improve(anchors, moved)
    expected = CodebookUpdate(B.shape, "direct").improve(B, statistics)
    np.testing.assert_allclose((found - shift) / scale, expected, atol=1e-6)


def test_a_model_too_large_is_solved_directly_with_one_warning(statistics, monkeypatch):
    expected = CodebookUpdate(B.shape, "cholesky").improve(B, statistics)
    monkeypatch.setattr(codebook, "MAX_PYOMO_ANCHORS", 11)
    monkeypatch.setattr(direct, "_MAX_FACTORIZED", 11)
    update = CodebookUpdate(B.shape)
    with pytest.warns(UserWarning, match="solved directly") as caught:
        found = [update.improve(B, statistics) for _ in range(2)]
    assert (len(caught), update.solver) == (1, "direct")
    np.testing.assert_allclose(found[1], expected, atol=1e-9)


def on_a_plane(m):
    m.plane = pyo.Constraint(m.anchors, rule=lambda m, j: m.B[j, 0] + m.B[j, 1] == 1)


def in_a_ball(m):
    m.ball = pyo.Constraint(m.anchors, rule=lambda m, j: sum(b**2 for b in m.B[j, :]) <= 1)


def test_linear_constraints_hold_on_either_route():
    fits = [
        wp.LCC(init=B, constraints=on_a_plane, solver=solver, max_iter=3).fit(X)
        for solver in ("auto", "ipopt")
    ]
    assert [fit.solver_ for fit in fits] == ["highs", "ipopt"]
    np.testing.assert_allclose(fits[0].components_[:, :2].sum(axis=1), 1, atol=1e-7)
    np.testing.assert_allclose(fits[0].components_, fits[1].components_, atol=1e-5)
    assert (np.diff(fits[0].objective_history_) < 0).sum() == 3


@pytest.mark.parametrize("unit", [1e-8, 1e-5, 1e5])
def test_constraints_give_the_same_anchors_in_any_units(unit):
    def anchors(unit):
        def below(m):
            m.below = pyo.Constraint(m.anchors, rule=lambda m, j: m.B[j, 0] + m.B[j, 1] <= unit / 2)

        return wp.LCC(init=B * unit, constraints=below, max_iter=2).fit(X * unit).components_ / unit

    np.testing.assert_allclose(anchors(unit), anchors(1), atol=1e-5)


def test_a_curved_constraint_goes_to_ipopt_and_holds_with_bounds():
    lcc = wp.LCC(init=B, constraints=in_a_ball, bounds=(-0.6, None), max_iter=2).fit(X)
    assert lcc.solver_ == "ipopt"
    assert np.linalg.norm(lcc.components_, axis=1).max() == pytest.approx(1, abs=1e-6)
    assert lcc.components_.min() == pytest.approx(-0.6, abs=1e-6)


def test_a_reseeded_anchor_does_not_drag_a_used_one():
    def tied(m):
        m.tied = pyo.Constraint(m.coordinates, rule=lambda m, c: m.B[12, c] == m.B[0, c] + 100)

    start = np.vstack([B, B[0] + 100])
    lcc = wp.LCC(init=start, constraints=tied, max_iter=15, tol=0).fit(X)
    free = wp.LCC(init=B, max_iter=15, tol=0).fit(X)
    assert lcc.objective_history_[-1] == pytest.approx(free.objective_history_[-1], rel=0.02)


def test_the_printed_model_is_the_next_update():
    lcc = wp.LCC(locality=0.2, init=B, max_iter=0).fit(X)
    model = lcc.codebook_model(X)
    assert "B[0,0]" in str(model.error.expr)
    assert pyo.value(model.error) == pytest.approx(lcc.objective_history_[-1], rel=1e-10)
    pyo.SolverFactory(plugin.NAME).solve(model)
    solved = np.reshape([variable.value for variable in model.B.values()], B.shape)
    codes, distances = lcc.transform(X).toarray(), ((X[:, None] - solved) ** 2).sum(axis=2)
    by_hand = ((X - codes @ solved) ** 2).sum() + 0.2 * (np.abs(codes) * distances).sum()
    assert pyo.value(model.error) == pytest.approx(by_hand / len(X), rel=1e-8)
    np.testing.assert_allclose(solved, lcc.set_params(max_iter=1).fit(X).components_, atol=1e-9)


def impossible(m):
    m.impossible = pyo.Constraint(expr=m.B[0, 0] + m.B[0, 1] >= 5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "gurobbi"}, "solver must be one of"),
        ({"bounds": (1, 0)}, "no room"),
        ({"bounds": ([0, 0], 1)}, "broadcasts"),
        ({"bounds": 1}, "must be \\(lower, upper\\)"),
        ({"constraints": [1]}, "must be a function"),
        ({"constraints": on_a_plane, "solver": "direct"}, "bounds only"),
        ({"constraints": in_a_ball, "solver": "highs"}, "'ball\\[0\\]' is not linear"),
        ({"constraints": impossible, "bounds": (0, 1)}, "(?i)infeasible"),
        ({"constraints": impossible, "bounds": (0, 1), "solver": "ipopt"}, "impossible"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        wp.LCC(init=B, **settings).fit(X)


def test_constraints_on_a_huge_model_are_refused():
    update = CodebookUpdate((2000, 800), constraints=on_a_plane)
    with pytest.raises(ValueError, match="limit is 1,500,000"):
        update._whole(sparse.identity(2000, format="csr"), None, np.zeros((2000, 800)))


@pytest.fixture
def qp():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(), pyo.Var()
    m.a, m.r = pyo.Param(initialize=1.0, mutable=True), pyo.Param(initialize=3.0, mutable=True)
    m.cost = pyo.Objective(expr=m.a * m.x**2 + (m.y - m.x) ** 2 - 2 * m.r * m.y)
    return m


def test_the_plugin_factorizes_only_when_the_hessian_changes(qp, monkeypatch):
    made = []
    monkeypatch.setattr(
        plugin, "SharedHessian", lambda H: made.append(H) or direct.SharedHessian(H)
    )
    solver = pyo.SolverFactory(plugin.NAME)

    def solved():
        assert pyo.check_optimal_termination(solver.solve(qp))
        return pytest.approx([qp.x.value, qp.y.value, len(made)])

    assert solved() == [3, 6, 1]
    qp.r = 1
    assert solved() == [1, 2, 1]
    qp.x.setub(0.5)
    assert solved() == [0.5, 1.5, 1]
    qp.a = 4
    assert solved() == [0.25, 1.25, 2]
    qp.x.fix(-1)
    assert solved() == [-1, 0, 3]
    qp.y.bounds = (2, 1)
    assert solver.solve(qp).solver.termination_condition == "infeasible"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.add_component("row", pyo.Constraint(expr=m.x >= m.y)), "bounds only"),
        (lambda m: m.a.set_value(-1), "strictly convex"),
        (lambda m: m.cost.set_value(m.x**4), "quadratic"),
        (lambda m: m.cost.deactivate(), "one objective"),
        (lambda m: setattr(m.x, "domain", pyo.Integers), "continuous"),
    ],
)
def test_the_plugin_refuses_what_it_cannot_solve(qp, change, message):
    change(qp)
    with pytest.raises(ValueError, match=message):
        pyo.SolverFactory(plugin.NAME).solve(qp)


def test_the_plugin_follows_every_edit():
    """After each edit, the gradient of what Pyomo evaluates is zero in every free variable."""
    m, other = pyo.ConcreteModel(), pyo.ConcreteModel()
    m.x, m.y, m.z, other.w = pyo.Var(), pyo.Var(), pyo.Var(), pyo.Var()
    m.p, m.power = (pyo.Param(initialize=value, mutable=True) for value in (0.0, 2))
    m.part = pyo.Expression(expr=(m.x - 1) ** 2)
    plain = m.x * (2.5 * m.x + 0.5 * m.y) + m.y * (3.5 * m.y + 0.5 * other.w)
    rest = m.z**2 + (other.w - 2) ** 2 + m.p * m.z * m.x + (m.y - 1) ** m.power
    m.cost = pyo.Objective(expr=plain + m.part + rest)
    solver = pyo.SolverFactory(plugin.NAME)
    for edit in [
        lambda: None,
        lambda: m.part.set_value(3 * (m.x + m.z - 4) ** 2),
        lambda: m.p.set_value(0.5),
        lambda: m.power.set_value(1),
        lambda: other.w.fix(0),
        lambda: other.w.fix(5),
        lambda: (other.w.unfix(), m.y.fix(2)),
        lambda: m.cost.set_value(m.cost.expr + m.z),
    ]:
        edit()
        assert pyo.check_optimal_termination(solver.solve(m))
        for variable in (v for v in (m.x, m.y, m.z, other.w) if not v.fixed):
            best, sides = variable.value, []
            for step in (-1, 1, 0):
                variable.set_value(best + step)
                sides.append(pyo.value(m.cost))
            assert sides[0] == pytest.approx(sides[1])
    m.x.domain = pyo.Integers
    with pytest.raises(ValueError, match="continuous"):
        solver.solve(m)
