import random

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo import dae

import wellposed as wp


def hs071():
    p = pyo.ConcreteModel("hs071")
    p.x = pyo.Var([1, 2, 3, 4], bounds=(1, 5), initialize={1: 1, 2: 5, 3: 5, 4: 1})
    p.least = pyo.Param(initialize=25, mutable=True)
    p.cost = pyo.Objective(expr=p.x[1] * p.x[4] * (p.x[1] + p.x[2] + p.x[3]) + p.x[3])
    p.product = pyo.Constraint(expr=pyo.prod(p.x.values()) >= p.least)
    p.sphere = pyo.Constraint(expr=sum(x**2 for x in p.x.values()) == 40)
    return p


def test_names_parameters_and_duals_carry_over():
    p = hs071()
    m = wp.Model.from_pyomo(p)
    s = m.solve()
    assert (m.name, list(m.constraints), list(m.terms)) == (
        "hs071",
        ["product", "sphere"],
        ["cost"],
    )
    assert s.objective == pytest.approx(17.0140173)
    assert (s.dual("product"), s.dual("sphere")) == pytest.approx((0.5522937, 0.1614686), 1e-5)
    assert m.solve(parameters={"least": 26}).objective > s.objective + 0.5
    assert p.x[2].value == 5
    s.to_pyomo(p)
    assert pyo.value(p.cost) == pytest.approx(s.objective)


def transport(sense):
    p = pyo.ConcreteModel()
    p.routes = pyo.Set(initialize=[(a, b) for a in ("oslo", "rome") for b in (1, 2, 3)])
    p.cap = pyo.Param(initialize=4, mutable=True)
    p.ship = pyo.Var(p.routes, domain=pyo.NonNegativeReals, bounds=(None, p.cap))
    p.ship["oslo", 3].fix(0.5)
    p.open = pyo.Var(domain=pyo.Binary, initialize=1)
    p.open.fix()
    cost = sum((k + 1) ** 1.5 * p.ship[route] for k, route in enumerate(p.routes))
    p.cost = pyo.Objective(expr=int(sense) * cost, sense=sense)
    p.city = pyo.Block([1, 2, 3])
    for b, city in p.city.items():
        city.arriving = pyo.Expression(expr=p.ship["oslo", b] + p.ship["rome", b])
        city.demand = pyo.Constraint(expr=city.arriving == (b + 0.7) * p.open)
    p.supply = pyo.Constraint(
        ["oslo", "rome"], rule=lambda p, a: (1, sum(p.ship[a, :]), p.cap + (a == "rome") * 3)
    )
    p.ignored = pyo.Constraint(expr=p.ship["oslo", 1] >= 100)
    p.ignored.deactivate()
    p.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return p


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_values_and_duals_match_pyomos_own_solve(sense):
    ours, theirs = transport(sense), transport(sense)
    theirs.open.domain = pyo.Reals  # HiGHS gives no duals beside an integer, even a fixed one
    pyo.SolverFactory("highs").solve(theirs)
    s = wp.Model.from_pyomo(ours).solve()
    s.to_pyomo(ours)
    assert "city[2].demand" in s.model.constraints
    for route in ours.routes:
        assert ours.ship[route].value == pytest.approx(theirs.ship[route].value, abs=1e-6)
    assert len(theirs.dual) == 5 and any(abs(theirs.dual[c]) > 1 for c in theirs.supply.values())
    for row, dual in theirs.dual.items():
        assert ours.dual[ours.find_component(row.name)] == pytest.approx(dual, abs=1e-5)


def test_the_usual_functions_have_pyomos_values():
    p = pyo.ConcreteModel()
    p.x = pyo.Var(bounds=(0.4, 0.4), initialize=0.4)
    names = "exp log log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh atanh"
    expressions = [getattr(pyo, name)(p.x) for name in names.split()]
    expressions += [pyo.acosh(2 + p.x), abs(-p.x), 2**p.x, 1 / p.x, p.x**p.x]
    expressions += [pyo.Expr_if(p.x >= 1, p.x, 3 * p.x)]
    p.rows = pyo.Constraint(range(len(expressions)), rule=lambda p, k: expressions[k] <= 10)
    s = wp.Model.from_pyomo(p).solve()
    values = s.value(s.model.constraints["rows"].body)
    np.testing.assert_allclose(values, [pyo.value(e) for e in expressions], rtol=1e-12)


def test_a_long_sum_is_translated():
    p = pyo.ConcreteModel()
    p.x = pyo.Var(range(3000))
    p.cost = pyo.Objective(expr=sum((x - k % 7) ** 2 for k, x in p.x.items()))
    np.testing.assert_allclose(wp.Model.from_pyomo(p).solve()["x"], np.arange(3000) % 7, atol=1e-6)


