import casadi as ca
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import wellposed as wp
from wellposed.interchange import spelling

FORMATS = [".nl", ".mps", ".lp"]
# Each is defined everywhere, and stays small.
OPERATIONS = [
    lambda a, b: a * b,
    lambda a, b: a - 2 * b + 1,
    lambda a, b: a / (2 + b**2),
    lambda a, b: ca.exp(ca.sin(a)) ** ca.cos(b),
    lambda a, b: ca.log1p(a**2) + ca.expm1(ca.tanh(b)) + ca.log(3 + ca.atan(a)),
    lambda a, b: ca.hypot(a, b + 9) + ca.sqrt(1 + ca.fabs(a)) + 1 / (1 + b**4),
    lambda a, b: ca.fmax(a, b) - ca.fmin(a, 0.3) + ca.fmax(b, -ca.inf),
    lambda a, b: ca.if_else(a < 0.123, b, a * a) + ca.sign(b + 0.123) + ca.floor(a + 0.123),
    lambda a, b: ca.logic_and(a >= 0.123, b != 7) + 2 * ca.logic_or(a == 7, b > 0.123),
    lambda a, b: ca.asin(ca.sin(a) / 2) + ca.acosh(2 + b**2) + ca.asinh(b),
]


def random_bounds(rng, size):
    low = rng.integers(-4, 2, size) / rng.choice([1, 3])
    high = low + rng.integers(0, 3, size) * 2
    return np.where(rng.random(size) < 0.3, -np.inf, low), np.where(
        rng.random(size) < 0.3, np.inf, high
    )


def random_model(seed, nonlinear):
    rng = np.random.default_rng(seed)
    m = wp.Model("random model")
    low, high = random_bounds(rng, (2, 2))
    x = m.continuous("x", (["New York", "São-Paulo"], [1, 2]), lower=low, upper=high)
    low, high = random_bounds(rng, 2)
    n = m.integer("end", 2, lower=np.floor(low), upper=np.ceil(high))
    m.continuous("idle", lower=rng.choice([0, -1]))
    m.integer("idle count", lower=0)
    entries = ca.vertcat(ca.vec(ca.MX(x.__MX__())), n.__MX__(), m.binary("load").__MX__())
    p = m.parameter("p", value=rng.normal())

    def linear(rows):
        matrix = rng.normal(size=(rows, 7)) * (rng.random((rows, 7)) < 0.5)
        return ca.mtimes(ca.sparsify(ca.DM(matrix)), entries) * p + rng.normal(size=rows)

    pool = [p, *ca.vertsplit(ca.densify(linear(4)))]
    for k in rng.integers(len(OPERATIONS), size=6 * nonlinear):
        pool.append(OPERATIONS[k](*(pool[j] for j in rng.integers(len(pool), size=2))))
    product = pool[-1] * pool[-2] if rng.random() < 0.7 else 0
    (m.maximize if rng.random() < 0.5 else m.minimize)({"a": linear(1), "b": product})
    low, high = random_bounds(rng, 5)
    m.constraint("rows", ca.vertcat(linear(3), *pool[-2:]), lower=low, upper=high)
    return m


def described(model, values):
    """At a point by entry name: the objective, each column's facts and each bound's slack."""
    declared = model.declaration
    columns = spelling.entry_names(declared.columns, "variables")
    problem = declared.problem(np.array([values[c] for c in columns]), declared.flat_parameters())
    facts = dict(
        zip(columns, zip(problem.lower, problem.upper, declared.integer, strict=True), strict=True)
    )
    rows, slacks = problem.constraints(problem.x0), {}
    for k, name in enumerate(spelling.entry_names(declared.rows, "rows")):
        for side, bound in [("lower", problem.row_lower[k]), ("upper", problem.row_upper[k])]:
            if np.isfinite(bound):
                slacks[name.removesuffix(f".{side}"), side] = rows[k] - bound
    return declared.sign * problem.objective(problem.x0), facts, slacks


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_models_come_back_the_same(tmp_path, suffix):
    for seed in range(25):
        m = random_model(seed, nonlinear=suffix == ".nl")
        m.write(tmp_path / f"m{suffix}")
        back = wp.read(tmp_path / f"m{suffix}")
        rng = np.random.default_rng(seed)
        values = {name: rng.normal() for name in back.variables}
        before, after = described(m, values), described(back, values)
        assert back.sense == m.sense and after[1] == before[1], seed
        assert after[0] == pytest.approx(before[0], rel=1e-10), seed
        assert after[2] == pytest.approx(before[2], rel=1e-10), seed


def test_pyomo_evaluates_random_models_as_we_do():
    for seed in range(25):
        m, rng = random_model(seed, nonlinear=True), np.random.default_rng(seed)
        p = m.to_pyomo()
        for entry in p.component_data_objects(pyo.Var):
            entry.set_value(rng.normal(), skip_validation=True)
        p.p = 0.7
        declared = m.declaration
        problem = declared.problem(declared.flat_point(m.read_point(p)), np.array([0.7]))
        assert p.objective() == pytest.approx(declared.sign * problem.objective(problem.x0))
        for k, row in p.rows.items():
            assert pyo.value(row.body) == pytest.approx(problem.constraints(problem.x0)[k])
        assert p.load_.is_binary() and p.end[1].is_integer() and p.x["New York", 2].is_continuous()


@pytest.fixture
def transport():
    cost = pd.DataFrame([[1.0, 4], [3, 2]], ["San Diego", "Seattle"], ["New York", "Chicago"])
    m = wp.Model("transport")
    ship = m.continuous("ship", (cost.index, cost.columns), lower=0)
    m.minimize((cost * ship).sum())
    m.constraint("demand", ship.sum(axis=0) >= m.data("need", pd.Series([5.0, 7], cost.columns)))
    return m


