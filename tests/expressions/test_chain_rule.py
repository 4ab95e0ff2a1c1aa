import casadi as ca
import numpy as np
import pytest
import scipy.sparse as sp

import wellposed as wp
from wellposed.expressions.chain_rule import ChainRule, is_differentiable
from wellposed.expressions.linear import TooLarge
from wellposed.expressions.properties import Properties

N = 12
UNARY = [ca.sin, ca.tanh, ca.fabs, lambda a: a**2, lambda a: a**3, lambda a: 2 - a / 3]
UNARY += [lambda a: (1 + a * a) ** -0.7, lambda a: ca.log(2 + ca.cos(a)), lambda a: a * a]
BINARY = [ca.plus, ca.minus, ca.times, lambda a, b: a / (2 + b**2), lambda a, b: a * (a + b)]


def random_graph(rng):
    x, p = ca.MX.sym("x", N), ca.MX.sym("p", N)
    pool = [x, x[rng.integers(N, size=N).tolist()], p, ca.MX(ca.DM(rng.integers(-1, 3, N)))]
    for _ in range(14):
        a, b = (pool[k] for k in rng.integers(len(pool), size=2))
        mixed = ca.DM(sp.csc_matrix(sp.random_array((N, N), density=0.1, rng=rng))) @ a + b
        pool.append([rng.choice(UNARY)(a), rng.choice(BINARY)(a, b), mixed][rng.integers(3)])
    return Properties(x, p, ca.dot(pool[-1], pool[-2]), ca.vertcat(*pool[-5:], x[0], p[0]))


@pytest.mark.parametrize("seed", range(40))
def test_derivatives_are_those_of_scalar_automatic_differentiation(seed):
    graph = random_graph(rng := np.random.default_rng(seed))
    assert is_differentiable(graph.tape, graph.varies)
    with np.errstate(all="ignore"):
        rule = ChainRule(graph.tape, graph.varies, N)
    x, p, y = ca.SX.sym("x", N), ca.SX.sym("p", N), rng.normal(size=graph.m)
    f, g = graph.function(x, p)
    hessian = ca.triu(ca.hessian(0.7 * f + ca.dot(y, g), x)[0])
    truth = ca.Function("truth", [x, p], [ca.gradient(f, x), ca.jacobian(g, x), hessian])
    first, second = rng.uniform(-1, 1, (2, 2, N))
    for at in first, second, (second[0], first[1]):
        ours = [rule.gradient(*at)[:, None]]
        for part, more, height in (rule.jacobian, (), graph.m), (rule.hessian, (0.7, y), N):
            assert (np.diff(part.columns * height + part.rows) > 0).all()
            ours.append(np.zeros((height, N)))
            ours[-1][part.rows, part.columns] = part.evaluate(*at, *more)
        for found, wanted in zip(ours, truth(*at), strict=True):
            assert found == pytest.approx(wanted.full(), rel=1e-9, abs=1e-11)


def test_an_offset_is_taken_off_before_a_factor_rounds_it():
    x = ca.MX.sym("x", 3)
    graph = Properties(x, ca.MX(0, 1), ca.sumsqr(0.1 * (x - 1e15)), ca.MX(0, 1))
    rule = ChainRule(graph.tape, graph.varies, 3)
    assert rule.gradient(1e15 + np.arange(3), np.zeros(0)) == pytest.approx([0, 0.02, 0.04])


def test_many_operations_on_one_long_gradient_are_left_to_casadi():
    x = ca.MX.sym("x", 400)
    graph = Properties(x, ca.MX(0, 1), ca.sum1(ca.cos(ca.sum1(x) * np.arange(400))), ca.MX(0, 1))
    with pytest.raises(TooLarge):
        ChainRule(graph.tape, graph.varies, 400)


def test_a_large_model_has_the_same_optimum_without_second_derivatives():
    m, wanted = wp.Model(), np.linspace(1, 2, 3000)
    x = m.continuous("x", 3000, lower=0.1, start=1)
    m.minimize((x * np.log(x / wanted) - x + (x**1.5 - wanted**1.5) ** 2).sum())
    for hessian in ("exact", "limited-memory"):
        assert m.solve("ipopt", hessian=hessian)["x"] == pytest.approx(wanted, abs=1e-5)
