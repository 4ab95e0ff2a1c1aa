import ast
import re

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wellposed as wp
from wellposed.typeset import formula as fm
from wellposed.typeset.kkt_page import Lagrangian
from wellposed.typeset.reader import Reader
from wellposed.typeset.text import text

AWKWARD = "a<b_c%d$e&f#g{h}~^\\input{x} é中"


class Arrays(ast.NodeTransformer):
    """A list stands for a column, and a list of lists for a matrix, except as an index."""

    def visit_Subscript(self, node):
        return ast.Subscript(self.visit(node.value), node.slice)

    def visit_List(self, node, join="vertcat"):
        parts = [
            self.visit_List(e, "horzcat") if isinstance(e, ast.List) else self.visit(e)
            for e in node.elts
        ]
        return ast.Call(ast.Name(join), parts, [])


def evaluate(source, values):
    """Formulas are printed as Python, so Python can tell whether they were read right."""
    names = vars(ca) | {"ones": ca.DM.ones, "reshape": lambda a, r, c: ca.reshape(a, r, c)}
    names["sum"] = lambda a, axis=None: ca.sum1(a) if axis is None else ca.vec(ca.sum(a, axis))
    source = ast.unparse(Arrays().visit(ast.parse(source)))
    return ca.DM(eval(source, names | {key: ca.DM(value) for key, value in values.items()})).full()


def symbols():
    m, rng = wp.Model(), np.random.default_rng(0)
    shapes = {"x": 5, "y": 5, "u": 3, "t": (), "X": (3, 5), "S": (3, 3)}
    for name, shape in shapes.items():
        m.variable(name, shape)
    values = {name: rng.uniform(0.5, 1.5, shape) for name, shape in shapes.items()}
    values["A"] = rng.uniform(0.5, 1.5, (3, 5))
    m.constant("A", values["A"])
    return m, values


def check_reading(source):
    m, values = symbols()
    expression = eval(source, vars(ca) | {name: m[name] for name in values})
    declared = m.declaration
    read = Reader(declared).read(ca.MX(expression))
    point = declared.flat_point({name: values[name] for name in m.variables})
    (expected,) = declared.evaluate([ca.MX(expression)], point, np.zeros(0))
    assert read.shape == expected.shape
    np.testing.assert_allclose(evaluate(text(read), values), expected, rtol=1e-4, atol=1e-4)
    return text(read)


@pytest.mark.parametrize(
    "source",
    [
        "x.T @ x",
        "sumsqr(A @ x - u)",
        "sum(x * log(x))",
        "A.T @ u",
        "-A @ x",
        "diff(x)",
        "x[1:5] - y[:4]",
        "X[1, 2]",
        "X[:, 1]",
        "X[:2, 1:3]",
        "x[[0, 3, 4]]",
        "t**6 - 1.05 * t**4 + 2 * t**2",
        "1 - t",
        "t - (x[0] + x[1])",
        "norm_2(x) + norm_fro(X) + norm_1(y)",
        "if_else(t < 1, t, t**2)",
        "inv(S) @ u",
        "diag(x)",
        "diag(S)",
        "det(S)",
        "vec(X)",
        "vertcat(t, x)",
        "fmax(t, x[0]) / (t + 1)",
        "(t**2)**0.3",
    ],
)
def test_an_expression_prints_as_it_was_written(source):
    assert check_reading(source) == source


@pytest.mark.parametrize(
    "source",
    [
        "sum2(X)",
        "X * u",
        "repmat(x.T, 3, 1)",
        "X[1, :].T",
        "X.T[1:3, :]",
        "x[::-1]",
        "solve(S, u)",
        "solve(S.T, u)",
        "bilin(S, u, u + 1)",
        "trace(S)",
        "cumsum(x)",
        "cross(u, u**2)",
        "vertsplit(x)[3]",
        "horzsplit(X)[2]",
        "triu(S)",
        "x + t - x",
        "(x.T @ y) * (A @ x)",
        "reshape(X, 5, 3)",
        "X[[0, 4, 7]]",
        "dot(X, A)",
        "gradient(x[0] * x[1] ** 3, x)",
        "gradient(u.T @ S @ u / 2, u)",
        "repmat(t, 3, 1) + 1",
        "DM([[1, 2], [3, 4]]) @ u[:2]",
    ],
)
def test_a_formula_has_the_value_of_its_expression(source):
    check_reading(source)


vectors = st.recursive(
    st.sampled_from(["x", "y", "A.T @ u", "X[1, :].T", "x[::-1]", "repmat(t, 5, 1)"]),
    lambda inner: st.one_of(
        st.builds("({}) {} ({})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({}) / (1 + ({})**2)".format, inner, inner),
        st.builds(
            "({1}) {2} ({0})".format,
            inner,
            st.sampled_from(["t", "-2", "x[1]"]),
            st.sampled_from("+-*"),
        ),
        st.builds("(({}).T @ ({})) * y".format, inner, inner),
        st.builds("X.T @ (A @ ({}))".format, inner),
        st.builds("{}({})".format, st.sampled_from(["-", "sin", "2 * ", "0.5 * "]), inner),
    ),
    max_leaves=5,
)


@settings(max_examples=60)
@given(vectors)
def test_any_formula_has_the_value_of_its_expression(source):
    check_reading(source)


def hs071():
    m = wp.Model("hs071")
    x = m.variable("x", 4, lower=1, upper=5, start=[1, 5, 5, 1])
    m.minimize(x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2])
    m.constraint("product", x[0] * x[1] * x[2] * x[3] >= m.parameter("c", value=25))
    m.constraint("sphere", x.T @ x == 40)
    return m


