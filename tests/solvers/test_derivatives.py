import casadi as ca
import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wellposed as wp

LEAVES = ["x", "t", "p", "x[0]", "sum1(x)", "W @ x", "W[1, :].T", "x[::-1]", "DM([1, 0, 2])"]
expressions = st.recursive(
    st.sampled_from([*LEAVES, "W[0, 2]", "diag(W)", "sum2(W + t)", "diag(x) @ x"]),
    lambda inner: st.one_of(
        st.builds("({}) {} ({})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({}) / (2 + sin({}))".format, inner, inner),
        st.builds("{}({})".format, st.sampled_from(["tanh", "sumsqr", "cumsum", "-"]), inner),
        st.builds("fmax({}, 0.123 + 0.9 * ({}))".format, inner, inner),
        st.builds("if_else(x[1] > 0, {}, {})".format, inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=80)
@given(st.lists(expressions, min_size=2, max_size=4))
@example(["t", "t - x", "sum1(x) + sumsqr(W)"])
@example(["t", "sin(t + x) + sumsqr(W)"])
def test_derivatives_agree_with_finite_differences(sources):
    m, rng = wp.Model(), np.random.default_rng(0)
    names = {"x": m.variable("x", 3), "t": m.variable("t"), "W": m.variable("W", (3, 3))}
    names["p"] = m.parameter("p", value=0.7)
    objective, *rows = (ca.MX(eval(source, vars(ca) | names)) for source in sources)
    m.maximize(ca.sum1(objective))
    for k, row in enumerate(rows):
        m._add_rows(f"row{k}", row, 0, None)
    declared = m._declared()
    point, y = 0.5 * rng.normal(size=13), rng.normal(size=declared.rows.size)
    problem = declared.problem(point, declared.flat_parameters())

    def slopes(f):
        return np.transpose([(f(point + h) - f(point - h)) / 2e-6 for h in 1e-6 * np.eye(13)])

    curvature = slopes(lambda v: 0.7 * problem.gradient(v) + y @ problem.jacobian(v))
    for exact, estimate in [
        (problem.gradient(point), slopes(problem.objective)),
        (problem.jacobian(point).toarray(), slopes(problem.constraints)),
        (problem.hessian(point, y, 0.7).toarray(), curvature),
    ]:
        np.testing.assert_allclose(exact, estimate, atol=1e-5 * max(1, np.abs(exact).max()))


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
        problems.append(m.solve(max_iter=0)._problem)
    assert [type(problem.functions.x) for problem in problems] == [ca.MX, ca.SX]
    first, second = (problem.hessian(problem.x0, np.arange(149)).toarray() for problem in problems)
    np.testing.assert_allclose(first, second, atol=1e-12)