def test_what_cannot_be_translated_is_named():
    p = hs071()
    p.x[3].domain = pyo.RangeSet(1, 5, 2)
    with pytest.raises(ValueError, match=r"'x\[3\]' has the domain"):
        wp.Model.from_pyomo(p)
    p = hs071()
    p.step = pyo.Constraint(expr=pyo.floor(p.x[1]) <= 3)
    with pytest.raises(ValueError, match="'step' uses 'floor'"):
        wp.Model.from_pyomo(p)
    p = hs071()
    p.second = pyo.Objective(expr=p.x[1])
    with pytest.raises(ValueError, match="'cost', 'second'"):
        wp.Model.from_pyomo(p)
    with pytest.raises(ValueError, match="abstract"):
        wp.Model.from_pyomo(pyo.AbstractModel())


def test_a_solution_is_not_half_written_into_another_model():
    s, p = wp.Model.from_pyomo(transport(pyo.minimize)).solve(), hs071()
    with pytest.raises(ValueError, match="no variable 'ship'"):
        s.to_pyomo(p)
    assert p.x[2].value == 5


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_indices_become_labels_and_duals_find_their_way_back(sense):
    ours, plain = transport(sense), transport(sense)
    m = wp.Model.from_pyomo(ours)
    s, positional = m.solve("highs"), wp.Model.from_pyomo(plain, labels=False).solve("highs")
    assert s["ship"].to_dict() == dict(zip(ours.routes, positional["ship"], strict=True))
    assert {"supply.upper[oslo]", "ship[oslo, 3] == 0.5"} <= set(wp.audit(s).active)
    assert (
        isinstance(m["ship"].loc["rome"], wp.Array) and "supply[2]" in wp.audit(positional).active
    )
    s.to_pyomo(ours), positional.to_pyomo(plain)
    assert {c.name: y for c, y in ours.dual.items()} == {c.name: y for c, y in plain.dual.items()}


def shop(goods=("tea", "jam", "oil")):
    p = pyo.ConcreteModel()
    p.goods = pyo.Set(initialize=goods)
    p.x = pyo.Var(p.goods, domain=pyo.NonNegativeReals, bounds=(0, 10))
    p.cost = pyo.Objective(expr=(p.x["tea"] - 3) ** 2 + (p.x["jam"] - 4) ** 2)
    return p


def test_labelled_values_are_written_back_by_index_and_unused_ones_are_left_alone():
    p, other = shop(), shop(["oil", "jam", "tea"])
    p.x["oil"].domain = pyo.Integers
    s = wp.Model.from_pyomo(p).solve()
    assert s["x"].index.name == "goods" and not s.model.constraints
    assert wp.audit(s).verdict is wp.Verdict.LOCAL_OPTIMUM
    s.to_pyomo(other)
    assert other.x.extract_values() == pytest.approx({"tea": 3, "jam": 4, "oil": None})
    with pytest.raises(ValueError, match="with these labels"):
        s.to_pyomo(shop(["tea", "jam", "gin"]))


@pytest.mark.parametrize("solver", ["ipopt", "highs", "slsqp", "uno", "osqp"])
def test_a_row_of_data_alone_holds_or_makes_the_model_infeasible(solver):
    p = shop()
    p.stock = pyo.Param(initialize=5, mutable=True)
    p.enough = pyo.Constraint(expr=p.stock >= 1)
    p.same = pyo.Constraint(expr=p.stock * 2 == p.stock + p.stock)
    m = wp.Model.from_pyomo(p)
    assert m.solve(solver).status is wp.Status.CONVERGED
    short = m.solve(solver, parameters={"stock": 0})
    assert short.status is not wp.Status.CONVERGED and "enough" in short.violations()


@pytest.mark.parametrize("solver", ["ipopt", "highs"])
def test_a_mutable_bound_may_be_infinite_until_it_is_given_a_value(solver):
    p = shop()
    p.cap = pyo.Param(p.goods, initialize={"tea": np.inf, "jam": 1, "oil": 1}, mutable=True)
    p.floor = pyo.Param(initialize=-np.inf, mutable=True)
    p.total = pyo.Constraint(expr=(p.floor, p.x["tea"] + p.x["jam"], 9))
    for good in p.goods:
        p.x[good].setub(p.cap[good])
    m = wp.Model.from_pyomo(p)
    for parameters, best in [
        ({}, [3, 1]),
        ({"cap": [2, np.inf, 1]}, [2, 4]),
        ({"floor": 6}, [5, 1]),
    ]:
        s = m.solve(solver, parameters=parameters)
        assert s.status is wp.Status.CONVERGED and [*s["x"].iloc[:2]] == pytest.approx(
            best, abs=1e-5
        )


@pytest.mark.parametrize(
    "index", [[3, 1], [None, 1], [(1, "a"), (None, "b")], [(1, 2), (1, 2, 3)], ["1", 1]]
)
def test_any_index_comes_back_to_its_own_entry(index):
    p = pyo.ConcreteModel()
    p.places = pyo.Set(initialize=index, dimen=None)
    p.x = pyo.Var(p.places)
    p.cost = pyo.Objective(expr=(p.x[index[0]] - 5) ** 2 + (p.x[index[1]] - 7) ** 2)
    s = wp.Model.from_pyomo(p).solve()
    s.to_pyomo(p)
    assert [p.x[i].value for i in index] == [*s["x"]] == pytest.approx([5, 7])


