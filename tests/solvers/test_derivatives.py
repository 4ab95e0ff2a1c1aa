"""Random models' derivatives against central differences of CasADi's plain evaluation."""

import casadi as ca
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wellposed as wp
from wellposed._interrupt import OutOfTime, deadline
from wellposed.expressions import differentiate, scalars
from wellposed.nlp.evaluators import DenseProducts
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem
from wellposed.solvers.adapters.nlpsol import Expressions

_a, _b, _s = ca.MX.sym("a"), ca.MX.sym("b", 3), ca.SX.sym("s", 3)
_shift = ca.Function("shift", [_a, _b], [_a - ca.sin(_b)])
CALLED = {
    "shift": _shift,
    "nested": ca.Function("nested", [_b], [_shift(_b[0], _b) * _b + _b[1]]),
    "step": ca.Function("step", [_s], [ca.sin(_s) * _s[0]]),
}
LEAVES = [
    *["x", "t", "p", "x[0]", "sum1(x)", "W @ x", "W[1, :].T", "x[::-1]", "DM([1, 0, 2])"],
    *["W[0, 2]", "diag(W)", "sum2(W + t)", "diag(x) @ x", "sum2(nested.map(3)(W))"],
    *["step.mapaccum(2)(x)[:, 1]", "bilin(W, x, x)", "sum(x[k] * W[k, 0] for k in range(3))"],
]
expressions = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        st.builds("({}) {} ({})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({}) / (2 + sin({}))".format, inner, inner),
        st.builds("{}({})".format, st.sampled_from(["tanh", "sumsqr", "cumsum", "-"]), inner),
        st.builds("{}({})".format, st.sampled_from(["nested", "step"]), inner),
        st.builds("shift(t, {})".format, inner),
        st.builds("fmax({}, 0.123 + 0.9 * ({}))".format, inner, inner),
        st.builds("if_else(x[1] > 0, {}, {})".format, inner, inner),
    ),
    max_leaves=4,
)


def check(functions, p=(), directions=None):
    """Along each axis, or along a few random directions."""
    n, m, rng = functions.n, functions.m, np.random.default_rng(0)
    point, y, p = 0.5 * rng.normal(size=n), rng.normal(size=m), np.array(p, float)
    along = np.eye(n) if directions is None else rng.normal(size=(directions, n))
    problem = Problem(functions, point, p, *np.zeros((2, n)), *np.zeros((2, m)))
    plain = ca.Function("plain", [functions.x, functions.p], [ca.vertcat(functions.f, functions.g)])

    def slopes(f):
        return np.transpose([(f(point + h) - f(point - h)) / 2e-6 for h in 1e-6 * along])

    first = slopes(lambda v: plain(v, p).full().ravel())
    second = slopes(lambda v: 0.7 * problem.gradient(v) + y @ problem.jacobian(v))
    gradient, jacobian = problem.gradient(point), problem.jacobian(point)
    hessian = problem.hessian(point, y, 0.7)
    for exact, estimate in [
        (
            np.append(problem.objective(point), problem.constraints(point)),
            plain(point, p).nonzeros(),
        ),
        (along @ gradient, first[0]),
        (jacobian @ along.T, first[1:]),
        (hessian @ along.T, second),
    ]:
        np.testing.assert_allclose(exact, estimate, atol=1e-5 * np.abs(exact).max(initial=1))
    e = Expressions(functions)
    symbolic = e.function("nlp_hess_l", e.gradient, e.jacobian, e.hessian)
    expected = gradient[:, None], jacobian.toarray(), np.triu(hessian.toarray())
    for found, value in zip(symbolic(point, p, 0.7, y), expected, strict=True):
        np.testing.assert_allclose(found.full(), value, atol=1e-10)


def build(sources, shapes, names=(), parameters=()):
    symbols = {name: ca.MX.sym(name, *shape) for name, shape in shapes.items()}
    scope = vars(ca) | {"sum": sum} | CALLED | dict(names) | symbols
    objective, *rows = (ca.densify(ca.vec(ca.MX(eval(source, scope)))) for source in sources)
    p = ca.veccat(ca.MX(0, 1), *(symbols.pop(name) for name in parameters))
    return Functions(ca.veccat(*symbols.values()), p, ca.sum1(objective), rows)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(expressions, min_size=2, max_size=4), st.booleans(), st.booleans())
@example(["t", "t - x", "sum1(x) + sumsqr(W)"], False, False)
@example(["t", "sin(t + x) + sumsqr(W)"], False, True)
@example(["t", "x", "fabs(x - t)", "p * x"], False, False)
def test_derivatives_agree_with_finite_differences(sources, expand, by_pattern):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scalars, "_FROM_NODES", 0 if expand else np.inf)
        if by_pattern:
            patch.setattr(differentiate, "_SMALL", 0)
            patch.setattr(differentiate, "_STAR_WORK", 0)
        check(build(sources, {"x": (3,), "t": (), "W": (3, 3), "p": ()}, parameters="p"), [0.7])


def test_a_function_that_adds_a_scalar_to_an_array():
    A = np.random.default_rng(0).normal(size=(3, 40)) / 6
    a, b, x = ca.MX.sym("a"), ca.MX.sym("b", 40), ca.MX.sym("x", 41)
    margin = ca.Function("margin", [a, b], [a - A @ b])
    J, seeds = np.c_[np.ones(3), -A], ca.MX(ca.DM.eye(41))
    for called in (margin, margin.wrap()):
        e = called(x[0], x[1:])
        for found, expected in [
            (differentiate.hessian(ca.sum1(ca.exp(e)), x), J.T @ J),
            (differentiate.jacobian(e, x), J),
            (differentiate.jtimes(e, x, seeds), J),
            (differentiate.jtimes(e, x, seeds[:3, :3], True), J.T),
        ]:
            np.testing.assert_allclose(ca.Function("f", [x], [found])(0), expected, atol=1e-12)