def test_an_answer_comes_back_from_pyomo(transport):
    p = transport.to_pyomo(parameters={"need": [1, 2]})
    assert p.need["Chicago"].value == 2 and list(p.demand) == ["New York", "Chicago"]
    p.need["New York"], p.need["Chicago"] = 5, 7
    pyo.SolverFactory("highs").solve(p)
    point = transport.read_point(p)
    assert point["ship"].loc["Seattle", "Chicago"] == pytest.approx(7)
    assert wp.audit(transport, point).verdict == "LOCAL_OPTIMUM"


@pytest.mark.parametrize("suffix", [".mps", ".lp"])
def test_an_answer_comes_back_under_the_names_in_a_file(transport, tmp_path, suffix):
    import highspy

    transport.write(tmp_path / f"plan{suffix}")
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / f"plan{suffix}"))
    highs.run()
    values = dict(zip(highs.getLp().col_names_, highs.getSolution().col_value, strict=True))
    assert values["ship(San%20Diego,New%20York)"] == pytest.approx(5)
    assert wp.audit(transport, transport.read_point(values)).verdict == "LOCAL_OPTIMUM"
    del values["ship(Seattle,Chicago)"]
    with pytest.raises(ValueError, match=r"lacks 1 of 4 values.*ship\[Seattle, Chicago\]"):
        transport.read_point(values)


@given(st.text(min_size=1))
@example("x(a,b)[c, d]%2C%20")
@example("1e5")
def test_the_spelling_of_names_is_reversible(name):
    spelled = spelling.encode(name)
    assert spelling.decode(spelled) == name
    assert spelled.isascii() and not set(spelled) & set(" +-*/^:<>=[]\\\n")


@pytest.mark.parametrize("suffix", FORMATS)
def test_names_that_a_format_could_mistake(tmp_path, suffix):
    names = [
        "st",
        "free",
        "E1",
        "inflow",
        "2x",
        ".5",
        "RHS",
        "MARKER",
        "obj",
        "a: b",
        "(",
        "$",
        "*",
    ]
    m = wp.Model()
    m.minimize(sum(k * m.variable(name, lower=k) for k, name in enumerate(names)))
    for name in ["Obj", "Bounds", "RHS_V", "RANGE", "max"]:
        m.constraint(name, m["st"] + m["free"] <= 9)
    m.write(tmp_path / f"m{suffix}")
    back = wp.read(tmp_path / f"m{suffix}")
    assert {name: v.lower[0] for name, v in back.variables.items()} == dict(
        zip(names, range(13), strict=True)
    )
    assert {name: c.upper[0] for name, c in back.constraints.items()} == dict.fromkeys(
        m.constraints, 9
    )


@pytest.mark.filterwarnings("ignore:A max or min")
def test_a_long_simulation_does_not_double_with_each_step(tmp_path):
    m = wp.Model()
    state = m.variable("x", start=0.3)
    for _ in range(300):
        state = ca.fmax(state, 0) + ca.sin(state) * state / 100
    m.minimize(state)
    m.write(tmp_path / "m.nl")
    assert (tmp_path / "m.nl").stat().st_size < 100_000
    at = {"x": 0.3}
    assert wp.audit(wp.read(tmp_path / "m.nl"), at).objective == pytest.approx(
        wp.audit(m, at).objective
    )


def test_operations_on_matrices_are_written_out():
    m = wp.Model()
    x = m.variable("x", 2, start=[1, 2])
    m.minimize(ca.det(ca.diag(x) + 1))
    assert m.to_pyomo().objective() == pytest.approx(5)


@pytest.mark.parametrize(
    ("body", "suffix", "message"),
    [
        (ca.erf, ".nl", "Constraint 'c' uses erf"),
        (lambda x: ca.atan2(x, 2), ".nl", "atan2"),
        (lambda x: ca.interpolant("table", "linear", [[0, 1]], [0, 1])(x), ".nl", "'table'"),
        (lambda x: ca.solve(ca.diag(ca.vertcat(x, 2)) + 1, ca.DM([1, 2]))[0], ".nl", "uses solve"),
        (lambda x: x * ca.inf, ".nl", "not finite"),
        (lambda x: x * ca.inf, ".lp", "not a finite"),
        (lambda x: x**2, ".lp", "Constraint 'c' is not linear"),
        (ca.fabs, ".mps", "Constraint 'c' is not linear"),
        (lambda x: 1e-14 * x, ".mps", "1e-14"),
        (lambda x: x - 1e25, ".mps", "would be infinite"),
        (lambda x: x, ".gms", "must end in"),
    ],
)
def test_what_cannot_be_written_is_named_and_leaves_the_old_file(tmp_path, body, suffix, message):
    m = wp.Model()
    m.constraint("c", body(m.variable("x")), upper=1)
    (path := tmp_path / f"m{suffix}").write_text("old")
    with pytest.raises(ValueError, match=message):
        m.write(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("other", ["a.col", "a.row"])
def test_a_stranger_with_the_name_of_a_names_file_is_kept(tmp_path, other):
    (tmp_path / other).write_text("a graph")
    m = wp.problems.tin_can()
    with pytest.raises(FileExistsError, match=other):
        m.write(tmp_path / "a.nl")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(other, "a graph")]
    m.write(tmp_path / "b.nl")
    m.write(tmp_path / "b.nl")
    assert list(wp.read(tmp_path / "b.nl").variables) == ["r", "h"]