def test_an_entry_that_nothing_uses_needs_no_value():
    p = shop()
    p.level = pyo.Var([1, 2], initialize={1: 2.0})
    p.level.fix()
    p.x["oil"].fix()
    p.cap = pyo.Constraint(expr=p.x["tea"] <= p.level[1])
    assert wp.Model.from_pyomo(p).solve()["x"]["tea"] == pytest.approx(2)


@pytest.mark.parametrize("name", ["rate", "area"])
def test_a_derivative_or_an_integral_must_be_discretized(name):
    p = pyo.ConcreteModel()
    p.t = dae.ContinuousSet(bounds=(0, 1))
    p.y = pyo.Var(p.t)
    p.rate = dae.DerivativeVar(p.y)
    p.area = dae.Integral(p.t, rule=lambda p, t: p.y[t])
    p.decay = pyo.Constraint(p.t, rule=lambda p, t: p.rate[t] == -p.y[t])
    p.first = pyo.Constraint(expr=p.y[0] == 1)
    p.cost = pyo.Objective(expr=p.area if name == "area" else p.y[1])
    with pytest.raises(ValueError, match=f"'{name}'.*never discretized"):
        wp.Model.from_pyomo(p)
    pyo.TransformationFactory("dae.collocation").apply_to(p, nfe=10)
    s = wp.Model.from_pyomo(p).solve()
    assert s["y"].loc[1] == pytest.approx(np.exp(-1), 1e-5)


@pytest.mark.parametrize("count", [3, 120])
def test_random_rows_have_pyomos_values_one_by_one_and_as_vectors(count):
    r, p = random.Random(count), pyo.ConcreteModel()
    p.x = pyo.Var(range(70), initialize=lambda *_: r.uniform(-1, 1))
    p.y = pyo.Var(initialize=0.3)
    p.q = pyo.Param(range(3), initialize=lambda *_: r.uniform(1, 2), mutable=True)
    p.shared = pyo.Expression(range(40), rule=lambda p, k: p.x[k] * p.y + k)
    leaves = [*p.x.values(), *p.q.values(), *p.shared.values(), *[p.y, 1.5, -2] * 9]
    steps = [
        lambda a, b: a + b - 1,
        lambda a, b: -a * b,
        lambda a, b: 3 * a - b / 2,
        lambda a, b: a / (2 + b**2),
        lambda a, b: pyo.log10(1 + abs(a)) * pyo.sin(b),
        lambda a, b: (2 + pyo.cos(a)) ** pyo.tanh(b),
        lambda a, b: pyo.Expr_if(pyo.inequality(-0.5, p.y * a, 0.5), 2 * a, b**3),
    ]

    def draw(depth):
        return r.choice(steps)(draw(depth - 1), draw(depth - 1)) if depth else r.choice(leaves)

    for name in ("first", "second"):
        rows = pyo.Constraint(range(count), rule=lambda *_: p.y + draw(r.randint(0, 3)) <= 0)
        p.add_component(name, rows)
    s = wp.Model.from_pyomo(p).solve(lambda problem, _: wp.Result(problem.x0, wp.Status.FAILED))
    for name, part in s.model.constraints.items():
        expected = [pyo.value(row.body) for row in p.component(name).values()]
        np.testing.assert_allclose(s.value(part.body), expected, rtol=1e-11, atol=1e-12)


def test_a_solution_goes_back_into_the_models_own_export():
    m, target = wp.Model(), np.arange(6.0).reshape(2, 3)
    m.minimize(((m.continuous("X", (2, 3)) - target) ** 2).sum())
    m.solve("highs").to_pyomo(p := m.to_pyomo())
    assert p.X.extract_values() == pytest.approx(dict(np.ndenumerate(target)), abs=1e-6)


@pytest.mark.parametrize("labels", [False, True])
def test_an_entry_that_was_fixed_in_pyomo_can_be_unfixed(labels):
    p = shop()
    p.x["tea"].domain = pyo.Integers
    p.x["tea"].setub(2.5)
    p.x["tea"].fix(1)
    m = wp.Model.from_pyomo(p, labels=labels)
    assert m.solve("ipopt").objective == pytest.approx(4)
    m.unfix("x")
    assert m.solve().objective == pytest.approx(1)


def test_special_ordered_sets_in_suffixes_are_refused():
    p = pyo.ConcreteModel()
    p.x = pyo.Var([1, 2], bounds=(0, 1))
    p.gain = pyo.Objective(expr=-p.x[1] - p.x[2])
    p.part = pyo.Block()
    p.part.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    assert wp.Model.from_pyomo(p).solve().objective == pytest.approx(-2)
    p.part.sosno[p.x] = 1
    with pytest.raises(ValueError, match=r"'part\.sosno' declares SOS"):
        wp.Model.from_pyomo(p)