@pytest.mark.parametrize(
    "sources",
    [
        ["sumsqr(x * t)", "x[1:] * x[:-1] + t", "sumsqr(x)", "x - t"],
        ["sumsqr(x - 1) + t * x[0] / 3 + p * t", "sum1(x)", "x[1:] - 2 * x[:-1] + p"],
        ["p * sumsqr(x)", "p * sum1(x)", "x[:5]"],
        ["exp(sum1(x) / 100)"],
    ],
    ids=["arrow", "QP", "QP with parameters as coefficients", "dense"],
)
def test_long_rows_and_columns(sources):
    check(build(sources, {"x": (120,), "t": (), "p": ()}, parameters="p"), [0.7], directions=3)


@pytest.mark.parametrize(
    "sources, lifted",
    [
        (["sumsqr(A @ x - 1)"], True),
        (["sum1(log1p(exp(A @ x + t))) + sumsqr(x)", "sum1(x)", "t * x[:3]"], True),
        (["sum1(sin(P @ x) * (A @ (2 * x[::-1] + t + 1)))", "P @ x - t", "sumsqr(A @ x)"], True),
        (["sum1(log(sum2(exp(A @ W)))) + sumsqr(A @ x * s)", "(A @ W)[:4, 1] * s[:4]"], True),
        (["bilin(A[:80, :].T @ A[10:90, :], x, x) + sumsqr(sin(x.T @ P.T)[:50])"], True),
        (["sumsqr(diff(A @ x)) + sum1(cos(A.T @ (A @ x)))", "A.T @ tanh(A @ x)"], True),
        (["sumsqr(A @ sin(x))"], False),
        (["logsumexp(repmat(A, 9, 1) @ x)"], False),
    ],
)
def test_dense_products(sources, lifted):
    rng = np.random.default_rng(1)
    shapes = {"t": (), "x": (80,), "s": (100,), "W": (80, 2), "P": (100, 80)}
    functions = build(sources, shapes, {"A": ca.DM(rng.normal(size=(100, 80)) / 9)}, "P")
    assert isinstance(functions.evaluator, DenseProducts) == lifted
    for _ in range(1 + ("P" in sources[0])):
        check(functions, rng.normal(size=8000) / 9, directions=2)


def test_a_model_of_many_scalar_operations_has_the_same_derivatives():
    problems = []
    for vectorized in (True, False):
        m = wp.Model()
        x = m.variable("x", 150, start=np.linspace(-1, 1, 150))
        terms = (
            [ca.sin(x[:-1] * x[1:])]
            if vectorized
            else [ca.sin(x[k] * x[k + 1]) for k in range(149)]
        )
        m.minimize(ca.sum1(ca.vertcat(*terms)))
        m.constraint("cap", ca.vertcat(*terms) <= x[0])
        problems.append(m.solve(max_iter=0).problem)
    assert [type(problem.functions.x) for problem in problems] == [ca.MX, ca.SX]
    first, second = (problem.hessian(problem.x0, np.arange(149)).toarray() for problem in problems)
    np.testing.assert_allclose(first, second, atol=1e-12)


@pytest.mark.parametrize(
    "sources, whole",
    [
        (["bilin(S, x, x) / 2 + dot(c, x) + 3", "S @ x", "x[1:] - 2 * x[:-1]", "t"], True),
        (["x.T @ (S @ x) + sumsqr(x - c) * 3 - t * x[0]", "c.T @ (x / c + 1)", "x - t"], True),
        (["dot(2 * x + c, S @ (x - 1) + c) + sum1((x * c)**2)", "(x.T @ S).T", "-x"], True),
        (["bilin(S, x + 1, c - x[::-1])", "vertcat(t, 1, S @ x[[0, 0, 2, 1, 3]])"], True),
        (["sumsqr(S @ x)", "x"], False),
        (["sumsqr(x)", "x * t"], False),
        (["sum1(x * x * t)", "x"], False),
        (["sum1(x / (t + 9))", "x"], False),
        (["p * sumsqr(x)", "x"], False),
    ],
)
def test_a_qp_written_with_matrices_is_taken_over_whole(sources, whole):
    rng = np.random.default_rng(2)
    S = rng.normal(size=(5, 5)) * (rng.random((5, 5)) < 0.6) * [[1], [0], [1], [1], [1]]
    names = {"S": ca.MX(ca.sparsify(ca.DM(S))), "c": ca.DM(rng.uniform(1, 2, 5))}
    functions = build(sources, {"t": (), "x": (5,), "p": ()}, names, "p")
    assert (functions.matrices is not None) == whole
    check(functions, [0.7])


@pytest.mark.parametrize("objective", ["sum1(sin(x * t))", "sum1(cos(A @ x))", "sumsqr(A @ x)"])
def test_building_stops_at_a_deadline_and_can_be_taken_up_again(objective):
    A = ca.DM(np.random.default_rng(1).normal(size=(100, 80)) / 9)
    functions = build([objective, "x * t"], {"t": (), "x": (80,)}, {"A": A})
    for part in ("jacobian", "hessian"):
        with deadline(-1), pytest.raises(OutOfTime):
            getattr(functions.evaluator, part)
    check(functions, directions=1)
