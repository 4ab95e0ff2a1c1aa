"""Degrees of freedom, optima that are one of many, and conflicts among whole numbers."""

import itertools

import numpy as np
import pytest

import wellposed as wp


def test_the_parts_are_named_even_where_the_count_is_right():
    m = wp.Model("plant")
    flow, t, p = m.continuous("flow", ["a", "b"]), m.continuous("t"), m.continuous("p")
    m.constraint("total", flow.sum() == 10 * p)
    m.constraint("sensor", t == 300)
    m.constraint("heat", t**2 == 4)
    m.constraint("pump", p == t / 100)
    m.constraint("room", flow <= 8)
    d = wp.diagnose(m)
    assert d.degrees_of_freedom == 0 and "0 degrees of freedom" in repr(d)
    assert d.underdetermined == ["flow[a]", "flow[b]", "total"]
    assert d.overdetermined == ["t", "sensor", "heat"]
    m.fix(flow["a"], 1)
    m.remove("heat")
    d = wp.diagnose(m)
    assert (d.degrees_of_freedom, d.underdetermined, d.overdetermined) == (0, [], [])


def test_a_redundant_balance_is_found_in_any_units():
    m = wp.Model()
    x = m.continuous("x", 4)
    A = np.array([[1, -1, 0, 0], [0, 1, -1, 0], [-1, 0, 1, 0], [1, 0, 0, 1]])
    m.constraint("node", (A * [1e9, 1, 1e-9, 1] * [[1], [1e-7], [1e7], [1]]) @ x == 0)
    d = wp.diagnose(m)
    assert d.dependent == ["node[0]", "node[1]", "node[2]"] and not d.overdetermined


def test_a_model_without_equations():
    d = wp.diagnose(wp.problems.tin_can())
    assert (d.degrees_of_freedom, d.underdetermined, d.dependent) == (2, ["r", "h"], [])


@pytest.mark.parametrize("seed", range(20))
def test_the_parts_are_those_of_a_generic_null_space(seed):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(7, 7)) * (rng.random((7, 7)) < 0.25)
    m = wp.Model()
    m.constraint("row", m.data("A", A) @ m.continuous("x", 7) == 1)
    d = wp.diagnose(m)
    for names, name, matrix in [(d.underdetermined, "x", A), (d.overdetermined, "row", A.T)]:
        loose = np.abs(np.eye(7) - np.linalg.pinv(matrix) @ matrix).max(axis=1) > 1e-9
        assert [n for n in names if n.startswith(name)] == [
            f"{name}[{k}]" for k in np.flatnonzero(loose)
        ]


@pytest.mark.parametrize(
    ("objective", "row", "many"),
    [
        (lambda x: 0, lambda x: x.sum() == 4, True),
        (lambda x: 0, lambda x: x[0] * x[1] == 2, True),
        (lambda x: x.sum(), lambda x: x.sum() >= 2, True),
        (lambda x: x[0] + (1 + 1e-4) * x[1], lambda x: x.sum() >= 2, False),
        (lambda x: x[0], lambda x: x[1] <= x[0], False),
        (lambda x: (x.sum() - 1) ** 2, lambda x: x[0] <= 5, True),
        (lambda x: ((x - 1) ** 4).sum(), lambda x: x[0] <= 5, False),
        (lambda x: np.exp(x[0]), lambda x: x[1] <= 5, True),
        (lambda x: -x[0], lambda x: x[0] + (x[1] - 1) ** 4 <= 1, False),
        (lambda x: abs(x[0] - 1) + abs(x[0] - 2) + x[1], lambda x: x[0] <= 5, True),
        (lambda x: np.maximum(abs(x[0] - 1), abs(x[1] - 1)), lambda x: x[0] <= 5, False),
    ],
)
def test_an_optimum_says_if_it_is_one_of_many(objective, row, many):
    m = wp.Model()
    x = m.continuous("x", 2, lower=0, start=[1.5, 0.7])
    m.minimize(objective(x))
    m.constraint("row", row(x))
    s = m.solve()
    assert ("one of many" in repr(s)) == ("one of many" in wp.audit(s).summary) == many


@pytest.mark.parametrize("seed", range(4))
def test_the_conflict_of_an_integer_model_is_infeasible_and_minimal(seed):
    rng = np.random.default_rng(seed)
    cycle = rng.permutation(8)[:5]
    pairs = [
        *zip(cycle, np.roll(cycle, 1), strict=True),
        *(rng.permutation(8)[:2] for _ in range(6)),
    ]
    i, j = rng.permutation(pairs).T
    m = wp.Model()
    red = m.binary("red", 8)
    m.maximize(red.sum())
    m.constraint("differ", red[i] + red[j] == 1)
    a = wp.audit(m.solve())
    rows = [int(name[7:-1]) for name in a.conflict]
    colours = np.array(list(itertools.product([0, 1], repeat=8)))
    broken = (colours[:, i] == colours[:, j])[:, rows]
    assert broken.any(axis=1).all() and "whole numbers" in a.summary
    assert all(not np.delete(broken, k, 1).any(axis=1).all() for k in range(len(rows)))


def test_a_dependent_equation_gives_its_degree_of_freedom_back():
    m = wp.Model()
    mixed, recycled, product = m.continuous("flow", 3)
    m.constraint("balances", [100 + recycled == mixed, mixed == recycled + product, product == 100])
    assert "but 1 without 1 dependent equation" in repr(wp.diagnose(m))
