"""A dual model reaches its primal's optimum, at the primal's duals."""

import numpy as np
import pandas as pd
import pytest

import wellposed as wp


def random_program(seed, quadratic):
    """Every kind of row and bound, around a point that makes it feasible."""
    rng, m = np.random.default_rng(seed), wp.Model()
    parts = [
        m.continuous("positive", 3, lower=0),
        m.continuous("negative", 1, upper=0),
        m.continuous("boxed", (2, 2), lower=[[-1, 0], [0.5, -2]], upper=[[2, 1], [0.5, np.inf]]),
        m.continuous("free", 2),
    ]
    x = np.concatenate([part.ravel() for part in parts])
    inside, A = np.array([1, 1, 1, -1, 0, 0.5, 0.5, 0, 0, 0]), rng.normal(size=(8, 10))
    b, sign = A @ inside, rng.choice([-1, 1])
    m.constraint("below", A[:3] @ x <= m.data("b", b[:3] + 0.5))
    m.constraint("above", A[3:5] @ x + 1 >= b[3:5])
    m.constraint("equal", A[5] @ x == b[5])
    m.constraint("mixed", A[6:] @ x, lower=[b[6], -np.inf], upper=[b[6], b[7] + 1])
    m.constraint("range", x, lower=-4, upper=4)
    cost = rng.normal(size=10) @ x + 7
    if quadratic:
        cost = cost + ((rng.normal(size=(2, 5)) @ x[2:7]) ** 2).sum()
    (m.minimize if sign > 0 else m.maximize)(sign * cost)
    return m


@pytest.mark.parametrize("quadratic", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_strong_duality(seed, quadratic):
    m = random_program(seed, quadratic)
    dual = wp.dual(m)
    s, d = m.solve("highs"), dual.solve("piqp")
    assert dual.sense != m.sense and d.status is wp.Status.CONVERGED
    assert d.objective == pytest.approx(s.objective, abs=1e-6)
    for name in ("below", "above", "equal", "mixed"):
        assert d[name] == pytest.approx(s.dual(name), abs=1e-4)
    for side in ("lower", "upper"):
        assert d[f"range.{side}"] == pytest.approx(s.dual("range", side=side), abs=1e-4)
    assert d["boxed.fixed"][1, 0] == pytest.approx(s.dual("boxed")[1, 0], abs=1e-4)
    assert np.abs(d.dual("free")) == pytest.approx(np.abs(s["free"]), abs=1e-4)


def workshop():
    m = wp.Model("workshop")
    use = pd.DataFrame([[5, 20], [10, 15]], ["wood", "labour"], ["chairs", "tables"])
    make = m.continuous("make", use.columns, lower=0)
    m.maximize(make @ m.data("price", pd.Series([45, 80], use.columns)))
    m.constraint("stock", (use * make).sum(axis=1) <= pd.Series([400, 450], use.index))
    return m


def test_the_textbook_pair_keeps_its_labels(compile_latex):
    dual = wp.dual(workshop())
    d = dual.solve("highs")
    assert d["stock"].to_dict() == pytest.approx({"wood": 1, "labour": 4})
    assert d.dual("make").to_dict() == pytest.approx({"chairs": 24, "tables": 14})
    assert list(dual.variables) == ["stock"] and dual.constraints["make"].kind == "inequality"
    assert r"\ge \mathrm{price}" in dual.latex()
    assert wp.dual(dual).solve("highs")["make"].to_numpy() == pytest.approx([24, 14])
    assert wp.dual(workshop(), parameters={"price": [90, 160]}).solve().objective == pytest.approx(
        4400
    )
    compile_latex(wp.dual(random_program(0, True)).latex(document=True))


def test_the_dual_of_an_unbounded_model_is_infeasible():
    m = workshop()
    m.maximize(m["make"].sum() + m.continuous("gift", lower=0))
    assert wp.dual(m).solve("highs").status is wp.Status.LOCALLY_INFEASIBLE


def test_many_scalar_rows():
    m = wp.Model()
    x, angles = m.continuous("x", 2), np.linspace(0, 6, 25)
    m.maximize(x[0] + 2 * x[1])
    for k, angle in enumerate(angles):
        m.constraint(f"c{k}", np.cos(angle) * x[0] + np.sin(angle) * x[1] <= 1)
    assert wp.dual(m).solve("highs").objective == pytest.approx(m.solve("highs").objective)


def test_other_models_are_refused():
    whole = wp.Model()
    whole.minimize(whole.integer("k", lower=0))
    for model, cause in [
        (wp.problems.hs(44), "convex"),
        (wp.problems.hs(71), "linear"),
        (whole, "integers"),
    ]:
        with pytest.raises(ValueError, match=cause):
            wp.dual(model)


def test_an_infinite_bound_has_no_multiplier():
    m = wp.Model()
    x = m.continuous("x", 2, lower=0, upper=[3, np.inf])
    X = m.continuous("X", (["a", "b"], 3), upper=[[np.inf, 1, 2], [4, np.inf, np.inf]], lower=-9)
    m.minimize((x[0] - 5) ** 2 + x[1] - (X * [[-1, 2, 3], [4, -5, -6]]).sum())
    m.constraint("c", np.array([[1, 2], [3, 4]]) @ x <= [np.inf, 20])
    d = wp.dual(m).solve("piqp")
    assert d.objective == pytest.approx(m.solve().objective)
    assert d["x.upper"].to_dict() == pytest.approx({0: 4}) and list(d["x"].index) == [0]
    assert d["X.upper"].to_dict() == pytest.approx({("b", 0): 4, ("a", 1): 2, ("a", 2): 3})
    assert list(d["c"].index) == [1] and "cat(" not in repr(d.model)
    assert "[[1, 2], [3, 4]] @ x" in repr(m)
    conditions = m.kkt()._repr_latex_()
    assert "infty" not in conditions.split("complementarity")[1] + m.lagrangian()._repr_latex_()
    assert "(x_{0} - 3) = 0" in conditions.replace(r"\left", "").replace(r"\right", "")