def portfolio():
    m, rng = wp.Model("portfolio"), np.random.default_rng(1)
    w = m.variable("alpha", 8, lower=0)
    R, mu = m.constant("R", rng.normal(size=(12, 8))), m.constant("mu", rng.uniform(size=8))
    m.maximize({"gain": ca.dot(mu, w), "risk": -0.1 * ca.sumsqr(R @ w)})
    m.constraint("budget", ca.sum1(w) == 1)
    m.constraint("exposure", R @ w, lower=-0.3, upper=0.3)
    m.constraint("cap", w <= 0.25)
    return m


def awkward():
    m = wp.Model(AWKWARD)
    x = m.variable(AWKWARD, 2, lower=0)
    m.minimize({AWKWARD: ca.sumsqr(x - m.parameter("p_1%", value=1e-9)), "β": x[0] / 3})
    m.constraint(f"[{AWKWARD}]\n", x[0] + x[1] >= m.variable("x2", upper=5) ** 2 + 1)
    return m


def huge():
    m = wp.Model("huge")
    xs = [m.variable(f"x{k}", lower=0) for k in range(300)]
    chain = xs[0]
    for _ in range(200):
        chain = ca.sin(chain) * ca.cos(chain)
    m.minimize({"sum": sum((x - k) ** 2 for k, x in enumerate(xs)), "deep": chain})
    for k in range(299):
        m.constraint(f"order{k}", xs[k] <= xs[k + 1])
    return m


def test_a_model_typesets_at_matrix_level_under_its_names():
    source = portfolio().latex()
    assert r"\text{maximize}" in source
    assert r"\mu^{\top}\,\alpha" in source
    assert r"\left\| R\,\alpha \right\|^{2}" in source
    assert r"-0.3 \le R\,\alpha \le 0.3" in source
    assert r"R \in \mathbb{R}^{12 \times 8}" in source
    assert portfolio()._repr_latex_().startswith("$$")


def test_large_constants_get_names_that_are_not_taken():
    m, rng = wp.Model(), np.random.default_rng(0)
    x = m.variable("A1", 9)
    m.minimize(ca.sumsqr(rng.normal(size=(20, 9)) @ x - rng.normal(size=20)))
    assert r"A_{2}\,A_{1} - b_{1}" in m.latex()
    assert r"A_{2} \in \mathbb{R}^{20 \times 9}" in m.latex()


def test_parts_can_carry_their_own_latex():
    m = portfolio()
    m.set_latex("risk", r"-\gamma \operatorname{Var}(r)")
    m.set_latex("cap", r"\max_i \alpha_i \le \tfrac14")
    m.set_latex("R", r"\hat R")
    for part in (r"-\gamma \operatorname{Var}(r)", r"\tfrac14", r"\hat R\,\alpha"):
        assert part in m.latex()
    assert "slack" in m.kkt().source()
    with pytest.raises(ValueError, match="nothing named 'risc'"):
        m.set_latex("risc", "r")


@pytest.mark.parametrize("build", [hs071, portfolio])
def test_the_printed_conditions_hold_with_the_reported_duals(build):
    m = build()
    s, lagrangian = m.solve(), Lagrangian(m.declaration)
    values = s.values | s.parameters | {k: v.to_DM() for k, v in m._parts.constants.items()}
    renamed = {side.multiplier.data: f"dual{k}" for k, side in enumerate(lagrangian.sides)}
    for side in lagrangian.sides:
        two_sided = sum(other.name == side.name for other in lagrangian.sides) == 2
        which = {">=": "lower", "<=": "upper"}[side.relation] if two_sided else None
        values[renamed[side.multiplier.data]] = s.dual(side.name, side=which)

    def value(formula):
        source = text(formula)
        for key, name in renamed.items():
            source = source.replace(key, name)
        return evaluate(source, values)

    (name,) = m.variables
    parts = lagrangian.gradients(name)
    assert all(np.abs(value(part)).max() < 50 for part in parts) and len(parts) >= 5
    np.testing.assert_allclose(sum(map(value, parts)), 0, atol=1e-6)
    np.testing.assert_allclose(
        value(fm.total(side.term for side in lagrangian.sides)), 0, atol=1e-6
    )


def test_a_solution_fills_in_its_numbers_and_shows_what_fails():
    source = hs071().solve().kkt().source()
    assert r"x = (1, 4.743, 3.821, 1.379)" in source
    assert r"_{\mathrm{product}} = 0.5523" in source
    assert r"\ne 0" not in source and "violated" not in source
    stopped = hs071().solve(max_iter=1).kkt().source()
    assert r"\ne 0" in stopped and "violated by" in stopped


def test_a_huge_model_is_summarized():
    m = huge()
    assert "and 275 more" in m.latex() and r"\cdots" in m.latex()
    assert r"\mathrm{deep}(x_{0})" in m.latex()
    assert max(map(len, (m.latex(), m.kkt().source(), repr(m)))) < 25_000


def test_everything_compiles_and_names_stay_text(compile_latex):
    pages = []
    for build in (hs071, portfolio, huge, wp.Model, awkward):
        m = build()
        pages += [m.latex(), m.lagrangian().source(), m.kkt().source()]
        if m.variables:
            pages += [m.solve(max_iter=limit).kkt().source() for limit in (0, 100)]
    document = m.latex(document=True).replace(m.latex(), "\n".join(pages))
    assert r"\input" not in document and not re.search(r"(?<!\\)[%$#]", document)
    compile_latex(document)


def test_names_stay_text_in_html():
    html = awkward().solve()._repr_html_()
    assert "a&lt;b_c%d<span>$</span>e" in html and "a<b" not in html
