import numpy as np
import pyomo.environ as pyo
import pytest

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
